/* The leader moves towards the lines that a majority of the voters have, by the steps of a reconfig. Safety
 * rests on those steps alone, so a stale or mistaken status can at worst cause a change that is undone again.
 * Nothing about an edit is stored: each leader looks at the lines afresh, which is also how one is rolled
 * back.
 *
 * Orchestrators wait for a new server to serve before they restart the old ones. So a server that its own
 * lines name, but the members do not, is a guest: it gets what is committed, and serves as an observer does.
 * The log has no trace of it, so there is nothing to undo if it goes away. */
#include "cluster/edit.h"

#include "base/log.h"

#include <stdio.h>

/* A rolling restart passes through many states, and only one that lasts is worth a warning. */
enum { LASTING_MS = 2000, REMINDER_MS = 60000, PENDING_BYTES = 2048 };

struct edit {
    struct edit_parts parts;
    uint64_t look_ms, remind_ms;
    struct configuration guests;
    char pending[PENDING_BYTES];
};

/* Some lines, and the servers that answer and have them. */
struct wish {
    const struct configuration *target;
    struct configuration holders, editors;
    bool has_a_guest;
};

struct edit *edit_new(struct edit_parts parts)
{
    return MUST_NEW(struct edit, .parts = parts);
}

static const struct configuration *present(const struct edit *edit)
{
    return raft_log_configuration(edit->parts.raft->log);
}

static size_t votes_among(const struct configuration *servers, const struct configuration *configuration)
{
    size_t votes = 0;
    CONFIGURATION_EACH (server, servers) {
        votes += configuration_votes(configuration, server->id);
    }
    return votes;
}

static void add(struct configuration *servers, uint64_t id)
{
    if (servers->count < CONFIGURATION_MAX) {
        configuration_put(servers, (struct configuration_member){id, true});
    }
}

static void count_server(const struct edit *edit, uint64_t id, const struct peer_status *status,
                         struct wish *wish)
{
    bool is_member = configuration_find(present(edit), id);
    if (is_member || status->asks_to_observe) {
        add(&wish->holders, id);
        wish->has_a_guest |= !is_member;
    }
    if (status->lines_edited) { /* A voter that is to observe is no member for a moment. */
        add(&wish->editors, id);
    }
}

static struct wish wish_for(const struct edit *edit, const struct configuration *target)
{
    const struct raft_parts *raft = edit->parts.raft;
    uint64_t hash = configuration_hash(target);
    struct wish wish = {.target = target};
    struct peer_status own = {0};
    server_lines_describe(edit->parts.lines, &own);
    if (own.configured_hash == hash) {
        count_server(edit, raft->context->id, &own, &wish);
    }
    PEERS_EACH (peer, raft->peers) {
        const struct peer_status *status = &edit->parts.statuses->by_slot[peer->slot];
        if (peers_answers(raft->peers, peer->id) && !peer->diverged && status->configured_hash == hash) {
            count_server(edit, peer->id, status, &wish);
        }
    }
    return wish;
}

static bool are_equal(const struct configuration *a, const struct configuration *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) {
        equal = a->members[i].id == b->members[i].id && a->members[i].votes == b->members[i].votes;
    }
    return equal;
}

/* Whether a reconfig has named other members, which these lines may be older than. */
static bool may_lag(const struct edit *edit, const struct configuration *target)
{
    const struct configuration *stored = server_lines_stored(edit->parts.lines);
    return stored->count > 0 && !are_equal(stored, target);
}

/* Lines undo a reconfig only if they were edited on most of the voters that they keep. */
static bool is_meant(const struct edit *edit, const struct wish *wish)
{
    const struct configuration *stored = server_lines_stored(edit->parts.lines);
    struct configuration kept = {0};
    CONFIGURATION_EACH (member, stored) {
        if (member->votes && configuration_find(wish->target, member->id)) {
            add(&kept, member->id);
        }
    }
    size_t edited = votes_among(&wish->editors, kept.count > 0 ? &kept : stored);
    return !may_lag(edit, wish->target) || edited >= configuration_majority(&kept);
}

static void consider(const struct edit *edit, const struct configuration *target, struct wish *best)
{
    if (target->count == 0 || are_equal(target, present(edit))) {
        return;
    }
    struct wish wish = wish_for(edit, target);
    bool merely_lags = may_lag(edit, target) && wish.editors.count == 0 && !wish.has_a_guest;
    if (wish.holders.count > 0 && !merely_lags &&
        (best->target == NULL ||
         votes_among(&wish.holders, present(edit)) > votes_among(&best->holders, present(edit)))) {
        *best = wish;
    }
}

/* Its target is NULL if all lines name the members, or lag. */
static struct wish strongest_wish(const struct edit *edit)
{
    struct wish best = {0};
    consider(edit, server_lines_of(edit->parts.lines, NULL), &best);
    PEERS_EACH (peer, edit->parts.raft->peers) {
        consider(edit, server_lines_of(edit->parts.lines, peer), &best);
    }
    return best;
}

/* The members that a reconfig stored must follow the edit, which takes version 2. */
static bool keeps_an_older_member(const struct edit *edit, const struct configuration *target)
{
    return server_lines_stored(edit->parts.lines)->count > 0 &&
           statuses_say_any_older(edit->parts.statuses, target, VERSION_2);
}

/* Returns whether the change must wait, and appends why. It needs a majority of the target too, or the new
 * voters' old lines could take it back. */
static bool must_wait(const struct edit *edit, const struct wish *wish, struct buf *why)
{
    const struct configuration *members = present(edit);
    struct configuration silent = peers_silent_voters(edit->parts.raft->peers, members);
    struct configuration absent = peers_silent_voters(edit->parts.raft->peers, wish->target);
    CONFIGURATION_EACH (voter, &silent) {
        configuration_remove(&absent, voter->id);
    }
    size_t votes = votes_among(&wish->holders, members);
    size_t new_votes = votes_among(&wish->holders, wish->target);
    if (!peers_majority_answers(edit->parts.raft->peers, members)) {
        buf_printf(
            why,
            "No change is safe without a majority of the members, and %s cannot be reached. Start them "
            "again; or if they are gone for good, stop the others, run `paddock reseed` on each, and "
            "start them",
            configuration_describe(&silent).text);
    } else if (votes < configuration_majority(members)) {
        buf_printf(why, "It takes these lines on %zu of the %zu voters, and they are on %zu",
                   configuration_majority(members), configuration_voters(members), votes);
    } else if (absent.count > 0) {
        buf_printf(why, "Every new voter must be running, and %s cannot be reached",
                   configuration_describe(&absent).text);
    } else if (new_votes < configuration_majority(wish->target)) {
        buf_printf(why, "It takes these lines on %zu of the %zu voters that they name, and they are on %zu",
                   configuration_majority(wish->target), configuration_voters(wish->target), new_votes);
    } else if (!is_meant(edit, wish)) {
        buf_printf(why, "Most have had these lines since before the last reconfig, so it takes another");
    } else if (keeps_an_older_member(edit, wish->target)) {
        buf_printf(why, "After a reconfig, it takes this Paddock or a newer one on every member that stays");
    } else {
        buf_printf(why, "The change is under way");
        return false;
    }
    return true;
}

static void report(struct edit *edit, const struct wish *wish, struct slice why)
{
    uint64_t now_ms = edit->parts.raft->context->now_ms;
    char text[PENDING_BYTES];
    (void)snprintf(text, sizeof text, "the lines of server%s %s name %s, and the members are %s. %.*s.",
                   wish->holders.count > 1 ? "s" : "", configuration_describe(&wish->holders).text,
                   configuration_describe(wish->target).text, configuration_describe(present(edit)).text,
                   SLICE_ARGS(why));
    if (strcmp(text, edit->pending) != 0) {
        memcpy(edit->pending, text, sizeof text);
        edit->remind_ms = now_ms + LASTING_MS;
    } else if (now_ms >= edit->remind_ms) {
        edit->remind_ms = now_ms + REMINDER_MS;
        log_warn("a change of members is pending: %s", text);
    }
}

/* Only at the end, since is_meant counts the voters that the edit began with. Servers that it has removed no
 * longer hold the version back by then. */
static void store_members(struct edit *edit)
{
    const struct edit_parts *parts = &edit->parts;
    if (!may_lag(edit, present(edit))) {
        return;
    }
    struct wish done = wish_for(edit, present(edit));
    if (votes_among(&done.holders, present(edit)) < configuration_majority(present(edit)) ||
        raft_log_in_force(parts->raft->log, UINT64_MAX)->index > parts->machine->applied) {
        return;
    }
    heartbeat_want_version(parts->heartbeat, VERSION_2);
    struct members members;
    server_lines_spell(parts->lines, present(edit), &members);
    if (parts->machine->version >= VERSION_2 && members.count == present(edit)->count) {
        struct buf text = {0};
        members_format(&members, &text);
        (void)proposer_propose(parts->proposer,
                               (struct entry){ENTRY_MEMBERS, .member_lines = buf_slice(&text)});
        buf_free(&text);
    }
}

static void find_guests(struct edit *edit)
{
    const struct edit_parts *parts = &edit->parts;
    edit->guests.count = 0;
    PEERS_EACH (peer, parts->raft->peers) {
        if (parts->statuses->by_slot[peer->slot].asks_to_observe &&
            statuses_say_known(parts->statuses, peer->id, proposer_version(parts->proposer)) &&
            !configuration_find(present(edit), peer->id)) {
            add(&edit->guests, peer->id);
        }
    }
}

void edit_run(struct edit *edit, bool leading)
{
    const struct edit_parts *parts = &edit->parts;
    const struct raft_context *context = parts->raft->context;
    if (context->now_ms < edit->look_ms || parts->statuses->own_version < VERSION_2) {
        return;
    }
    edit->look_ms = context->now_ms + context->heartbeat_ms / 2;
    find_guests(edit);
    if (parts->machine->reconfig || parts->machine->ensemble_id == 0) {
        edit->pending[0] = '\0';
        return;
    }
    struct wish wish = strongest_wish(edit);
    struct buf why = {0};
    bool goes_ahead = wish.target && !must_wait(edit, &wish, &why);
    if (wish.target) {
        report(edit, &wish, buf_slice(&why));
    } else {
        edit->pending[0] = '\0';
    }
    buf_free(&why);
    if (leading && goes_ahead) {
        reconfig_step(parts->reconfig, wish.target, &wish.holders);
    } else if (leading) {
        store_members(edit);
    }
}

void edit_add_guests(const struct edit *edit, struct configuration *served)
{
    CONFIGURATION_EACH (guest, &edit->guests) {
        add(served, guest->id);
    }
}

const char *edit_pending(const struct edit *edit)
{
    return edit->pending;
}
