#include "raft/configuration.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

const struct configuration_member *configuration_find(const struct configuration *configuration, uint64_t id)
{
    CONFIGURATION_EACH (member, configuration) {
        if (member->id == id) {
            return member;
        }
    }
    return NULL;
}

bool configuration_votes(const struct configuration *configuration, uint64_t id)
{
    const struct configuration_member *member = configuration_find(configuration, id);
    return member && member->votes;
}

size_t configuration_voters(const struct configuration *configuration)
{
    size_t voters = 0;
    for (size_t i = 0; i < configuration->count; i++) {
        voters += configuration->members[i].votes;
    }
    return voters;
}

size_t configuration_majority(const struct configuration *configuration)
{
    return configuration_voters(configuration) / 2 + 1;
}

bool configuration_has_sole_voter(const struct configuration *configuration, uint64_t id)
{
    return configuration_voters(configuration) == 1 && configuration_votes(configuration, id);
}

void configuration_put(struct configuration *configuration, struct configuration_member member)
{
    configuration_remove(configuration, member.id);
    ASSERT(configuration->count < CONFIGURATION_MAX);
    size_t at = configuration->count++;
    for (; at > 0 && configuration->members[at - 1].id > member.id; at--) {
        configuration->members[at] = configuration->members[at - 1];
    }
    configuration->members[at] = member;
}

void configuration_remove(struct configuration *configuration, uint64_t id)
{
    size_t kept = 0;
    for (size_t i = 0; i < configuration->count; i++) {
        if (configuration->members[i].id != id) {
            configuration->members[kept++] = configuration->members[i];
        }
    }
    configuration->count = kept;
}

uint64_t configuration_hash(const struct configuration *configuration)
{
    struct buf bytes = {0};
    configuration_encode(configuration, &bytes);
    uint64_t hash = XXH3_64bits(bytes.data, bytes.len);
    buf_free(&bytes);
    return hash | 1;
}

void configuration_encode(const struct configuration *configuration, struct buf *out)
{
    buf_put_u8(out, (uint8_t)configuration->count);
    for (size_t i = 0; i < configuration->count; i++) {
        buf_put_u64(out, configuration->members[i].id);
        buf_put_u8(out, configuration->members[i].votes);
    }
}

void configuration_decode(struct reader *in, struct configuration *configuration)
{
    size_t count = reader_u8(in);
    bool valid = count <= CONFIGURATION_MAX;
    for (configuration->count = 0; valid && configuration->count < count; configuration->count++) {
        struct configuration_member *member = &configuration->members[configuration->count];
        member->id = reader_u64(in);
        member->votes = reader_bool(in);
        valid = member->id <= INT64_MAX && (configuration->count == 0 || member->id > member[-1].id);
    }
    if (!valid || configuration_voters(configuration) == 0) {
        reader_fail(in);
    }
}

bool configuration_of_entry(struct slice payload, struct configuration *configuration)
{
    struct reader in = reader_of(payload);
    configuration_decode(&in, configuration);
    return reader_done(&in);
}

struct configuration_text configuration_describe(const struct configuration *configuration)
{
    struct configuration_text out = {""};
    for (size_t i = 0; i < configuration->count; i++) {
        size_t length = strlen(out.text);
        (void)snprintf(out.text + length, sizeof out.text - length, "%s%" PRIu64 "%s", i ? ", " : "",
                       configuration->members[i].id, configuration->members[i].votes ? "" : " (observer)");
    }
    return out;
}
