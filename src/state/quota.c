#include "state/quota.h"

#include "state/undo.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LIMITS_NAME SLICE_LITERAL("zookeeper_limits")
#define USAGE_NAME SLICE_LITERAL("zookeeper_stats")

enum { UNSET = -1, NUMBER_BYTES_MAX = 20 };

struct quota {
    const struct node *limits;
    struct node *usage;
    struct slice path;
};

/* An ephemeral does not count. It could go in the middle of a session's close, whose deletes have no set
 * order, and servers would then charge different amounts. */
static struct node *lasting_child(const struct state *state, const struct node *parent, struct slice name)
{
    struct node *child = tree_child(state, parent, name);
    return child && child->kind != STATE_EPHEMERAL ? child : NULL;
}

static struct quota nearest_quota(const struct state *state, struct slice path)
{
    struct quota quota = {0};
    const struct node *mirror = state->quotas->node;
    for (size_t start = 1, end; start < path.len; start = end + 1) {
        const uint8_t *slash = memchr(path.data + start, '/', path.len - start);
        end = slash ? (size_t)(slash - path.data) : path.len;
        mirror = tree_child(state, mirror, slice_of(path.data + start, end - start));
        if (mirror == NULL) {
            break;
        }
        const struct node *limits = lasting_child(state, mirror, LIMITS_NAME);
        if (limits) {
            quota =
                (struct quota){limits, lasting_child(state, mirror, USAGE_NAME), slice_of(path.data, end)};
        }
    }
    return quota;
}

/* The number after `key` in text such as "count=5,bytes=-1=;byteHardLimit=9;countHardLimit=-1". */
static int64_t field(const struct node *node, const char *key)
{
    struct slice text = node_data(node);
    const uint8_t *found = text.len ? memmem(text.data, text.len, key, strlen(key)) : NULL;
    if (found == NULL) {
        return UNSET;
    }
    struct slice rest = slice_from(text, (size_t)(found - text.data) + strlen(key));
    char digits[NUMBER_BYTES_MAX + 1] = {0}, *end;
    memcpy(digits, rest.data, MIN(rest.len, NUMBER_BYTES_MAX));
    int64_t value = strtoll(digits, &end, 10);
    return end == digits ? UNSET : value;
}

static struct quota_usage usage_after(const struct node *usage, struct quota_usage change)
{
    /* A client may have written any numbers there, so the sums may wrap. */
    return (struct quota_usage){(int64_t)((uint64_t)field(usage, "count=") + (uint64_t)change.count),
                                (int64_t)((uint64_t)field(usage, "bytes=") + (uint64_t)change.bytes)};
}

/* Tells of the first of the two limits that the change would pass, and returns whether there is one. */
static bool goes_over(const struct state_context *context, struct quota quota, bool hard,
                      struct quota_usage change)
{
    struct quota_usage total = usage_after(quota.usage, change);
    struct quota_excess excesses[] = {
        {quota.path, hard, false, total.count,
         change.count != 0 ? field(quota.limits, hard ? "countHardLimit=" : "count=") : UNSET},
        {quota.path, hard, true, total.bytes,
         change.bytes != 0 ? field(quota.limits, hard ? "byteHardLimit=" : "bytes=") : UNSET},
    };
    for (size_t i = 0; i < ARRAY_COUNT(excesses); i++) {
        if (excesses[i].limit > UNSET && excesses[i].total > excesses[i].limit) {
            if (context->over_quota) {
                context->over_quota(context->observer_arg, &excesses[i]);
            }
            return true;
        }
    }
    return false;
}

bool quota_admits(const struct state *state, const struct state_context *context, struct slice path,
                  struct quota_usage change)
{
    if (!(context->rules & STATE_ENFORCE_QUOTA)) {
        return true;
    }
    struct quota quota = nearest_quota(state, path);
    if (quota.usage == NULL) {
        return true;
    }
    if (goes_over(context, quota, true, change)) {
        return false;
    }
    (void)goes_over(context, quota, false, change);
    return true;
}

static int64_t limit_in_force(const struct node *limits, const char *hard_key, const char *soft_key)
{
    int64_t hard = field(limits, hard_key);
    return hard > UNSET ? hard : MAX(field(limits, soft_key), UNSET);
}

void state_each_quota(const struct state *state, size_t nodes_max, state_quota_visitor visit, void *arg)
{
    if (state->quotas->descendants > nodes_max) {
        return;
    }
    const struct node *top = state->quotas->node;
    struct buf mirror = {0};
    for (const struct node *node = top; node; node = tree_next(top, node)) {
        if (!slice_equal(node_name(node), LIMITS_NAME)) {
            continue;
        }
        struct slice path = slice_from(node_path(node_above(node)->node, &mirror), strlen(QUOTA_PATH));
        struct quota quota = nearest_quota(state, path);
        if (quota.usage && quota.path.len == path.len) {
            visit(arg, path,
                  (struct quota_figures){field(quota.usage, "count="), field(quota.usage, "bytes="),
                                         limit_in_force(quota.limits, "countHardLimit=", "count="),
                                         limit_in_force(quota.limits, "byteHardLimit=", "bytes=")});
        }
    }
    buf_free(&mirror);
}

static void store_usage(struct state *state, struct node *node, struct quota_usage usage)
{
    char text[sizeof "count=,bytes=" + 2 * NUMBER_BYTES_MAX];
    (void)snprintf(text, sizeof text, "count=%" PRId64 ",bytes=%" PRId64, usage.count, usage.bytes);
    struct node_content content = node_content(node);
    content.data = slice_of_text(text);
    txn_rewrite(state, node, &content, false);
}

void quota_settle(struct state *state, struct quota_bill *bill)
{
    if (bill->usage) {
        store_usage(state, bill->usage, usage_after(bill->usage, bill->sum));
    }
    *bill = (struct quota_bill){0};
}

void quota_add_to_bill(struct state *state, struct quota_bill *bill, const struct node *node,
                       struct quota_usage change)
{
    if (state->quotas->child_count == 0) {
        return;
    }
    struct slice path = node_path(node, &state->quota_path);
    /* The quotas' own nodes are free, so that no charge ever moves the node that is being charged for. */
    if (slice_starts_with(path, SLICE_LITERAL(QUOTA_PATH "/"))) {
        return;
    }
    struct quota quota = nearest_quota(state, path);
    if (quota.usage && quota.usage != bill->usage) {
        quota_settle(state, bill);
        bill->usage = quota.usage;
    }
    if (quota.usage) {
        bill->sum = (struct quota_usage){bill->sum.count + change.count, bill->sum.bytes + change.bytes};
    }
}

void quota_charge(struct state *state, const struct node *node, struct quota_usage change)
{
    struct quota_bill bill = {0};
    quota_add_to_bill(state, &bill, node, change);
    quota_settle(state, &bill);
}

void quota_recount(struct state *state, struct node *node)
{
    if (!slice_equal(node_name(node), USAGE_NAME)) {
        return;
    }
    struct slice mirror_path = node_path(node_above(node)->node, &state->quota_path);
    if (!slice_starts_with(mirror_path, SLICE_LITERAL(QUOTA_PATH "/"))) {
        return;
    }
    struct state_node top;
    struct quota_usage usage = {0};
    if (state_inspect(state, slice_from(mirror_path, strlen(QUOTA_PATH)), &top)) {
        usage.count = (int64_t)(1 + top.descendants);
        usage.bytes = (int64_t)(top.data.len + top.descendant_data_bytes);
    }
    store_usage(state, node, usage);
}
