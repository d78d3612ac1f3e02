/* Who belongs to the ensemble and who votes. It holds ids only, since members spell addresses differently. */
#pragma once

#include "base/reader.h"
#include "wire/members.h"

#define NO_SERVER UINT64_MAX

/* A reconfig adds before it removes. */
enum { ROSTER_MAX = 2 * MEMBERS_MAX };

struct seat {
    uint64_t id;
    bool votes;
};

/* Sorted by id. */
struct roster {
    size_t count;
    struct seat seats[ROSTER_MAX];
};

struct roster roster_of_members(const struct members *members);
const struct seat *roster_find(const struct roster *roster, uint64_t id);
bool roster_votes(const struct roster *roster, uint64_t id);
size_t roster_voters(const struct roster *roster);
size_t roster_majority(const struct roster *roster);
void roster_put(struct roster *roster, struct seat seat);
void roster_remove(struct roster *roster, uint64_t id);
/* Never 0. It is stored and sent to peers, so it must never change. */
uint64_t roster_hash(const struct roster *roster);

void roster_encode(const struct roster *roster, struct buf *out);
/* Fails the reader unless the ids rise and one of them votes. */
void roster_decode(struct reader *in, struct roster *roster);

/* For the log: "1, 2, 3, 4 (observer)". */
struct roster_text {
    char text[512];
};
struct roster_text roster_describe(const struct roster *roster);
