/* What every recipe is built on: a state machine behind a mutex, which answers and events drive from the
 * network thread.
 *
 * So a recipe makes progress while the callback thread is busy, or is itself the one that waits, and it can
 * go on clearing up after its caller has run out of time and left. An agent frees itself once it is closed
 * and has nothing left to do. All but agent_start, agent_lock and agent_call_back_in need the mutex. */
#pragma once

#include "recipes/recipe.h"

#include <pthread.h>

struct agent;

/* All but `destroy` are called with the mutex, and may be NULL. */
struct agent_class {
    /* Watches, the session's states, and the timer. */
    void (*hear)(struct agent *agent, const pdk_event *event);
    /* Runs after anything may have changed, and acts on how things stand. Returns whether work remains that
     * must outlive agent_close. */
    bool (*step)(struct agent *agent);
    /* Runs on the callback thread after agent_tell_soon, and makes the user's callback without the mutex. */
    void (*tell)(struct agent *agent);
    /* Frees the struct that the agent is part of. */
    void (*destroy)(struct agent *agent);
};

struct agent {
    const struct agent_class *class;
    struct agent *root; /* itself, or the agent whose mutex and client it shares */
    pdk_client *client;
    pdk_watcher *watcher;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct client_task tell_task, destroy_task;
    size_t users; /* requests, callbacks, waiting threads and other agents that still point here */
    int64_t retry_ms;
    pdk_deadline timer_at; /* 0 while no timer is set */
    bool connected;        /* to a server that can write */
    bool has_guest;        /* the thread that waits for it is the network thread's guest */
    bool tell_due, telling, closed, retired;
};

/* `agent` is zeroed. These return with the mutex after PDK_OK, and call `destroy` after a failure. The second
 * needs the root's mutex, and keeps it in any case. */
pdk_status agent_start(struct agent *agent, const struct agent_class *class, pdk_client *client);
pdk_status agent_start_under(struct agent *agent, const struct agent_class *class, struct agent *root);

void agent_lock(struct agent *agent);
/* Runs `step`. If that finds a closed agent with nothing to do, the agent goes with the mutex. */
void agent_step(struct agent *agent);
/* agent_step, then lets go of the mutex. */
void agent_unlock(struct agent *agent);

/* Waits for agent_wake, or for no reason. False once the deadline has passed. */
bool agent_wait(struct agent *agent, pdk_deadline deadline);
void agent_wake(struct agent *agent);
/* Sets pdk_error for a wait that ran out, and returns PDK_TIMEOUT or PDK_UNREACHABLE. */
pdk_status agent_timed_out(struct agent *agent, const char *what, const char *path, const char *why);

/* `answered` runs once, with the mutex: inside this call if the request is refused. */
void agent_submit(struct agent *agent, const pdk_op *op, pdk_deadline deadline, pdk_result_cb answered,
                  void *arg);
/* The same for one write as it is, or for several as a multi, which changes `parts`. If the first is a
 * create, it gets CLIENT_RECIPE. The first part's session counts for all. */
void agent_submit_all(struct agent *agent, pdk_op *parts, size_t count, pdk_deadline deadline,
                      pdk_result_cb answered, void *arg);
/* Whether a request that failed so can succeed later as it is. */
bool agent_may_retry(pdk_status status);
/* Asks for a PDK_EVENT_TIMER at `when` or before. One event answers all who asked. */
void agent_set_timer_by(struct agent *agent, pdk_deadline when);
/* The same, later each time until agent_settle. */
void agent_retry_later(struct agent *agent);
/* Ends the back-off. Call it when the whole task has succeeded, since a retry may take several requests. */
void agent_settle(struct agent *agent);

void agent_tell_soon(struct agent *agent);
/* Brackets the user's callback within `tell`. */
void agent_call_out(struct agent *agent);
void agent_call_back_in(struct agent *agent);

/* The user is done with it: no callback starts from now on. A root also waits for the one that is running
 * under it, unless that is the caller. */
void agent_close(struct agent *agent);
