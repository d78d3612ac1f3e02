/* The locks in a subtree. Their nodes say who holds and who waits. Paddock's servers add where each client
 * is, when each holder got its lock, and who waits for a simple lock; other servers add nothing. */
#include "client/extend.h"
#include "recipes/listing.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"
#include "wire/facts.h"
#include "wire/lock_search.h"

#include <inttypes.h>
#include <stdlib.h>

struct survey {
    struct listing listing; /* first, since the search's functions get this */
    struct lock_search search;
    struct call *call;
    bool told_missing;
};

/* One lock's reply so far. */
struct report {
    struct call *call;
    const struct findings *findings; /* NULL if the server gave none */
    json_t *holders, *waiters;
};

static json_t *time_or_null(int64_t since_1970_ms)
{
    return since_1970_ms != 0 ? json_integer(since_1970_ms) : json_null();
}

static void add_whereabouts(const struct report *report, int64_t session_id, struct buf *line, json_t *item)
{
    struct whereabouts found = {.presence = PRESENCE_UNKNOWN};
    if (report->findings) {
        found = findings_whereabouts(report->findings, session_id);
    }
    json_object_set_new(item, "connection", json_string(presence_name(found.presence)));
    if (found.connection) {
        json_object_set_new(item, "client", output_json_slice(found.connection->text));
        json_object_set_new(item, "server", json_integer((json_int_t)found.connection->server_id));
        buf_printf(line, "  client ");
        output_put_column(line, found.connection->text);
        buf_printf(line, " on server %" PRIu64, found.connection->server_id);
    } else if (report->findings) {
        buf_printf(line, "  client %s", presence_name(found.presence));
    }
    if (found.connection && found.presence == PRESENCE_SILENT) {
        buf_printf(line, ", silent for %" PRIu64 " s", found.connection->connection.silent_ms / 1000);
    }
    if (found.expiry && (found.presence == PRESENCE_SILENT || found.presence == PRESENCE_DISCONNECTED)) {
        buf_printf(line, ", expires in %" PRIu64 " s", found.expiry->expires_in_ms / 1000);
    }
}

static void end_line(const struct report *report, struct buf *line)
{
    buf_put_u8(line, '\n');
    reply_bytes(report->call, buf_slice(line));
    buf_free(line);
}

static void add_times(const struct contender *node, struct grant grant, struct buf *line, json_t *item)
{
    if (!node->holds || grant.granted_ms == 0) {
        buf_printf(line, "  %s %s", node->holds ? "asked" : "since",
                   reply_time(grant.asked_ms ? grant.asked_ms : node->stat.ctime_ms).text);
    } else {
        buf_printf(line, "  since %s", reply_time(grant.granted_ms).text);
    }
    if (node->holds && grant.granted_ms != 0 && grant.asked_ms != 0) {
        buf_printf(line, "  waited %.1f s", (double)MAX(grant.granted_ms - grant.asked_ms, 0) / 1000);
    }
    json_object_set_new(item, "asked", time_or_null(grant.asked_ms));
    if (node->holds) {
        json_object_set_new(item, "granted", time_or_null(grant.granted_ms));
    }
}

static void report_contender(const struct report *report, const struct contender *node, size_t subject)
{
    const struct wire_stat *stat = &node->stat;
    const char *role = lock_role_name(node->role), *label = node->label ? node->label : "";
    json_t *item =
        json_pack("{s:o, s:s, s:o, s:I, s:o, s:I}", "node", output_json_text(node->path), "role", role,
                  "label", output_json_text(label), "token", (json_int_t)stat->czxid, "session",
                  output_json_hex(stat->ephemeral_owner), "since", (json_int_t)stat->ctime_ms);
    json_array_append_new(node->holds ? report->holders : report->waiters, item);
    struct buf line = {0};
    if (node->holds) {
        buf_printf(&line, "  holds     %s", role);
    } else {
        buf_printf(&line, "  waits %-3zu %s", json_array_size(report->waiters), role);
    }
    if (node->label == NULL) {
        buf_printf(&line, "  no access");
        end_line(report, &line);
        return;
    }
    buf_printf(&line, "  token %" PRId64, stat->czxid);
    if (stat->ephemeral_owner != 0) {
        buf_printf(&line, "  session 0x%" PRIx64, (uint64_t)stat->ephemeral_owner);
    } else {
        buf_printf(&line, "  persistent");
    }
    add_times(node, report->findings ? findings_grant(report->findings, subject, node->grant) : node->grant,
              &line, item);
    if (stat->ephemeral_owner != 0) {
        add_whereabouts(report, stat->ephemeral_owner, &line, item);
    }
    buf_printf(&line, "  ");
    output_put_column(&line, slice_of_text(label));
    end_line(report, &line);
}

/* Gives whether those are all of them. */
static bool report_watchers(const struct report *report, const char *role)
{
    if (report->findings == NULL) {
        reply_text(report->call,
                   "  waiters unknown: they have no nodes, and this server does not name them\n");
        return false;
    }
    struct fact_range waiters = findings_about(report->findings, FACT_WAITER, 0);
    for (const struct fact *fact = waiters.first; fact < waiters.end; fact++) {
        json_t *item = json_pack("{s:s, s:o}", "role", role, "session",
                                 output_json_hex((int64_t)fact->waiter_session_id));
        json_array_append_new(report->waiters, item);
        struct buf line = {0};
        buf_printf(&line, "  waits     %s  session 0x%" PRIx64, role, fact->waiter_session_id);
        add_whereabouts(report, (int64_t)fact->waiter_session_id, &line, item);
        end_line(report, &line);
    }
    uint64_t total = findings_sum(report->findings, FACT_WAITER_COUNT, 0),
             named = (uint64_t)(waiters.end - waiters.first);
    if (total > named) {
        reply_text(report->call, "  and %" PRIu64 " more wait\n", total - named);
    }
    return total <= named && report->findings->missing_count == 0;
}

struct slice locks_ask_servers(struct call *call, const char *path, const struct contender *nodes,
                               size_t count)
{
    struct buf question = {0};
    buf_put_u32(&question, QUESTION_MAGIC);
    for (size_t i = 0; i < count; i++) {
        buf_put_sized(&question, slice_of_text(nodes[i].path + (path[1] ? strlen(path) : 0)));
    }
    pdk_op op = pdk_op_of(CLIENT_OP_INSPECT, path);
    op.data = question.data;
    op.data_len = question.len;
    (void)call_try(call, &op);
    buf_free(&question);
    return call->result ? slice_of(call->result->data, call->result->data_len) : SLICE_NULL;
}

static void note_missing(struct survey *survey, const struct findings *findings)
{
    for (size_t i = 0; i < findings->missing_count && !survey->told_missing; i++) {
        reply_note(survey->call, "Server %" PRIu64 " gave no full answer, so its clients are unknown.",
                   findings->missing[i]);
    }
    survey->told_missing |= findings->missing_count > 0;
}

static void report_lock(void *arg, const struct contention *lock)
{
    struct survey *survey = arg;
    struct report report = {survey->call, NULL, json_array(), json_array()};
    bool all_waiters_known = true;
    reply_text(report.call, "%s\n", lock->path);
    for (size_t first = 0; first < lock->count; first += QUESTION_NODES_MAX) {
        size_t count = MIN(lock->count - first, QUESTION_NODES_MAX);
        struct slice answer = locks_ask_servers(report.call, lock->path, lock->all + first, count);
        struct findings findings;
        report.findings = findings_decode(answer, &findings) && answer.len > 0 ? &findings : NULL;
        for (size_t i = 0; i < count; i++) {
            report_contender(&report, &lock->all[first + i], i);
        }
        if (lock->kind == LOCK_KIND_SIMPLE) {
            all_waiters_known = report_watchers(&report, lock_role_name(lock->all[0].role));
        }
        note_missing(survey, &findings);
        findings_free(&findings);
    }
    if (lock->mixed) {
        reply_note(report.call,
                   "%s has contenders of recipes that do not see each other, so a waiter may hold it too.",
                   lock->path);
    }
    reply_item(report.call, "locks",
               json_pack("{s:o, s:s, s:o, s:o, s:b, s:b}", "path", output_json_text(lock->path), "kind",
                         lock_kind_name(lock->kind), "holders", report.holders, "waiters", report.waiters,
                         "allWaitersKnown", all_waiters_known, "mixed", lock->mixed));
}

static enum walk_next inspect(struct walk *walk, struct walk_node *node)
{
    struct survey *survey = walk->arg;
    survey->listing.deadline = session_deadline(&walk->call->shell->session);
    bool ephemeral = node->status != PDK_OK || node->stat.ephemeral_owner != 0;
    if (lock_search_try(&survey->search, slice_of_text(node->path), ephemeral,
                        node->stat.data_length >= LOCK_MARK_BYTES)) {
        return WALK_INTO;
    }
    pdk_status status = survey->listing.status != PDK_OK ? survey->listing.status : PDK_NO_MEMORY;
    /* The walk has reported a node that may not be listed. */
    return status == node->status ? WALK_INTO : walk_fail(walk, status, node->path, pdk_error());
}

bool verb_locks(struct call *call)
{
    const char *path = call->operands[0] ? call->operands[0] : "/";
    pdk_op exists = pdk_op_of(PDK_OP_EXISTS, path);
    pdk_status status = call_try(call, &exists);
    if (status != PDK_OK && status != PDK_NO_NODE && status != PDK_NO_AUTH) {
        return reply_fail(call, status, path);
    }
    reply_item(call, "locks", NULL);
    struct survey survey = {{.client = call->shell->session.client}, .call = call};
    survey.search = (struct lock_search){listing_source(&survey.listing), slice_of_text(call->operands[0]),
                                         .found = report_lock};
    /* A lock with no contender has no node, so a missing node is no failure. */
    bool done = status == PDK_NO_NODE || walk_run(&(struct walk){call, inspect, .arg = &survey}, path);
    lock_search_free(&survey.search);
    return done;
}
