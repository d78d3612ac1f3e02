#include "server/neighbour.h"

#include "base/log.h"
#include "datadir/arming.h"
#include "login/background.h"
#include "server/apache_link.h"
#include "server/ports.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BIND_INTERVAL_MS = 5, ARMING_INTERVAL_MS = 100, RETRY_MS = 5000 };

/* A task that blocks. It owns all that it uses, since it can outlast the server. */
struct job {
    enum neighbour_task task;
    char *data_dir, *log_dir;
    int64_t after_zxid;
    struct error err; /* its code is 0 if all went well */
    struct apache_ending ending;
    struct state *state;
};

struct neighbour {
    struct neighbour_parts parts;
    struct apache_link *link;
    struct follow *follow;
    struct cutover *cutover;
    struct ports *ports;           /* NULL unless they are ours, or are to be */
    struct net_listener *election; /* held only so that Apache cannot have it */
    struct job *job;
    struct background *running;
    uint64_t arming_ms, retry_ms;
    struct error refusal; /* zeroed unless this server was to be armed, and cannot be */
};

struct neighbour *neighbour_new(struct neighbour_parts parts)
{
    const struct config *apache = parts.config->neighbour;
    struct neighbour *neighbour = MUST_NEW(struct neighbour, .parts = parts);
    struct follow_options options = {
        apache->myid, apache->members, apache->weights, apache->sync_limit_ticks * apache->tick_ms,
        apache_is_fenced(&(struct apache_folder){apache->data_dir, apache->data_log_dir})};
    neighbour->link = apache_link_new(parts.loop, parts.net, parts.config, parts.credentials);
    neighbour->follow = follow_new(parts.cluster, &options, apache_link_host(neighbour->link));
    neighbour->cutover = follow_cutover(neighbour->follow);
    apache_link_serve(neighbour->link, neighbour->follow);
    /* The first turn must not take a fence that stands for one that is cancelled. */
    cutover_arm(neighbour->cutover, options.is_fenced && arming_is_set(parts.config));
    return neighbour;
}

const struct follow *neighbour_follow(const struct neighbour *neighbour)
{
    return neighbour->follow;
}

const char *neighbour_refusal(const struct neighbour *neighbour)
{
    return neighbour->refusal.text;
}

/* Apache may have been given other ports since we read its file, and then it is no proof that ours are free.
 */
static int look_again(struct neighbour *neighbour, struct error *err)
{
    const struct config *config = neighbour->parts.config;
    struct config *now = config_load_neighbour(config->follow, err);
    if (now == NULL) {
        return err->code;
    }
    int rc = apache_check_reach(&(struct apache_folder){now->data_dir, now->data_log_dir}, err);
    if (rc == 0 && !config_is_same_neighbour(now, config->neighbour)) {
        rc = error_invalid(err,
                           "%s has other ports or folders than when this server started. Restart this server",
                           config->follow);
    }
    if (rc == 0) {
        cutover_set_voters(neighbour->cutover, followed_voters(&now->members, &now->weights));
    }
    config_free(now);
    return rc;
}

/* Its ports. */

static void turn_away(void *arg, struct net_stream *stream)
{
    (void)arg;
    net_close(stream);
}

static int hold_election_port(void *arg, const struct config_listener *setting, const char *address,
                              struct error *err)
{
    struct neighbour *neighbour = arg;
    neighbour->election =
        net_listen(neighbour->parts.net, address, setting->port, NULL, turn_away, NULL, err);
    return neighbour->election ? 0 : err->code;
}

static void leave_ports(struct neighbour *neighbour)
{
    if (neighbour->ports) {
        ports_free(neighbour->ports);
        clients_stop_listening(neighbour->parts.clients);
    }
    if (neighbour->election) {
        net_listener_close(neighbour->election);
    }
    neighbour->ports = NULL;
    neighbour->election = NULL;
}

/* Apache has its client port for as long as it runs, and exits at the start without it. */
static bool take_ports(struct neighbour *neighbour)
{
    const struct neighbour_parts *parts = &neighbour->parts;
    const struct config *apache = parts->config->neighbour;
    const struct port_plan plans[] = {
        {&apache->client, PORT_RETRY_WHILE_TAKEN, clients_listen, parts->clients},
        {&apache->secure_client, PORT_RETRY_WHILE_TAKEN, clients_listen, parts->clients},
        {&apache->election, PORT_RETRY_WHILE_TAKEN, hold_election_port, neighbour},
    };
    if (neighbour->ports == NULL) {
        neighbour->ports = ports_new(parts->loop, parts->net, apache, plans, ARRAY_COUNT(plans));
    }
    struct error err;
    if (ports_tend(neighbour->ports, &err) ||
        (ports_all_open(neighbour->ports) && !cutover_holds_neighbour(neighbour->cutover) &&
         look_again(neighbour, &err))) {
        log_error("cannot take Apache's place: %s", err.text);
        neighbour->retry_ms = uv_now(parts->loop) + RETRY_MS;
        leave_ports(neighbour);
    }
    return neighbour->ports && ports_all_open(neighbour->ports);
}

/* Its files. */

static void run_job(void *data)
{
    struct job *job = data;
    const struct apache_folder folder = {job->data_dir, job->log_dir};
    struct error *err = &job->err;
    bool failed;
    if (job->task == NEIGHBOUR_FENCE) {
        failed =
            apache_fence(&folder, err) || apache_read_ending(&folder, job->after_zxid, &job->ending, err);
    } else if (job->task == NEIGHBOUR_READ) {
        job->state = apache_read(&folder, NULL, &(struct apache_history){0}, err);
        failed = job->state == NULL;
    } else {
        failed = apache_lift_fence(&folder, err);
    }
    err->code = failed ? err->code : 0;
}

static void free_job(void *data)
{
    struct job *job = data;
    free(job->data_dir);
    free(job->log_dir);
    buf_free(&job->ending.tail);
    state_free(job->state);
    free(job);
}

static void on_job_done(void *arg)
{
    struct neighbour *neighbour = arg;
    struct job *job = neighbour->job;
    neighbour->job = NULL;
    if (job->err.code != 0) {
        log_error("Apache's files: %s", job->err.text);
        neighbour->retry_ms = uv_now(neighbour->parts.loop) + RETRY_MS;
    } else if (job->task == NEIGHBOUR_FENCE) {
        log_info("Apache has stopped here and is fenced. It ends at zxid 0x%" PRIx64 ", in epoch %" PRId64,
                 (uint64_t)job->ending.last_zxid, job->ending.current_epoch);
        cutover_note_fenced(neighbour->cutover, &job->ending);
    } else if (job->task == NEIGHBOUR_READ) {
        cutover_note_read(neighbour->cutover, job->state);
        job->state = NULL;
    } else {
        log_info("lifted the fence, so Apache can start again");
        cutover_note_lifted(neighbour->cutover);
        leave_ports(neighbour);
    }
    free_job(job);
}

static void start_job(struct neighbour *neighbour, enum neighbour_task task)
{
    const struct neighbour_parts *parts = &neighbour->parts;
    const struct config *apache = parts->config->neighbour;
    struct job *job =
        MUST_NEW(struct job, task, must_strdup(apache->data_dir), must_strdup(apache->data_log_dir),
                 .after_zxid = state_zxid(cluster_state(parts->cluster)));
    if (task == NEIGHBOUR_FENCE) {
        cutover_note_fencing(neighbour->cutover);
    } else if (task == NEIGHBOUR_READ) {
        log_warn("Apache's log does not go on from what it has sent, so its files are read whole");
    }
    neighbour->running = background_start(parts->loop, run_job, job, on_job_done, neighbour);
    if (neighbour->running) {
        neighbour->job = job;
    } else {
        free_job(job); /* The next turn tries again. */
    }
}

static int check_ready(struct neighbour *neighbour, struct error *err)
{
    if (look_again(neighbour, err)) {
        return err->code;
    }
    return cutover_voters_agree(neighbour->cutover)
               ? 0
               : error_invalid(err, "Apache's leader names other voters than %s does",
                               neighbour->parts.config->follow);
}

/* The operator must hear of a problem before Apache is stopped. */
static void read_arming(struct neighbour *neighbour)
{
    bool armed = arming_is_set(neighbour->parts.config);
    bool was_refused = neighbour->refusal.code != 0;
    neighbour->refusal = (struct error){0};
    if (armed == cutover_is_armed(neighbour->cutover)) {
        return;
    }
    struct error err;
    if (armed && check_ready(neighbour, &err)) {
        if (!was_refused) {
            log_error("cannot be armed: %s", err.text);
        }
        neighbour->refusal = err;
        neighbour->arming_ms += was_refused ? RETRY_MS : 0;
        return;
    }
    log_info(armed ? "armed: this server takes Apache's place when that stops" : "no longer armed");
    cutover_arm(neighbour->cutover, armed);
}

uint64_t neighbour_tend(struct neighbour *neighbour)
{
    uint64_t now_ms = uv_now(neighbour->parts.loop);
    follow_flush(neighbour->follow);
    if (now_ms >= neighbour->arming_ms && cluster_follows(neighbour->parts.cluster)) {
        neighbour->arming_ms = now_ms + ARMING_INTERVAL_MS;
        read_arming(neighbour);
    }
    enum neighbour_task task = cutover_task(neighbour->cutover);
    if (neighbour->job || now_ms < neighbour->retry_ms || task == NEIGHBOUR_HOLD) {
        return NEVER;
    }
    if (task == NEIGHBOUR_LEAVE) {
        leave_ports(neighbour);
    } else if (task != NEIGHBOUR_FENCE || take_ports(neighbour)) {
        start_job(neighbour, task);
    }
    return task == NEIGHBOUR_FENCE ? BIND_INTERVAL_MS : NEVER;
}

void neighbour_free(struct neighbour *neighbour)
{
    if (neighbour->job) {
        background_abandon(neighbour->running, free_job);
    }
    leave_ports(neighbour);
    apache_link_free(neighbour->link);
    follow_free(neighbour->follow);
    free(neighbour);
}
