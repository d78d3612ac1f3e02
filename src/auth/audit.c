#include "auth/audit.h"

#include "base/log.h"
#include "service/inspect.h"
#include "state/multi.h"
#include "subtree/acl.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

/* Of one field as it is written. A request can be a thousand times that. */
#define FIELD_BYTES_MAX (16 * KIB)

/* One line. Fields that are zero or null are left out. */
struct event {
    int64_t session_id;
    const struct connection *connection; /* NULL if the server acted by itself */
    const char *operation;
    struct slice path;
    const char *node_type;
    struct slice acl;
    const char *target;
    const char *result;
};

/* Escapes what could pass for the end of a line or field, and with `listed` for the end of an item. */
static void put_text(struct buf *line, struct slice text, bool listed)
{
    for (size_t i = 0; i < MIN(text.len, FIELD_BYTES_MAX); i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ' || byte == 0x7f || byte == '\\' || (listed && byte == ',')) {
            buf_printf(line, "\\x%02x", byte);
        } else {
            buf_put_u8(line, byte);
        }
    }
}

static void put_plain(struct buf *line, struct slice text)
{
    put_text(line, text, false);
}

/* A certificate's subject has commas of its own, and an authority has vouched for them. */
static void put_users(struct buf *line, struct slice identities)
{
    const char *separator = "";
    for (struct reader in = reader_of(identities); in.left > 0;) {
        struct slice scheme = reader_sized(&in);
        struct slice user = auth_user_name(scheme, reader_sized(&in));
        if (user.len > 0) {
            buf_printf(line, "%s", separator);
            put_text(line, user, !slice_is(scheme, "x509"));
            separator = ",";
        }
    }
}

/* A digest's hash invites guessing, and people write whole passwords where the `auth` scheme ignores them. */
static void put_acl_id(struct buf *line, const struct wire_acl *entry)
{
    struct slice scheme = entry->scheme;
    struct slice user = auth_user_name(scheme, entry->id);
    if (user.len < entry->id.len) {
        put_text(line, user, true);
        buf_printf(line, ":x");
    } else if (slice_is(scheme, "world") || slice_is(scheme, "ip") || slice_is(scheme, "sasl") ||
               slice_is(scheme, "x509")) {
        put_text(line, entry->id, !slice_is(scheme, "x509"));
    }
}

static void put_acl(struct buf *line, struct slice acl)
{
    struct reader in = reader_of(acl);
    for (int32_t left = reader_i32(&in); left > 0; left--) {
        struct wire_acl entry = wire_read_acl(&in);
        put_text(line, entry.scheme, true);
        buf_put_u8(line, ':');
        put_acl_id(line, &entry);
        buf_printf(line, ":%s%s", subtree_acl_letters(entry.perms).text, left > 1 ? "," : "");
    }
}

static void put_field(struct buf *line, const char *key, void (*put)(struct buf *, struct slice),
                      struct slice value)
{
    if (value.data == NULL) {
        return;
    }
    buf_printf(line, "%s=", key);
    size_t limit = line->len + FIELD_BYTES_MAX;
    put(line, value);
    bool cut = line->len >= limit;
    line->len = MIN(line->len, limit);
    buf_printf(line, "%s\t", cut ? "\\..." : "");
}

static void record(struct audit *audit, struct event event)
{
    struct buf *line = &audit->line;
    line->len = 0;
    if (event.session_id != 0) {
        buf_printf(line, "session=0x%" PRIx64 "\t", (uint64_t)event.session_id);
    }
    if (event.connection) {
        struct connection_view view = connection_view(event.connection);
        put_field(line, "user", put_users, view.identities);
        buf_printf(line, "ip=%s\t", view.address);
    } else {
        put_field(line, "user", put_plain, slice_of_text(audit->own_user));
    }
    buf_printf(line, "operation=%s\t", event.operation);
    put_field(line, "znode", put_plain, event.path);
    put_field(line, "znode_type", put_plain, slice_of_text(event.node_type));
    put_field(line, "acl", put_acl, event.acl);
    put_field(line, "target", put_plain, slice_of_text(event.target));
    int64_t zxid = audit->cluster ? state_zxid(cluster_state(audit->cluster)) : 0;
    buf_printf(line, "zxid=0x%" PRIx64 "\tresult=%s", (uint64_t)zxid, event.result);
    log_verbatim(LOG_LEVEL_AUDIT, (const char *)line->data);
}

static const char *node_type_of(int32_t flags)
{
    static const char *const names[] = {
        [WIRE_PERSISTENT] = "persistent",
        [WIRE_EPHEMERAL] = "ephemeral",
        [WIRE_PERSISTENT_SEQUENTIAL] = "persistent_sequential",
        [WIRE_EPHEMERAL_SEQUENTIAL] = "ephemeral_sequential",
        [WIRE_CONTAINER] = "container",
        [WIRE_TTL] = "persistent_with_ttl",
        [WIRE_TTL_SEQUENTIAL] = "persistent_sequential_with_ttl",
    };
    return (uint32_t)flags < ARRAY_COUNT(names) ? names[flags] : NULL;
}

/* Takes the operation's reply, which tells the name that a sequential node got. */
static void record_operation(struct audit *audit, struct event event, const struct wire_request *request,
                             struct reader *reply)
{
    event.path = request->path;
    switch (request->opcode) {
    case WIRE_CHECK:
    case WIRE_CHECK_CZXID:
        return;
    case WIRE_DELETE:
        event.operation = "delete";
        break;
    case WIRE_RAISE_COUNTER:
        event.operation = "raiseCounter";
        break;
    case WIRE_DELETE_SUBTREE:
        event.operation = "deleteSubtree";
        break;
    case WIRE_SET_DATA:
        event.operation = "setData";
        (void)wire_read_stat(reply);
        break;
    case WIRE_SET_ACL:
        event.operation = "setAcl";
        event.acl = request->acl;
        break;
    default:
        event.operation = "create";
        event.node_type = node_type_of(request->flags);
        event.path = reply->left > 0 ? reader_sized(reply) : request->path;
        (void)reader_take(reply, request->opcode == WIRE_CREATE ? 0 : WIRE_STAT_BYTES);
    }
    record(audit, event);
}

/* A multi that failed has an error for each part in its reply. */
static void record_multi(struct audit *audit, struct event event, const struct outcome *outcome)
{
    struct reader reply = reader_of(outcome->reply);
    struct wire_multi_header header = wire_read_multi_header(&reply);
    if (outcome->error != WIRE_OK || (header.opcode == WIRE_ERROR && !header.done)) {
        event.operation = "multiOperation";
        event.result = "failure";
        record(audit, event);
        return;
    }
    struct reader in = reader_of(outcome->command->body);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI, &part);) {
        record_operation(audit, event, &part, &reply);
        (void)wire_read_multi_header(&reply);
    }
}

static void on_command_applied(void *audit, const struct connection *connection,
                               const struct outcome *outcome)
{
    const struct client_command *command = outcome->command;
    struct event event = {command->caller.session_id, connection,
                          .result = outcome->error == WIRE_OK ? "success" : "failure"};
    if (command->kind == COMMAND_RECONFIG) {
        event.operation = "reconfig";
        event.path = SLICE_LITERAL("/zookeeper/config");
        event.result = outcome->deferred ? "invoked" : event.result;
        record(audit, event);
    } else if (command->opcode == WIRE_MULTI) {
        record_multi(audit, event, outcome);
    } else if (command->kind == COMMAND_WRITE && command->opcode != WIRE_CLOSE_SESSION) {
        struct reader in = reader_of(command->body);
        struct reader reply = reader_of(outcome->reply);
        struct wire_request request;
        wire_read_request(&in, command->opcode, &request);
        request.acl = in.failed ? SLICE_NULL : request.acl;
        record_operation(audit, event, &request, &reply);
    }
}

static void on_ephemeral_released(void *audit, int64_t session_id, struct slice path)
{
    record(audit, (struct event){session_id, .operation = "ephemeralZNodeDeletionOnSessionCloseOrExpire",
                                 .path = path, .result = "success"});
}

static void on_order_given(void *audit, const struct connection *connection,
                           const struct manage_request *order, const char *result)
{
    static const char *const operations[] = {[MANAGE_EVICT] = "evictSession",
                                             [MANAGE_LEAD] = "transferLeadership",
                                             [MANAGE_DRAIN] = "drain",
                                             [MANAGE_UNDRAIN] = "undrain"};
    char *target = must_format(order->kind == MANAGE_EVICT ? "0x%" PRIx64 : "%" PRIu64, order->target);
    record(audit, (struct event){connection_view(connection).session_id, connection, operations[order->kind],
                                 .target = target, .result = result});
    free(target);
}

struct service_auditor audit_hooks(struct audit *audit)
{
    return audit->own_user
               ? (struct service_auditor){audit, on_command_applied, on_ephemeral_released, on_order_given}
               : (struct service_auditor){0};
}

struct audit audit_new(bool enabled)
{
    if (!enabled) {
        return (struct audit){0};
    }
    const struct passwd *account = getpwuid(geteuid());
    return (struct audit){.own_user = account ? must_strdup(account->pw_name) : must_format("%u", geteuid())};
}

void audit_free(struct audit *audit)
{
    free(audit->own_user);
    buf_free(&audit->line);
}

void audit_start(struct audit *audit, bool succeeded)
{
    if (audit->own_user) {
        record(audit,
               (struct event){.operation = "serverStart", .result = succeeded ? "success" : "failure"});
    }
}

void audit_stop(struct audit *audit)
{
    if (audit->own_user) {
        record(audit, (struct event){.operation = "serverStop", .result = "invoked"});
    }
}
