/* A lock is an agent that only keeps its grants. Each grant is an agent under it, with a ticket. */
#include "recipes/ticket.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct pdk_lock {
    struct agent agent;
    pdk_lock_options options; /* its texts are the two below */
    char *path, *label;
    char *gate_path, *leases_path; /* of a semaphore */
    struct list waiting, granted;
    bool cancelled;
    bool counter_ended, gate_counter_ended; /* as the last grant found, which saves the next a write */
    struct acl_guess guess;                 /* likewise, and a read; a grant that waits borrows it */
    bool by_turn;                           /* likewise, and a round trip */
};

struct pdk_grant {
    struct agent agent;
    pdk_lock *lock;
    struct list_link link;
    struct ticket ticket;
    /* A semaphore's waiters queue at a mutex, and only its holder waits for a lease. */
    struct ticket gate;
    uint64_t thread;
    size_t depth; /* acquires less releases */
    int64_t token;
    pdk_hold told;
    bool wanted;
};

/* Unlike a pthread_t, never reused: a new thread must not inherit the lock of one that ended. */
static uint64_t this_thread(void)
{
    static atomic_uint_least64_t last;
    static _Thread_local uint64_t number;
    if (number == 0) {
        number = ++last;
    }
    return number;
}

static bool is_semaphore(const pdk_lock *lock)
{
    return lock->options.kind == PDK_LOCK_SEMAPHORE;
}

/* A grant's life. */

static const struct failure *grant_failure(const pdk_grant *grant)
{
    if (ticket_failed(&grant->ticket) || (grant->ticket.heir_of && grant->ticket.failure.status != PDK_OK)) {
        return &grant->ticket.failure;
    }
    return ticket_failed(&grant->gate) ? &grant->gate.failure : NULL;
}

static bool grant_is_decided(const pdk_grant *grant)
{
    return ticket_holds(&grant->ticket) || grant_failure(grant);
}

static bool grant_is_idle(const pdk_grant *grant)
{
    return grant->ticket.phase == TICKET_IDLE && grant->gate.phase == TICKET_IDLE;
}

static void contend(pdk_grant *grant)
{
    struct ticket *next = &grant->ticket;
    if (is_semaphore(grant->lock) && !ticket_holds(&grant->gate)) {
        /* Two that wait for a lease at once count each other, and might both wait for ever. */
        ticket_leave(&grant->ticket);
        next = &grant->gate;
    }
    if (next->phase == TICKET_IDLE) {
        ticket_start(next);
    }
}

static bool grant_step(struct agent *agent)
{
    pdk_grant *grant = CONTAINER_OF(agent, pdk_grant, agent);
    bool waiting = grant->wanted && grant->depth == 0;
    if (waiting && !grant_is_decided(grant)) {
        contend(grant);
    }
    if (!grant->wanted) {
        ticket_leave(&grant->ticket);
    }
    if (!waiting) {
        ticket_leave(&grant->gate);
    }
    if (waiting ? grant_is_decided(grant) : grant_is_idle(grant)) {
        agent_wake(agent);
    }
    if (grant->depth > 0 && grant->lock->options.callback && ticket_hold(&grant->ticket) != grant->told) {
        agent_tell_soon(agent);
    }
    return !grant_is_idle(grant);
}

static void grant_hear(struct agent *agent, const pdk_event *event)
{
    pdk_grant *grant = CONTAINER_OF(agent, pdk_grant, agent);
    ticket_hear(&grant->ticket, event);
    ticket_hear(&grant->gate, event);
}

static void grant_tell(struct agent *agent)
{
    pdk_grant *grant = CONTAINER_OF(agent, pdk_grant, agent);
    pdk_hold hold = ticket_hold(&grant->ticket);
    if (grant->depth > 0 && hold != grant->told) {
        grant->told = hold;
        agent_call_out(agent);
        grant->lock->options.callback(grant->lock->options.arg, grant->token, hold);
        agent_call_back_in(agent);
    }
}

static void grant_destroy(struct agent *agent)
{
    pdk_grant *grant = CONTAINER_OF(agent, pdk_grant, agent);
    ticket_free(&grant->ticket);
    ticket_free(&grant->gate);
    free(grant);
}

static const struct agent_class grant_class = {grant_hear, grant_step, grant_tell, grant_destroy};

static void let_go(pdk_grant *grant)
{
    list_remove(grant->depth > 0 ? &grant->lock->granted : &grant->lock->waiting, &grant->link);
    grant->depth = 0;
    grant->wanted = false;
    agent_step(&grant->agent);
}

/* The grant may be used until the mutex is let go. */
static void drop(pdk_grant *grant)
{
    if (grant->wanted) {
        let_go(grant);
    }
    agent_close(&grant->agent);
    agent_step(&grant->agent);
}

/* The handle. */

static void lock_destroy(struct agent *agent)
{
    pdk_lock *lock = CONTAINER_OF(agent, pdk_lock, agent);
    free(lock->path);
    free(lock->label);
    free(lock->gate_path);
    free(lock->leases_path);
    free(lock->guess.acl);
    free(lock);
}

static const struct agent_class lock_class = {.destroy = lock_destroy};

static pdk_status check_options(const pdk_lock_options *options)
{
    if (client_check_size(options, sizeof *options, "pdk_lock_options") != PDK_OK ||
        client_check_path("lock", options->path) != PDK_OK) {
        return PDK_INVALID;
    }
    if (options->kind < PDK_LOCK_MUTEX || options->kind > PDK_LOCK_SEMAPHORE) {
        return client_fail(PDK_INVALID, "lock %s: %d is no kind of lock", options->path, (int)options->kind);
    }
    if (options->kind == PDK_LOCK_SEMAPHORE ? options->leases < 1 : options->leases != 0) {
        return client_fail(PDK_INVALID, "lock %s: a semaphore needs 1 or more leases, and other kinds none",
                           options->path);
    }
    return PDK_OK;
}

static char *default_label(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, HOST_NAME_MAX);
    char *label;
    return asprintf(&label, "%s:%d", host, (int)getpid()) < 0 ? NULL : label;
}

pdk_status pdk_lock_open(pdk_client *client, const pdk_lock_options *options, pdk_lock **lock_out)
{
    if (!CLEAR(lock_out) || !client) {
        return recipe_null_argument(__func__);
    }
    if (check_options(options) != PDK_OK) {
        return PDK_INVALID;
    }
    pdk_lock *lock = calloc(1, sizeof *lock);
    if (!lock) {
        return recipe_no_memory("lock", options->path);
    }
    lock->options = *options;
    lock->options.path = lock->path = strdup(options->path);
    lock->options.label = lock->label = options->label ? strdup(options->label) : default_label();
    lock->gate_path = recipe_join_path(options->path, SEMAPHORE_GATE);
    lock->leases_path = recipe_join_path(options->path, SEMAPHORE_LEASES);
    if (!lock->path || !lock->label || !lock->gate_path || !lock->leases_path) {
        lock_destroy(&lock->agent);
        return recipe_no_memory("lock", options->path);
    }
    pdk_status status = agent_start(&lock->agent, &lock_class, client);
    if (status == PDK_OK) {
        *lock_out = lock;
        agent_unlock(&lock->agent);
    }
    return status;
}

void pdk_lock_cancel(pdk_lock *lock)
{
    if (!lock) {
        return;
    }
    agent_lock(&lock->agent);
    lock->cancelled = true;
    LIST_EACH (link, &lock->waiting) {
        agent_wake(&CONTAINER_OF(link, pdk_grant, link)->agent);
    }
    agent_unlock(&lock->agent);
}

void pdk_lock_close(pdk_lock *lock)
{
    if (!lock) {
        return;
    }
    agent_lock(&lock->agent);
    agent_close(&lock->agent); /* First, because a running callback may still use or release a grant. */
    LIST_EACH (link, &lock->granted) {
        drop(CONTAINER_OF(link, pdk_grant, link));
    }
    agent_unlock(&lock->agent);
}

/* Acquiring. */

static pdk_role role_for(const pdk_lock *lock, unsigned flags)
{
    static const pdk_role roles[] = {
        [PDK_LOCK_MUTEX] = PDK_ROLE_MUTEX,
        [PDK_LOCK_SIMPLE] = PDK_ROLE_SIMPLE,
        [PDK_LOCK_READ_WRITE] = PDK_ROLE_WRITER,
        [PDK_LOCK_SEMAPHORE] = PDK_ROLE_LEASE,
    };
    return flags & PDK_ACQUIRE_SHARED ? PDK_ROLE_READER : roles[lock->options.kind];
}

static pdk_grant *held_by_this_thread(const pdk_lock *lock, pdk_role role)
{
    LIST_EACH (link, &lock->granted) {
        pdk_grant *grant = CONTAINER_OF(link, pdk_grant, link);
        if (grant->thread == this_thread() && grant->ticket.role == role) {
            return grant;
        }
    }
    return NULL;
}

static pdk_status report_lost(const pdk_grant *grant)
{
    return client_fail(PDK_LOCK_LOST, "lock %s is lost: %s", grant->lock->path, grant->ticket.failure.text);
}

static pdk_status report_cancelled(const pdk_lock *lock)
{
    return client_fail(PDK_CANCELLED, "lock %s: the wait was cancelled", lock->path);
}

static pdk_status await_grant(pdk_grant *grant, pdk_deadline deadline)
{
    pdk_lock *lock = grant->lock;
    agent_step(&grant->agent);
    while (!lock->cancelled) {
        if (ticket_holds(&grant->ticket)) {
            return PDK_OK;
        }
        const struct failure *failure = grant_failure(grant);
        if (failure) {
            return client_fail(failure->status, "lock %s: %s", lock->path, failure->text);
        }
        if (!agent_wait(&grant->agent, deadline)) {
            return agent_timed_out(&grant->agent, "lock", lock->path, "waiting for it");
        }
    }
    return report_cancelled(lock);
}

/* `writer` is this thread's write grant, if it asks for the read side of that. */
static pdk_status acquire_anew(pdk_lock *lock, unsigned flags, const pdk_grant *writer, pdk_deadline deadline,
                               pdk_grant **grant_out)
{
    pdk_grant *grant = calloc(1, sizeof *grant);
    if (!grant) {
        return recipe_no_memory("lock", lock->path);
    }
    client_guest_begin(lock->agent.client);
    pdk_status status = agent_start_under(&grant->agent, &grant_class, &lock->agent);
    if (status != PDK_OK) {
        return status;
    }
    grant->lock = lock;
    grant->thread = this_thread();
    grant->told = PDK_HOLD_SURE;
    grant->wanted = true;
    grant->gate = (struct ticket){.agent = &grant->agent,
                                  .base = lock->gate_path,
                                  .label = lock->label,
                                  .role = PDK_ROLE_MUTEX,
                                  .only_try = flags & PDK_ACQUIRE_TRY,
                                  .deadline = deadline,
                                  .counter_ended = lock->gate_counter_ended};
    grant->ticket = grant->gate;
    grant->ticket.base = is_semaphore(lock) ? lock->leases_path : lock->path;
    grant->ticket.role = role_for(lock, flags);
    grant->ticket.has_twins = !is_semaphore(lock) && lock->options.kind != PDK_LOCK_SIMPLE;
    grant->ticket.may_take_turns = lock->options.kind == PDK_LOCK_MUTEX;
    grant->ticket.by_turn = lock->by_turn;
    grant->ticket.counter_ended = lock->counter_ended;
    grant->ticket.leases = (size_t)lock->options.leases;
    grant->ticket.heir_of = writer ? writer->ticket.path : NULL;
    grant->ticket.guess = lock->guess;
    lock->guess.acl = NULL;
    list_append(&lock->waiting, &grant->link);

    status = await_grant(grant, deadline);
    free(lock->guess.acl);
    lock->guess = grant->ticket.guess;
    grant->ticket.guess.acl = NULL;
    lock->by_turn = grant->ticket.by_turn;
    lock->counter_ended = grant->ticket.counter_ended;
    lock->gate_counter_ended = grant->gate.counter_ended;
    /* Events come in order, so a writer that still holds did so when the read node was made. */
    if (status == PDK_OK && writer && !ticket_holds(&writer->ticket)) {
        status = report_lost(writer);
    }
    if (status != PDK_OK) {
        drop(grant);
        return status;
    }
    list_remove(&lock->waiting, &grant->link);
    list_append(&lock->granted, &grant->link);
    grant->depth = 1;
    grant->token = writer ? writer->token : grant->ticket.token;
    *grant_out = grant;
    agent_step(&grant->agent);
    return PDK_OK;
}

static pdk_status acquire(pdk_lock *lock, unsigned flags, pdk_deadline deadline, pdk_grant **grant_out)
{
    if (lock->cancelled) {
        return report_cancelled(lock);
    }
    if (is_semaphore(lock)) {
        return acquire_anew(lock, flags, NULL, deadline, grant_out);
    }
    pdk_role role = role_for(lock, flags);
    pdk_grant *held = held_by_this_thread(lock, role);
    pdk_grant *writer = held_by_this_thread(lock, PDK_ROLE_WRITER);
    pdk_grant *relied_on = held ? held : writer;
    if (relied_on && !ticket_holds(&relied_on->ticket)) {
        return report_lost(relied_on);
    }
    if (held) {
        held->depth++;
        *grant_out = held;
        return PDK_OK;
    }
    if (role == PDK_ROLE_WRITER && held_by_this_thread(lock, PDK_ROLE_READER)) {
        return client_fail(PDK_INVALID, "lock %s: this thread holds the read side, so it cannot write",
                           lock->path);
    }
    return acquire_anew(lock, flags, writer, deadline, grant_out);
}

pdk_status pdk_lock_acquire(pdk_lock *lock, unsigned flags, pdk_deadline deadline, pdk_grant **grant)
{
    if (!CLEAR(grant) || !lock) {
        return recipe_null_argument(__func__);
    }
    unsigned allowed = PDK_ACQUIRE_TRY | (lock->options.kind == PDK_LOCK_READ_WRITE ? PDK_ACQUIRE_SHARED : 0);
    if (flags & ~allowed) {
        return client_fail(PDK_INVALID, "lock %s: flags %#x do not suit this kind of lock", lock->path,
                           flags);
    }
    agent_lock(&lock->agent);
    pdk_status status = acquire(lock, flags, deadline, grant);
    agent_unlock(&lock->agent);
    client_guest_end();
    return status;
}

/* Holding. */

static pdk_status release(pdk_grant *grant, pdk_deadline deadline)
{
    if (!is_semaphore(grant->lock) && grant->thread != this_thread()) {
        return client_fail(PDK_INVALID, "release %s: another thread holds it", grant->lock->path);
    }
    bool lost = !ticket_holds(&grant->ticket);
    if (grant->depth > 1) {
        grant->depth--;
        return lost ? report_lost(grant) : PDK_OK;
    }
    client_guest_begin(grant->agent.client);
    let_go(grant);
    pdk_status status = lost ? report_lost(grant) : ticket_await_idle(&grant->ticket, deadline);
    drop(grant);
    return status;
}

pdk_status pdk_grant_release(pdk_grant *grant, pdk_deadline deadline)
{
    if (!grant) {
        return PDK_OK;
    }
    struct agent *root = grant->agent.root;
    agent_lock(root);
    pdk_status status = release(grant, deadline);
    agent_unlock(root);
    client_guest_end();
    return status;
}

int64_t pdk_grant_token(const pdk_grant *grant)
{
    return grant ? grant->token : 0;
}

const char *pdk_grant_path(const pdk_grant *grant)
{
    return grant ? grant->ticket.path : NULL;
}

pdk_hold pdk_grant_hold(const pdk_grant *grant)
{
    if (!grant) {
        return PDK_HOLD_LOST;
    }
    agent_lock(grant->agent.root);
    pdk_hold hold = ticket_hold_now(&grant->ticket);
    agent_unlock(grant->agent.root);
    return hold;
}

pdk_deadline pdk_grant_safe_until(const pdk_grant *grant)
{
    if (!grant) {
        return 0;
    }
    agent_lock(grant->agent.root);
    pdk_deadline until = ticket_safe_until(&grant->ticket);
    agent_unlock(grant->agent.root);
    return until;
}

pdk_status pdk_grant_multi(const pdk_grant *grant, const pdk_op *ops, size_t op_count, pdk_deadline deadline,
                           pdk_result **result)
{
    (void)CLEAR(result);
    if (!grant || (!ops && op_count > 0)) {
        return recipe_null_argument(__func__);
    }
    agent_lock(grant->agent.root);
    pdk_status status = ticket_holds(&grant->ticket) ? PDK_OK : report_lost(grant);
    struct guard guard;
    if (status == PDK_OK) {
        ticket_guard(&grant->ticket, &guard);
    }
    agent_unlock(grant->agent.root);
    return status == PDK_OK ? guard_multi(grant->agent.client, &guard, ops, op_count, deadline, result)
                            : status;
}
