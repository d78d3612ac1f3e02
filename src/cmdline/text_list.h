/* A growing list that owns its texts. A zeroed one is empty and ready. */
#pragma once

#include <stddef.h>

struct text_list {
    char **all;
    size_t count, capacity;
};

/* Takes `text` over, and lends it back. */
char *text_list_add(struct text_list *list, char *text);
void text_list_sort(struct text_list *list);
/* A sorted list of copies. */
struct text_list text_list_sorted(const char *const *texts, size_t count);
void text_list_free(struct text_list *list);
