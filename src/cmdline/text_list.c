#include "cmdline/text_list.h"

#include "base/base.h"

#include <stdlib.h>
#include <string.h>

char *text_list_add(struct text_list *list, char *text)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 1;
        list->all = must_realloc(list->all, list->capacity * sizeof *list->all);
    }
    list->all[list->count++] = text;
    return text;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void text_list_sort(struct text_list *list)
{
    if (list->count > 0) {
        qsort(list->all, list->count, sizeof *list->all, compare_texts);
    }
}

struct text_list text_list_sorted(const char *const *texts, size_t count)
{
    struct text_list list = {0};
    for (size_t i = 0; i < count; i++) {
        text_list_add(&list, must_strdup(texts[i]));
    }
    text_list_sort(&list);
    return list;
}

void text_list_free(struct text_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->all[i]);
    }
    free(list->all);
}
