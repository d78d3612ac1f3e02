/* This server's part in the cut-over. The host does what it takes to the Apache server beside it, its
 * neighbour, one task at a time, and tries again later if one fails. Call only from the cluster's thread. */
#pragma once

#include "apache/fence.h"
#include "follow/backlog.h"
#include "follow/copier.h"

enum neighbour_task {
    NEIGHBOUR_LEAVE, /* let go of its ports */
    NEIGHBOUR_FENCE, /* take its ports once they are free; then fence it, and tell cutover_note_fenced */
    NEIGHBOUR_HOLD,
    NEIGHBOUR_READ, /* read its files whole, and tell cutover_note_read */
    NEIGHBOUR_LIFT, /* lift the fence, and tell cutover_note_lifted */
};

struct cutover;

/* `is_fenced` as the neighbour's files are now. All the rest is lent, but `voters`. */
struct cutover *cutover_new(const struct relay_parts *parts, const struct backlog *backlog,
                            struct copier *copier, uint64_t neighbour_id, struct weights voters,
                            bool is_fenced);
void cutover_free(struct cutover *cutover);
/* In each turn in which the server is registered. */
void cutover_run(struct cutover *cutover);
/* What it has proposed may be lost. */
void cutover_start_over(struct cutover *cutover);

/* From the host. */

void cutover_arm(struct cutover *cutover, bool armed);
enum neighbour_task cutover_task(const struct cutover *cutover);
/* As the neighbour's configuration has them now. */
void cutover_set_voters(struct cutover *cutover, struct weights voters);
/* Before the fence is written. */
void cutover_note_fencing(struct cutover *cutover);
/* It takes the tail. */
void cutover_note_fenced(struct cutover *cutover, struct apache_ending *ending);
/* It takes the state. */
void cutover_note_read(struct cutover *cutover, struct state *state);
void cutover_note_lifted(struct cutover *cutover);

/* For monitoring. */

bool cutover_is_armed(const struct cutover *cutover);
/* Whether the neighbour may be fenced. */
bool cutover_holds_neighbour(const struct cutover *cutover);
/* Whether the neighbour's configuration names the voters that Apache's leader does. */
bool cutover_voters_agree(const struct cutover *cutover);
