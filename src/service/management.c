/* Whatever needs another server is a question to all members, orders too: the one that it concerns acts, and
 * answers with a verdict. Only an eviction goes through the log. */
#include "service/management.h"

#include "service/readings.h"

#include <stdarg.h>
#include <stdio.h>

enum { REACH_SLACK_MS = 2000 };

struct management {
    struct surveyor who;
    const struct auth *auth;
    struct inquiries *inquiries;
    uint64_t version_asked_ms;
    enum { STAGE_NEW, STAGE_ADMITTED, STAGE_WAITING, STAGE_ANSWERED } stage;
    struct inquiry *inquiry; /* while the members are asked */
    struct buf answers;
    struct findings findings; /* of those */
    struct session_page page;
    struct reading_page past;

    enum manage_kind kind;
    enum wire_error error;
    char reason[256];
    struct buf rows, next;
    uint64_t hidden;
};

struct management *management_new(struct endpoint *endpoint, const struct auth *auth,
                                  struct inquiries *inquiries)
{
    return MUST_NEW(struct management, {.endpoint = endpoint}, auth, .inquiries = inquiries);
}

void management_free(struct management *management)
{
    if (management == NULL) {
        return;
    }
    if (management->inquiry) {
        inquiry_cancel(management->inquiry);
    }
    findings_free(&management->findings);
    buf_free(&management->answers);
    buf_free(&management->page.begun);
    buf_free(&management->page.subjects);
    buf_free(&management->rows);
    buf_free(&management->next);
    free(management);
}

static struct cluster *cluster_of(const struct management *management)
{
    return management->who.endpoint->context->cluster;
}

/* Returns true, as does each step once the request is over. */
PRINTF_LIKE(3, 4)
static bool refuse(struct management *management, enum wire_error error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(management->reason, sizeof management->reason, format, arguments);
    va_end(arguments);
    management->error = error;
    return true;
}

/* Asking the members. */

static void on_findings(void *arg, struct slice findings)
{
    struct management *management = arg;
    management->inquiry = NULL;
    management->stage = STAGE_ANSWERED;
    buf_put_slice(&management->answers, findings);
    bool valid = findings_decode(buf_slice(&management->answers), &management->findings);
    ASSERT(valid); /* Each member's part was checked when it came. */
    if (management->who.endpoint->blocked) {
        endpoint_wait(management->who.endpoint, WAIT_TURN);
    }
}

/* Asks at the first call. True once the findings are there. */
static bool ask(struct management *management, const struct question *question)
{
    if (management->stage == STAGE_ADMITTED) {
        management->stage = STAGE_WAITING;
        management->inquiry = inquiry_start(management->inquiries, question, on_findings, management);
    }
    return management->stage == STAGE_ANSWERED;
}

static bool list_sessions(struct management *management, const struct manage_request *request)
{
    struct session_page *page = &management->page;
    if (management->stage == STAGE_ADMITTED) {
        survey_begin_sessions(management->who, request, page, &management->next);
    }
    if (!ask(management, &(struct question){buf_slice(&page->subjects), .topic = TOPIC_CLIENTS})) {
        return false;
    }
    management->hidden = survey_end_sessions(management->who, page, &management->findings, &management->rows);
    return true;
}

static bool list_paths(struct management *management, const struct manage_request *request)
{
    if (!ask(management, &(struct question){.topic = TOPIC_PATHS, .amount = request->amount})) {
        return false;
    }
    survey_paths(management->who, &management->findings, &management->rows);
    return true;
}

/* If this server's history is too short for the question, it asks whether another's is longer. */
static bool read_past(struct management *management, struct slice path, const struct manage_request *request)
{
    struct reading_page *page = &management->past;
    if (management->stage == STAGE_ADMITTED &&
        !readings_turn_page(management->who, path, request, page, &management->rows, &management->next)) {
        return false;
    }
    if (page->span.is_cut && management->next.len == 0) {
        if (!ask(management, &(struct question){.topic = TOPIC_REACH})) {
            return false;
        }
        struct fact_range reaches = findings_about(&management->findings, FACT_REACH, 0);
        int64_t best_ms = page->span.reach_ms - REACH_SLACK_MS;
        for (const struct fact *fact = reaches.first; fact < reaches.end; fact++) {
            if (fact->reach_ms > 0 && fact->reach_ms < best_ms &&
                fact->server_id != cluster_options(cluster_of(management))->server_id) {
                page->span.further_id = fact->server_id;
                page->span.further_ms = best_ms = fact->reach_ms;
            }
        }
    }
    return refuse(management, page->error, "%s", page->reason ? page->reason : "");
}

/* Orders. */

static bool is_member(const struct cluster *cluster, uint64_t id)
{
    struct cluster_view view;
    cluster_view(cluster, &view);
    for (size_t i = 0; i < view.peer_count; i++) {
        if (view.peers[i].member.id == id) {
            return true;
        }
    }
    return false;
}

static bool order_server(struct management *management, const struct manage_request *request,
                         enum question_topic topic)
{
    uint64_t id = request->target;
    if (management->stage == STAGE_ADMITTED && !is_member(cluster_of(management), id)) {
        return refuse(management, WIRE_BAD_ARGUMENTS, "No member has the id %" PRIu64, id);
    }
    if (!ask(management, &(struct question){.topic = topic, .server_id = id, .amount = request->amount})) {
        return false;
    }
    struct fact_range verdicts = findings_about(&management->findings, FACT_VERDICT, id);
    if (verdicts.first < verdicts.end) {
        struct slice why_not = verdicts.first->text;
        return why_not.len == 0 ||
               refuse(management, WIRE_BAD_ARGUMENTS, "Server %" PRIu64 " %.*s", id, SLICE_ARGS(why_not));
    }
    return topic == TOPIC_LEAD
               ? refuse(management, WIRE_OPERATION_TIMEOUT,
                        "No leader has answered: there is an election, or it runs an older Paddock")
               : refuse(management, WIRE_OPERATION_TIMEOUT,
                        "Server %" PRIu64 " has not answered: it is down, cut off, or runs an older Paddock",
                        id);
}

static bool await_version(struct management *management, const char *what)
{
    return !endpoint_awaits_version(management->who.endpoint, &management->version_asked_ms) &&
           refuse(management, WIRE_UNIMPLEMENTED,
                  "%s needs version 2, which becomes active only while every member is up and upgraded",
                  what);
}

/* It is over once this server has applied the mark. */
static bool evict(struct management *management, int64_t id)
{
    struct endpoint *endpoint = management->who.endpoint;
    struct cluster *cluster = cluster_of(management);
    const struct state_session *session = state_find_session(cluster_state(cluster), id);
    if (cluster_follows(cluster)) {
        return refuse(management, WIRE_UNIMPLEMENTED,
                      "Until the cut-over, only Apache ZooKeeper ends sessions, so none can be evicted");
    }
    if (session == NULL || state_session_is_evicted(session)) {
        return session || management->stage == STAGE_WAITING ||
               refuse(management, WIRE_BAD_ARGUMENTS, "There is no session 0x%" PRIx64, (uint64_t)id);
    }
    if (id == endpoint->caller.session_id) {
        return refuse(management, WIRE_BAD_ARGUMENTS, "That is your own session");
    }
    if (cluster_version(cluster) < VERSION_2) {
        return await_version(management, "An eviction");
    }
    if (management->stage == STAGE_ADMITTED) {
        management->stage = STAGE_WAITING;
        struct buf body = {0};
        buf_put_i64(&body, id);
        cluster_propose(cluster,
                        &(struct client_command){COMMAND_EVICT, endpoint->caller, .body = buf_slice(&body)});
        buf_free(&body);
    }
    endpoint_wait(endpoint, WAIT_APPLY);
    return false;
}

static void audit(const struct management *management, const struct manage_request *request,
                  const char *result)
{
    const struct endpoint *endpoint = management->who.endpoint;
    const struct service_auditor *auditor = &endpoint->context->service_host.audit;
    if (auditor->order_given && manage_is_order(request->kind)) {
        auditor->order_given(auditor->arg, endpoint->connection, request, result);
    }
}

/* Sets the error if it may not go on. */
static void admit(struct management *management, const struct manage_request *request)
{
    struct endpoint *endpoint = management->who.endpoint;
    bool has_key = auth_key_fits(management->auth, request->key);
    management->stage = STAGE_ADMITTED;
    management->kind = request->kind;
    management->who.is_super = has_key || auth_has(management->auth, SCHEME_SUPER);
    if (!management->who.is_super && (request->key.data || manage_is_order(request->kind))) {
        auth_note_failure(management->auth, "it is not the super user, and gave an order or a wrong key");
        (void)refuse(management, WIRE_NO_AUTH,
                     request->key.data
                         ? "The key is another server's, or is from before this one's start"
                         : "That needs the super user's credentials, or --config on a server's own machine");
    } else if (manage_is_order(request->kind) && endpoint->read_only) {
        (void)refuse(management, WIRE_NOT_READ_ONLY, "This server is cut off from its ensemble");
    } else if (manage_is_order(request->kind)) {
        endpoint->manages = true;
        audit(management, request, "invoked");
    }
}

static bool perform(struct management *management, struct slice path, const struct manage_request *request)
{
    switch (request->kind) {
    case MANAGE_MEMBERS:
        return true;
    case MANAGE_SESSIONS:
        return list_sessions(management, request);
    case MANAGE_PATHS:
        return list_paths(management, request);
    case MANAGE_SIZES:
        management->error =
            survey_sizes(management->who, path, request->cursor, &management->rows, &management->next);
        return true;
    case MANAGE_HISTORY:
    case MANAGE_PAST:
        return read_past(management, path, request);
    case MANAGE_VERSION_2:
        return cluster_version(cluster_of(management)) >= VERSION_2 ||
               (request->amount == 0 && cluster_may_use_version(cluster_of(management), VERSION_2)) ||
               await_version(management, "That");
    case MANAGE_EVICT:
        return evict(management, (int64_t)request->target);
    case MANAGE_LEAD:
        return order_server(management, request, TOPIC_LEAD);
    case MANAGE_DRAIN:
        return order_server(management, request, TOPIC_DRAIN);
    case MANAGE_UNDRAIN:
        return order_server(management, request, TOPIC_UNDRAIN);
    default:
        return refuse(management, WIRE_UNIMPLEMENTED, "This server is too old for that");
    }
}

bool management_run(struct management *management, const struct wire_request *fields)
{
    struct manage_request request;
    if (!manage_request_decode(fields->tail, &request)) {
        return refuse(management, WIRE_MARSHALLING_ERROR, "The request is malformed");
    }
    if (management->stage == STAGE_NEW) {
        admit(management, &request);
    }
    if (management->error == WIRE_OK && !perform(management, fields->path, &request)) {
        return false;
    }
    audit(management, &request, management->error == WIRE_OK ? "success" : "failure");
    return true;
}

static bool is_missing(const struct findings *findings, uint64_t id)
{
    for (size_t i = 0; i < findings->missing_count; i++) {
        if (findings->missing[i] == id) {
            return true;
        }
    }
    return false;
}

void management_put_reply(const struct management *management, struct buf *out)
{
    struct cluster_view view;
    cluster_view(cluster_of(management), &view);
    struct buf members = {0};
    for (const struct peer_view *peer = view.peers; peer < view.peers + view.peer_count; peer++) {
        uint64_t id = peer->member.id;
        member_row_put(&members, &(struct member_row){id, peer->member.votes,
                                                      member_is_heard(cluster_of(management), peer),
                                                      view.role != ROLE_LOOKING && id == view.leader_id,
                                                      is_missing(&management->findings, id),
                                                      peer->status.drain, peer->status.clients});
    }
    manage_reply_put(out, management->kind,
                     &(struct manage_reply){management->error,
                                            slice_of_text(management->reason[0] ? management->reason : NULL),
                                            buf_slice(&members), buf_slice(&management->rows),
                                            slice_of(management->next.data, management->next.len),
                                            management->hidden, management->past.span});
    buf_free(&members);
}
