/* group.N and weight.N. Raft counts heads, so a server of weight 0 observes and any other has one vote. */
#include "config/record.h"

#include "base/log.h"

#include <inttypes.h>

static void warn_if_less_available(const struct config *config, const struct property *line,
                                   weighted_set quorum)
{
    size_t voters = 0;
    struct buf ids = {0};
    for (size_t i = 0; i < config->weights.count; i++) {
        voters += config->weights.all[i].weight > 0;
        if (quorum >> i & 1) {
            buf_printf(&ids, "%s%" PRIu64, ids.len ? ", " : "", config->weights.all[i].id);
        }
    }
    size_t size = (size_t)__builtin_popcount(quorum);
    if (size <= voters / 2) {
        log_warn("%s: with these groups and weights ZooKeeper still serves when all but server%s %.*s have "
                 "failed. Paddock does not: it needs any %zu of the %zu servers whose weight is not 0",
                 line->where, size > 1 ? "s" : "", SLICE_ARGS(buf_slice(&ids)), voters / 2 + 1, voters);
    }
    buf_free(&ids);
}

int weighting_apply(struct config *config, const struct properties *from, struct error *err)
{
    const struct property *first = NULL;
    LIST_EACH (link, &from->all) {
        struct property *line = PROPERTY_OF(link);
        if (!weights_own_key(slice_of_text(line->key)) || property_overrider(line)) {
            continue;
        }
        property_cut_comment(line);
        first = first ? first : line;
        if (weights_put(&config->weights, slice_of_text(line->key), slice_of_text(line->value), err)) {
            return property_blame(line, err);
        }
    }
    if (first == NULL) {
        return 0;
    }
    if (weights_finish(&config->weights, &config->members, err)) {
        return property_blame(first, err);
    }
    if (config->weights.count == 0) {
        return 0;
    }
    weighted_set quorum = weights_smallest_quorum(&config->weights, UINT32_MAX);
    if (quorum == 0) {
        return PROPERTY_REJECT(first, err, "every server has the weight 0, so none can vote");
    }
    for (size_t i = 0; i < config->weights.count; i++) {
        const struct member *member = members_find(&config->members, config->weights.all[i].id);
        config->members.all[member - config->members.all].observer = config->weights.all[i].weight == 0;
    }
    warn_if_less_available(config, first, quorum);
    return 0;
}
