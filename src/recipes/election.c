/* An election is a ticket that starts again whenever it is lost. */
#include "recipes/ticket.h"

#include <paddock/election.h>

#include <inttypes.h>
#include <stdlib.h>

enum { POLL_MS = 100 };

struct pdk_election {
    struct agent agent;
    struct ticket ticket;
    char *path, *id;
    pdk_election_cb callback;
    void *arg;
    int64_t told; /* the token that the callback got last */
    bool joined, left;
    bool resting; /* after a failure, until the timer */
};

static int64_t token_to_tell(const pdk_election *election)
{
    return ticket_hold(&election->ticket) == PDK_HOLD_SURE ? election->ticket.token : 0;
}

static void stand(pdk_election *election)
{
    struct ticket *ticket = &election->ticket;
    if (ticket->phase == TICKET_IDLE && !ticket_failed(ticket)) {
        ticket_start(ticket);
    }
    /* Try again later: the cause, such as an ACL or a quota, may be fixed. */
    if (ticket->phase == TICKET_IDLE && election->joined && !election->resting) {
        election->resting = true;
        agent_retry_later(&election->agent);
    }
}

static bool election_step(struct agent *agent)
{
    pdk_election *election = CONTAINER_OF(agent, pdk_election, agent);
    if (election->left) {
        ticket_leave(&election->ticket);
    } else {
        stand(election);
    }
    if (election->joined && election->callback && token_to_tell(election) != election->told) {
        agent_tell_soon(agent);
    }
    agent_wake(agent);
    return election->ticket.phase != TICKET_IDLE;
}

static void election_hear(struct agent *agent, const pdk_event *event)
{
    pdk_election *election = CONTAINER_OF(agent, pdk_election, agent);
    ticket_hear(&election->ticket, event);
    if (event->type == PDK_EVENT_TIMER && election->resting && !election->left) {
        election->resting = false;
        ticket_start(&election->ticket);
    }
}

static void election_tell(struct agent *agent)
{
    pdk_election *election = CONTAINER_OF(agent, pdk_election, agent);
    if (token_to_tell(election) != election->told) {
        /* The callback gets token 0 between two terms as the leader. */
        int64_t token = election->told = election->told != 0 ? 0 : token_to_tell(election);
        agent_call_out(agent);
        election->callback(election->arg, token);
        agent_call_back_in(agent);
    }
}

static void election_destroy(struct agent *agent)
{
    pdk_election *election = CONTAINER_OF(agent, pdk_election, agent);
    ticket_free(&election->ticket);
    free(election->path);
    free(election->id);
    free(election);
}

static const struct agent_class election_class = {election_hear, election_step, election_tell,
                                                  election_destroy};

static bool is_queued(const struct ticket *ticket)
{
    return ticket->queued && !ticket->leaving;
}

static bool leads(const struct ticket *ticket)
{
    return ticket_hold_now(ticket) == PDK_HOLD_SURE;
}

static pdk_status await(pdk_election *election, bool (*done)(const struct ticket *), const char *why,
                        pdk_deadline deadline)
{
    const struct ticket *ticket = &election->ticket;
    while (!done(ticket)) {
        if (ticket_failed(ticket)) {
            return client_fail(ticket->failure.status, "election %s: %s", election->path,
                               ticket->failure.text);
        }
        /* A hold that is in doubt only because time has passed can become sure again with no event. */
        bool polls = ticket_hold(ticket) == PDK_HOLD_SURE;
        if (!agent_wait(&election->agent, polls ? MIN(deadline, pdk_after_ms(POLL_MS)) : deadline)) {
            return agent_timed_out(&election->agent, "election", election->path, why);
        }
    }
    return PDK_OK;
}

pdk_status pdk_election_join(pdk_client *client, const char *path, const char *id, pdk_election_cb callback,
                             void *arg, pdk_deadline deadline, pdk_election **election_out)
{
    if (!CLEAR(election_out) || !client || !id) {
        return recipe_null_argument(__func__);
    }
    if (client_check_path("election", path) != PDK_OK) {
        return PDK_INVALID;
    }
    pdk_election *election = calloc(1, sizeof *election);
    if (!election) {
        return recipe_no_memory("election", path);
    }
    election->path = strdup(path);
    election->id = strdup(id);
    if (!election->path || !election->id) {
        election_destroy(&election->agent);
        return recipe_no_memory("election", path);
    }
    election->callback = callback;
    election->arg = arg;
    election->ticket = (struct ticket){.agent = &election->agent,
                                       .base = election->path,
                                       .label = election->id,
                                       .role = PDK_ROLE_CANDIDATE,
                                       .may_take_turns = true,
                                       .deadline = deadline};
    pdk_status status = agent_start(&election->agent, &election_class, client);
    if (status != PDK_OK) {
        return status;
    }
    agent_step(&election->agent);
    status = await(election, is_queued, "joining", deadline);
    if (status == PDK_OK) {
        election->joined = true;
        election->ticket.deadline = PDK_FOREVER;
        *election_out = election;
    } else {
        election->left = true;
        agent_close(&election->agent);
    }
    agent_unlock(&election->agent);
    return status;
}

pdk_status pdk_election_wait(pdk_election *election, pdk_deadline deadline, int64_t *token)
{
    if (!election) {
        return recipe_null_argument(__func__);
    }
    agent_lock(&election->agent);
    pdk_status status = await(election, leads, "waiting to lead", deadline);
    if (token) {
        *token = status == PDK_OK ? election->ticket.token : 0;
    }
    agent_unlock(&election->agent);
    return status;
}

int64_t pdk_election_token(pdk_election *election)
{
    if (!election) {
        return 0;
    }
    agent_lock(&election->agent);
    int64_t token = leads(&election->ticket) ? election->ticket.token : 0;
    agent_unlock(&election->agent);
    return token;
}

static bool is_term(const pdk_election *election, int64_t token)
{
    return ticket_holds(&election->ticket) && election->ticket.token == token;
}

pdk_deadline pdk_election_safe_until(pdk_election *election, int64_t token)
{
    if (!election) {
        return 0;
    }
    agent_lock(&election->agent);
    pdk_deadline until = is_term(election, token) ? ticket_safe_until(&election->ticket) : 0;
    agent_unlock(&election->agent);
    return until;
}

pdk_status pdk_election_multi(pdk_election *election, int64_t token, const pdk_op *ops, size_t op_count,
                              pdk_deadline deadline, pdk_result **result)
{
    (void)CLEAR(result);
    if (!election || (!ops && op_count > 0)) {
        return recipe_null_argument(__func__);
    }
    agent_lock(&election->agent);
    bool in_term = is_term(election, token);
    struct guard guard;
    if (in_term) {
        ticket_guard(&election->ticket, &guard);
    }
    agent_unlock(&election->agent);
    return in_term ? guard_multi(election->agent.client, &guard, ops, op_count, deadline, result)
                   : client_fail(PDK_LOCK_LOST,
                                 "multi under %s: this candidate does not lead with token %" PRId64,
                                 election->path, token);
}

pdk_status pdk_election_leave(pdk_election *election, pdk_deadline deadline)
{
    if (!election) {
        return PDK_OK;
    }
    agent_lock(&election->agent);
    /* First, so that the next leader cannot start while our callback is still being told that we lead. */
    agent_close(&election->agent);

    bool has_node = election->ticket.phase != TICKET_IDLE;
    election->left = true;
    ticket_leave(&election->ticket);
    pdk_status status = has_node ? ticket_await_idle(&election->ticket, deadline) : PDK_OK;

    agent_unlock(&election->agent);
    return status;
}
