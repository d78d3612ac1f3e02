/* Checks, error texts and paths that all recipes need. */
#pragma once

#include "client/extend.h"

/* Sets an output to NULL, so that it is that after any failure. False if there is no output. */
#define CLEAR(out) ((out) && (*(out) = NULL, true))

/* A failure, kept for the thread that waits. */
struct failure {
    pdk_status status;
    char text[512];
};

void recipe_failure_set(struct failure *failure, pdk_status status, const char *text);

/* These set pdk_error, starting with `what`, and return the status. */
pdk_status recipe_no_memory(const char *what, const char *path);
pdk_status recipe_still_underway(const char *what, const char *path);
pdk_status recipe_null_argument(const char *function);

/* The part that failed a multi, and its index. Any other result is its own part 0. */
const pdk_result *recipe_failed_part(const pdk_result *result, size_t *index);

/* The caller frees it. NULL if memory ran out. */
char *recipe_join_path(const char *parent, const char *name);
