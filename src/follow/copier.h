/* Copies a whole tree of Apache's into the log, from where every server loads it. */
#pragma once

#include "follow/steps.h"

/* A zeroed one is idle. */
struct copier {
    struct state *state; /* owned */
    uint64_t id;         /* 0 while it is idle */
    enum follow_step last_step;
    struct buf last_body;
    bool is_sent;
};

/* It takes `state`. Once that is in the log it proposes `last_step`, with the copy's id and then `rest`. */
void copier_start(struct copier *copier, const struct relay_parts *parts, struct state *state,
                  enum follow_step last_step, struct slice rest);
/* It becomes idle when the last step is applied, to whatever effect, or when the copy has been dropped. */
void copier_run(struct copier *copier, const struct relay_parts *parts);
void copier_stop(struct copier *copier, const struct relay_parts *parts);
