#include "wire/weights.h"

#include "base/cut.h"

#include <inttypes.h>
#include <strings.h>

#define GROUP_PREFIX "group."
#define WEIGHT_PREFIX "weight."
#define NO_GROUP UINT64_MAX
#define ONLY(index) ((weighted_set)1 << (index))

_Static_assert(MEMBERS_MAX <= 32, "a weighted_set has a bit for each member");

static bool has_prefix(struct slice key, const char *prefix)
{
    return key.len >= strlen(prefix) && strncasecmp((const char *)key.data, prefix, strlen(prefix)) == 0;
}

bool weights_own_key(struct slice key)
{
    return has_prefix(key, GROUP_PREFIX) || has_prefix(key, WEIGHT_PREFIX);
}

static struct weighted_server *find_or_add(struct weights *weights, uint64_t id, struct error *err)
{
    for (size_t i = 0; i < weights->count; i++) {
        if (weights->all[i].id == id) {
            return &weights->all[i];
        }
    }
    if (weights->count == MEMBERS_MAX) {
        (void)error_invalid(err, "an ensemble has at most %d servers", MEMBERS_MAX);
        return NULL;
    }
    weights->all[weights->count] = (struct weighted_server){id, NO_GROUP, 1};
    return &weights->all[weights->count++];
}

static struct weighted_server *server_named(struct weights *weights, struct slice text, struct error *err)
{
    uint64_t id;
    return member_parse_id(text, &id, err) ? NULL : find_or_add(weights, id, err);
}

static int put_group(struct weights *weights, struct slice name, struct slice ids, struct error *err)
{
    uint64_t group;
    if (!slice_parse_decimal(name, INT64_MAX, &group)) {
        return error_invalid(err, "\"%.*s\" is not a group id, which is a whole number", SLICE_ARGS(name));
    }
    while (ids.len > 0) {
        struct weighted_server *server = server_named(weights, slice_trim(slice_cut(&ids, ':')), err);
        if (server == NULL) {
            return err->code;
        }
        if (server->group != NO_GROUP) {
            return error_invalid(err, "server %" PRIu64 " is in group %" PRIu64 " already", server->id,
                                 server->group);
        }
        server->group = group;
    }
    return 0;
}

int weights_put(struct weights *weights, struct slice key, struct slice value, struct error *err)
{
    if (has_prefix(key, GROUP_PREFIX)) {
        return put_group(weights, slice_from(key, strlen(GROUP_PREFIX)), value, err);
    }
    uint64_t weight;
    struct weighted_server *server = server_named(weights, slice_from(key, strlen(WEIGHT_PREFIX)), err);
    if (server == NULL) {
        return err->code;
    }
    if (!slice_parse_decimal(slice_trim(value), UINT32_MAX, &weight)) {
        return error_invalid(err, "\"%.*s\" is not a weight, which is a whole number up to %" PRIu32,
                             SLICE_ARGS(value), UINT32_MAX);
    }
    server->weight = (uint32_t)weight;
    return 0;
}

int weights_finish(struct weights *weights, const struct members *members, struct error *err)
{
    struct weights kept = {0};
    for (size_t i = 0; i < members->count && weights->count > 0; i++) {
        if (members->all[i].observer) {
            continue;
        }
        const struct weighted_server *server = find_or_add(weights, members->all[i].id, err);
        if (server == NULL || server->group == NO_GROUP) {
            return error_invalid(err,
                                 "server %" PRIu64 " is in no group; name it in a line like group.1=1:2:3",
                                 members->all[i].id);
        }
        kept.all[kept.count++] = *server;
    }
    *weights = kept;
    return 0;
}

int weights_parse(struct slice text, struct members *members, struct weights *weights, struct error *err)
{
    while (text.len > 0) {
        struct slice line = slice_trim(slice_cut(&text, '\n'));
        struct slice value = line;
        struct slice key = slice_trim(slice_cut(&value, '='));
        if (weights_own_key(key) ? weights_put(weights, key, value, err)
                                 : members_parse(line, members, err)) {
            return err->code;
        }
    }
    return weights_finish(weights, members, err);
}

/* The fewest of `among` that have more than half of that group's weight, or 0. */
static weighted_set carry_group(const struct weights *weights, uint64_t group, weighted_set among)
{
    uint64_t total = 0;
    for (size_t i = 0; i < weights->count; i++) {
        total += weights->all[i].group == group ? weights->all[i].weight : 0;
    }
    weighted_set chosen = 0;
    for (uint64_t carried = 0; carried <= total / 2;) {
        const struct weighted_server *heaviest = NULL;
        for (size_t i = 0; i < weights->count; i++) {
            const struct weighted_server *server = &weights->all[i];
            if (server->group == group && (among & ~chosen & ONLY(i)) &&
                (heaviest == NULL || server->weight > heaviest->weight)) {
                heaviest = server;
            }
        }
        if (heaviest == NULL) {
            return 0;
        }
        chosen |= ONLY(heaviest - weights->all);
        carried += heaviest->weight;
    }
    return chosen;
}

/* A group with no weight at all does not count. */
static bool is_first_of_a_group(const struct weights *weights, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (weights->all[i].group == weights->all[index].group && weights->all[i].weight > 0) {
            return false;
        }
    }
    return weights->all[index].weight > 0;
}

weighted_set weights_smallest_quorum(const struct weights *weights, weighted_set among)
{
    weighted_set carriers[MEMBERS_MAX];
    size_t groups = 0;
    for (size_t i = 0; i < weights->count; i++) {
        if (is_first_of_a_group(weights, i)) {
            carriers[groups++] = carry_group(weights, weights->all[i].group, among);
        }
    }
    weighted_set quorum = 0;
    size_t carried = 0;
    for (int size = 1; size <= MEMBERS_MAX; size++) {
        for (size_t i = 0; i < groups && carried <= groups / 2; i++) {
            if (__builtin_popcount(carriers[i]) == size) {
                quorum |= carriers[i];
                carried++;
            }
        }
    }
    return carried > groups / 2 ? quorum : 0;
}

void weights_encode(const struct weights *weights, struct buf *out)
{
    buf_put_u8(out, (uint8_t)weights->count);
    for (size_t i = 0; i < weights->count; i++) {
        buf_put_u64(out, weights->all[i].id);
        buf_put_u64(out, weights->all[i].group);
        buf_put_u32(out, weights->all[i].weight);
    }
}

void weights_decode(struct reader *in, struct weights *weights)
{
    weights->count = reader_u8(in);
    if (weights->count > MEMBERS_MAX) {
        weights->count = 0;
        reader_fail(in);
    }
    for (size_t i = 0; i < weights->count; i++) {
        weights->all[i].id = reader_u64(in);
        weights->all[i].group = reader_u64(in);
        weights->all[i].weight = reader_u32(in);
    }
}
