/* What src/server/neighbour.c does, with a crash at any step; and an operator who stops and starts Apache's
 * servers, arms Paddock's, and may think better of it. */
#include "apache.h"

#include "plan.h"
#include "witness.h"

static struct voter *voter_of(const struct server *server)
{
    return &server->world->apache->voters[server->id];
}

void neighbour_begin(struct server *server)
{
    struct follow_options options = {server->id, .silence_ms = 1500,
                                     .is_fenced = voter_of(server)->is_fenced};
    apache_link_members(server->world->apache, &options.members);
    server->follow = follow_new(server->cluster, &options, apache_link_host(server));
    server->neighbour_is_busy = false;
}

void neighbour_end(struct server *server)
{
    apache_link_host(server).hang_up(server);
    voter_of(server)->ports_are_taken = false;
    follow_free(server->follow);
    server->follow = NULL;
}

static struct apache_ending read_ending(const struct voter *voter, int64_t after_zxid)
{
    struct apache_ending ending = {voter->current_epoch, voter->current_epoch ? voter->accepted_epoch : 0,
                                   .last_zxid = voter->logged ? voter->logged->zxid : 0};
    struct buf records = {0};
    apache_list_after(voter->logged, MAX(after_zxid, voter->snapshot_zxid), &records);
    RECORDS_EACH (record, records) {
        buf_put_sized(&ending.tail, buf_slice(&(*record)->payload));
    }
    buf_free(&records);
    return ending;
}

static void finish_task(struct world *world, const struct event *event)
{
    struct server *server = event->process;
    struct cutover *cutover = follow_cutover(server->follow);
    struct voter *voter = voter_of(server);
    struct reader after = reader_of(event->bytes);
    server->neighbour_is_busy = false;
    if (event->number == NEIGHBOUR_FENCE) {
        struct apache_ending ending = read_ending(voter, reader_i64(&after));
        cutover_note_fenced(cutover, &ending);
    } else if (event->number == NEIGHBOUR_READ) {
        world->counters[COUNT_WHOLE_READS]++;
        cutover_note_read(cutover, apache_state_of(voter->logged));
    } else {
        world->counters[COUNT_FENCES_LIFTED]++;
        cutover_note_lifted(cutover);
    }
    faults_note_milestone(server);
    server_wake(server);
}

static void do_task(struct world *world, const struct event *event)
{
    struct voter *voter = voter_of(event->process);
    TRACE(world, "server %" PRIu64 " does task %" PRIu64 " to its neighbour", event->process->id,
          event->number);
    voter->is_fenced = event->number != NEIGHBOUR_LIFT;
    if (event->number == NEIGHBOUR_LIFT && plan_is_rough(world)) { /* As a supervisor would, at once. */
        voter->ports_are_taken = false;
        apache_start(world->apache, voter);
    }
    struct event next = *event;
    next.happen = finish_task;
    world_after(world, world_spread(world, 100, 50 * MS), next);
}

void neighbour_tend(struct server *server)
{
    struct world *world = server->world;
    struct cutover *cutover = follow_cutover(server->follow);
    struct voter *voter = voter_of(server);
    follow_flush(server->follow);
    cutover_arm(cutover, voter->is_armed);
    enum neighbour_task task = cutover_task(cutover);
    if (server->neighbour_is_busy || task == NEIGHBOUR_HOLD || (task == NEIGHBOUR_FENCE && voter->runs)) {
        return;
    }
    voter->ports_are_taken = task != NEIGHBOUR_LEAVE;
    if (task == NEIGHBOUR_FENCE) {
        cutover_note_fencing(cutover);
    }
    if (task != NEIGHBOUR_LEAVE) {
        uint64_t zxid = htobe64((uint64_t)state_zxid(cluster_state(server->cluster)));
        server->neighbour_is_busy = true;
        faults_note_milestone(server);
        world_after(world, world_spread(world, 100, 50 * MS),
                    (struct event){do_task, .number = task, server, slice_of(&zxid, sizeof zxid)});
    }
}

/* The operator. */

static struct voter *some_voter(struct apache *apache)
{
    struct voter *voter;
    do {
        voter = &apache->voters[world_between(apache->world, 0, SERVERS_MAX - 1)];
    } while (!voter->exists);
    return voter;
}

static void start_voter(struct world *world, const struct event *event)
{
    apache_start(world->apache, event->subject);
}

static void stop_voter(struct world *world, const struct event *event)
{
    apache_stop(world->apache, event->subject);
}

static void trouble_apache(struct world *world, const struct event *event)
{
    struct apache *apache = world->apache;
    struct voter *voter = apache->leader && world_one_in(world, 2) ? apache->leader : some_voter(apache);
    size_t id = (size_t)(some_voter(apache) - apache->voters);
    if (world->plan->stage != STAGE_FAULTS) {
        return;
    }
    uint64_t choice = world_between(world, 0, 3);
    if (choice == 0) {
        apache_link_close(apache, world->servers[id], true);
    } else if (choice == 1) {
        apache->links[id].is_muted = true;
    } else {
        apache_stop(apache, voter);
        world_after(world, world_spread(world, 10 * MS, 2 * SECOND),
                    (struct event){start_voter, .subject = voter});
    }
    world_after(world, world_spread(world, 200 * MS, 8 * SECOND), *event);
}

static void set_armed(struct world *world, const struct event *event)
{
    struct voter *voter = event->subject;
    voter->is_armed = world->plan->stage == STAGE_FAULTS ? event->number : voter->is_armed;
}

/* Apache's last writes often reach no link. */
static void begin_move(struct world *world, const struct event *event)
{
    struct apache *apache = world->apache;
    if (world->plan->stage != STAGE_FAULTS) {
        return;
    }
    if (witness_machine(world)->followed.stage == FOLLOW_NEVER) {
        world_after(world, 300 * MS, *event);
        return;
    }
    bool mutes = world_one_in(world, 2);
    uint64_t span_us = world_spread(world, 10 * MS, 2 * SECOND);
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        struct voter *voter = &apache->voters[id];
        apache->links[id].is_muted |= mutes;
        voter->is_armed = true;
        if (voter != apache->leader || !world_one_in(world, 3)) {
            world_after(world, world_between(world, 0, span_us),
                        (struct event){stop_voter, .subject = voter});
        }
        if (apache->operator_plan == CANCELS) {
            uint64_t cancel_us = world_between(world, 0, 2 * span_us);
            world_after(world, cancel_us, (struct event){set_armed, voter, .number = false});
            world_after(world, cancel_us + world_spread(world, 10 * MS, 20 * SECOND),
                        (struct event){set_armed, voter, .number = true});
        }
    }
}

void neighbours_plan(struct world *world)
{
    struct apache *apache = world->apache;
    apache->operator_plan = world_one_in(world, 8) ? STAYS : world_one_in(world, 3) ? CANCELS : CUTS_OVER;
    if (apache->operator_plan != STAYS) {
        world_at(world, world_between(world, 2 * SECOND, world->plan->faults_until_us),
                 (struct event){.happen = begin_move});
    }
    world_after(world, world_between(world, 0, 4 * SECOND), (struct event){.happen = trouble_apache});
}

const char *neighbours_finish(struct world *world)
{
    struct apache *apache = world->apache;
    enum follow_stage stage = witness_machine(world)->followed.stage;
    bool cuts_over = apache->operator_plan == CUTS_OVER && stage != FOLLOW_NEVER;
    const char *unmet =
        apache->operator_plan == CUTS_OVER && stage != FOLLOW_CUT_OVER ? "there is no cut-over" : NULL;
    for (struct voter *voter = apache->voters; voter < apache->voters + SERVERS_MAX; voter++) {
        voter->is_armed = cuts_over;
        if (stage != FOLLOW_CUT_OVER) {
            (cuts_over ? apache_stop : apache_start)(apache, voter);
            unmet = voter->exists && !voter->runs && !cuts_over ? "a fence is not lifted" : unmet;
        }
    }
    return unmet;
}
