#include "state/format.h"
#include "state/import.h"
#include "state/session.h"
#include "state/tree.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BUCKETS_PER_LOADED_NODE = 32 };

struct state_loader {
    struct state *state;
    bool has_header;
    uint64_t session_count, node_count, digest; /* as the header announced them */
    uint64_t records;
    struct buf acls, branches; /* arrays of pointers, by number; the loader holds a reference to each ACL */
};

static void number(struct buf *array, void *item)
{
    buf_put(array, &item, sizeof item);
}

/* NULL past the end. */
static void *numbered(const struct buf *array, size_t index)
{
    void *item = NULL;
    if (index < array->len / sizeof item) {
        memcpy(&item, array->data + index * sizeof item, sizeof item);
    }
    return item;
}

static int load_header(struct state_loader *loader, struct reader *in, struct error *err)
{
    uint32_t version = reader_u32(in);
    if (version > SNAPSHOT_VERSION) {
        return error_too_new(err, "the format has version %" PRIu32 ", which needs a newer Paddock", version);
    }
    if (version == 0) {
        reader_fail(in);
    }
    struct state *state = loader->state;
    state->zxid = reader_i64(in);
    state->last_session_number = reader_u64(in);
    loader->session_count = reader_u64(in);
    loader->node_count = reader_u64(in);
    loader->digest = reader_u64(in);
    buf_put_slice(&state->stored_config, reader_sized(in));
    loader->has_header = true;
    if (!reader_done(in) || state->zxid < 0 || state->zxid > STATE_ZXID_MAX) {
        return error_invalid(err, "the header is malformed");
    }
    return 0;
}

static int load_session(struct state_loader *loader, struct reader *in, struct error *err)
{
    struct state_session session;
    session.id = reader_i64(in);
    session.timeout_ms = reader_i32(in);
    session.resume_count = reader_u32(in);
    reader_copy(in, session.password, sizeof session.password);
    if (!reader_done(in) || session.id == 0 || session_find(loader->state, session.id)) {
        return error_invalid(err, "a session is malformed or comes twice");
    }
    session_put(loader->state, &session);
    return 0;
}

static int load_acl(struct state_loader *loader, struct slice encoded, struct error *err)
{
    if (!acl_well_formed(encoded)) {
        return error_invalid(err, "an ACL is malformed");
    }
    number(&loader->acls, acl_intern(&loader->state->acls, encoded));
    return 0;
}

static void read_stored_stat(struct reader *in, unsigned flags, struct state_stored_stat *stored)
{
    *stored = (struct state_stored_stat){.kind = flags & SNAPSHOT_KIND_MASK};
    stored->czxid = stored->mzxid = stored->pzxid = reader_i64(in);
    stored->ctime_ms = stored->mtime_ms = reader_i64(in);
    stored->session_id = stored->kind == STATE_EPHEMERAL ? reader_i64(in) : 0;
    stored->ttl_ms = stored->kind == STATE_TTL ? reader_i64(in) : 0;
    if (flags & SNAPSHOT_MODIFIED) {
        stored->mzxid = reader_i64(in);
        stored->mtime_ms = reader_i64(in);
        stored->version = reader_i32(in);
        stored->aversion = reader_i32(in);
    }
    if (flags & SNAPSHOT_BRANCH) {
        stored->pzxid = reader_i64(in);
        stored->children_created = reader_i32(in);
    }
}

/* Why the node cannot go into the tree, or NULL. */
static const char *fault_in_place(const struct state *state, const struct branch *above, struct slice name,
                                  const struct state_stored_stat *stored)
{
    if (state->root == NULL) {
        return name.data && name.len == 0 && stored->kind == STATE_PERSISTENT ? NULL
                                                                              : "the root is not first";
    }
    const struct node *parent = above ? above->node : NULL;
    return parent && tree_child(state, parent, name) ? "it comes twice"
                                                     : tree_fault(state, parent, name, stored);
}

static int load_node(struct state_loader *loader, struct reader *in, struct error *err)
{
    struct state *state = loader->state;
    unsigned flags = reader_u8(in);
    struct branch *above = numbered(&loader->branches, reader_u32(in));
    struct node_content content = {.acl = numbered(&loader->acls, reader_u32(in))};
    struct slice name = reader_sized(in);
    content.data = reader_sized(in);
    read_stored_stat(in, flags, &content.stored);
    if (!reader_done(in) || flags > SNAPSHOT_FLAGS_KNOWN || content.acl == NULL) {
        return error_invalid(err, "a node is malformed");
    }
    const char *fault = fault_in_place(state, above, name, &content.stored);
    if (fault) {
        return error_invalid(err, "node \"%.*s\": %s", SLICE_ARGS(name), fault);
    }
    /* The table runs ahead of the nodes, but only so far: the announced count may be false. */
    table_reserve(&state->nodes, MIN(loader->node_count, BUCKETS_PER_LOADED_NODE * state->nodes.count));
    struct node *node = node_new(name, &content);
    if (state->root) {
        tree_attach_unsummed(state, above, node);
    } else {
        tree_plant_root(state, node);
    }
    if (flags & SNAPSHOT_BRANCH) {
        number(&loader->branches, tree_branch(state, node));
        tree_set_child_history(state, node, content.stored.pzxid, content.stored.children_created);
    }
    return 0;
}

static int load_record(struct state_loader *loader, struct slice record, struct error *err)
{
    struct reader in = reader_of(record);
    unsigned type = reader_u8(&in);
    if (in.failed) {
        return error_invalid(err, "it is cut short");
    }
    if (loader->has_header == (type == SNAPSHOT_HEADER)) {
        return error_invalid(err, "the header must be the first record, and only that");
    }
    switch (type) {
    case SNAPSHOT_HEADER:
        return load_header(loader, &in, err);
    case SNAPSHOT_SESSION:
        return load_session(loader, &in, err);
    case SNAPSHOT_ACL:
        return load_acl(loader, reader_rest(&in), err);
    case SNAPSHOT_NODE:
        return load_node(loader, &in, err);
    case SNAPSHOT_FILLER:
        return 0;
    default:
        return error_too_new(err, "its type %u is unknown, so it needs a newer Paddock", type);
    }
}

struct state_loader *state_loader_new(void)
{
    return MUST_NEW(struct state_loader, .state = must_zalloc(sizeof(struct state)));
}

int state_loader_feed(struct state_loader *loader, struct slice chunk, struct error *err)
{
    for (struct reader in = reader_of(chunk); in.left > 0;) {
        loader->records++;
        if (load_record(loader, reader_sized(&in), err) != 0) {
            return error_wrap(err, "snapshot record %" PRIu64, loader->records);
        }
    }
    return 0;
}

static int complete(struct state_loader *loader, struct error *err)
{
    struct state *state = loader->state;
    struct state_totals totals = state_totals(state);
    if (state->root == NULL || totals.nodes != loader->node_count ||
        totals.sessions != loader->session_count) {
        return error_invalid(
            err,
            "the snapshot is incomplete: it has %zu of %" PRIu64 " nodes and %zu of %" PRIu64 " sessions",
            state->root ? totals.nodes : 0, loader->node_count, totals.sessions, loader->session_count);
    }
    if (!state_find_system_nodes(state)) {
        return error_invalid(err, "the snapshot lacks a system node");
    }
    if (state_digest(state) != loader->digest) {
        return error_invalid(err,
                             "the snapshot's digest is %016" PRIx64 ", but its contents give %016" PRIx64,
                             loader->digest, state_digest(state));
    }
    tree_sum_descendants(state);
    return 0;
}

struct state *state_loader_abandon(struct state_loader *loader)
{
    if (loader == NULL) {
        return NULL;
    }
    struct state *state = loader->state;
    struct acl *acl;
    for (size_t i = 0; (acl = numbered(&loader->acls, i)); i++) {
        acl_release(&state->acls, acl);
    }
    buf_free(&loader->acls);
    buf_free(&loader->branches);
    free(loader);
    return state;
}

struct state *state_loader_finish(struct state_loader *loader, struct error *err)
{
    if (complete(loader, err) != 0) {
        state_loader_free(loader);
        return NULL;
    }
    return state_loader_abandon(loader);
}

void state_loader_free(struct state_loader *loader)
{
    state_free(state_loader_abandon(loader));
}
