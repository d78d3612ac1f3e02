/* A reply is first read into `struct fields`, which only points into it, and then copied into one block. */
#include "client/result.h"

#include "client/extend.h"
#include "wire/path.h"
#include "wire/records.h"

#include <stdio.h>
#include <stdlib.h>

struct vector {
    size_t count;
    struct slice bytes;
};

struct fields {
    pdk_status status;
    const char *error;
    struct slice path, data;
    struct wire_stat stat;
    int64_t number;
    struct vector names, acl;
    struct slice names_prefix; /* names are paths: keep those below this, without it */
    bool acl_has_perms;
    pdk_result *const *parts;
    size_t part_count;
};

struct slice client_result_visible_path(struct slice path, size_t prefix_len)
{
    return path.len > prefix_len ? slice_from(path, prefix_len) : SLICE_LITERAL("/");
}

static struct slice shortened(struct slice path)
{
    return slice_of(path.data, MIN(path.len, SHOWN_PATH_BYTES_MAX));
}

static void describe(pdk_op_kind kind, struct slice path, size_t prefix_len, const char *cause, char *text)
{
    struct slice shown = path.data ? shortened(client_result_visible_path(path, prefix_len)) : SLICE_NULL;
    (void)snprintf(text, CLIENT_ERROR_BYTES_MAX, "%s%s%.*s: %s", client_encode_rules(kind)->name,
                   path.data ? " " : "", SLICE_ARGS(shown), cause);
}

pdk_status client_result_refuse(const struct request *request, pdk_status status, const char *cause)
{
    char text[CLIENT_ERROR_BYTES_MAX];
    describe(request->kind, request->path, request->prefix_len, cause, text);
    return client_fail(status, "%s", text);
}

static const char *copy_text(char **space, struct slice text)
{
    char *copy = *space;
    if (text.len > 0) {
        memcpy(copy, text.data, text.len);
    }
    copy[text.len] = '\0';
    *space += text.len + 1;
    return copy;
}

static bool is_within(struct slice path, struct slice prefix)
{
    return slice_starts_with(path, prefix) && (path.len == prefix.len || path.data[prefix.len] == '/');
}

static size_t copy_names(const struct fields *fields, const char **names, char **space)
{
    struct reader in = reader_of(fields->names.bytes);
    size_t count = 0;
    for (size_t i = 0; i < fields->names.count; i++) {
        struct slice name = reader_sized(&in);
        if (fields->names_prefix.len == 0) {
            names[count++] = copy_text(space, name);
        } else if (is_within(name, fields->names_prefix)) {
            names[count++] = copy_text(space, client_result_visible_path(name, fields->names_prefix.len));
        }
    }
    return count;
}

static void copy_acl(const struct fields *fields, pdk_acl *acl, char **space)
{
    struct reader in = reader_of(fields->acl.bytes);
    for (size_t i = 0; i < fields->acl.count; i++) {
        acl[i].perms = fields->acl_has_perms ? reader_i32(&in) : 0;
        acl[i].scheme = copy_text(space, reader_sized(&in));
        acl[i].id = copy_text(space, reader_sized(&in));
    }
}

static pdk_result *assemble(const struct fields *fields)
{
    struct slice error = slice_of_text(fields->error);
    /* In a vector, each text's length leaves room for its NUL. The data comes first, so it is aligned. */
    size_t text_bytes = fields->data.len + 1 + error.len + 1 + fields->path.len + 1 +
                        fields->names.bytes.len + fields->acl.bytes.len;
    size_t pointer_count = fields->names.count + fields->part_count;
    pdk_result *result = malloc(sizeof *result + fields->acl.count * sizeof(pdk_acl) +
                                pointer_count * sizeof(void *) + text_bytes);
    if (result == NULL) {
        return NULL;
    }
    pdk_acl *acl = (pdk_acl *)(result + 1);
    const char **names = (const char **)(acl + fields->acl.count);
    const pdk_result **parts = (const pdk_result **)(names + fields->names.count);
    char *space = (char *)(parts + fields->part_count);
    *result = (pdk_result){.status = fields->status,
                           .data_len = fields->data.len,
                           .stat = STAT_AS(pdk_stat, fields->stat),
                           .names = fields->names.bytes.data ? names : NULL,
                           .acl = fields->acl.bytes.data ? acl : NULL,
                           .acl_count = fields->acl.count,
                           .number = fields->number,
                           .parts = fields->part_count ? parts : NULL,
                           .part_count = fields->part_count};
    result->data = fields->data.data ? copy_text(&space, fields->data) : NULL;
    result->error = copy_text(&space, error);
    result->path = fields->path.data ? copy_text(&space, fields->path) : NULL;
    result->name_count = copy_names(fields, names, &space);
    copy_acl(fields, acl, &space);
    for (size_t i = 0; i < fields->part_count; i++) {
        parts[i] = fields->parts[i];
    }
    return result;
}

static pdk_result *assemble_refusal(pdk_op_kind kind, bool sequential, struct slice path, size_t prefix_len,
                                    int32_t code)
{
    char detail[2 * SHOWN_PATH_BYTES_MAX];
    const char *cause = client_status_explain(code);
    pdk_status status = client_status_of_code(code);
    if (kind == PDK_OP_CREATE && code == WIRE_NO_NODE) {
        struct slice parent = wire_path_parent(path);
        bool visible = parent.len > prefix_len;
        struct slice shown = shortened(visible ? slice_from(parent, prefix_len) : parent);
        (void)snprintf(detail, sizeof detail, "%s %.*s does not exist",
                       visible ? "parent" : "chroot or namespace", SLICE_ARGS(shown));
        cause = detail;
    } else if (sequential && code == WIRE_BAD_ARGUMENTS) { /* The encoder has ruled out all other causes. */
        cause = "its parent has used up its sequence numbers; delete the parent and make it again";
    } else if (kind == PDK_OP_DELETE_SUBTREE && code == WIRE_NOT_EMPTY) { /* It was taken for a delete. */
        status = PDK_UNIMPLEMENTED;
        cause =
            "the ensemble cannot do that in one write: every server must be a Paddock that can, and be up "
            "the first time";
    } else if (kind == PDK_OP_DELETE_SUBTREE && code == WIRE_TOO_LARGE) {
        status = PDK_TOO_LARGE;
        (void)snprintf(detail, sizeof detail, "one write deletes at most %d nodes, with %d MiB of paths",
                       WIRE_SUBTREE_NODES_MAX, WIRE_SUBTREE_PATH_BYTES_MAX / (int)MIB);
        cause = detail;
    }
    char error[CLIENT_ERROR_BYTES_MAX];
    describe(kind, path, prefix_len, cause, error);
    return assemble(&(struct fields){.status = status, .error = error});
}

void pdk_result_free(pdk_result *result)
{
    for (size_t i = 0; result && i < result->part_count; i++) {
        free((void *)result->parts[i]);
    }
    free(result);
}

void client_result_drop_part(pdk_result *result, size_t index)
{
    pdk_result **parts = (pdk_result **)result->parts;
    free(parts[index]);
    result->part_count--;
    memmove(parts + index, parts + index + 1, (result->part_count - index) * sizeof(pdk_result *));
}

void client_result_stamp(pdk_result *result, int64_t session_id, int64_t zxid)
{
    for (size_t i = 0; i <= result->part_count; i++) {
        pdk_result *each = i < result->part_count ? (pdk_result *)result->parts[i] : result;
        each->session_id = session_id;
        each->zxid = zxid;
    }
}

/* Each item is `ints` numbers and then `texts` strings. */
static struct vector read_vector(struct reader *in, size_t ints, size_t texts)
{
    int32_t count = wire_read_count(in, (ints + texts) * sizeof(int32_t));
    const uint8_t *start = in->at;
    for (int32_t i = 0; i < count; i++) {
        (void)reader_take(in, ints * sizeof(int32_t));
        for (size_t j = 0; j < texts; j++) {
            (void)reader_sized(in);
        }
    }
    return (struct vector){count > 0 ? (size_t)count : 0, slice_of(start, (size_t)(in->at - start))};
}

/* `opcode` is the one that the reply's layout follows. */
static void read_fields(struct reader *in, int32_t opcode, struct slice prefix, struct fields *fields)
{
    switch (opcode) {
    case WIRE_CREATE:
    case WIRE_CREATE2:
        fields->path = reader_sized(in);
        if (!is_within(fields->path, prefix)) {
            reader_fail(in);
        }
        fields->path = client_result_visible_path(fields->path, prefix.len);
        break;
    case WIRE_GET_DATA:
    case WIRE_RECONFIG:
        fields->data = reader_sized(in);
        break;
    case WIRE_GET_EPHEMERALS:
    case WIRE_GET_CHILDREN:
    case WIRE_GET_CHILDREN2:
        fields->names = read_vector(in, 0, 1);
        fields->names_prefix = opcode == WIRE_GET_EPHEMERALS ? prefix : SLICE_NULL;
        break;
    case WIRE_GET_ACL:
    case WIRE_WHO_AM_I:
        fields->acl_has_perms = opcode == WIRE_GET_ACL;
        fields->acl = read_vector(in, fields->acl_has_perms, 2);
        break;
    case WIRE_BACKUP:
        fields->data = reader_sized(in);
        return;
    case WIRE_MANAGE:
        (void)reader_sized(in);
        fields->data = reader_rest(in);
        return;
    case WIRE_GET_ALL_CHILDREN_NUMBER:
        fields->number = reader_i32(in);
        return;
    case WIRE_EXISTS:
    case WIRE_SET_DATA:
    case WIRE_SET_ACL:
        break;
    default:
        return;
    }
    if (opcode != WIRE_CREATE && opcode != WIRE_GET_CHILDREN && opcode != WIRE_GET_EPHEMERALS &&
        opcode != WIRE_WHO_AM_I) {
        fields->stat = wire_read_stat(in);
    }
}

/* Every other part that the encoder writes is some kind of create. */
static pdk_op_kind kind_of_part(int32_t opcode)
{
    static const pdk_op_kind kinds[] = {
        [WIRE_DELETE] = PDK_OP_DELETE, [WIRE_SET_DATA] = PDK_OP_SET,          [WIRE_CHECK] = PDK_OP_CHECK,
        [WIRE_GET_DATA] = PDK_OP_GET,  [WIRE_GET_CHILDREN] = PDK_OP_CHILDREN,
    };
    if (opcode == WIRE_CHECK_CZXID || opcode == WIRE_RAISE_COUNTER) {
        return opcode == WIRE_CHECK_CZXID ? CLIENT_OP_CHECK_CZXID : CLIENT_OP_RAISE_COUNTER;
    }
    return (size_t)opcode < ARRAY_COUNT(kinds) && kinds[opcode] ? kinds[opcode] : PDK_OP_CREATE;
}

static pdk_result *read_part(struct reader *in, const struct wire_request *asked, size_t prefix_len)
{
    struct fields fields = {0};
    pdk_op_kind kind = kind_of_part(asked->opcode);
    struct wire_multi_header header = wire_read_multi_header(in);
    bool fits = kind == PDK_OP_CREATE ? header.opcode == WIRE_CREATE || header.opcode == WIRE_CREATE2
                                      : header.opcode == asked->opcode;
    if (header.done || (!fits && header.opcode != WIRE_ERROR)) {
        reader_fail(in);
    } else if (fits) {
        read_fields(in, header.opcode, slice_of(asked->path.data, prefix_len), &fields);
    } else {
        int32_t code = reader_i32(in);
        code = code == WIRE_OK ? WIRE_RUNTIME_INCONSISTENCY : code; /* It came before the one that failed. */
        bool sequential = asked->flags == WIRE_PERSISTENT_SEQUENTIAL ||
                          asked->flags == WIRE_EPHEMERAL_SEQUENTIAL || asked->flags == WIRE_TTL_SEQUENTIAL;
        return in->failed ? NULL : assemble_refusal(kind, sequential, asked->path, prefix_len, code);
    }
    return in->failed ? NULL : assemble(&fields);
}

/* A multi fails as its first part that was not merely rolled back. */
static void blame_part(const struct request *request, struct fields *fields, char *error)
{
    for (size_t i = 0; i < fields->part_count; i++) {
        const pdk_result *part = fields->parts[i];
        if (part->status != PDK_OK && (fields->status == PDK_OK || fields->status == PDK_ROLLED_BACK)) {
            (void)snprintf(error, CLIENT_ERROR_BYTES_MAX, "multi: part %zu: %s", i, part->error);
            fields->status = part->status;
            fields->error = request->kind == PDK_OP_CHECK ? part->error : error;
        }
    }
}

/* The request's own frame says what each part was. */
static pdk_result *read_multi(const struct request *request, struct reader *in)
{
    struct reader asked = reader_of(slice_from(buf_slice(&request->frame), FRAME_BODY_AT));
    struct buf parts = {.fallible = true};
    struct fields fields = {0};
    bool whole = true;
    for (struct wire_multi_header header; whole && !(header = wire_read_multi_header(&asked)).done;) {
        struct wire_request part;
        wire_read_request(&asked, header.opcode, &part);
        size_t prefix_len =
            slice_starts_with(part.path, SLICE_LITERAL(CLIENT_CLAIMS)) ? 0 : request->prefix_len;
        void *made = buf_grow(&parts, sizeof made) ? read_part(in, &part, prefix_len) : NULL;
        whole = made != NULL;
        buf_put(&parts, &made, whole ? sizeof made : 0);
    }
    size_t made_count = parts.len / sizeof(void *);
    fields.parts = (pdk_result *const *)(void *)parts.data;
    fields.part_count = made_count;
    char error[CLIENT_ERROR_BYTES_MAX];
    if (request->kind != PDK_OP_MULTI_READ) {
        blame_part(request, &fields, error);
    }
    fields.part_count = request->kind == PDK_OP_CHECK ? 0 : made_count;
    pdk_result *result = whole ? assemble(&fields) : NULL;
    for (size_t i = result ? result->part_count : 0; i < made_count; i++) {
        free(fields.parts[i]);
    }
    buf_free(&parts);
    return result;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* For a server that has answered with all the children. The limit is not kept to, or each page would cost
 * them all again. */
static void cut_to_page(const struct request *request, pdk_result *result)
{
    struct reader asked = reader_of(slice_from(buf_slice(&request->frame), FRAME_BODY_AT));
    struct wire_request fields;
    wire_read_request(&asked, WIRE_GET_CHILDREN_PAGE, &fields);
    asked = reader_of(fields.tail);
    struct wire_page_range range = wire_read_page_range(&asked);
    const char **names = (const char **)result->names;
    size_t count = 0;
    for (size_t i = 0; i < result->name_count; i++) {
        struct slice name = slice_of_text(names[i]);
        int order = range.after.len ? strncmp(names[i], (const char *)range.after.data, range.after.len) : 0;
        if ((order ? order > 0 : name.len > range.after.len) && slice_starts_with(name, range.prefix)) {
            names[count++] = names[i];
        }
    }
    qsort(names, count, sizeof *names, compare_names);
    result->name_count = count;
}

static pdk_result *read_page(const struct request *request, struct reader *in)
{
    struct fields fields = {0};
    read_fields(in, WIRE_GET_CHILDREN2, SLICE_NULL, &fields);
    bool has_pages = in->left > 0;
    struct wire_page_end end = has_pages ? wire_read_page_end(in) : (struct wire_page_end){0};
    if (end.has_more && fields.names.count == 0) {
        reader_fail(in); /* There would be no name to go on after. */
    }
    pdk_result *result = in->failed ? NULL : assemble(&fields);
    if (result == NULL) {
        return NULL;
    }
    if (!has_pages) {
        cut_to_page(request, result);
        /* Each child that was ever created counts twice in the cversion, less once if it is still there. */
        end.next_sequence =
            (int32_t)(((uint32_t)fields.stat.cversion + (uint32_t)fields.stat.child_count) / 2);
    }
    result->has_more = end.has_more;
    result->ttl_ms = end.ttl_ms;
    result->next_sequence = end.next_sequence;
    result->node_kind = fields.stat.ephemeral_owner != 0 ? PDK_NODE_EPHEMERAL
                        : !has_pages                     ? PDK_NODE_UNKNOWN
                        : end.mode == WIRE_CONTAINER     ? PDK_NODE_CONTAINER
                        : end.mode == WIRE_TTL           ? PDK_NODE_TTL
                                                         : PDK_NODE_PERSISTENT;
    return result;
}

pdk_result *client_result_of_reply(const struct request *request, int32_t code, struct reader *body)
{
    if (code != WIRE_OK) {
        return assemble_refusal(request->kind, request->flags & PDK_SEQUENTIAL, request->path,
                                request->prefix_len, code);
    }
    int32_t opcode = client_encode_rules(request->kind)->opcode;
    if (opcode == WIRE_MULTI || opcode == WIRE_MULTI_READ || opcode == WIRE_CHECK) {
        return read_multi(request, body);
    }
    if (opcode == WIRE_GET_CHILDREN_PAGE) {
        return read_page(request, body);
    }
    struct fields fields = {0};
    read_fields(body, opcode, slice_of(request->path.data, request->prefix_len), &fields);
    if (request->kind == CLIENT_OP_INSPECT) {
        fields.data = reader_rest(body);
    }
    return body->failed ? NULL : assemble(&fields);
}

pdk_result *client_result_of_failure(const struct request *request, pdk_status status, const char *cause)
{
    char error[CLIENT_ERROR_BYTES_MAX];
    describe(request->kind, request->path, request->prefix_len, cause, error);
    return assemble(&(struct fields){.status = status, .error = error});
}

void client_result_explain_unreachable(const struct client *client, char *text, size_t size)
{
    size_t length = (size_t)snprintf(text, size, "%s",
                                     client->link.login_failed ? "could not log in" : "no server reachable");
    for (size_t i = 0; i < client->settings.server_count && length < size; i++) {
        const char *why = client->link.why_down[i];
        const char *untried = i != client->link.server                ? "not tried yet"
                              : client->link.phase == LINK_LOGGING_IN ? "the login has not ended yet"
                                                                      : "no answer yet";
        length += (size_t)snprintf(text + length, size - length, "%s %s: %s", i ? ";" : ":",
                                   client->settings.servers[i].name, why[0] ? why : untried);
    }
}
