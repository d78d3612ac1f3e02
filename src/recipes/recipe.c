#include "recipes/recipe.h"

#include <stdio.h>
#include <stdlib.h>

void recipe_failure_set(struct failure *failure, pdk_status status, const char *text)
{
    failure->status = status;
    (void)snprintf(failure->text, sizeof failure->text, "%s", text);
}

const pdk_result *recipe_failed_part(const pdk_result *result, size_t *index)
{
    for (*index = 0; result->status != PDK_OK && *index < result->part_count; ++*index) {
        if (result->parts[*index]->status == result->status) {
            return result->parts[*index];
        }
    }
    *index = 0;
    return result;
}

char *recipe_join_path(const char *parent, const char *name)
{
    char *path = malloc(strlen(parent) + 1 + strlen(name) + 1);
    if (path) {
        (void)stpcpy(stpcpy(stpcpy(path, strcmp(parent, "/") == 0 ? "" : parent), "/"), name);
    }
    return path;
}

pdk_status recipe_null_argument(const char *function)
{
    return client_fail(PDK_INVALID, "%s: an argument that it needs is NULL", function);
}

pdk_status recipe_no_memory(const char *what, const char *path)
{
    return client_fail(PDK_NO_MEMORY, "%s %s: out of memory", what, path);
}

pdk_status recipe_still_underway(const char *what, const char *path)
{
    return client_fail(PDK_OUTCOME_UNKNOWN, "%s %s: no answer yet; it goes on in the background", what, path);
}
