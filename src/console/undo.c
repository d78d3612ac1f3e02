/* Nothing is kept between a preview and its undo. Each reads the past in pages, compares it with the present
 * and plans. The undo then checks the preview's fingerprint, and sends the writes, one batch at a time.
 *
 * Copying the present is one step of the loop, hence the caps. Comparing and planning are done off the loop.
 * Unlike the shell, it never falls back to writes that check no czxid. */
#include "console/undo.h"

#include "console/manage.h"
#include "console/view_past.h"
#include "console/writes.h"
#include "monitor/json.h"
#include "past/replay.h"
#include "state/acl.h"
#include "subtree/plan.h"
#include "subtree/undo.h"
#include "wire/path.h"

#include <stdlib.h>

enum { NODES_MAX = 10000, CHANGES_SHOWN = 100, BATCH_WRITES_MAX = 250, MULTI_FRAMING_BYTES = 32 };
#define BYTES_MAX (16 * MIB) /* of paths, data and ACLs */
#define BATCH_BYTES_MAX (256 * KIB)

/* The subtree at one time. */
struct side {
    struct subtree tree;
    size_t bytes;
};

struct console_undo {
    struct slice path;
    int64_t zxid; /* of the tree that is wanted */
    bool writes, has_login;
    uint64_t confirmed; /* the preview's fingerprint */
    char address[INET6_ADDRSTRLEN];
    size_t request_bytes_max;

    enum { STAGE_PAST, STAGE_PLAN, STAGE_VERSION, STAGE_WRITES } stage;
    struct wire_request request;
    struct buf bytes; /* that it points into */
    struct side past, present;
    struct subtree_changes changes;
    struct subtree_plan plan;
    uint32_t fingerprint;
    json_t *preview;      /* with an `obstacle` if there is no plan */
    size_t written, sent; /* counts of the plan's writes */
};

static json_t *ask_manage(struct console_undo *undo, const struct manage_request *request)
{
    undo->bytes.len = 0;
    manage_request_put(&undo->bytes, request);
    undo->request = (struct wire_request){WIRE_MANAGE, undo->path, .tail = buf_slice(&undo->bytes)};
    return NULL;
}

static json_t *ask_past(struct console_undo *undo, struct slice cursor)
{
    return ask_manage(undo,
                      &(struct manage_request){MANAGE_PAST, .cursor = cursor,
                                               .past = {{MOMENT_ZXID, undo->zxid}, .depth = PAST_SUBTREE}});
}

const char *console_undo_read(const json_t *arguments, bool writes, struct console_undo **undo)
{
    struct slice path = from_json_text(arguments, "path");
    *undo = MUST_NEW(struct console_undo, path, .writes = writes,
                     .has_login = from_json_text(arguments, "login").data != NULL);
    uint64_t before;
    if (path.data == NULL) {
        return "The path is missing.";
    }
    if (!console_read_id(arguments, "before", 16, &before) || before == 0 || before > INT64_MAX) {
        return "The zxid must be text such as \"0x1f\".";
    }
    if (writes && !console_read_id(arguments, "confirm", 16, &(*undo)->confirmed)) {
        return "An undo needs the code that its preview gave.";
    }
    (*undo)->zxid = (int64_t)before - 1;
    (*undo)->past.tree = subtree_new((const char *)path.data);
    (*undo)->present.tree = subtree_new((const char *)path.data);
    (void)ask_past(*undo, SLICE_NULL);
    return NULL;
}

void console_undo_free(struct console_undo *undo)
{
    if (undo) {
        json_decref(undo->preview);
        subtree_plan_free(&undo->plan);
        subtree_changes_free(&undo->changes);
        subtree_free(&undo->past.tree);
        subtree_free(&undo->present.tree);
        buf_free(&undo->bytes);
        free(undo);
    }
}

struct wire_request console_undo_request(const struct console_undo *undo)
{
    return undo->request;
}

bool console_undo_is_writing(const struct console_undo *undo)
{
    return undo->stage == STAGE_WRITES;
}

bool console_undo_needs_plan(const struct console_undo *undo)
{
    return undo->stage == STAGE_PLAN && undo->preview == NULL;
}

/* The writes. */

/* As parts of a multi. */
static void put_write(const struct console_undo *undo, const struct subtree_write *write, struct buf *bytes)
{
    char *target = subtree_write_target(undo->past.tree.top, write);
    struct wire_request parts[SUBTREE_REQUESTS_MAX];
    size_t count = subtree_requests(write, slice_of_text(target), parts);
    for (size_t i = 0; i < count; i++) {
        writes_put_part(bytes, &parts[i]);
    }
    free(target);
}

static json_t *ask_writes(struct console_undo *undo)
{
    const struct subtree_write *writes = undo->plan.writes, *first = &writes[undo->written];
    size_t bytes_max = MIN(BATCH_BYTES_MAX, undo->request_bytes_max);
    undo->stage = STAGE_WRITES;
    undo->bytes.len = 0;
    undo->sent = undo->written + 1;
    if (first->kind == SUBTREE_WRITE_ACL) {
        char *target = subtree_write_target(undo->past.tree.top, first);
        struct wire_request alone[SUBTREE_REQUESTS_MAX];
        buf_put_slice(&undo->bytes, slice_of_text(target));
        free(target);
        (void)subtree_requests(first, buf_slice(&undo->bytes), alone);
        undo->request = alone[0];
        return NULL;
    }
    put_write(undo, first, &undo->bytes);
    for (size_t end = MIN(undo->plan.count, undo->written + BATCH_WRITES_MAX);
         undo->sent < end && writes[undo->sent].stage == first->stage; undo->sent++) {
        size_t fitting = undo->bytes.len;
        put_write(undo, &writes[undo->sent], &undo->bytes);
        if (undo->bytes.len + MULTI_FRAMING_BYTES > bytes_max) {
            undo->bytes.len = fitting;
            break;
        }
    }
    wire_put_multi_header(&undo->bytes, WIRE_MULTI_END);
    undo->request = (struct wire_request){WIRE_MULTI, .tail = buf_slice(&undo->bytes)};
    return NULL;
}

static json_t *describe_path(const struct console_undo *undo, const struct subtree_pair *pair)
{
    char *path = subtree_path(undo->past.tree.top, subtree_either(pair));
    json_t *text = to_json_text(slice_of_text(path));
    free(path);
    return text;
}

static json_t *stop(const struct console_undo *undo, size_t at, const char *code)
{
    return to_json("{s{so ss} so so sb}", "stopped", "path", describe_path(undo, undo->plan.writes[at].pair),
                   "code", code, "written", to_json_count(undo->written), "writes",
                   to_json_count(undo->plan.count), "leavesAcls", undo->plan.made_acls.len > 0);
}

/* NULL if the multi has succeeded. */
static json_t *find_failure(const struct console_undo *undo, struct reader *reply)
{
    struct reader start = *reply;
    bool has_failed = wire_read_multi_header(&start).opcode == WIRE_ERROR;
    for (size_t at = undo->written; has_failed && at < undo->sent; at++) {
        struct wire_request parts[SUBTREE_REQUESTS_MAX];
        for (size_t left = subtree_requests(&undo->plan.writes[at], SLICE_NULL, parts); left > 0; left--) {
            enum wire_error error = writes_read_part(reply);
            if (error != WIRE_OK) {
                return stop(undo, at, wire_error_name(error));
            }
        }
    }
    return NULL;
}

static json_t *take_written(struct console_undo *undo, struct console_reply *reply)
{
    json_t *failure = reply->in_doubt           ? stop(undo, undo->written, "OutcomeUnknown")
                      : reply->error != WIRE_OK ? stop(undo, undo->written, wire_error_name(reply->error))
                      : undo->request.opcode == WIRE_MULTI ? find_failure(undo, &reply->body)
                                                           : NULL;
    if (failure) {
        return failure;
    }
    undo->written = undo->sent;
    return undo->written < undo->plan.count ? ask_writes(undo) : json_object();
}

/* The two subtrees. */

/* False once it is past a cap. An undo of the root leaves the server's own nodes out. */
static bool add_row(struct side *side, const struct past_row *row)
{
    struct slice top = slice_of_text(side->tree.top);
    if (top.len > 1 || !wire_path_within(row->path, SLICE_LITERAL("/zookeeper"))) {
        (void)subtree_add_row(&side->tree, top, row);
        side->bytes += row->path.len + row->data.len + row->acl.len;
    }
    return side->tree.count <= NODES_MAX && side->bytes <= BYTES_MAX;
}

struct walk {
    const struct viewer *viewer;
    struct side *side;
    struct buf masked;
    struct buf shut; /* the last path that the viewer may not list */
    size_t visited;
};

static bool add_node(void *arg, const struct state_node *node)
{
    struct walk *walk = arg;
    if (++walk->visited > 2 * (size_t)NODES_MAX) {
        return false;
    }
    if (walk->shut.len > 0 && wire_path_within(node->path, buf_slice(&walk->shut))) {
        return true;
    }
    unsigned rules = view_rules(walk->viewer);
    struct slice identities = walk->viewer->caller->identities;
    struct past_row row = past_row_of(node);
    if (!state_may_read(node, rules, identities)) {
        row = (struct past_row){.path = node->path};
        walk->shut.len = 0;
        buf_put_slice(&walk->shut, node->path);
    } else if (!state_may_administer(node, rules, identities)) {
        walk->masked.len = 0;
        acl_put_masked(node->acl, &walk->masked);
        row.acl = buf_slice(&walk->masked);
    }
    return add_row(walk->side, &row);
}

static bool read_present(struct console_undo *undo, const struct viewer *viewer)
{
    struct walk walk = {viewer, .side = &undo->present};
    bool fits = state_each_node(cluster_state(viewer->monitor->cluster), undo->path, add_node, &walk);
    buf_free(&walk.masked);
    buf_free(&walk.shut);
    return fits;
}

/* The plan. */

static json_t *describe_node(const struct subtree_pair *pair, const struct subtree_node *node, size_t *room)
{
    return node ? view_value(node->data, pair->aspects & SUBTREE_ACL ? node->acl : SLICE_NULL, &node->stat,
                             room)
                : json_null();
}

static json_t *describe_changes(const struct console_undo *undo, size_t ephemerals)
{
    const struct subtree_changes *changes = &undo->changes;
    json_t *shown = json_array();
    size_t room = VIEW_LIST_ROOM;
    for (const struct subtree_pair *pair = changes->pairs;
         pair < changes->pairs + changes->count && json_array_size(shown) < CHANGES_SHOWN; pair++) {
        if (subtree_is_change(pair)) {
            json_array_append_new(shown, to_json("{so so so sb sb sb}", "path", describe_path(undo, pair),
                                                 "before", describe_node(pair, pair->before, &room), "after",
                                                 describe_node(pair, pair->after, &room), "data",
                                                 (pair->aspects & SUBTREE_DATA) != 0, "acl",
                                                 (pair->aspects & SUBTREE_ACL) != 0, "kind",
                                                 (pair->aspects & SUBTREE_KIND) != 0));
        }
    }
    /* clang-format off */
    return to_json("{so so so so so so so}",
                   "changes", shown,
                   "created", to_json_count(changes->counts[SUBTREE_CREATE]),
                   "updated", to_json_count(changes->counts[SUBTREE_UPDATE]),
                   "extra", to_json_count(changes->extra_count),
                   "remade", to_json_count(changes->remade_count),
                   "ephemerals", to_json_count(ephemerals),
                   "confirm", to_json_hex(undo->fingerprint));
    /* clang-format on */
}

static int check_sizes(const struct console_undo *undo, struct error *err)
{
    struct buf bytes = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < undo->plan.count; i++, bytes.len = 0) {
        put_write(undo, &undo->plan.writes[i], &bytes);
        if (bytes.len + MULTI_FRAMING_BYTES > undo->request_bytes_max) {
            char *path = subtree_write_target(undo->past.tree.top, &undo->plan.writes[i]);
            rc = error_invalid(err, "%s: it needs a larger request than the server takes (jute.maxbuffer)",
                               path);
            free(path);
        }
    }
    buf_free(&bytes);
    return rc;
}

void console_undo_plan(struct console_undo *undo)
{
    subtree_sort(&undo->past.tree);
    subtree_sort(&undo->present.tree);
    size_t ephemerals = subtree_keep_lasting(&undo->past.tree);
    undo->changes = subtree_compare(&undo->present.tree, &undo->past.tree,
                                    (struct subtree_scope){.updates = true, .spares_remade = true});
    undo->fingerprint = subtree_fingerprint(&undo->changes);
    undo->preview = describe_changes(undo, ephemerals);
    struct subtree_writer writer = {undo->has_login ? NULL : undo->address, .has_version_2 = true,
                                    .raises_first = true};
    struct error err;
    if (subtree_plan(undo->past.tree.top, &undo->changes, writer, &undo->plan, &err) ||
        check_sizes(undo, &err)) {
        json_object_update_new(undo->preview, to_json("{ss so}", "obstacle", "NoPlan", "why",
                                                      to_json_text(slice_of_text(err.text))));
    }
}

/* The stages. */

/* For the shell's command line. Null if it has no plain port. */
static json_t *own_address(const struct config *config)
{
    const struct config_listener *client = &config->client;
    bool is_any = !client->host || strcmp(client->host, "0.0.0.0") == 0 || strcmp(client->host, "::") == 0;
    return client->port ? to_json_address(is_any ? "127.0.0.1" : client->host, client->port) : json_null();
}

static json_t *too_many(const struct config *config)
{
    return to_json("{ss si so so}", "obstacle", "TooMany", "nodesMax", NODES_MAX, "bytesMax",
                   to_json_count(BYTES_MAX), "server", own_address(config));
}

static json_t *take_past(struct console_undo *undo, const struct viewer *viewer, struct reader *reply)
{
    const struct config *config = viewer->monitor->config;
    struct manage_reply page = console_manage_decode(MANAGE_PAST, reply);
    if (page.error != WIRE_OK) {
        return console_manage_refusal(MANAGE_PAST, &page);
    }
    for (struct reader in = reader_of(page.rows); in.left > 0;) {
        struct past_row row = past_row_read(&in);
        if (!add_row(&undo->past, &row)) {
            return too_many(config);
        }
    }
    if (page.next.data) {
        return ask_past(undo, page.next);
    }
    if (!read_present(undo, viewer)) {
        return too_many(config);
    }
    undo->stage = STAGE_PLAN;
    undo->request = (struct wire_request){.opcode = WIRE_WHO_AM_I}; /* Its reply brings a viewer again. */
    undo->request_bytes_max = config->request_bytes_max;
    memcpy(undo->address, viewer->request->address, sizeof undo->address);
    return NULL;
}

/* What keeps the plan from being carried out, or NULL. */
static const char *find_obstacle(const struct console_undo *undo, const struct cluster *cluster)
{
    struct state_node parent;
    bool has_version_2 = cluster_version(cluster) >= VERSION_2 || cluster_may_use_version(cluster, VERSION_2);
    return !state_inspect(cluster_state(cluster), wire_path_parent(undo->path), &parent) ? "NoParent"
           : !undo->plan.needs_version_2                                                 ? NULL
           : cluster_follows(cluster)                                                    ? "Following"
           : has_version_2                                                               ? NULL
                                                                                         : "Upgrading";
}

static json_t *take_plan(struct console_undo *undo, const struct monitor *monitor)
{
    if (undo->past.tree.count == 0) {
        return to_json("{ss ss}", "error", "Ephemeral", "message",
                       "It was ephemeral, so it is not put back.");
    }
    const char *obstacle = find_obstacle(undo, monitor->cluster);
    if (obstacle) {
        json_object_update_missing_new(undo->preview, to_json("{ss}", "obstacle", obstacle));
    }
    if (!undo->writes || json_object_get(undo->preview, "obstacle")) {
        json_object_set_new(undo->preview, "server", own_address(monitor->config));
        return json_incref(undo->preview);
    }
    if (undo->confirmed != undo->fingerprint) {
        return to_json_error("NotAsPreviewed");
    }
    if (undo->plan.needs_version_2) {
        undo->stage = STAGE_VERSION;
        return ask_manage(undo, &(struct manage_request){MANAGE_VERSION_2, .amount = 1});
    }
    return undo->plan.count > 0 ? ask_writes(undo) : json_object();
}

json_t *console_undo_take(struct console_undo *undo, const struct viewer *viewer, struct console_reply *reply)
{
    switch (undo->stage) {
    case STAGE_PAST:
        return take_past(undo, viewer, &reply->body);
    case STAGE_PLAN:
        return take_plan(undo, viewer->monitor);
    case STAGE_VERSION:
        return console_manage_decode(MANAGE_VERSION_2, &reply->body).error == WIRE_OK
                   ? ask_writes(undo)
                   : to_json_error("Upgrading");
    default:
        return take_written(undo, reply);
    }
}
