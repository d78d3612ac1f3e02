#include "service/readings.h"

#include "past/job.h"
#include "wire/path.h"

enum { READINGS_MAX = 8, READINGS_OF_ADDRESS_MAX = 4, SUPERS_READINGS_MAX = READINGS_MAX + 4 };
enum { PAGE_WAIT_MS = 200, IDLE_MS_MAX = 5000, DISK_WAIT_MS = 10000, CLOCK_SLACK_MS = 2000 };

struct reading {
    struct list_link link;
    const struct endpoint *endpoint;
    struct past_job *job; /* the host's to free, once it is submitted */
    bool is_submitted;
    uint64_t ticket, begun_ms, asked_ms;
    size_t sent_bytes;
};

static void drop(struct service_context *context, struct reading *reading)
{
    if (reading->is_submitted) {
        reading->job->is_abandoned = true;
    } else {
        past_job_free(reading->job);
    }
    list_remove(&context->readings, &reading->link);
    free(reading);
}

void readings_drop(struct service_context *context, const struct endpoint *gone)
{
    LIST_EACH (link, &context->readings) {
        struct reading *reading = CONTAINER_OF(link, struct reading, link);
        if (reading->endpoint == gone || context->now_ms - reading->asked_ms > IDLE_MS_MAX ||
            cluster_receives_snapshot(context->cluster)) {
            drop(context, reading);
        }
    }
}

static bool refuse(struct reading_page *page, enum wire_error error, const char *reason)
{
    page->error = error;
    page->reason = reason;
    return false;
}

static bool has_room(struct surveyor who)
{
    size_t all = 0, own = 0;
    LIST_EACH (link, &who.endpoint->context->readings) {
        const struct endpoint *asker = CONTAINER_OF(link, struct reading, link)->endpoint;
        own += strcmp(asker->view.address, who.endpoint->view.address) == 0;
        all++;
    }
    return who.is_super ? all < SUPERS_READINGS_MAX : all < READINGS_MAX && own < READINGS_OF_ADDRESS_MAX;
}

static struct moment without_age(struct moment moment, int64_t now_ms)
{
    return moment.kind == MOMENT_AGE ? (struct moment){MOMENT_TIME, MAX(now_ms - moment.value, 0)} : moment;
}

/* Refuses all that can be told without a replay. */
static bool admit(struct surveyor who, struct slice path, const struct past_job *job,
                  struct reading_page *page)
{
    const struct service_context *context = who.endpoint->context;
    struct moment from = job->question.from;
    struct state_node node;
    if (context->service_host.history.submit == NULL) {
        return refuse(page, WIRE_UNIMPLEMENTED,
                      "This server keeps no history: its historyRetainSeconds is 0");
    }
    if (!wire_path_valid(path) || (job->lists_changes && job->question.depth == PAST_CHILDREN)) {
        return refuse(page, WIRE_BAD_ARGUMENTS, NULL);
    }
    if (state_inspect(cluster_state(context->cluster), path, &node) &&
        !state_may_read(&node, job->rules, who.endpoint->caller.identities)) {
        return refuse(page, WIRE_NO_AUTH, NULL);
    }
    if (from.kind == MOMENT_TIME && from.value > job->now_ms + CLOCK_SLACK_MS) {
        return refuse(page, WIRE_BAD_ARGUMENTS, "By the server's clock that time has not come yet");
    }
    if (from.kind == MOMENT_ZXID && from.value > job->now.zxid && !job->lists_changes) {
        return refuse(page, WIRE_BAD_ARGUMENTS, "That zxid has not been reached yet");
    }
    return has_room(who) ||
           refuse(page, WIRE_THROTTLED, "Too many clients are reading this server's history. Try again soon");
}

static void begin(struct surveyor who, struct slice path, const struct manage_request *request,
                  struct reading_page *page)
{
    struct service_context *context = who.endpoint->context;
    int64_t now_ms = cluster_wall_clock_ms(context->cluster);
    struct past_job *job =
        MUST_NEW(struct past_job, request->kind == MANAGE_HISTORY, request->is_brief, who.is_super,
                 {without_age(request->past.from, now_ms), without_age(request->past.until, now_ms),
                  request->past.depth},
                 request->amount, context->rules | (who.is_super ? STATE_SKIP_ACL : 0U),
                 .now = cluster_digest(context->cluster), .now_ms = now_ms);
    if (!admit(who, path, job, page)) {
        past_job_free(job);
        return;
    }
    buf_put_slice(&job->path, path);
    buf_put_slice(&job->identities, who.endpoint->caller.identities);
    page->ticket = host_random_id(context->host);
    struct reading *reading = MUST_NEW(struct reading, .endpoint = who.endpoint, job, .ticket = page->ticket,
                                       .begun_ms = context->now_ms);
    list_append(&context->readings, &reading->link);
}

static struct reading *find(const struct endpoint *endpoint, uint64_t ticket)
{
    LIST_EACH (link, &endpoint->context->readings) {
        struct reading *reading = CONTAINER_OF(link, struct reading, link);
        if (reading->endpoint == endpoint && reading->ticket == ticket) {
            return reading;
        }
    }
    return NULL;
}

/* Commits run ahead of this server's own disk, where a replay would find no entry, or one since replaced. */
static bool submit_once_stored(struct service_context *context, struct reading *reading)
{
    struct cluster_view view;
    cluster_view(context->cluster, &view);
    reading->is_submitted = view.durable_index >= reading->job->now.index;
    if (reading->is_submitted) {
        context->service_host.history.submit(context->service_host.history.arg, reading->job);
    }
    return reading->is_submitted || context->now_ms - reading->begun_ms < DISK_WAIT_MS;
}

/* True if it is the last. */
static bool take_page(struct reading *reading, struct reading_page *page, struct buf *rows)
{
    const struct past_job *job = reading->job;
    struct slice rest = slice_from(buf_slice(&job->rows), reading->sent_bytes);
    struct reader in = reader_of(rest);
    while (in.left > 0 && rest.len - in.left < WIRE_PAGE_BYTES_MAX) {
        (void)reader_sized(&in);
    }
    buf_put(rows, rest.data, rest.len - in.left);
    reading->sent_bytes += rest.len - in.left;
    page->error = job->error;
    page->reason = job->reason;
    page->span = job->span;
    return in.left == 0;
}

bool readings_turn_page(struct surveyor who, struct slice path, const struct manage_request *request,
                        struct reading_page *page, struct buf *rows, struct buf *next)
{
    struct service_context *context = who.endpoint->context;
    if (cluster_receives_snapshot(context->cluster)) { /* There is no memory for a third tree. */
        return !refuse(page, WIRE_THROTTLED, "This server is being sent a snapshot. Ask another");
    }
    if (page->ticket == 0) {
        struct reader cursor = reader_of(request->cursor);
        page->ticket = reader_u64(&cursor);
        page->asked_ms = context->now_ms;
        if (request->cursor.data == NULL) {
            begin(who, path, request, page);
        }
    }
    struct reading *reading = find(who.endpoint, page->ticket);
    if (reading == NULL) {
        return page->error != WIRE_OK ||
               !refuse(page, WIRE_OPERATION_TIMEOUT,
                       "The answer was dropped, since the connection was lost or idle. Ask again");
    }
    reading->asked_ms = context->now_ms;
    bool is_over = false;
    if (!reading->is_submitted && !submit_once_stored(context, reading)) {
        is_over = !refuse(page, WIRE_OPERATION_TIMEOUT, "This server's disk is full or hangs. Ask another");
    } else if (reading->job->is_done) {
        is_over = take_page(reading, page, rows);
    } else if (context->now_ms - page->asked_ms < PAGE_WAIT_MS) {
        endpoint_wait(who.endpoint, WAIT_SWEEP);
        return false;
    }
    if (is_over) {
        drop(context, reading);
    } else {
        buf_put_u64(next, reading->ticket);
    }
    return true;
}
