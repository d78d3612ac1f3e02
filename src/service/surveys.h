/* The rows with which a server answers `manage`, as far as the viewer may see them. */
#pragma once

#include "service/endpoint.h"

struct surveyor {
    struct endpoint *endpoint; /* the viewer's, which is charged for the work */
    bool is_super;
};

/* A page of sessions, between what this server knows of them and what the members add. Start with a zeroed
 * one, and free its buffers. */
struct session_page {
    struct buf begun;    /* for each, whether the viewer has a right to it, and its row so far */
    struct buf subjects; /* for the question to the members */
};

/* These two append the next page's cursor to `next`, unless theirs is the last. */
void survey_begin_sessions(struct surveyor who, const struct manage_request *request,
                           struct session_page *page, struct buf *next);
enum wire_error survey_sizes(struct surveyor who, struct slice path, struct slice cursor, struct buf *rows,
                             struct buf *next);

/* Returns how many it has left out. */
uint64_t survey_end_sessions(struct surveyor who, const struct session_page *page,
                             const struct findings *findings, struct buf *rows);
void survey_paths(struct surveyor who, const struct findings *findings, struct buf *rows);
