#include "console/view_members.h"

#include "monitor/http.h"
#include "monitor/json.h"

#include <stdlib.h>

struct pending_view {
    const struct monitor *monitor;
    int64_t session_id;
    struct buf identities; /* a copy, since the viewer's connection may close meanwhile */
    json_t *view;
    view_finisher finish;
    struct http_request *request;
};

static void on_findings(void *arg, struct slice bytes)
{
    struct pending_view *pending = arg;
    struct findings findings;
    bool valid = findings_decode(bytes, &findings);
    ASSERT(valid); /* Each member's part was checked when it came. */
    struct state_caller caller = {pending->session_id, .identities = buf_slice(&pending->identities)};
    pending->finish(&(struct viewer){pending->monitor, &caller, pending->request}, &findings, pending->view);
    json_t *missing = json_array();
    for (size_t i = 0; i < findings.missing_count; i++) {
        json_array_append_new(missing, to_json_server_id(findings.missing[i]));
    }
    json_object_set_new(pending->view, "missing", missing);
    http_reply_json(pending->request, MHD_HTTP_OK, pending->view, JSON_COMPACT);
    findings_free(&findings);
    buf_free(&pending->identities);
    free(pending);
}

json_t *view_ask_members(const struct viewer *viewer, const struct question *question, json_t *view,
                         view_finisher finish)
{
    struct pending_view *pending = MUST_NEW(struct pending_view, viewer->monitor, viewer->caller->session_id,
                                            {0}, view, finish, viewer->request);
    buf_put_slice(&pending->identities, viewer->caller->identities);
    (void)inquiry_start(service_inquiries(viewer->monitor->service), question, on_findings, pending);
    return NULL;
}

static json_t *describe_connection(const struct viewer *viewer, const struct fact *fact)
{
    const struct wire_operation *last = wire_operation(fact->connection.last_opcode);
    /* clang-format off */
    return to_json("{so so? so so so so ss?}",
                   "address", to_json_text(fact->text),
                   "server", viewer->monitor->config->standalone ? NULL : to_json_server_id(fact->server_id),
                   "ageMs", to_json_count(fact->connection.age_ms),
                   "silentMs", to_json_count(fact->connection.silent_ms),
                   "watches", to_json_count(fact->connection.watches),
                   "requests", to_json_count(fact->connection.requests),
                   "lastOperation", last ? last->name : NULL);
    /* clang-format on */
}

json_t *view_whereabouts(const struct viewer *viewer, const struct findings *findings, int64_t session_id)
{
    struct whereabouts found = findings_whereabouts(findings, session_id);
    const struct state_session *session =
        state_find_session(cluster_state(viewer->monitor->cluster), session_id);
    return to_json("{ss so* so* so*}", "state", presence_name(found.presence), "evicted",
                   session && state_session_is_evicted(session) ? json_true() : NULL, "connection",
                   found.connection ? describe_connection(viewer, found.connection) : NULL, "expiresInMs",
                   found.expiry ? to_json_count(found.expiry->expires_in_ms) : NULL);
}
