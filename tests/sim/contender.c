#include "contender.h"

#include "client.h"
#include "holder.h"
#include "library.h"
#include "plan.h"
#include "recipes/ticket.h"
#include "state/turns.h"

#include <stdlib.h>

#define LOCK_PATH "/lock"
#define REGISTER_PATH "/c"

enum { CALLS_MAX = 8 };

struct contender {
    struct endpoint end;
    struct world *world;
    int32_t timeout_ms;
    bool has_held, has_written;

    /* The process. */
    pdk_client *library;
    uint64_t connection, alarm_us;
    size_t calls;
    int64_t session_id, last_zxid; /* of the last answer */
    bool closing;
    uint64_t quiet_until_us;

    /* What a pdk_grant has. pdk_lock_acquire itself would block. */
    struct agent agent;
    struct ticket ticket;
    bool wants, held, searched;
    uint64_t release_us, granted_on;
};

/* The lock */

static bool step(struct agent *agent)
{
    struct contender *contender = CONTAINER_OF(agent, struct contender, agent);
    struct world *world = contender->world;
    struct ticket *ticket = &contender->ticket;
    CHECK(world, contender->closing || !ticket_failed(ticket), "progress", "client %zu's lock fails: %s",
          contender->end.id, ticket->failure.text);
    if (!contender->wants) {
        ticket_leave(ticket);
    } else if (ticket->phase == TICKET_IDLE) {
        ticket_start(ticket);
    }
    if (ticket_holds(ticket) && !contender->held) {
        TRACE(world, "client %zu holds the lock with token 0x%" PRIx64, contender->end.id, ticket->token);
        contender->release_us =
            world->now_us + world_spread(world, world->plan->takes_turns ? MS : 10 * MS, 10 * SECOND);
        contender->has_held |= world->plan->stage != STAGE_FAULTS;
        world->counters[COUNT_LOCKS]++;
        contender->granted_on = contender->connection;
        struct state_ticket seen;
        world->counters[COUNT_TURNS] += ticket->by_turn;
        world->counters[COUNT_EARLY_TURNS] +=
            ticket->by_turn && state_find_ticket(witness_state(world), slice_of_text(ticket->path), &seen) &&
            !seen.is_first;
        holder_read(world, ticket);
        if (world->plan->takes_turns && world_one_in(world, 2)) {
            holder_write(world, ticket, &contender->connection, contender->granted_on);
        }
    }
    world->counters[COUNT_LOCK_SEARCHES] += ticket->phase == TICKET_SEARCH && !contender->searched;
    contender->searched = ticket->phase == TICKET_SEARCH;
    contender->held = ticket_holds(ticket);
    return ticket->phase != TICKET_IDLE;
}

static void hear(struct agent *agent, const pdk_event *event)
{
    ticket_hear(&CONTAINER_OF(agent, struct contender, agent)->ticket, event);
}

static void destroy(struct agent *agent)
{
    ticket_free(&CONTAINER_OF(agent, struct contender, agent)->ticket);
}

static void want(struct contender *contender, bool wants)
{
    TRACE(contender->world, "client %zu %s the lock", contender->end.id, wants ? "wants" : "gives up");
    agent_lock(&contender->agent);
    contender->wants = wants;
    agent_unlock(&contender->agent);
}

/* Now and then a waiter gives up, so the node ahead of another goes though the lock is not free. */
static void choose(struct contender *contender)
{
    struct world *world = contender->world;
    bool is_rough = plan_is_rough(world);
    if (!contender->wants) {
        want(contender, true);
    } else if (contender->held ? !is_rough || world->now_us >= contender->release_us
                               : is_rough && world_one_in(world, 6)) {
        if (contender->held && world_one_in(world, 2)) { /* The release follows without waiting for it. */
            holder_write(world, &contender->ticket, &contender->connection, contender->granted_on);
        } else if (contender->held && contender->ticket.by_turn && contender->end.socket) {
            faults_note_release(contender->end.socket->server);
        }
        want(contender, false);
    }
}

/* By pdk_grant_safe_until, which promises more than PDK_HOLD_SURE does. */
static bool is_safe(const struct contender *contender)
{
    return pdk_after_ms(0) < ticket_safe_until(&contender->ticket);
}

static void check_lock(const struct contender *contender)
{
    struct world *world = contender->world;
    size_t id = contender->end.id;
    if (!is_safe(contender)) {
        CHECK(world, ticket_hold_now(&contender->ticket) != PDK_HOLD_SURE, "one lock holder",
              "client %zu is sure of it, though its session may have ended", id);
        return;
    }
    for (size_t i = 0; i < world->contender_count; i++) {
        const struct contender *other = world->contenders[i];
        CHECK(world, other == contender || !is_safe(other), "one lock holder",
              "clients %zu and %zu both believe that they hold it", id, other->end.id);
    }
    CHECK(world, contender->ticket.token >= world->plan->lock_token, "one lock holder",
          "client %zu's token is below that of an earlier holder", id);
    world->plan->lock_token = contender->ticket.token;
}

/* The session */

static bool counts_on(const struct contender *contender, int64_t session_id)
{
    return pdk_after_ms(0) < pdk_session_alive_until(contender->library, session_id);
}

void contender_note_session_end(struct contender *contender, int64_t session_id)
{
    struct world *world = contender->world;
    if (session_id == pdk_session_id(contender->library) && !contender->closing) {
        CHECK(world, !counts_on(contender, session_id), "no session expires early",
              "client %zu counts on it for %" PRId64 " ms more", contender->end.id,
              pdk_session_alive_until(contender->library, session_id) - pdk_after_ms(0));
        client_note_expiry(world, contender->end.id);
        world->counters[COUNT_HOLDERS_EXPIRED] += contender->held;
    }
}

static void hang_up(struct contender *contender)
{
    if (contender->end.socket) {
        socket_close(contender->end.socket);
    }
    contender->end.socket = NULL;
    contender->connection = 0;
}

static void dial(struct contender *contender, size_t position)
{
    struct world *world = contender->world;
    struct server *listed[SERVERS_MAX];
    size_t count = 0;
    for (size_t id = 0; id < SERVERS_MAX; id++) {
        listed[count] = world->servers[id];
        count += world->servers[id]->in_use && !world->servers[id]->is_stranger;
    }
    ASSERT(count > 0);
    struct server *server = listed[(position + contender->end.id) % count];
    TRACE(world, "client %zu dials server %" PRIu64, contender->end.id, server->id);
    contender->end.socket = socket_dial(&contender->end, server);
}

static void take_turn(struct contender *contender);
static void restart(struct endpoint *end, bool closes_first);

static void ring(struct world *world, const struct event *event)
{
    struct contender *contender = event->subject;
    if (world->now_us == contender->alarm_us) {
        contender->alarm_us = NEVER;
        take_turn(contender);
    }
}

static void set_alarm(struct contender *contender, uint64_t at_us)
{
    if (at_us < contender->alarm_us) {
        contender->alarm_us = MAX(at_us, contender->world->now_us);
        world_at(contender->world, at_us, (struct event){ring, .subject = contender});
    }
}

static void take_turn(struct contender *contender)
{
    struct world *world = contender->world;
    struct library_wish wish = library_take_turn(contender->library);
    if (wish.connection != contender->connection) {
        hang_up(contender);
        contender->connection = wish.connection;
        if (wish.connection != 0) {
            dial(contender, wish.server);
        }
    }
    if (wish.output.len > 0) {
        world_absorb(world, wish.output);
        socket_send(contender->end.socket, wish.output);
    }
    set_alarm(contender, wish.due_us);
    check_lock(contender);
    int64_t session_id = pdk_session_id(contender->library);
    CHECK(world, !counts_on(contender, session_id) || !witness_lacks_session(world, session_id),
          "no session expires early", "client %zu counts on a session that is gone", contender->end.id);
    if (pdk_session_state(contender->library) == PDK_STATE_CLOSED) {
        restart(&contender->end, false);
    }
}

static void receive(struct endpoint *end, struct slice bytes)
{
    struct contender *contender = CONTAINER_OF(end, struct contender, end);
    library_receive(contender->library, bytes);
    take_turn(contender);
}

static void lose_connection(struct endpoint *end, const char *why)
{
    struct contender *contender = CONTAINER_OF(end, struct contender, end);
    TRACE(contender->world, "client %zu loses server %" PRIu64 ": %s", end->id, end->socket->server->id, why);
    library_lose_connection(contender->library, why);
    take_turn(contender);
}

/* Calls */

struct asked {
    struct contender *contender;
    uint64_t write; /* 0 for a read */
};

static void check_answer(struct contender *contender, uint64_t write, const pdk_result *result)
{
    struct world *world = contender->world;
    const struct timeline *node = witness_timeline(world, SLICE_LITERAL(REGISTER_PATH), OF_DATA);
    const struct change *change = timeline_node_at(node, result->zxid);
    struct reader data = reader_of(slice_of(result->data, result->data_len));
    CHECK(world, result->session_id != contender->session_id || result->zxid >= contender->last_zxid,
          "never reading backwards", "client %zu had seen zxid 0x%" PRIx64 ", and is answered at 0x%" PRIx64,
          contender->end.id, contender->last_zxid, result->zxid);
    CHECK(world,
          change && change->version == result->stat.version &&
              change->write == (write ? write : reader_u64(&data)),
          "linearizability", "client %zu is told what was not so at zxid 0x%" PRIx64, contender->end.id,
          result->zxid);
    contender->session_id = result->session_id;
    contender->last_zxid = result->zxid;
    contender->has_written |= write != 0 && world->plan->stage != STAGE_FAULTS;
    world->counters[COUNT_LIBRARY_CALLS]++;
}

static void answered(void *arg, const pdk_result *result)
{
    struct asked asked = *(struct asked *)arg;
    struct contender *contender = asked.contender;
    free(arg);
    contender->calls--;
    TRACE(contender->world, "client %zu's %s gives %s at zxid 0x%" PRIx64, contender->end.id,
          asked.write ? "write" : "read", pdk_status_name(result->status), result->zxid);
    if (result->status == PDK_OK) {
        check_answer(contender, asked.write, result);
    } else if (asked.write != 0 && result->status != PDK_OUTCOME_UNKNOWN) {
        witness_refuse(contender->world, asked.write);
    }
}

static void ask(struct contender *contender, bool writes)
{
    struct world *world = contender->world;
    pdk_op op = pdk_op_of(writes ? PDK_OP_SET : PDK_OP_GET, REGISTER_PATH);
    op.session_id = pdk_session_id(contender->library);
    if (op.session_id == 0 || contender->calls == CALLS_MAX || contender->closing) {
        return;
    }
    struct asked *asked = must_zalloc(sizeof *asked);
    struct buf data = {0};
    asked->contender = contender;
    if (writes) {
        asked->write = workload_new_write(world, (struct write){.session_id = op.session_id}, &data);
        op.data = data.data;
        op.data_len = data.len;
    }
    pdk_deadline deadline =
        world_one_in(world, 3) ? pdk_after_ms((int64_t)world_spread(world, 1, 2000)) : PDK_FOREVER;
    pdk_status status = client_urgent_submit(contender->library, &op, deadline, answered, asked);
    ASSERT(status == PDK_OK);
    contender->calls++;
    buf_free(&data);
}

void contender_act(struct contender *contender)
{
    if (!contender->closing && contender->world->now_us >= contender->quiet_until_us) {
        ask(contender, world_one_in(contender->world, 2));
        if (world_one_in(contender->world, 8)) { /* Its answer promises more than any other. */
            pdk_op sync = pdk_op_of(PDK_OP_SYNC, "/");
            (void)client_urgent_submit(contender->library, &sync, pdk_after_ms(1000), NULL, NULL);
        }
        choose(contender);
        take_turn(contender);
    }
}

void contender_hear_late(struct contender *contender)
{
    struct socket *socket = contender->end.socket;
    if (socket) {
        /* Later than the server's grace, and mostly before the client gives up. */
        uint64_t delay_us = (uint64_t)contender->timeout_ms * world_between(contender->world, 380, 560);
        struct pipe *replies = &socket->pipes[TO_CLIENT];
        replies->last_arrival_us = MAX(replies->last_arrival_us, contender->world->now_us + delay_us);
        ask(contender, false);
        take_turn(contender);
        socket->pipes[TO_SERVER].muted = true;
    }
}

static void cut_off_its_server(struct world *world, const struct event *event)
{
    struct contender *contender = event->subject;
    if (world->plan->stage == STAGE_FAULTS && contender->end.socket) {
        faults_isolate(contender->end.socket->server, contender->end.offline_until_us, true);
    }
}

static void ask_once(struct world *world, const struct event *event)
{
    if (world->plan->stage == STAGE_FAULTS) {
        ask(event->subject, false);
        take_turn(event->subject);
    }
}

void contender_go_unreported(struct contender *contender)
{
    struct world *world = contender->world;
    uint64_t percent_us = (uint64_t)contender->timeout_ms * MS / 100;
    ask(contender, false);
    take_turn(contender);
    contender->quiet_until_us = world->now_us + 60 * percent_us;
    /* Just before its ping, and then around the last moment at which the server may answer. */
    world_after(world, 30 * percent_us, (struct event){cut_off_its_server, .subject = contender});
    world_after(world, world_between(world, 40, 55) * percent_us,
                (struct event){ask_once, .subject = contender});
}

static void think(struct world *world, const struct event *event)
{
    if (world->plan->stage != STAGE_QUIET) {
        contender_act(event->subject);
        world_after(world, plan_think_us(world) * (world->plan->stage == STAGE_FAULTS ? 2 : 1), *event);
    }
}

/* The process */

static void start(struct contender *contender)
{
    static const struct agent_class class = {hear, step, NULL, destroy};
    contender->library = library_open(SERVERS_MAX, contender->timeout_ms);
    contender->closing = contender->held = false;
    contender->agent = (struct agent){0};
    contender->ticket = (struct ticket){.agent = &contender->agent,
                                        .base = LOCK_PATH,
                                        .label = "",
                                        .role = PDK_ROLE_MUTEX,
                                        .has_twins = true,
                                        .may_take_turns = contender->world->plan->takes_turns &&
                                                          !world_one_in(contender->world, 5),
                                        .deadline = PDK_FOREVER};
    pdk_status status = agent_start(&contender->agent, &class, contender->library);
    ASSERT(status == PDK_OK);
    agent_unlock(&contender->agent);
    contender->alarm_us = NEVER;
    set_alarm(contender, contender->world->now_us + world_spread(contender->world, MS, SECOND));
}

static void kill_process(struct contender *contender)
{
    hang_up(contender);
    contender->closing = true;
    contender->wants = false;
    agent_lock(&contender->agent);
    agent_close(&contender->agent);
    agent_unlock(&contender->agent);
    library_kill(contender->library);
    CHECK(contender->world, contender->calls == 0 && contender->agent.retired, "progress",
          "client %zu is closed, and a callback has not run", contender->end.id);
}

static void restart(struct endpoint *end, bool closes_first)
{
    struct contender *contender = CONTAINER_OF(end, struct contender, end);
    TRACE(contender->world, "client %zu %s", end->id, closes_first ? "shuts down" : "is restarted");
    if (closes_first) {
        contender->closing = true;
        pdk_shutdown(contender->library);
        want(contender, false);
        take_turn(contender);
    } else {
        kill_process(contender);
        start(contender);
    }
}

struct contender *contender_new(struct world *world, size_t id)
{
    struct contender *contender = must_zalloc(sizeof *contender);
    contender->end = (struct endpoint){id, receive, lose_connection, .restart = restart};
    contender->world = world;
    contender->timeout_ms = plan_session_timeout_ms(world);
    library_use(&world->now_us, &world->random);
    start(contender);
    world_after(world, plan_think_us(world), (struct event){think, .subject = contender});
    return contender;
}

void contender_free(struct contender *contender)
{
    contender->end.socket = NULL; /* The run is over, so nothing more can be planned. */
    kill_process(contender);
    free(contender);
}

struct endpoint *contender_endpoint(struct contender *contender)
{
    return &contender->end;
}

int64_t contender_session_id(const struct contender *contender)
{
    return pdk_session_id(contender->library);
}

bool contender_holds(const struct contender *contender)
{
    return contender->held;
}

bool contender_is_connected(const struct contender *contender)
{
    return pdk_current_server(contender->library) && !contender->closing &&
           !contender->end.socket->pipes[TO_SERVER].muted;
}

bool contender_has_recovered(const struct contender *contender)
{
    return contender->has_held && contender->has_written;
}
