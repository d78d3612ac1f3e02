/* Quotas. The protocol has no request for them: a client writes the limits of path P into
 * /zookeeper/quota/P/zookeeper_limits, and the servers keep its use in zookeeper_stats beside that. */
#include "shell/reply.h"
#include "shell/verbs.h"
#include "shell/walk.h"

#include <inttypes.h>
#include <stdlib.h>

#define QUOTA_ROOT "/zookeeper/quota"
#define LIMITS_NAME "zookeeper_limits"
#define USAGE_NAME "zookeeper_stats"

enum limit { COUNT, BYTES, COUNT_HARD, BYTES_HARD, LIMIT_KINDS };
enum { UNSET = -1 };

static const struct {
    const char *flag, *key;
    int64_t min, max;
} kinds[LIMIT_KINDS] = {
    [COUNT] = {"n", "count", 1, INT32_MAX},
    [BYTES] = {"b", "bytes", 0, INT64_MAX},
    [COUNT_HARD] = {"N", "countHardLimit", 1, INT32_MAX},
    [BYTES_HARD] = {"B", "byteHardLimit", 0, INT64_MAX},
};

struct numbers {
    int64_t of[LIMIT_KINDS];
};

struct quota {
    struct call *call;
    const char *path;
    char *folder, *limits_path, *usage_path;
    const char *limits; /* NULL if there is no quota */
    int32_t limits_version;
};

static struct numbers parse_numbers(const char *text)
{
    struct numbers numbers;
    for (size_t i = 0; i < LIMIT_KINDS; i++) {
        char *key = must_format("%s=", kinds[i].key);
        const char *found = text ? strstr(text, key) : NULL;
        numbers.of[i] = found ? strtoll(found + strlen(key), NULL, 10) : UNSET;
        free(key);
    }
    return numbers;
}

/* `*text` lasts as long as the call. It is NULL if there is no such node. */
static bool read_text(struct call *call, const char *path, const char **text)
{
    bool ok = call_if_there(call, PDK_OP_GET, path);
    const pdk_result *node = call->result;
    *text = node ? text_list_add(&call->kept, must_strdup(node->data ? node->data : "")) : NULL;
    return ok;
}

static bool read_quota(struct call *call, struct quota *quota)
{
    const char *path = call->operands[0];
    *quota = (struct quota){.call = call, .path = path};
    if (shell_has_chroot(call->shell)) {
        return reply_refuse(call, "Quotas are kept under " QUOTA_ROOT ", so connect without a chroot");
    }
    quota->folder =
        text_list_add(&call->kept, must_format(QUOTA_ROOT "%s", strcmp(path, "/") == 0 ? "" : path));
    quota->limits_path = text_list_add(&call->kept, walk_child_path(quota->folder, LIMITS_NAME));
    quota->usage_path = text_list_add(&call->kept, walk_child_path(quota->folder, USAGE_NAME));
    bool ok = read_text(call, quota->limits_path, &quota->limits);
    quota->limits_version = quota->limits ? call->result->stat.version : PDK_ANY_VERSION;
    return ok;
}

static bool write_text(struct call *call, pdk_op op, const char *text)
{
    op.data = text;
    op.data_len = strlen(text);
    return call_do(call, &op);
}

static bool write_limits(const struct quota *quota, const struct numbers *limits)
{
    pdk_op op = pdk_op_of(quota->limits ? PDK_OP_SET : PDK_OP_CREATE, quota->limits_path);
    op.version = quota->limits_version;
    op.flags = quota->limits ? 0 : PDK_PARENTS;
    /* The stray "=" makes servers older than hard limits ignore the rest. */
    char *text =
        must_format("count=%" PRId64 ",bytes=%" PRId64 "=;byteHardLimit=%" PRId64 ";countHardLimit=%" PRId64,
                    limits->of[COUNT], limits->of[BYTES], limits->of[BYTES_HARD], limits->of[COUNT_HARD]);
    return write_text(quota->call, op, text_list_add(&quota->call->kept, text));
}

/* Only the nearest quota above a node is charged for it, so quotas may not nest. */
static enum walk_next refuse_nesting(struct walk *walk, struct walk_node *node)
{
    const char *path = walk->call->operands[0];
    const char *other = node->path + strlen(QUOTA_ROOT);
    size_t shorter = MIN(strlen(path), strlen(other));
    if (strncmp(path, other, shorter) != 0 || !strchr("/", path[shorter]) || !strchr("/", other[shorter])) {
        return WALK_PAST;
    }
    for (size_t i = 0; i < node->children.count; i++) {
        if (strcmp(node->children.all[i], LIMITS_NAME) == 0 && strcmp(path, other) != 0) {
            (void)reply_refuse(walk->call, "%s has a %s %s which has a quota", path,
                               path[shorter] ? "parent" : "child", other);
            return WALK_STOP;
        }
    }
    return WALK_INTO;
}

static bool may_have_quota(const struct quota *quota)
{
    struct call *call = quota->call;
    if (strcmp(quota->path, "/") == 0) {
        return reply_refuse(call, "cannot set a quota on /");
    }
    if (strncmp(quota->path, QUOTA_ROOT, strlen(QUOTA_ROOT)) == 0) {
        return reply_refuse(call, "cannot set a quota under the path: " QUOTA_ROOT);
    }
    pdk_op exists = pdk_op_of(PDK_OP_EXISTS, quota->path);
    pdk_status status = call_try(call, &exists);
    if (status != PDK_OK) {
        return status == PDK_NO_NODE ? reply_refuse(call, "%s does not exist.", quota->path)
                                     : reply_fail(call, status, quota->path);
    }
    return walk_run(&(struct walk){.call = call, .visit = refuse_nesting}, QUOTA_ROOT);
}

static void warn_if_exceeded(struct call *call, const struct numbers *limits, const struct numbers *usage)
{
    for (size_t i = 0; i < LIMIT_KINDS; i++) {
        size_t measure = i == COUNT || i == COUNT_HARD ? COUNT : BYTES;
        if (call_flag(call, kinds[i].flag) && limits->of[i] < usage->of[measure]) {
            reply_note(call, "[Warning]: the %s quota you create is less than the existing %s:%" PRId64,
                       kinds[measure].key, kinds[measure].key, usage->of[measure]);
        }
    }
}

bool verb_set_quota(struct call *call)
{
    if (call->flag_count == 0) {
        return reply_usage(call);
    }
    struct quota quota;
    if (!read_quota(call, &quota)) {
        return false;
    }
    struct numbers limits = parse_numbers(quota.limits);
    for (size_t i = 0; i < LIMIT_KINDS; i++) {
        if (!call_number(call, "The limit", call_flag(call, kinds[i].flag), kinds[i].min, kinds[i].max,
                         &limits.of[i])) {
            return false;
        }
    }
    const char *usage = NULL;
    bool ok =
        may_have_quota(&quota) && write_limits(&quota, &limits) && read_text(call, quota.usage_path, &usage);
    if (ok && !usage) {
        /* The servers count the subtree when this node appears. */
        ok = write_text(call, pdk_op_of(PDK_OP_CREATE, quota.usage_path), "count=0,bytes=0") &&
             read_text(call, quota.usage_path, &usage);
    }
    struct numbers used = parse_numbers(usage);
    warn_if_exceeded(call, &limits, &used);
    return ok;
}

static json_t *json_of_numbers(const char *text, size_t count)
{
    struct numbers numbers = parse_numbers(text);
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        json_object_set_new(object, kinds[i].key,
                            numbers.of[i] < 0 ? json_null() : json_integer(numbers.of[i]));
    }
    return object;
}

bool verb_list_quota(struct call *call)
{
    struct quota quota;
    const char *usage;
    if (!read_quota(call, &quota) || !read_text(call, quota.usage_path, &usage)) {
        return false;
    }
    bool found = quota.limits && usage;
    reply_note(call, "absolute path is %s", quota.limits_path);
    if (found) {
        reply_text(call, "Output quota for %s %s\n", quota.path, quota.limits);
        reply_text(call, "Output stat for %s %s\n", quota.path, usage);
    } else {
        reply_note(call, "quota for %s does not exist.", quota.path);
    }
    reply_field(call, "limits", found ? json_of_numbers(quota.limits, LIMIT_KINDS) : json_null());
    reply_field(call, "usage", found ? json_of_numbers(usage, BYTES + 1) : json_null());
    return true;
}

/* It stops at the first folder that another quota still needs. `folder` is cut short on the way. */
static void delete_empty_folders(struct call *call, char *folder)
{
    pdk_op op = pdk_op_of(PDK_OP_DELETE, folder);
    while (strcmp(folder, QUOTA_ROOT) != 0 && call_try(call, &op) == PDK_OK) {
        *strrchr(folder, '/') = '\0';
    }
}

bool verb_delete_quota(struct call *call)
{
    struct quota quota;
    if (!read_quota(call, &quota)) {
        return false;
    }
    if (!quota.limits) {
        reply_note(call, "Quota does not exist for %s", quota.path);
        return true;
    }
    if (call->flag_count > 0) {
        struct numbers limits = parse_numbers(quota.limits);
        for (size_t i = 0; i < LIMIT_KINDS; i++) {
            limits.of[i] = call_flag(call, kinds[i].flag) ? UNSET : limits.of[i];
        }
        return write_limits(&quota, &limits);
    }
    if (!call_if_there(call, PDK_OP_DELETE, quota.usage_path) ||
        !call_if_there(call, PDK_OP_DELETE, quota.limits_path)) {
        return false;
    }
    delete_empty_folders(call, quota.folder);
    return true;
}
