#include "client/encode.h"

#include "wire/path.h"
#include "wire/records.h"

enum {
    PARENT_FLAGS = PDK_PARENTS | PDK_CONTAINER_PARENTS,
    CREATE_FLAGS = PDK_EPHEMERAL | PDK_SEQUENTIAL | PDK_CONTAINER | PARENT_FLAGS | CLIENT_RECIPE,
};

enum { STRUCT_BYTES_MAX = 4096, PAGE_NAMES_DEFAULT = 1000 };

static const struct op_rules all_rules[] = {
    [PDK_OP_CREATE] = {"create", WIRE_CREATE2, .has_path = true, .writes = true, .flags = CREATE_FLAGS,
                       .part_of = PDK_OP_MULTI},
    [PDK_OP_DELETE] = {"delete", WIRE_DELETE, .has_path = true, .writes = true, .flags = PDK_RECURSIVE,
                       .part_of = PDK_OP_MULTI},
    [PDK_OP_EXISTS] = {"exists", WIRE_EXISTS, .has_path = true, .sets = PDK_WATCH_DATA},
    [PDK_OP_GET] = {"get", WIRE_GET_DATA, .has_path = true, .sets = PDK_WATCH_DATA,
                    .part_of = PDK_OP_MULTI_READ},
    [PDK_OP_SET] = {"set", WIRE_SET_DATA, .has_path = true, .writes = true, .part_of = PDK_OP_MULTI},
    [PDK_OP_CHILDREN] = {"list", WIRE_GET_CHILDREN2, .has_path = true, .sets = PDK_WATCH_CHILDREN,
                         .part_of = PDK_OP_MULTI_READ},
    [PDK_OP_GET_ACL] = {"get the ACL of", WIRE_GET_ACL, .has_path = true},
    [PDK_OP_SET_ACL] = {"set the ACL of", WIRE_SET_ACL, .has_path = true, .writes = true},
    [PDK_OP_SYNC] = {"sync", WIRE_SYNC, .has_path = true},
    [PDK_OP_CHECK] = {"check", WIRE_CHECK, .has_path = true, .part_of = PDK_OP_MULTI},
    [PDK_OP_MULTI] = {"multi", WIRE_MULTI, .writes = true, .flags = CLIENT_RECIPE},
    [PDK_OP_MULTI_READ] = {"multi-read", WIRE_MULTI_READ, .writes = false},
    [PDK_OP_ADD_WATCH] = {"watch", WIRE_ADD_WATCH, .has_path = true},
    [PDK_OP_REMOVE_WATCHES] = {"remove the watches of", WIRE_REMOVE_WATCHES, .has_path = true,
                               .flags = PDK_LOCAL},
    [PDK_OP_EPHEMERALS] = {"list the ephemerals at", WIRE_GET_EPHEMERALS, .has_path = true},
    [PDK_OP_COUNT_DESCENDANTS] = {"count the nodes below", WIRE_GET_ALL_CHILDREN_NUMBER, .has_path = true},
    [PDK_OP_AUTH] = {"auth", WIRE_AUTH, .writes = false},
    [PDK_OP_WHO_AM_I] = {"whoami", WIRE_WHO_AM_I, .writes = false},
    [PDK_OP_GET_CONFIG] = {"get", WIRE_GET_DATA, .sets = PDK_WATCH_DATA},
    [PDK_OP_RECONFIG] = {"reconfig", WIRE_RECONFIG, .writes = true},
    [PDK_OP_CHILDREN_PAGE] = {"list", WIRE_GET_CHILDREN_PAGE, .has_path = true, .sets = PDK_WATCH_CHILDREN},
    [PDK_OP_DELETE_SUBTREE] = {"delete the subtree", WIRE_DELETE_SUBTREE, .has_path = true, .writes = true},
};

struct encoder {
    struct buf *out;
    const struct settings *settings;
    struct slice prefix;
    struct buf path, acl; /* scratch */
};

const struct op_rules *client_encode_rules(pdk_op_kind kind)
{
    /* A backup request that was sent twice would skip a piece of the snapshot. */
    static const struct op_rules backup = {"backup", WIRE_BACKUP, .writes = true};
    if (kind == CLIENT_OP_BACKUP) {
        return &backup;
    }
    static const struct op_rules inspect = {"inspect", WIRE_EXISTS, .has_path = true};
    if (kind == CLIENT_OP_INSPECT) {
        return &inspect;
    }
    static const struct op_rules manage = {"manage", WIRE_MANAGE, .has_path = true};
    if (kind == CLIENT_OP_MANAGE) {
        return &manage;
    }
    static const struct op_rules check = {"check", WIRE_CHECK_CZXID, .has_path = true,
                                          .part_of = PDK_OP_MULTI};
    static const struct op_rules raise = {"raise the counter of", WIRE_RAISE_COUNTER, .has_path = true,
                                          .part_of = PDK_OP_MULTI};
    if (kind == CLIENT_OP_CHECK_CZXID || kind == CLIENT_OP_RAISE_COUNTER) {
        return kind == CLIENT_OP_CHECK_CZXID ? &check : &raise;
    }
    return kind > 0 && (size_t)kind < ARRAY_COUNT(all_rules) ? &all_rules[kind] : NULL;
}

pdk_status client_check_size(const void *given, size_t known_bytes, const char *type)
{
    size_t size = given ? *(const size_t *)given : 0;
    if (size < known_bytes || size > STRUCT_BYTES_MAX) {
        return client_fail(PDK_INVALID, "the %s was not made by %s_of()", type, type);
    }
    for (size_t i = known_bytes; i < size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return client_fail(PDK_INVALID, "the %s uses a field that needs a newer libpaddock", type);
        }
    }
    return PDK_OK;
}

/* With `open_ended`, more is to follow the last name, which may thus be empty. */
static pdk_status check_path(const char *path, bool open_ended)
{
    static const char *const causes[] = {
        [WIRE_PATH_NOT_ABSOLUTE] = "the path must start with /",
        [WIRE_PATH_TRAILING_SLASH] = "the path must not end with /",
        [WIRE_PATH_EMPTY_NAME] = "the path has an empty name",
        [WIRE_PATH_RELATIVE_NAME] = "the path has . or .. for a name",
        [WIRE_PATH_BAD_CHARACTER] = "the path has a character that ZooKeeper does not allow",
    };
    struct slice checked = slice_of_text(path);
    struct buf extended = {.fallible = true};
    if (open_ended && path) {
        buf_printf(&extended, "%s0", path);
        if (extended.failed) {
            return client_fail(PDK_NO_MEMORY, "out of memory");
        }
        checked = buf_slice(&extended);
    }
    size_t offset;
    enum wire_path_fault fault = wire_path_check(checked, &offset);
    buf_free(&extended);
    if (fault == WIRE_PATH_VALID) {
        return PDK_OK;
    }
    return fault <= WIRE_PATH_TRAILING_SLASH
               ? client_fail(PDK_INVALID, "%s", causes[fault])
               : client_fail(PDK_INVALID, "%s, at byte %zu", causes[fault], offset);
}

pdk_status client_check_path(const char *what, const char *path)
{
    if (check_path(path, false) == PDK_OK) {
        return PDK_OK;
    }
    return client_fail(PDK_INVALID, "%s %.*s: %s", what, SHOWN_PATH_BYTES_MAX, path ? path : "NULL",
                       pdk_error());
}

pdk_status client_encode_acl(struct buf *out, const pdk_acl *acl, size_t count)
{
    if (acl == NULL || count == 0 || count > INT32_MAX) {
        return client_fail(PDK_INVALID, "the ACL is empty");
    }
    buf_put_i32(out, (int32_t)count);
    for (size_t i = 0; i < count; i++) {
        if (acl[i].scheme == NULL) {
            return client_fail(PDK_INVALID, "entry %zu of the ACL has no scheme", i);
        }
        struct slice id = slice_of_text(acl[i].id ? acl[i].id : "");
        wire_put_acl(out, &(struct wire_acl){acl[i].perms, slice_of_text(acl[i].scheme), id});
    }
    return PDK_OK;
}

static pdk_status fill_path(struct encoder *encoder, const pdk_op *op, struct wire_request *request)
{
    bool open_ended = (op->flags & PDK_SEQUENTIAL) || op->kind == PDK_OP_EPHEMERALS;
    pdk_status status = check_path(op->path, open_ended);
    if (status != PDK_OK) {
        return status;
    }
    request->path = slice_of_text(op->path);
    if (encoder->prefix.len > 0 && !(op->flags & CLIENT_ABSOLUTE)) {
        encoder->path.len = 0;
        buf_put_slice(&encoder->path, encoder->prefix);
        if (request->path.len > 1 || (op->flags & PDK_SEQUENTIAL)) {
            buf_put_slice(&encoder->path, request->path);
        }
        request->path = buf_slice(&encoder->path);
    }
    return PDK_OK;
}

static pdk_status fill_acl(struct encoder *encoder, const pdk_op *op, struct wire_request *request)
{
    encoder->acl.len = 0;
    pdk_status status = client_encode_acl(&encoder->acl, op->acl, op->acl_count);
    request->acl = buf_slice(&encoder->acl);
    return status;
}

static pdk_status fill_create(struct encoder *encoder, const pdk_op *op, struct wire_request *request)
{
    bool ephemeral = op->flags & PDK_EPHEMERAL;
    bool sequential = op->flags & PDK_SEQUENTIAL;
    if ((op->flags & PARENT_FLAGS) == PARENT_FLAGS) {
        return client_fail(PDK_INVALID, "parents are either persistent or containers");
    }
    if (op->flags & PDK_CONTAINER) {
        if (ephemeral || sequential || op->ttl_ms != 0) {
            return client_fail(PDK_INVALID, "a container cannot be ephemeral or sequential, or have a TTL");
        }
        request->opcode = WIRE_CREATE_CONTAINER;
        request->flags = WIRE_CONTAINER;
    } else if (op->ttl_ms != 0) {
        if (ephemeral) {
            return client_fail(PDK_INVALID, "an ephemeral node cannot have a TTL");
        }
        if (op->ttl_ms < 0 || op->ttl_ms > WIRE_TTL_MS_MAX) {
            return client_fail(PDK_INVALID, "the TTL must be from 1 to %lld ms", (long long)WIRE_TTL_MS_MAX);
        }
        request->opcode = WIRE_CREATE_TTL;
        request->flags = sequential ? WIRE_TTL_SEQUENTIAL : WIRE_TTL;
    } else if (ephemeral) {
        request->flags = sequential ? WIRE_EPHEMERAL_SEQUENTIAL : WIRE_EPHEMERAL;
    } else {
        request->flags = sequential ? WIRE_PERSISTENT_SEQUENTIAL : WIRE_PERSISTENT;
    }
    request->acl = buf_slice(&encoder->settings->acl);
    return op->acl ? fill_acl(encoder, op, request) : PDK_OK;
}

static pdk_status fill_particulars(struct encoder *encoder, const pdk_op *op, struct wire_request *request)
{
    static const int32_t watch_types[] = {
        [PDK_WATCH_ANY] = WIRE_WATCH_ANY,
        [PDK_WATCH_DATA] = WIRE_WATCH_DATA,
        [PDK_WATCH_CHILDREN] = WIRE_WATCH_CHILDREN,
        [PDK_WATCH_PERSISTENT] = WIRE_WATCH_PERSISTENT,
        [PDK_WATCH_RECURSIVE] = WIRE_WATCH_RECURSIVE,
    };
    switch (op->kind) {
    case PDK_OP_CREATE:
        return fill_create(encoder, op, request);
    case PDK_OP_SET_ACL:
        return fill_acl(encoder, op, request);
    case PDK_OP_ADD_WATCH:
        if (op->watcher == NULL || (op->watch != PDK_WATCH_PERSISTENT && op->watch != PDK_WATCH_RECURSIVE)) {
            return client_fail(PDK_INVALID,
                               "it needs a watcher, and a persistent or recursive kind of watch");
        }
        request->kind = op->watch == PDK_WATCH_RECURSIVE ? WIRE_ADD_RECURSIVE : WIRE_ADD_PERSISTENT;
        return PDK_OK;
    case PDK_OP_REMOVE_WATCHES:
        if ((size_t)op->watch >= ARRAY_COUNT(watch_types)) {
            return client_fail(PDK_INVALID, "the kind of watch is unknown");
        }
        request->kind = watch_types[op->watch];
        return PDK_OK;
    case PDK_OP_AUTH:
        request->scheme = slice_of_text(op->scheme);
        return op->scheme && op->data ? PDK_OK
                                      : client_fail(PDK_INVALID, "it needs a scheme and credentials");
    case PDK_OP_GET_CONFIG:
        request->path = SLICE_LITERAL("/zookeeper/config");
        return PDK_OK;
    default:
        return PDK_OK;
    }
}

static pdk_status check_fields(const struct encoder *encoder, const pdk_op *op)
{
    const struct op_rules *rules = client_encode_rules(op->kind);
    bool is_claim =
        rules->has_path && slice_starts_with(slice_of_text(op->path), SLICE_LITERAL(CLIENT_CLAIMS));
    unsigned stray = op->flags & ~(rules->flags | (is_claim ? CLIENT_ABSOLUTE : 0U));
    if (stray) {
        return client_fail(PDK_INVALID, "flags 0x%x do not apply", stray);
    }
    if (op->watcher && rules->sets == PDK_WATCH_ANY && op->kind != PDK_OP_ADD_WATCH) {
        return client_fail(PDK_INVALID, "it takes no watcher");
    }
    if (op->data == NULL && op->data_len > 0) {
        return client_fail(PDK_INVALID, "the data is NULL but has a length");
    }
    if (op->data_len > encoder->settings->request_bytes_max) {
        return client_fail(PDK_TOO_LARGE, "the data is too large: %zu bytes, and a request holds at most %zu",
                           op->data_len, encoder->settings->request_bytes_max);
    }
    return PDK_OK;
}

/* The slices in `request` last until the next call. */
static pdk_status fill(struct encoder *encoder, const pdk_op *op, struct wire_request *request)
{
    const struct op_rules *rules = client_encode_rules(op->kind);
    *request = (struct wire_request){.opcode = rules->opcode,
                                     .data = slice_of(op->data, op->data_len),
                                     .version = op->version,
                                     .ttl_ms = op->ttl_ms,
                                     .czxid = op->kind == CLIENT_OP_CHECK_CZXID ? op->config_version : 0};
    pdk_status status = check_fields(encoder, op);
    if (status == PDK_OK && rules->has_path) {
        status = fill_path(encoder, op, request);
    }
    return status == PDK_OK ? fill_particulars(encoder, op, request) : status;
}

/* Puts what was asked for in front of this thread's error. */
static pdk_status blame(pdk_status status, const pdk_op *op)
{
    const struct op_rules *rules = client_encode_rules(op->kind);
    bool shown = rules->has_path && op->path && op->path[0];
    return client_fail(status, "%s%s%.*s: %s", rules->name, shown ? " " : "", SHOWN_PATH_BYTES_MAX,
                       shown ? op->path : "", pdk_error());
}

static pdk_status check_op(const pdk_op *op)
{
    if (client_check_size(op, sizeof *op, "pdk_op") != PDK_OK) {
        return PDK_INVALID;
    }
    return client_encode_rules(op->kind) ? PDK_OK
                                         : client_fail(PDK_INVALID, "op kind %d is unknown", (int)op->kind);
}

static pdk_status put_part(struct encoder *encoder, pdk_op_kind whole, const pdk_op *op)
{
    if (check_op(op) != PDK_OK) {
        return PDK_INVALID;
    }
    if (client_encode_rules(op->kind)->part_of != whole) {
        return blame(client_fail(PDK_INVALID, "it cannot be a part of this"), op);
    }
    if (op->watcher || op->session_id || (op->flags & (PARENT_FLAGS | PDK_RECURSIVE))) {
        return blame(client_fail(PDK_INVALID, "a part takes no watcher, session, parents or recursion"), op);
    }
    struct wire_request request;
    pdk_status status = fill(encoder, op, &request);
    if (status != PDK_OK) {
        return blame(status, op);
    }
    if (request.opcode == WIRE_GET_CHILDREN2) {
        request.opcode = WIRE_GET_CHILDREN;
    }
    wire_put_multi_header(encoder->out, (struct wire_multi_header){request.opcode, false, -1});
    wire_put_request(encoder->out, &request);
    return PDK_OK;
}

static pdk_status put_parts(struct encoder *encoder, const pdk_op *op)
{
    if (op->ops == NULL && op->op_count > 0) {
        return client_fail(PDK_INVALID, "the ops are NULL but have a count");
    }
    const pdk_op *part = op->ops;
    for (size_t i = 0; i < op->op_count; i++) {
        if (encoder->out->len > encoder->settings->request_bytes_max + WIRE_LENGTH_BYTES) {
            break; /* It is too large already. */
        }
        pdk_status status = put_part(encoder, op->kind, part);
        if (status != PDK_OK) {
            return client_fail(status, "part %zu: %s", i, pdk_error());
        }
        /* The array's stride is the caller's size. */
        part = (const pdk_op *)(const void *)((const char *)part + part->size);
    }
    wire_put_multi_header(encoder->out, WIRE_MULTI_END);
    return PDK_OK;
}

static pdk_status put_reconfig(struct buf *out, const pdk_op *op)
{
    if ((op->members != NULL) == (op->joining != NULL || op->leaving != NULL)) {
        return client_fail(PDK_INVALID, "it needs either members, or servers that join or leave");
    }
    buf_put_sized(out, slice_of_text(op->joining));
    buf_put_sized(out, slice_of_text(op->leaving));
    buf_put_sized(out, slice_of_text(op->members));
    buf_put_i64(out, op->config_version);
    return PDK_OK;
}

static pdk_status put_frame(struct encoder *encoder, const pdk_op *op)
{
    struct wire_request request;
    pdk_status status = fill(encoder, op, &request);
    if (status != PDK_OK) {
        return status;
    }
    struct buf *out = encoder->out;
    size_t frame =
        wire_begin_request(out, 0, op->kind == PDK_OP_CHECK ? WIRE_MULTI : wire_carrier(request.opcode));
    if (op->kind == PDK_OP_CHECK) { /* Servers take it only inside a multi. */
        wire_put_multi_header(out, (struct wire_multi_header){WIRE_CHECK, false, -1});
        wire_put_request(out, &request);
        wire_put_multi_header(out, WIRE_MULTI_END);
    } else if (op->kind == PDK_OP_MULTI || op->kind == PDK_OP_MULTI_READ) {
        status = put_parts(encoder, op);
    } else if (op->kind == PDK_OP_RECONFIG) {
        status = put_reconfig(out, op);
    } else if (op->kind == PDK_OP_CHILDREN_PAGE) {
        int32_t limit = op->limit ? (int32_t)MIN(op->limit, INT32_MAX) : PAGE_NAMES_DEFAULT;
        wire_put_request(out, &request);
        wire_put_page_range(
            out, (struct wire_page_range){slice_of_text(op->after), slice_of_text(op->prefix), limit});
    } else {
        wire_put_request(out, &request);
        buf_put_slice(out, op->kind == CLIENT_OP_INSPECT || op->kind == CLIENT_OP_MANAGE ? request.data
                                                                                         : SLICE_NULL);
    }
    if (out->failed || encoder->path.failed || encoder->acl.failed) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    buf_end_sized(out, frame);
    size_t payload_bytes = out->len - frame - WIRE_LENGTH_BYTES;
    if (status == PDK_OK && payload_bytes > encoder->settings->request_bytes_max) {
        return client_fail(PDK_TOO_LARGE, "the request is too large: %zu bytes, and the limit is %zu",
                           payload_bytes, encoder->settings->request_bytes_max);
    }
    return status;
}

pdk_status client_encode_op(struct buf *out, const struct settings *settings, struct slice prefix,
                            const pdk_op *op)
{
    if (check_op(op) != PDK_OK) {
        return PDK_INVALID;
    }
    struct encoder encoder = {out, settings, prefix, {.fallible = true}, {.fallible = true}};
    pdk_status status = put_frame(&encoder, op);
    buf_free(&encoder.path);
    buf_free(&encoder.acl);
    return status == PDK_OK ? PDK_OK : blame(status, op);
}
