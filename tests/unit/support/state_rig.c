#include "support/state_rig.h"

#include "base/random.h"

#include <inttypes.h>
#include <stdlib.h>

static void record_event(void *arg, const struct state_change *change)
{
    struct state_rig *rig = arg;
    buf_printf(&rig->events, "%c%.*s ", " +-~"[change->type], SLICE_ARGS(change->path));
}

static void count_warning(void *arg, const struct quota_excess *excess)
{
    ((struct state_rig *)arg)->soft_quota_warnings += !excess->hard;
}

struct state_rig *state_rig_new(void)
{
    struct state_rig *rig = must_zalloc(sizeof *rig);
    rig->state = state_new();
    rig->context = (struct state_context){.time_ms = 1000,
                                          .rules = STATE_EXTENDED_TYPES | STATE_ENFORCE_QUOTA,
                                          .observer = record_event,
                                          .observer_arg = rig,
                                          .over_quota = count_warning};
    state_rig_open_session(rig);
    return rig;
}

void state_rig_free(struct state_rig *rig)
{
    struct error err;
    if (state_check(rig->state, &err) != 0) {
        panic(__FILE__, __LINE__, err.text);
    }
    state_free(rig->state);
    buf_free(&rig->identities);
    buf_free(&rig->reply);
    buf_free(&rig->events);
    free(rig);
}

void state_rig_open_session(struct state_rig *rig)
{
    static const uint8_t password[WIRE_PASSWORD_BYTES] = "sixteen letters";
    rig->caller.session_id = state_open_session(rig->state, &rig->context, 1, 4000, password)->id;
    rig->caller.resume_count = 0;
}

void state_rig_add_identity(struct state_rig *rig, const char *scheme, const char *id)
{
    buf_put_sized(&rig->identities, TEXT(scheme));
    buf_put_sized(&rig->identities, TEXT(id));
    rig->caller.identities = buf_slice(&rig->identities);
}

static void put_request(struct buf *out, struct wire_request request)
{
    request.acl = request.acl.data ? request.acl : STATE_OPEN_ACL;
    wire_put_request(out, &request);
}

enum wire_error state_rig_write(struct state_rig *rig, int32_t opcode, struct slice body, struct buf *reply)
{
    if (opcode != WIRE_DELETE_SUBTREE) {
        return state_write(rig->state, &rig->context, &rig->caller, opcode, body, reply);
    }
    enum wire_error error;
    while (!state_delete_subtree(rig->state, &rig->context, &rig->caller, body, &(size_t){2}, &error)) {
    }
    return error;
}

enum wire_error state_rig_call(struct state_rig *rig, struct wire_request request)
{
    rig->reply.len = rig->events.len = 0;
    buf_printf(&rig->events, "%s", "");
    if (wire_operation(request.opcode)->route == WIRE_ROUTE_READ) {
        return state_read(rig->state, rig->context.rules, &rig->caller, &request, &rig->reply);
    }
    struct buf body = {0};
    put_request(&body, request);
    enum wire_error error = state_rig_write(rig, request.opcode, buf_slice(&body), &rig->reply);
    buf_free(&body);
    return error;
}

enum wire_error state_rig_multi(struct state_rig *rig, int32_t opcode, const struct wire_request *parts)
{
    struct buf body = {0};
    for (; parts->opcode != 0; parts++) {
        wire_put_multi_header(&body, (struct wire_multi_header){parts->opcode, false, -1});
        put_request(&body, *parts);
    }
    wire_put_multi_header(&body, WIRE_MULTI_END);
    enum wire_error error =
        state_rig_call(rig, (struct wire_request){.opcode = opcode, .tail = buf_slice(&body)});
    buf_free(&body);
    return error;
}

enum wire_error state_rig_create(struct state_rig *rig, const char *path, const char *data, int32_t mode)
{
    int32_t opcode = mode == WIRE_CONTAINER ? WIRE_CREATE_CONTAINER
                     : mode >= WIRE_TTL     ? WIRE_CREATE_TTL
                                            : WIRE_CREATE;
    return state_rig_call(
        rig, (struct wire_request){
                 .opcode = opcode, .path = TEXT(path), .data = TEXT(data), .flags = mode, .ttl_ms = 100});
}

struct state_node state_rig_node(const struct state_rig *rig, const char *path)
{
    struct state_node node;
    ASSERT(state_inspect(rig->state, TEXT(path), &node));
    return node;
}

#define PICK(seed, array) ((array)[random_below(seed, ARRAY_COUNT(array))])

static struct wire_request random_request(uint64_t *seed, bool in_multi)
{
    static const char *const paths[] = {"/",
                                        "/a",
                                        "/a",
                                        "/b",
                                        "/c",
                                        "/a/a",
                                        "/a/b",
                                        "/a/c",
                                        "/a/d",
                                        "/b/a",
                                        "/b/b",
                                        "/a/a/a",
                                        "/a/a/b",
                                        "/a/b/a",
                                        "/a/a/a/a",
                                        "/zookeeper",
                                        "/zookeeper/config",
                                        "/zookeeper/quota",
                                        "/zookeeper/quota/a",
                                        "/zookeeper/quota/a/zookeeper_limits",
                                        "/zookeeper/quota/a/zookeeper_stats"};
    static const char *const values[] = {
        NULL, "", "x", "count=3,bytes=-1=;countHardLimit=12",
        "a value that is long enough to make the node move to another place in memory"};
    static const int32_t opcodes[] = {WIRE_CREATE,     WIRE_CREATE,   WIRE_CREATE2,  WIRE_CREATE_CONTAINER,
                                      WIRE_CREATE_TTL, WIRE_DELETE,   WIRE_DELETE,   WIRE_DELETE,
                                      WIRE_DELETE,     WIRE_SET_DATA, WIRE_SET_DATA, WIRE_SET_ACL};
    static const int32_t modes[] = {WIRE_PERSISTENT, WIRE_PERSISTENT, WIRE_PERSISTENT, WIRE_EPHEMERAL,
                                    WIRE_EPHEMERAL_SEQUENTIAL};
    const struct slice acls[] = {
        STATE_OPEN_ACL, SLICE_LITERAL("\0\0\0\1\0\0\0\77\0\0\0\5world\0\0\0\6anyone"),
        SLICE_LITERAL("\0\0\0\2\0\0\0\37\0\0\0\5world\0\0\0\6anyone\0\0\0\1\0\0\0\6digest\0\0\0\3a:b")};
    struct wire_request request = {.version = WIRE_ANY_VERSION, .ttl_ms = 20};
    request.opcode = PICK(seed, opcodes);
    request.opcode = in_multi && request.opcode == WIRE_SET_ACL ? WIRE_CHECK : request.opcode;
    request.path = TEXT(PICK(seed, paths));
    request.data = TEXT(PICK(seed, values));
    request.acl = PICK(seed, acls);
    request.flags = request.opcode == WIRE_CREATE_TTL         ? WIRE_TTL
                    : request.opcode == WIRE_CREATE_CONTAINER ? WIRE_CONTAINER
                                                              : PICK(seed, modes);
    return request;
}

/* Parts that would fail are drawn again, all but the last, so that failures come after real work. */
static void random_multi(struct state_rig *rig, uint64_t *seed)
{
    enum { PARTS_MAX = 6, DRAWS = 16, FIRST_CODE_AT = 9, ERROR_BYTES = 13 };
    struct wire_request parts[PARTS_MAX + 2] = {0};
    size_t count = 0, wanted = random_below(seed, PARTS_MAX);
    for (int draw = 0; draw < DRAWS && count < wanted; draw++) {
        parts[count] = random_request(seed, true);
        parts[count + 1] = (struct wire_request){.opcode = WIRE_CHECK, .path = TEXT("/never")};
        state_rig_multi(rig, WIRE_MULTI, parts);
        struct reader code =
            reader_of(slice_from(buf_slice(&rig->reply), count * ERROR_BYTES + FIRST_CODE_AT));
        count += reader_i32(&code) == WIRE_OK;
    }
    memset(&parts[count], 0, 2 * sizeof *parts);
    if (random_below(seed, 2)) {
        parts[count] = random_request(seed, true);
    }
    state_rig_multi(rig, WIRE_MULTI, parts);
}

void state_rig_random_step(struct state_rig *rig, uint64_t seed)
{
    uint64_t choice = random_below(&seed, 100);
    rig->context.time_ms++;
    if (choice < 2) {
        state_rig_call(rig, (struct wire_request){.opcode = WIRE_CLOSE_SESSION});
        state_rig_open_session(rig);
    } else if (choice < 4) {
        const struct state_session *session = state_find_session(rig->state, rig->caller.session_id);
        session = state_resume_session(rig->state, session->id, session->timeout_ms + 1,
                                       slice_of(session->password, sizeof session->password));
        rig->caller.resume_count = session->resume_count;
    } else if (choice < 10) {
        state_reap(rig->state, &rig->context, random_request(&seed, false).path);
    } else if (choice < 11) {
        state_set_config(rig->state, &rig->context, TEXT("server.1=a:1:2:participant\n"));
    } else if (choice < 25) {
        random_multi(rig, &seed);
    } else if (choice < 26) {
        state_rig_call(rig, (struct wire_request){WIRE_DELETE_SUBTREE, random_request(&seed, false).path,
                                                  .version = WIRE_ANY_VERSION});
    } else {
        state_rig_call(rig, random_request(&seed, false));
    }
}

struct description {
    char **lines;
    size_t count;
    bool with_passwords;
};

static void add_line(struct description *description, struct buf *line)
{
    description->lines = must_realloc(description->lines, (description->count + 1) * sizeof(char *));
    description->lines[description->count++] = (char *)line->data;
}

static void put_bytes(struct buf *line, struct slice bytes)
{
    buf_put_slice(line, TEXT(bytes.data ? " =" : " null"));
    for (size_t i = 0; i < bytes.len; i++) {
        bool plain = bytes.data[i] > ' ' && bytes.data[i] <= '~';
        buf_put_u8(line, plain ? bytes.data[i] : (uint8_t) "0123456789abcdef"[bytes.data[i] >> 4]);
        buf_put(line, &"0123456789abcdef"[bytes.data[i] & 15], !plain);
    }
}

static bool describe_node(void *arg, const struct state_node *node)
{
    const struct state_stored_stat *stored = &node->stored;
    struct buf line = {0};
    buf_put_slice(&line, node->path);
    put_bytes(&line, node->data);
    put_bytes(&line, node->acl);
    buf_printf(&line,
               " kind %d %" PRIx64 " %" PRId64 " zxids %" PRIx64 " %" PRIx64 " %" PRIx64 " times %" PRId64
               " %" PRId64 " versions %d %d %d below %" PRIu64 " %" PRIu64,
               (int)stored->kind, (uint64_t)stored->session_id, stored->ttl_ms, (uint64_t)stored->czxid,
               (uint64_t)stored->mzxid, (uint64_t)stored->pzxid, stored->ctime_ms, stored->mtime_ms,
               stored->version, stored->children_created, stored->aversion, node->descendants,
               node->descendant_data_bytes);
    add_line(arg, &line);
    return true;
}

static void describe_session(void *arg, const struct state_session *session)
{
    struct description *description = arg;
    struct buf line = {0};
    if (description->with_passwords) {
        put_bytes(&line, slice_of(session->password, sizeof session->password));
        buf_printf(&line, " %u ", session->resume_count);
    }
    buf_printf(&line, "session %" PRIx64 " %d", (uint64_t)session->id, session->timeout_ms);
    add_line(description, &line);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char *describe_state(const struct state *state, bool with_passwords)
{
    struct description description = {.with_passwords = with_passwords};
    state_each_node(state, TEXT("/"), describe_node, &description);
    state_each_session(state, describe_session, &description);
    qsort(description.lines, description.count, sizeof(char *), compare_lines);
    struct buf text = {0};
    buf_printf(&text, "zxid %" PRIx64 "\n", (uint64_t)state_zxid(state));
    for (size_t i = 0; i < description.count; i++) {
        buf_printf(&text, "%s\n", description.lines[i]);
        free(description.lines[i]);
    }
    free(description.lines);
    return (char *)text.data;
}

struct buf state_save(struct state *state)
{
    struct buf snapshot = {0};
    state_snapshot_begin(state);
    while (state_snapshot_next(state, MIB, &snapshot)) {
    }
    return snapshot;
}

struct state *state_load(struct slice snapshot, struct error *err)
{
    struct state_loader *loader = state_loader_new();
    if (state_loader_feed(loader, snapshot, err) != 0) {
        state_loader_free(loader);
        return NULL;
    }
    return state_loader_finish(loader, err);
}

void state_assert_reloads(struct state *state)
{
    struct error err;
    struct buf snapshot = state_save(state);
    struct state *copy = state_load(buf_slice(&snapshot), &err);
    if (copy == NULL) {
        panic(__FILE__, __LINE__, err.text);
    }
    ASSERT(state_digest(copy) == state_digest(state));
    state_free(copy);
    buf_free(&snapshot);
}
