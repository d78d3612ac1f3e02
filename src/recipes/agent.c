#include "recipes/agent.h"

#include <stdlib.h>

enum { RETRY_MS_MIN = 20, RETRY_MS_MAX = 1000 };

struct request {
    struct agent *agent;
    pdk_result_cb answered;
    void *arg;
};

static void on_event(void *arg, const pdk_event *event)
{
    struct agent *agent = arg;
    agent_lock(agent);
    if (event->type == PDK_EVENT_STATE) {
        agent->connected = event->state == PDK_STATE_CONNECTED || event->state == PDK_STATE_RECONNECTED;
    } else if (event->type == PDK_EVENT_TIMER) {
        agent->timer_at = 0;
    }
    if (!agent->retired) {
        agent->class->hear(agent, event);
    }
    agent_unlock(agent);
}

static void run_tell(struct client_task *task)
{
    struct agent *agent = CONTAINER_OF(task, struct agent, tell_task);
    agent_lock(agent);
    agent->tell_due = false;
    if (!agent->closed && !agent->root->closed) {
        agent->class->tell(agent);
    }
    agent->users--;
    agent_unlock(agent);
}

static void dismantle(struct agent *agent)
{
    if (agent->root == agent) {
        pdk_close(agent->client);
        pthread_mutex_destroy(&agent->mutex);
    }
    pthread_cond_destroy(&agent->changed);
    agent->class->destroy(agent);
}

/* On the network thread, the only place where the watcher can be freed without waiting for its callback. */
static void run_destroy(struct client_task *task)
{
    struct agent *agent = CONTAINER_OF(task, struct agent, destroy_task);
    struct agent *root = agent->root;
    pdk_watcher_free(agent->watcher);
    agent_lock(root); /* Whoever retired the agent may still hold the mutex. */
    if (root == agent) {
        pthread_mutex_unlock(&root->mutex);
        dismantle(agent);
    } else {
        dismantle(agent);
        root->users--;
        agent_unlock(root);
    }
}

static void prepare(struct agent *agent, const struct agent_class *class, struct agent *root)
{
    agent->class = class;
    agent->root = root;
    agent->tell_task.run = run_tell;
    agent->destroy_task.run = run_destroy;
    pthread_cond_init(&agent->changed, NULL);
}

static pdk_status listen_to_client(struct agent *agent)
{
    if (!agent->class->hear) {
        return PDK_OK;
    }
    return client_urgent_listener_new(agent->client, on_event, agent, &agent->watcher);
}

pdk_status agent_start(struct agent *agent, const struct agent_class *class, pdk_client *client)
{
    prepare(agent, class, agent);
    pthread_mutex_init(&agent->mutex, NULL);
    agent_lock(agent);
    /* A view of our own, since clearing up may outlast the caller's. */
    pdk_status status = pdk_namespace(client, "/", &agent->client);
    if (status == PDK_OK) {
        status = listen_to_client(agent);
    }
    if (status != PDK_OK) {
        pthread_mutex_unlock(&agent->mutex);
        dismantle(agent);
    }
    return status;
}

pdk_status agent_start_under(struct agent *agent, const struct agent_class *class, struct agent *root)
{
    prepare(agent, class, root);
    agent->client = root->client;
    pdk_status status = listen_to_client(agent);
    if (status == PDK_OK) {
        root->users++;
    } else {
        dismantle(agent);
    }
    return status;
}

void agent_lock(struct agent *agent)
{
    pthread_mutex_lock(&agent->root->mutex);
}

void agent_step(struct agent *agent)
{
    if (agent->retired) {
        return;
    }
    bool working = agent->class->step && agent->class->step(agent);
    if (agent->closed && !working && agent->users == 0) {
        agent->retired = true;
        client_post(agent->client, CLIENT_NETWORK_THREAD, &agent->destroy_task);
    }
}

void agent_unlock(struct agent *agent)
{
    agent_step(agent);
    pthread_mutex_unlock(&agent->root->mutex);
}

bool agent_wait(struct agent *agent, pdk_deadline deadline)
{
    if (pdk_after_ms(0) >= deadline) {
        return false;
    }
    agent->users++;
    if (client_is_guest()) {
        agent->has_guest = true;
        pthread_mutex_unlock(&agent->root->mutex);
        client_guest_wait(deadline);
        agent_lock(agent);
        agent->has_guest = false;
    } else {
        (void)client_wait(&agent->changed, &agent->root->mutex, deadline);
    }
    agent->users--;
    return true;
}

void agent_wake(struct agent *agent)
{
    pthread_cond_broadcast(&agent->changed);
    if (agent->has_guest) {
        client_guest_nudge(agent->client);
    }
}

pdk_status agent_timed_out(struct agent *agent, const char *what, const char *path, const char *why)
{
    if (pdk_wait_connected(agent->client, 0) == PDK_UNREACHABLE) {
        return client_fail(PDK_UNREACHABLE, "%s %s: %s", what, path, pdk_error());
    }
    return client_fail(PDK_TIMEOUT, "%s %s: timed out %s", what, path, why);
}

static void on_result(void *arg, const pdk_result *result)
{
    struct request request = *(struct request *)arg;
    free(arg);
    agent_lock(request.agent);
    request.answered(request.arg, result);
    request.agent->users--;
    agent_unlock(request.agent);
}

void agent_submit(struct agent *agent, const pdk_op *op, pdk_deadline deadline, pdk_result_cb answered,
                  void *arg)
{
    pdk_result refusal = {.status = PDK_NO_MEMORY, .error = "out of memory"};
    struct request *request = malloc(sizeof *request);
    if (request) {
        *request = (struct request){agent, answered, arg};
        refusal.status = client_urgent_submit(agent->client, op, deadline, on_result, request);
        if (refusal.status == PDK_OK) {
            agent->users++;
            return;
        }
        refusal.error = pdk_error();
        free(request);
    }
    answered(arg, &refusal);
}

void agent_submit_all(struct agent *agent, pdk_op *parts, size_t count, pdk_deadline deadline,
                      pdk_result_cb answered, void *arg)
{
    pdk_op op = parts[0];
    if (count > 1) {
        op = pdk_op_of(PDK_OP_MULTI, NULL);
        op.ops = parts;
        op.op_count = count;
        op.session_id = parts[0].session_id;
        parts[0].session_id = 0;
    }
    op.flags |= parts[0].kind == PDK_OP_CREATE ? CLIENT_RECIPE : 0U;
    agent_submit(agent, &op, deadline, answered, arg);
}

bool agent_may_retry(pdk_status status)
{
    return status == PDK_BUSY || status == PDK_NO_MEMORY || status == PDK_THROTTLED ||
           status == PDK_READ_ONLY || status == PDK_SESSION_LOST || status == PDK_OUTCOME_UNKNOWN;
}

void agent_set_timer_by(struct agent *agent, pdk_deadline when)
{
    if (agent->timer_at == 0 || when < agent->timer_at) {
        agent->timer_at = when;
        pdk_watcher_set_timer(agent->watcher, when);
    }
}

void agent_retry_later(struct agent *agent)
{
    agent->retry_ms = MIN(MAX(2 * agent->retry_ms, RETRY_MS_MIN), RETRY_MS_MAX);
    agent_set_timer_by(agent, pdk_after_ms(agent->retry_ms));
}

void agent_settle(struct agent *agent)
{
    agent->retry_ms = 0;
}

void agent_tell_soon(struct agent *agent)
{
    if (!agent->tell_due && !agent->closed) {
        agent->tell_due = true;
        agent->users++;
        client_post(agent->client, CLIENT_CALLBACK_THREAD, &agent->tell_task);
    }
}

void agent_call_out(struct agent *agent)
{
    agent->root->telling = true;
    pthread_mutex_unlock(&agent->root->mutex);
}

void agent_call_back_in(struct agent *agent)
{
    agent_lock(agent);
    agent->root->telling = false;
    agent_wake(agent->root);
}

void agent_close(struct agent *agent)
{
    agent->closed = true;
    while (agent->telling && !client_is_on(agent->client, CLIENT_CALLBACK_THREAD)) {
        agent_wait(agent, PDK_FOREVER);
    }
}
