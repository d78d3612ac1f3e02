/* The subtree's own array is the queue of a walk by levels. Nodes are read in groups, so that the number of
 * round trips depends little on the tree's shape: first each one's children and Stat, then its data and ACL.
 */
#include "shell/site.h"

#include "client/extend.h"
#include "shell/past.h"
#include "shell/pipeline.h"
#include "shell/reply.h"
#include "subtree/acl.h"

#include <stdlib.h>

enum { GROUP_NODES_MAX = 1024, GONE = -1 /* for a node's count of children */ };
#define GROUP_BYTES_MAX (4 * MIB)

static bool add_identities(struct site *site)
{
    const struct text_list *added = &site->call->shell->added_auth;
    for (size_t i = 0; i < added->count; i += 2) {
        pdk_op op = pdk_op_of(PDK_OP_AUTH, NULL);
        op.scheme = added->all[i];
        op.data = added->all[i + 1];
        op.data_len = strlen(op.data);
        pdk_status status = pdk_call(site->client, &op, call_deadline(site->call), NULL);
        if (status != PDK_OK) {
            return reply_fail(site->call, status, NULL);
        }
    }
    return true;
}

bool site_open(struct call *call, const char *operand, struct site *site)
{
    const char *path = strchrnul(operand, '/');
    bool is_other = *path && memchr(operand, ':', (size_t)(path - operand));
    *site = (struct site){call, .path = is_other ? path : operand};
    if (!call_check_path(call, site->path, false)) {
        return false;
    }
    if (!is_other) {
        bool connected = call_connect(call);
        site->client = call->shell->session.client;
        return connected;
    }
    struct connect_options options = call->shell->connect;
    options.server = text_list_add(&call->kept, must_format("%.*s", (int)(path - operand), operand));
    site->client = connect_client(&options);
    return site->client && add_identities(site);
}

void site_close(struct site *site)
{
    if (site->client && site->client != site->call->shell->session.client) {
        pdk_close(site->client);
    }
}

struct fetch {
    const struct site *site;
    struct site_reading reading;
    struct subtree *tree;
    pdk_op ops[2 * GROUP_NODES_MAX];
    size_t nodes[2 * GROUP_NODES_MAX]; /* that each op asks about */
    size_t op_count;
    struct text_list paths; /* that the ops point to */
    pdk_status status;
    char *error;
};

static bool is_gone(const struct subtree_node *node)
{
    return node->stat.child_count == GONE;
}

static bool goes_below(const struct fetch *fetch, const char *path)
{
    int64_t depth = 0;
    for (const char *at = path; fetch->reading.depth_max && *at; at++) {
        depth += *at == '/';
    }
    return !fetch->reading.depth_max || depth < *fetch->reading.depth_max;
}

static void ask(struct fetch *fetch, pdk_op op, size_t index)
{
    op.path = text_list_add(&fetch->paths, subtree_path(fetch->tree->top, &fetch->tree->nodes[index]));
    fetch->nodes[fetch->op_count] = index;
    fetch->ops[fetch->op_count++] = op;
}

/* For a page with more to come, this leaves the next page's op in its place. */
static void take_page(struct fetch *fetch, size_t index, const pdk_result *page)
{
    static const enum subtree_kind kinds[] = {[PDK_NODE_PERSISTENT] = SUBTREE_PERSISTENT,
                                              [PDK_NODE_EPHEMERAL] = SUBTREE_EPHEMERAL,
                                              [PDK_NODE_CONTAINER] = SUBTREE_CONTAINER,
                                              [PDK_NODE_TTL] = SUBTREE_TTL};
    struct subtree_node *node = &fetch->tree->nodes[fetch->nodes[index]];
    node->kind = kinds[page->node_kind];
    node->ttl_ms = page->ttl_ms;
    node->next_sequence = page->next_sequence < 0 ? INT32_MAX : page->next_sequence;
    node->stat = STAT_AS(struct wire_stat, page->stat);
    const char *path = node->path;
    if (!goes_below(fetch, path)) {
        return;
    }
    bool skips_system = !fetch->reading.takes_system_nodes && strcmp(fetch->ops[index].path, "/") == 0 &&
                        client_prefix(fetch->site->client).len == 0;
    for (size_t i = 0; i < page->name_count; i++) {
        if (!skips_system || strcmp(page->names[i], "zookeeper") != 0) {
            (void)subtree_add(fetch->tree, must_format("%s/%s", path, page->names[i]));
        }
    }
    if (page->has_more) {
        fetch->ops[index].after =
            text_list_add(&fetch->paths, must_strdup(page->names[page->name_count - 1]));
    }
}

static void take_acl(struct subtree_node *node, const pdk_result *result)
{
    struct buf acl = {0};
    for (const pdk_acl *entry = result->acl; entry < result->acl + result->acl_count; entry++) {
        subtree_acl_add(
            &acl, (struct wire_acl){entry->perms, slice_of_text(entry->scheme), slice_of_text(entry->id)});
    }
    subtree_set(&node->acl, slice_of(acl.data, acl.len));
    node->stat.aversion = result->stat.aversion;
    buf_free(&acl);
}

static void take(void *arg, size_t index, const pdk_result *result)
{
    struct fetch *fetch = arg;
    struct subtree_node *node = &fetch->tree->nodes[fetch->nodes[index]];
    pdk_op *op = &fetch->ops[index];
    op->after = NULL;
    if (result->status == PDK_NO_NODE) {
        node->stat.child_count = GONE;
    } else if (result->status == PDK_NO_AUTH) {
        node->is_unreadable = true;
    } else if (result->status != PDK_OK) {
        fetch->status = fetch->error ? fetch->status : result->status;
        fetch->error = fetch->error ? fetch->error : must_strdup(result->error);
    } else if (op->kind == PDK_OP_CHILDREN_PAGE) {
        take_page(fetch, index, result);
    } else if (op->kind == PDK_OP_GET_ACL) {
        take_acl(node, result);
    } else {
        subtree_set(&node->data, slice_of(result->data, result->data_len));
        node->stat.version = result->stat.version;
    }
}

/* Sends what has been asked, and again for as long as any page has more. */
static bool send_asked(struct fetch *fetch)
{
    struct call *call = fetch->site->call;
    bool ok = true;
    while (ok && fetch->op_count > 0) {
        size_t count = fetch->op_count;
        pipeline_run(fetch->site->client, fetch->ops, count, call_deadline(call), take, fetch);
        fetch->op_count = 0;
        for (size_t i = 0; i < count; i++) {
            fetch->nodes[fetch->op_count] = fetch->nodes[i];
            fetch->ops[fetch->op_count] = fetch->ops[i];
            fetch->op_count += fetch->ops[i].after != NULL;
        }
        ok = fetch->error ? reply_fail_with(call, fetch->status, NULL, fetch->error) : call_goes_on(call);
    }
    text_list_free(&fetch->paths);
    fetch->paths = (struct text_list){0};
    return ok;
}

/* Of the nodes from `*next` on that fit in one round. */
static bool read_contents(struct fetch *fetch, size_t *next, size_t end)
{
    const struct site_reading *reading = &fetch->reading;
    size_t first = *next;
    for (size_t bytes = 0; *next < end && bytes < GROUP_BYTES_MAX; ++*next) {
        const struct subtree_node *node = &fetch->tree->nodes[*next];
        bool is_there = !is_gone(node) && !node->is_unreadable;
        if (is_there && !reading->skips_data) {
            ask(fetch, pdk_op_of(PDK_OP_GET, NULL), *next);
            bytes += (uint32_t)node->stat.data_length;
        }
        if (is_there && !reading->skips_acls) {
            ask(fetch, pdk_op_of(PDK_OP_GET_ACL, NULL), *next);
        }
    }
    bool ok = send_asked(fetch);
    for (size_t i = first; ok && reading->seen && i < *next; i++) {
        if (!is_gone(&fetch->tree->nodes[i])) {
            reading->seen(reading->arg, &fetch->tree->nodes[i]);
        }
    }
    return ok;
}

static bool is_system_node(const struct subtree_node *node)
{
    return strcmp(node->path, "/zookeeper") == 0;
}

void site_drop_system_nodes(const struct site *site, struct subtree *tree)
{
    if (strcmp(site->path, "/") == 0 && client_prefix(site->client).len == 0) {
        (void)subtree_drop(tree, is_system_node);
    }
}

bool site_is_system_path(const char *path)
{
    return strcmp(path, "/zookeeper") == 0 || strcmp(path, "/zookeeper/quota") == 0 ||
           strcmp(path, "/zookeeper/config") == 0;
}

static bool has_auth(struct slice acl)
{
    bool found = false;
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        found |= slice_is(wire_read_acl(&entries).scheme, "auth");
    }
    return found;
}

/* The server tells only a digest's user, so those come out masked. False if there is no login. */
static bool expand_auth(struct slice acl, const pdk_result *me, struct buf *out)
{
    bool has_login = false;
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        if (!slice_is(entry.scheme, "auth")) {
            subtree_acl_add(out, entry);
            continue;
        }
        for (const pdk_acl *login = me->acl; login < me->acl + me->acl_count; login++) {
            if (strcmp(login->scheme, "ip") != 0 && strcmp(login->scheme, "super") != 0) {
                char *id = must_format("%s%s", login->id, strcmp(login->scheme, "digest") == 0 ? ":x" : "");
                subtree_acl_add(
                    out, (struct wire_acl){entry.perms, slice_of_text(login->scheme), slice_of_text(id)});
                free(id);
                has_login = true;
            }
        }
    }
    return has_login;
}

void site_match_auth(const struct site *site, struct subtree *found, const struct subtree *wanted)
{
    pdk_op who = pdk_op_of(PDK_OP_WHO_AM_I, NULL);
    pdk_result *me = NULL;
    for (struct subtree_node *node = found->nodes; node < found->nodes + found->count; node++) {
        const struct subtree_node *same = subtree_find(wanted, slice_of_text(node->path));
        if (same == NULL || node->acl.data == NULL || !has_auth(same->acl)) {
            continue;
        }
        if (me == NULL && pdk_call(site->client, &who, call_deadline(site->call), &me) != PDK_OK) {
            break;
        }
        struct buf stored = {0};
        if (expand_auth(same->acl, me, &stored) && subtree_acls_agree(node->acl, buf_slice(&stored))) {
            subtree_set(&node->acl, same->acl);
        }
        buf_free(&stored);
    }
    pdk_result_free(me);
}

static bool read_past(const struct site *site, struct site_reading reading, struct subtree *tree)
{
    struct past_asking asking = {site->client, site->path,
                                 .request.past = {reading.at, .depth = PAST_SUBTREE}};
    bool ok = past_read_subtree(site->call, &asking, tree);
    site_drop_system_nodes(site, tree);
    for (size_t i = 0; reading.skips_acls && i < tree->count; i++) {
        subtree_set(&tree->nodes[i].acl, SLICE_NULL);
    }
    return ok;
}

bool site_read(const struct site *site, struct site_reading reading, struct subtree *tree)
{
    if (reading.at.kind != MOMENT_NONE) {
        return read_past(site, reading, tree);
    }
    *tree = subtree_new(site->path);
    (void)subtree_add(tree, must_strdup(""));
    pdk_op sync = pdk_op_of(PDK_OP_SYNC, site->path);
    pdk_status status = pdk_call(site->client, &sync, call_deadline(site->call), NULL);
    bool ok = status == PDK_OK || status == PDK_READ_ONLY || reply_fail(site->call, status, site->path);
    struct fetch *fetch = must_zalloc(sizeof *fetch);
    fetch->site = site;
    fetch->reading = reading;
    fetch->tree = tree;
    for (size_t next = 0; ok && next < tree->count;) {
        size_t end = MIN(tree->count, next + GROUP_NODES_MAX);
        for (size_t i = next; i < end; i++) {
            ask(fetch, pipeline_page(NULL), i);
        }
        ok = send_asked(fetch);
        while (ok && next < end) {
            ok = read_contents(fetch, &next, end);
        }
    }
    free(fetch->error);
    free(fetch);
    subtree_sort(tree);
    (void)subtree_drop(tree, is_gone);
    return ok;
}

bool site_read_existing(const struct site *site, struct site_reading reading, struct subtree *tree)
{
    return site_read(site, reading, tree) &&
           (tree->count > 0 || reply_fail(site->call, PDK_NO_NODE, site->path));
}

bool site_check_readable(struct call *call, const struct subtree *tree)
{
    bool ok = true;
    for (const struct subtree_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        if (node->is_unreadable) {
            char *path = subtree_path(tree->top, node);
            ok = reply_fail(call, PDK_NO_AUTH, path);
            free(path);
        }
    }
    return ok;
}
