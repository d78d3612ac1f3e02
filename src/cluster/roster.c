#include "cluster/roster.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

struct roster roster_of_members(const struct members *members)
{
    struct roster roster = {0};
    for (size_t i = 0; i < members->count; i++) {
        roster_put(&roster, (struct seat){members->all[i].id, !members->all[i].observer});
    }
    return roster;
}

const struct seat *roster_find(const struct roster *roster, uint64_t id)
{
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->seats[i].id == id) {
            return &roster->seats[i];
        }
    }
    return NULL;
}

bool roster_votes(const struct roster *roster, uint64_t id)
{
    const struct seat *seat = roster_find(roster, id);
    return seat && seat->votes;
}

size_t roster_voters(const struct roster *roster)
{
    size_t voters = 0;
    for (size_t i = 0; i < roster->count; i++) {
        voters += roster->seats[i].votes;
    }
    return voters;
}

size_t roster_majority(const struct roster *roster)
{
    return roster_voters(roster) / 2 + 1;
}

void roster_put(struct roster *roster, struct seat seat)
{
    roster_remove(roster, seat.id);
    ASSERT(roster->count < ROSTER_MAX);
    size_t at = roster->count++;
    for (; at > 0 && roster->seats[at - 1].id > seat.id; at--) {
        roster->seats[at] = roster->seats[at - 1];
    }
    roster->seats[at] = seat;
}

void roster_remove(struct roster *roster, uint64_t id)
{
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->seats[i].id != id) {
            roster->seats[kept++] = roster->seats[i];
        }
    }
    roster->count = kept;
}

uint64_t roster_hash(const struct roster *roster)
{
    struct buf bytes = {0};
    roster_encode(roster, &bytes);
    uint64_t hash = XXH3_64bits(bytes.data, bytes.len);
    buf_free(&bytes);
    return hash | 1;
}

void roster_encode(const struct roster *roster, struct buf *out)
{
    buf_put_u8(out, (uint8_t)roster->count);
    for (size_t i = 0; i < roster->count; i++) {
        buf_put_u64(out, roster->seats[i].id);
        buf_put_u8(out, roster->seats[i].votes);
    }
}

void roster_decode(struct reader *in, struct roster *roster)
{
    size_t count = reader_u8(in);
    bool valid = count <= ROSTER_MAX;
    for (roster->count = 0; valid && roster->count < count; roster->count++) {
        struct seat *seat = &roster->seats[roster->count];
        seat->id = reader_u64(in);
        seat->votes = reader_bool(in);
        valid = seat->id <= INT64_MAX && (roster->count == 0 || seat->id > seat[-1].id);
    }
    if (!valid || roster_voters(roster) == 0) {
        reader_fail(in);
    }
}

struct roster_text roster_describe(const struct roster *roster)
{
    struct roster_text out = {""};
    for (size_t i = 0; i < roster->count; i++) {
        size_t length = strlen(out.text);
        (void)snprintf(out.text + length, sizeof out.text - length, "%s%" PRIu64 "%s", i ? ", " : "",
                       roster->seats[i].id, roster->seats[i].votes ? "" : " (observer)");
    }
    return out;
}
