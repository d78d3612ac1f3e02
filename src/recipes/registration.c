/* Keeping an ephemeral node with the latest data.
 *
 * One request is in flight at a time. Whenever it is unsure how things stand, after a lost reply or a watch,
 * it inspects the node, and the next request follows from who owns it. A claim keeps a late write from
 * reaching the next owner's node. */
#include "recipes/claim.h"
#include "recipes/instance.h"

#include <stdlib.h>

enum finding { NODE_UNKNOWN, NODE_ABSENT, NODE_OURS, NODE_FOREIGN };

struct data {
    uint64_t serial;
    struct slice bytes; /* null, or right after this struct */
};

struct pdk_registration {
    struct agent agent;
    char *path;
    struct claim claim;
    /* Oldest first: what was last stored, what was sent, and what is to follow. Not all are NULL. */
    struct data *stored, *sent, *next;
    uint64_t last_serial, refused_serial;
    struct failure failure; /* of `refused_serial`, or of the node as a whole */
    enum finding finding;
    pdk_stat stat;         /* of the node that was found */
    int64_t session_id;    /* in which the node was last ours */
    pdk_deadline deadline; /* for the first create */
    bool busy;
    bool resting;    /* after a failure, until the timer */
    bool in_doubt;   /* a write may have landed on a server that ours is behind */
    bool registered; /* at some time */
    bool leaving, ended;
};

static struct data *data_new(const void *bytes, size_t len)
{
    struct data *data = len < SIZE_MAX - sizeof *data ? malloc(sizeof *data + len) : NULL;
    if (data) {
        *data = (struct data){.bytes = bytes ? slice_of(memcpy(data + 1, bytes, len), len) : SLICE_NULL};
    }
    return data;
}

static void move_data(struct data **to, struct data **from)
{
    if (*from) {
        free(*to);
        *to = *from;
        *from = NULL;
    }
}

static const struct data *latest(const pdk_registration *registration)
{
    return registration->next   ? registration->next
           : registration->sent ? registration->sent
                                : registration->stored;
}

static void end(pdk_registration *registration, pdk_status status, const char *text)
{
    recipe_failure_set(&registration->failure, status, text);
    registration->ended = true;
    claim_drop(&registration->claim);
}

static void handle_error(pdk_registration *registration, const pdk_result *result)
{
    /* With a node to keep or to remove, it goes on: what refuses it, such as a quota, may be mended. */
    bool has_node = registration->registered || registration->finding == NODE_OURS;
    bool persists = has_node && !registration->leaving && result->status != PDK_CLOSED;
    registration->finding = NODE_UNKNOWN;
    registration->in_doubt = registration->in_doubt || result->status == PDK_OUTCOME_UNKNOWN;
    if (agent_may_retry(result->status) || persists) {
        registration->resting = true;
        agent_retry_later(&registration->agent);
    } else {
        end(registration, result->status, result->error);
    }
}

static void refuse_sent(pdk_registration *registration, const pdk_result *result)
{
    recipe_failure_set(&registration->failure, result->status, result->error);
    registration->refused_serial = registration->sent->serial;
    if (registration->stored) {
        free(registration->sent);
        registration->sent = NULL;
    }
}

static void on_created(void *arg, const pdk_result *result)
{
    pdk_registration *registration = arg;
    registration->busy = false;
    if (result->status == PDK_OK) {
        move_data(&registration->stored, &registration->sent);
        registration->session_id = result->session_id;
        registration->registered = true;
        registration->deadline = PDK_FOREVER;
    } else if (result->status != PDK_NODE_EXISTS) {
        if (!agent_may_retry(result->status) && registration->sent) {
            refuse_sent(registration, result);
        }
        handle_error(registration, result);
    }
}

/* Whether the node changed between our look at it and our write, so that we must look again. */
static bool was_outrun(pdk_registration *registration, const pdk_result *result)
{
    registration->busy = false;
    if (result->status == PDK_NO_NODE || result->status == PDK_BAD_VERSION) {
        registration->finding = NODE_UNKNOWN;
        return true;
    }
    return false;
}

static void on_replaced(void *arg, const pdk_result *result)
{
    pdk_registration *registration = arg;
    if (!was_outrun(registration, result)) {
        registration->stat.version = result->stat.version;
        on_created(registration, result);
    }
}

static void on_deleted(void *arg, const pdk_result *result)
{
    if (was_outrun(arg, result)) {
        return;
    }
    if (result->status == PDK_OK) {
        end(arg, PDK_OK, "");
    } else {
        handle_error(arg, result);
    }
}

static void on_synced(void *arg, const pdk_result *result)
{
    pdk_registration *registration = arg;
    registration->busy = false;
    if (result->status == PDK_OK) {
        registration->in_doubt = false;
    } else {
        handle_error(registration, result);
    }
}

static void on_inspected(void *arg, const pdk_result *result)
{
    pdk_registration *registration = arg;
    registration->busy = false;
    registration->stat = result->stat;
    if (result->status == PDK_NO_NODE) {
        registration->finding = NODE_ABSENT;
    } else if (result->status != PDK_OK) {
        handle_error(registration, result);
    } else if (result->stat.ephemeral_owner == result->session_id) {
        registration->finding = NODE_OURS;
        registration->session_id = result->session_id;
    } else {
        registration->finding = NODE_FOREIGN;
    }
}

/* A child watch, since that reports the deletion and not our own writes. */
static void inspect(pdk_registration *registration)
{
    bool sync = registration->in_doubt;
    pdk_op op = pdk_op_of(sync ? PDK_OP_SYNC : PDK_OP_CHILDREN, registration->path);
    op.watcher = sync || registration->leaving ? NULL : registration->agent.watcher;
    registration->busy = true;
    agent_submit(&registration->agent, &op, PDK_FOREVER, sync ? on_synced : on_inspected, registration);
}

/* It stays in place until the answer. */
static struct slice data_to_send(pdk_registration *registration)
{
    move_data(&registration->sent, &registration->next);
    return latest(registration)->bytes;
}

/* Makes the node, in place of the one that was found if there is one. */
static void take(pdk_registration *registration)
{
    bool replaces = registration->finding == NODE_FOREIGN;
    registration->finding = NODE_UNKNOWN;
    registration->busy = true;
    claim_take(&registration->claim, data_to_send(registration), replaces ? &registration->stat : NULL,
               registration->deadline, replaces ? on_replaced : on_created);
}

static void write_own(pdk_registration *registration, pdk_op op, pdk_result_cb answered)
{
    op.version = registration->stat.version;
    op.session_id = registration->finding == NODE_OURS ? registration->session_id : 0;
    registration->busy = true;
    claim_write(&registration->claim, &op, answered);
}

static void update(pdk_registration *registration)
{
    pdk_op op = pdk_op_of(PDK_OP_SET, registration->path);
    struct slice data = data_to_send(registration);
    op.data = data.data;
    op.data_len = data.len;
    write_own(registration, op, on_replaced);
}

/* Ours, or left by a session of ours that the server has yet to expire. */
static bool node_was_ours(const pdk_registration *registration)
{
    return registration->stat.ephemeral_owner != 0 &&
           registration->stat.ephemeral_owner == registration->session_id;
}

static void withdraw(pdk_registration *registration)
{
    if (registration->finding != NODE_ABSENT && node_was_ours(registration)) {
        write_own(registration, pdk_op_of(PDK_OP_DELETE, registration->path), on_deleted);
    } else {
        end(registration, PDK_OK, "");
    }
}

/* False if there is nothing to do until something changes. */
static bool act(pdk_registration *registration)
{
    enum finding finding = registration->finding;
    if (finding == NODE_UNKNOWN) {
        inspect(registration);
    } else if (registration->leaving) {
        withdraw(registration);
    } else if (finding == NODE_OURS && (registration->sent || registration->next)) {
        update(registration);
    } else if (finding == NODE_FOREIGN && !registration->registered &&
               registration->stat.ephemeral_owner == 0) {
        end(registration, PDK_NODE_EXISTS, "a node that is not ephemeral is in its place");
    } else if (finding == NODE_ABSENT ||
               (finding == NODE_FOREIGN && (!registration->registered || node_was_ours(registration)))) {
        take(registration);
    } else {
        return false;
    }
    return true;
}

static bool registration_step(struct agent *agent)
{
    pdk_registration *registration = CONTAINER_OF(agent, pdk_registration, agent);
    while (!registration->busy && !registration->resting && !registration->ended) {
        if (!act(registration)) {
            agent_settle(agent);
            break;
        }
    }
    agent_wake(agent);
    return !registration->ended;
}

static void registration_hear(struct agent *agent, const pdk_event *event)
{
    pdk_registration *registration = CONTAINER_OF(agent, pdk_registration, agent);
    if (event->type == PDK_EVENT_TIMER) {
        registration->resting = false;
    } else if (event->type != PDK_EVENT_STATE) {
        registration->finding = NODE_UNKNOWN;
    } else if (event->state == PDK_STATE_CLOSED && !registration->ended) {
        end(registration, PDK_CLOSED, "the client is closed");
    }
}

static void registration_destroy(struct agent *agent)
{
    pdk_registration *registration = CONTAINER_OF(agent, pdk_registration, agent);
    free(registration->stored);
    free(registration->sent);
    free(registration->next);
    free(registration->path);
    free(registration);
}

static const struct agent_class registration_class = {
    .hear = registration_hear, .step = registration_step, .destroy = registration_destroy};

static pdk_status report_failure(const pdk_registration *registration)
{
    return client_fail(registration->failure.status, "register %s: %s", registration->path,
                       registration->failure.text);
}

/* If newer data replaces ours before it is stored, we report the outcome of the newer write. */
static pdk_status publish(pdk_registration *registration, const void *bytes, size_t len,
                          pdk_deadline deadline)
{
    struct data *data = data_new(bytes, len);
    if (!data) {
        return recipe_no_memory("register", registration->path);
    }
    uint64_t serial = data->serial = ++registration->last_serial;
    move_data(&registration->next, &data);
    agent_step(&registration->agent);
    while (!registration->stored || registration->stored->serial < serial) {
        if (registration->ended || registration->refused_serial >= serial) {
            return report_failure(registration);
        }
        if (!agent_wait(&registration->agent, deadline)) {
            return registration->registered
                       ? recipe_still_underway("set", registration->path)
                       : agent_timed_out(&registration->agent, "register", registration->path, "making it");
        }
    }
    return PDK_OK;
}

pdk_status pdk_register(pdk_client *client, const char *path, const void *data, size_t data_len,
                        pdk_deadline deadline, pdk_registration **registration_out)
{
    if (!CLEAR(registration_out) || !client || (!data && data_len > 0)) {
        return recipe_null_argument(__func__);
    }
    if (client_check_path("register", path) != PDK_OK) {
        return PDK_INVALID;
    }
    pdk_registration *registration = calloc(1, sizeof *registration);
    if (!registration || !(registration->path = strdup(path))) {
        free(registration);
        return recipe_no_memory("register", path);
    }
    registration->finding = NODE_ABSENT;
    registration->deadline = deadline;
    pdk_status status = agent_start(&registration->agent, &registration_class, client);
    if (status != PDK_OK) {
        return status;
    }
    claim_init(&registration->claim, &registration->agent, registration->path, registration);
    status = publish(registration, data, data_len, deadline);
    if (status == PDK_OK) {
        *registration_out = registration;
    } else {
        registration->leaving = true;
        agent_close(&registration->agent);
    }
    agent_unlock(&registration->agent);
    return status;
}

pdk_status pdk_register_address(pdk_client *client, const char *path, const char *address, int port,
                                pdk_deadline deadline, pdk_registration **registration)
{
    if (!CLEAR(registration) || !client || !address) {
        return recipe_null_argument(__func__);
    }
    char *text = NULL;
    pdk_status status = client_check_path("register", path);
    if (status == PDK_OK) {
        status = instance_write(path, address, port, &text);
    }
    if (status == PDK_OK) {
        status = pdk_register(client, path, text, strlen(text), deadline, registration);
    }
    free(text);
    return status;
}

pdk_status pdk_registration_set(pdk_registration *registration, const void *data, size_t data_len,
                                pdk_deadline deadline)
{
    if (!registration || (!data && data_len > 0)) {
        return recipe_null_argument(__func__);
    }
    agent_lock(&registration->agent);
    pdk_status status = publish(registration, data, data_len, deadline);
    agent_unlock(&registration->agent);
    return status;
}

pdk_status pdk_registration_set_load(pdk_registration *registration, int64_t load, pdk_deadline deadline)
{
    if (!registration) {
        return recipe_null_argument(__func__);
    }
    if (load < 0) {
        return client_fail(PDK_INVALID, "set the load of %s: it is below 0", registration->path);
    }
    agent_lock(&registration->agent);
    char *text = NULL;
    pdk_status status = instance_write_load(registration->path, latest(registration)->bytes, load, &text);
    if (status == PDK_OK) {
        status = publish(registration, text, strlen(text), deadline);
    }
    agent_unlock(&registration->agent);
    free(text);
    return status;
}

static pdk_status await_end(pdk_registration *registration, pdk_deadline deadline)
{
    while (!registration->ended) {
        if (!agent_wait(&registration->agent, deadline)) {
            return recipe_still_underway("delete", registration->path);
        }
    }
    return registration->failure.status == PDK_OK ? PDK_OK : report_failure(registration);
}

pdk_status pdk_unregister(pdk_registration *registration, pdk_deadline deadline)
{
    if (!registration) {
        return PDK_OK;
    }
    agent_lock(&registration->agent);
    registration->leaving = true;
    agent_step(&registration->agent);
    pdk_status status = await_end(registration, deadline);
    agent_close(&registration->agent);
    agent_unlock(&registration->agent);
    return status;
}
