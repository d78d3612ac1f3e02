#include "follow/copier.h"

enum { CHUNKS_A_TURN = 4 };

void copier_start(struct copier *copier, const struct relay_parts *parts, struct state *state,
                  enum follow_step last_step, struct slice rest)
{
    copier_stop(copier, parts);
    *copier = (struct copier){state, host_random_id(cluster_host(parts->cluster)), .last_step = last_step};
    buf_put_u64(&copier->last_body, copier->id);
    steps_propose(parts, FOLLOW_STEP_COPY_BEGIN, buf_slice(&copier->last_body));
    buf_put_slice(&copier->last_body, rest);
    state_snapshot_begin(state);
}

static void send_chunk(struct copier *copier, const struct relay_parts *parts)
{
    struct buf chunk = {0};
    buf_put_u64(&chunk, copier->id);
    size_t budget = cluster_options(parts->cluster)->snapshot_chunk_bytes;
    copier->is_sent = !state_snapshot_next(copier->state, budget, &chunk);
    steps_propose_and_free(parts, FOLLOW_STEP_COPY_CHUNK, &chunk);
    if (copier->is_sent) {
        steps_propose_and_free(parts, copier->last_step, &copier->last_body);
    }
}

/* The chunks wait until the first step is applied. So the tree is never replaced in the entry that begins the
 * copy, and the applier can abandon a snapshot of it in time. */
void copier_run(struct copier *copier, const struct relay_parts *parts)
{
    const struct machine *machine = parts->machine;
    if (copier->id == 0) {
        return;
    }
    if (!copier->is_sent && machine->seed_loader && machine->followed.copy_id == copier->id) {
        for (int i = 0; i < CHUNKS_A_TURN && !copier->is_sent && steps_have_room(parts); i++) {
            send_chunk(copier, parts);
        }
    } else if (steps_are_applied(parts)) {
        copier_stop(copier, parts);
    }
}

void copier_stop(struct copier *copier, const struct relay_parts *parts)
{
    if (copier->id != 0) {
        state_snapshot_abandon(copier->state);
    }
    state_trash_add(parts->trash, copier->state);
    buf_free(&copier->last_body);
    *copier = (struct copier){0};
}
