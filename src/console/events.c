/* A pause runs from the last sign that writes went through, which is a commit or a heartbeat that a quorum
 * confirmed, to the first such heartbeat under the next leader. So it includes the time that it took to miss
 * the old leader, and on an idle ensemble it can come out up to a heartbeat too long. */
#include "console/events.h"

#include "monitor/json.h"

#include <stdlib.h>

enum { EVENTS_MAX = 200, MEMBER_CHECK_MS = 10, STALL_MS = 1000 };

enum condition { NEVER_HEARD, ANSWERING, LOOKING, WITHOUT_QUORUM, UNREACHABLE };

struct member_record {
    uint64_t id;
    enum condition condition;
    uint64_t since_ms;
};

/* Times are on the monotonic clock. */
struct events {
    uv_prepare_t turn;
    const struct monitor *monitor;
    json_t *log;
    uint64_t turn_ms, woke_ms;

    uint64_t commits, progress_ms;
    uint64_t leaders_seen, elected_ms;
    bool has_served, awaits_heartbeat, quorum_lost;
    uint64_t leader_id, term; /* as last logged */

    uint64_t members_due_ms;
    struct member_record members[CONFIGURATION_MAX];
    size_t member_count;
};

/* Takes `details` over. */
static void note(struct events *events, const char *kind, uint64_t at_ms, json_t *details)
{
    int64_t age_ms = (int64_t)(cluster_now_ms(events->monitor->cluster) - at_ms);
    json_object_set_new(details, "kind", json_string(kind));
    json_object_set_new(details, "at",
                        json_integer(cluster_wall_clock_ms(events->monitor->cluster) - age_ms));
    if (json_array_size(events->log) == EVENTS_MAX) {
        json_array_remove(events->log, 0);
    }
    json_array_append_new(events->log, details);
}

static void note_member(struct events *events, const char *kind, uint64_t at_ms, uint64_t id)
{
    if (events->has_served) {
        note(events, kind, at_ms, to_json("{so}", "server", to_json_server_id(id)));
    }
}

/* Longer than it takes to miss a leader and elect the next. */
static bool outlasts_election(const struct events *events, uint64_t since_ms)
{
    return events->turn_ms - since_ms >
           2 * (uint64_t)cluster_options(events->monitor->cluster)->election_timeout_ms;
}

static void note_resumed(struct events *events)
{
    struct cluster_view view;
    cluster_view(events->monitor->cluster, &view);
    bool new_term = view.term != events->term;
    /* A server that was away cannot tell when the others held their election. */
    bool took_part =
        events->has_served && !events->quorum_lost && events->woke_ms + STALL_MS <= events->progress_ms;
    json_t *details =
        to_json("{so so}", "server", to_json_server_id(view.leader_id), "term", to_json_count(view.term));
    if (events->has_served) {
        json_object_set_new(details, "former", to_json_server_id(events->leader_id));
        json_object_set_new(details, "pauseMs", to_json_count(events->turn_ms - events->progress_ms));
    }
    if (took_part && new_term) {
        note(events, "elected", events->elected_ms, details);
    } else {
        note(events, events->quorum_lost ? "quorumBack" : "serving", events->turn_ms, details);
    }
    events->leader_id = view.leader_id;
    events->term = view.term;
    events->has_served = true;
    events->awaits_heartbeat = events->quorum_lost = false;
    events->progress_ms = events->turn_ms;
}

static void follow_quorum(struct events *events)
{
    const struct monitor *monitor = events->monitor;
    const struct cluster_metrics *metrics = cluster_metrics(monitor->cluster);
    uint64_t confirmed_ms = service_confirmed_ms(monitor->service);
    bool serves = status_has_quorum(monitor);
    if (metrics->election_ms.count != events->leaders_seen) {
        events->leaders_seen = metrics->election_ms.count;
        events->elected_ms = events->turn_ms;
        events->awaits_heartbeat = true;
    }
    if (events->awaits_heartbeat || events->quorum_lost) {
        if (serves && confirmed_ms > events->progress_ms) {
            note_resumed(events);
        }
    } else {
        events->progress_ms =
            metrics->commits != events->commits ? events->turn_ms : MAX(events->progress_ms, confirmed_ms);
    }
    events->commits = metrics->commits;
    if (events->has_served && !serves && !events->quorum_lost &&
        outlasts_election(events, MAX(events->progress_ms, events->woke_ms))) {
        events->quorum_lost = true;
        note(events, "quorumLost", events->progress_ms, json_object());
    }
}

static struct member_record follow_member(struct events *events, struct member_record was,
                                          const struct peer_view *peer)
{
    uint64_t now_ms = events->turn_ms;
    if (!member_is_heard(events->monitor->cluster, peer)) {
        if (was.condition == NEVER_HEARD || was.condition == UNREACHABLE) {
            return was;
        }
        note_member(events, "memberUnreachable", peer->linked ? peer->heard_ms : now_ms, was.id);
        return (struct member_record){was.id, UNREACHABLE, now_ms};
    }
    if (was.condition == NEVER_HEARD || was.condition == UNREACHABLE) {
        note_member(events, was.condition == UNREACHABLE ? "memberBack" : "memberHeard", now_ms, was.id);
        return (struct member_record){was.id, ANSWERING, now_ms};
    }
    if (peer->status.version < VERSION_2 || peer->status.phase != PHASE_MEMBER ||
        peer->status.role != ROLE_LOOKING) {
        if (was.condition == WITHOUT_QUORUM) {
            note_member(events, "memberQuorumBack", now_ms, was.id);
        }
        return (struct member_record){was.id, ANSWERING, now_ms};
    }
    if (was.condition == LOOKING && outlasts_election(events, was.since_ms)) {
        note_member(events, "memberQuorumLost", was.since_ms, was.id);
        return (struct member_record){was.id, WITHOUT_QUORUM, was.since_ms};
    }
    return was.condition == ANSWERING ? (struct member_record){was.id, LOOKING, now_ms} : was;
}

/* Removes the member's record from those of the last check. */
static struct member_record take_record(struct events *events, uint64_t id)
{
    for (size_t i = 0; i < events->member_count; i++) {
        struct member_record record = events->members[i];
        if (record.id == id) {
            events->members[i] = events->members[--events->member_count];
            return record;
        }
    }
    note_member(events, "memberAdded", events->turn_ms, id);
    return (struct member_record){id, NEVER_HEARD, events->turn_ms};
}

static void follow_members(struct events *events)
{
    struct cluster_view view;
    cluster_view(events->monitor->cluster, &view);
    struct member_record records[CONFIGURATION_MAX];
    for (size_t i = 0; i < view.peer_count; i++) {
        records[i] = take_record(events, view.peers[i].member.id);
        if (records[i].id != cluster_options(events->monitor->cluster)->server_id) {
            records[i] = follow_member(events, records[i], &view.peers[i]);
        }
    }
    for (size_t i = 0; i < events->member_count; i++) {
        note_member(events, "memberRemoved", events->turn_ms, events->members[i].id);
    }
    events->member_count = view.peer_count;
    memcpy(events->members, records, view.peer_count * sizeof *records);
}

static void on_turn(uv_prepare_t *turn)
{
    struct events *events = turn->data;
    uint64_t now_ms = cluster_now_ms(events->monitor->cluster);
    if (events->has_served && now_ms - events->turn_ms > STALL_MS) {
        note(events, "stalled", events->turn_ms,
             to_json("{so}", "pauseMs", to_json_count(now_ms - events->turn_ms)));
        events->woke_ms = now_ms;
        /* Our own loop stalled, so give the other members time to be heard before judging them. */
        events->members_due_ms = now_ms + STALL_MS;
    }
    events->turn_ms = now_ms;
    if (now_ms >= events->members_due_ms) {
        events->members_due_ms = now_ms + MEMBER_CHECK_MS;
        follow_members(events);
    }
    follow_quorum(events);
}

struct events *events_new(uv_loop_t *loop, const struct monitor *monitor)
{
    struct events *events = MUST_NEW(struct events, .monitor = monitor, .log = json_array(),
                                     .turn_ms = cluster_now_ms(monitor->cluster));
    note(events, "started", events->turn_ms, json_object());
    uv_prepare_init(loop, &events->turn);
    events->turn.data = events;
    uv_prepare_start(&events->turn, on_turn);
    return events;
}

static void on_closed(uv_handle_t *turn)
{
    free(turn->data);
}

void events_close(struct events *events)
{
    json_decref(events->log);
    uv_close((uv_handle_t *)&events->turn, on_closed);
}

json_t *events_report(const struct events *events)
{
    return json_copy(events->log);
}
