/* Raft's configuration: who is a member, and who votes. It holds ids only, since members spell addresses
 * differently. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

#define NO_SERVER UINT64_MAX

enum { CONFIGURATION_MAX = 64 };

struct configuration_member {
    uint64_t id;
    bool votes;
};

/* Sorted by id. */
struct configuration {
    size_t count;
    struct configuration_member members[CONFIGURATION_MAX];
};

/* clang-format off */
#define CONFIGURATION_EACH(member, configuration) \
    for (const struct configuration_member *member = (configuration)->members, \
         *member##_end = member + (configuration)->count; member < member##_end; member++)
/* clang-format on */

const struct configuration_member *configuration_find(const struct configuration *configuration, uint64_t id);
bool configuration_votes(const struct configuration *configuration, uint64_t id);
size_t configuration_voters(const struct configuration *configuration);
size_t configuration_majority(const struct configuration *configuration);
bool configuration_has_sole_voter(const struct configuration *configuration, uint64_t id);
void configuration_put(struct configuration *configuration, struct configuration_member member);
void configuration_remove(struct configuration *configuration, uint64_t id);
/* Never 0. It is stored and sent to peers, so it must never change. */
uint64_t configuration_hash(const struct configuration *configuration);

void configuration_encode(const struct configuration *configuration, struct buf *out);
/* Fails the reader unless the ids rise and one of them votes. */
void configuration_decode(struct reader *in, struct configuration *configuration);
/* The same for a log entry's whole payload. */
bool configuration_of_entry(struct slice payload, struct configuration *configuration);

/* For the log: "1, 2, 3, 4 (observer)". */
struct configuration_text {
    char text[512];
};
struct configuration_text configuration_describe(const struct configuration *configuration);
