/* The buyers. Each has one connection, and sends its next request once the last is answered. */
#pragma once

#include "settings.h"

enum answer {
    ANSWER_ORDER,       /* 200 */
    ANSWER_SOLD_OUT,    /* 409 */
    ANSWER_UNAVAILABLE, /* 503 */
    ANSWER_UNKNOWN,     /* 502 */
    ANSWER_OTHER,       /* any other status */
    ANSWER_TIMEOUT,
    ANSWER_NONE, /* the connection failed */
    ANSWER_KINDS
};

/* One request. Times count from the start of the rush. */
struct attempt {
    int64_t sent_ns, ended_ns;
    enum answer answer;
};

/* Runs the rush, with progress on stderr, and fills in --buyers times --requests attempts. */
bool crowd_run(const struct settings *settings, struct attempt *attempts, struct problem *problem);
