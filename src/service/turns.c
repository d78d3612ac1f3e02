/* That a holder has stopped is true from when it says so, whether or not its delete ever commits. And the
 * order of the queue was committed when the tickets were made. So a release need not wait for the log:
 *
 *     holder H      H's server                        the next's server              next, N
 *     release ───▶  proposes the delete
 *                   waits for H's earlier writes
 *                   note: N's ticket, our zxid ─────▶ waits for that zxid
 *                                                     NodeCreated ───────────────▶
 *                                                     proposes TAKE_TURN first  ◀── any write
 *
 * The two waits let N read all that H wrote or read. TAKE_TURN deletes the tickets ahead of N's, so that no
 * write of N's comes before those are gone, even if H's delete is lost. A note is only a hint: if it is lost,
 * the commit of the delete passes the turn. */
#include "service/turns.h"

#include "state/multi.h"
#include "state/turns.h"
#include "wire/path.h"
#include "wire/turn.h"

#include <stdlib.h>

enum { NOTES_BYTES_MAX = 1024 * 1024, VERSION_WAIT_MS = 1000 };
/* With this many places waiting, the lock keeps moving while releases and new tickets gather into one
 * commit, which leaves the processors to the hand-overs. A queue counts as long for a moment after a release.
 */
enum { LONG_QUEUE = 16, LONG_FOR_MS = 20 };

/* A place in a queue that has the turn, and whose session's client is or was on this server. */
struct held {
    struct table_link link;
    struct table_link untaken_link; /* by its session */
    bool is_early;                  /* it is not the first in the state yet */
    bool is_untaken;                /* and no TAKE_TURN has been proposed */
    int64_t czxid, session_id;
    uint64_t waited_ms, since_ms;
    size_t path_bytes;
    uint8_t path[]; /* of one of its tickets */
};

/* A ticket that is also known by its mark, for as long as its place is whole. */
struct marked {
    struct table_link link; /* by the path up to the mark's end */
    int64_t czxid;
    size_t path_bytes;
    uint8_t path[];
};

struct turns {
    struct service_context *context;
    struct tracker *tracker;
    struct watches *watches;
    bool used; /* until then nobody watches a turn, and tickets are like any other nodes */
    uint64_t version_asked_ms;
    struct table held, untaken, marked;
    struct buf newest;                       /* the path of the ticket that was made last */
    struct buf notes;                        /* that wait for their zxids, each with its length */
    uint64_t long_queue_hash, long_until_ms; /* of the lock whose queue was last found long */
    struct buf path;                         /* of the event being sent */
};

struct turns *turns_new(struct service_context *context, struct tracker *tracker, struct watches *watches)
{
    return MUST_NEW(struct turns, context, tracker, .watches = watches);
}

static const struct state *state_of(const struct turns *turns)
{
    return cluster_state(turns->context->cluster);
}

static bool are_active(const struct turns *turns)
{
    return cluster_version(turns->context->cluster) >= VERSION_2;
}

static struct held *find_held(const struct turns *turns, struct slice ticket, int64_t czxid)
{
    for (struct table_link *link = table_first(&turns->held, table_hash_number((uint64_t)czxid)); link;
         link = table_next(link)) {
        struct held *held = CONTAINER_OF(link, struct held, link);
        if (held->czxid == czxid &&
            slice_equal(wire_path_parent(slice_of(held->path, held->path_bytes)), wire_path_parent(ticket))) {
            return held;
        }
    }
    return NULL;
}

static struct held *add_held(struct turns *turns, struct slice path, const struct state_ticket *ticket)
{
    int64_t wall_ms = cluster_wall_clock_ms(turns->context->cluster);
    struct held *held = must_alloc(sizeof *held + path.len);
    *held = (struct held){.czxid = ticket->stat.czxid,
                          .session_id = ticket->stat.ephemeral_owner,
                          .waited_ms = (uint64_t)(wall_ms - MIN(wall_ms, ticket->stat.ctime_ms)),
                          .since_ms = turns->context->now_ms,
                          .path_bytes = path.len};
    memcpy(held->path, path.data, path.len);
    table_insert(&turns->held, &held->link, table_hash_number((uint64_t)held->czxid));
    return held;
}

static void need_not_take(struct turns *turns, struct held *held)
{
    if (held->is_untaken) {
        table_remove(&turns->untaken, &held->untaken_link);
        held->is_untaken = false;
    }
}

static void remove_held(struct turns *turns, struct held *held)
{
    need_not_take(turns, held);
    table_remove(&turns->held, &held->link);
    free(held);
}

void turns_forget(struct turns *turns)
{
    TABLE_EACH (link, &turns->held) {
        remove_held(turns, CONTAINER_OF(link, struct held, link));
    }
    TABLE_EACH (link, &turns->marked) {
        table_remove(&turns->marked, link);
        free(CONTAINER_OF(link, struct marked, link));
    }
    buf_free(&turns->newest);
    buf_free(&turns->notes);
}

void turns_free(struct turns *turns)
{
    turns_forget(turns);
    table_free(&turns->held);
    table_free(&turns->untaken);
    table_free(&turns->marked);
    buf_free(&turns->path);
    free(turns);
}

static bool has_turn(const struct turns *turns, struct slice path, const struct state_ticket *ticket)
{
    const struct held *held = ticket->is_first ? NULL : find_held(turns, path, ticket->stat.czxid);
    return !ticket->is_held_up && (ticket->is_first || (held && held->is_early));
}

/* Marks. A client does not know its ticket's number until the create is answered. By the mark it can ask for
 * its turn right behind the create, and watch all nodes of the place at once. */

/* Null if the last name is too short to have a mark. */
static struct slice up_to_mark(struct slice path)
{
    size_t name_bytes = wire_path_name(path).len;
    return name_bytes < LOCK_MARK_BYTES ? SLICE_NULL
                                        : slice_of(path.data, path.len - name_bytes + LOCK_MARK_BYTES);
}

static struct marked *find_marked(const struct turns *turns, struct slice mark)
{
    struct table_link *link = mark.data ? table_first(&turns->marked, table_hash_bytes(mark)) : NULL;
    for (; link; link = table_next(link)) {
        struct marked *marked = CONTAINER_OF(link, struct marked, link);
        if (slice_equal(up_to_mark(slice_of(marked->path, marked->path_bytes)), mark)) {
            return marked;
        }
    }
    return NULL;
}

/* The ticket that `path` stands for, which is itself unless it ends in a known mark. A mark becomes known
 * only right after the write that made its tickets, since any later one may have deleted some of them. */
static struct slice ticket_named(struct turns *turns, struct slice path)
{
    struct slice name = wire_path_name(path), newest = buf_slice(&turns->newest);
    if (name.len != LOCK_MARK_BYTES || !lock_has_mark(name) || turn_name_is_ticket(name)) {
        return path;
    }
    struct marked *marked = find_marked(turns, path);
    struct state_ticket ticket;
    if (!marked && slice_equal(up_to_mark(newest), path) &&
        state_find_ticket(state_of(turns), newest, &ticket) &&
        ticket.stat.czxid == state_zxid(state_of(turns))) {
        marked = must_alloc(sizeof *marked + newest.len);
        *marked = (struct marked){.czxid = ticket.stat.czxid, .path_bytes = newest.len};
        memcpy(marked->path, newest.data, newest.len);
        table_insert(&turns->marked, &marked->link, table_hash_bytes(path));
    }
    return marked ? slice_of(marked->path, marked->path_bytes) : path;
}

/* Events. */

struct telling {
    struct turns *turns;
    enum wire_event type;
    const char *suffix;
    const struct acl *parent_acl;
};

static void tell(void *arg, struct slice ticket)
{
    const struct telling *telling = arg;
    struct buf *path = &telling->turns->path;
    path->len = 0;
    buf_put_slice(path, ticket);
    buf_put_slice(path, slice_of_text(telling->suffix));
    watches_notify_path(telling->turns->watches,
                        &(struct state_change){telling->type, buf_slice(path), .acl = telling->parent_acl});
}

static void tell_one_turn(void *telling, struct slice path)
{
    struct turns *turns = ((struct telling *)telling)->turns;
    const struct marked *marked = find_marked(turns, up_to_mark(path));
    if (marked && slice_equal(slice_of(marked->path, marked->path_bytes), path)) {
        tell(telling, up_to_mark(path));
    }
    tell(telling, path);
}

static void tell_turn(struct turns *turns, const struct state_ticket *ticket)
{
    state_each_of_place(ticket, tell_one_turn,
                        &(struct telling){turns, WIRE_NODE_CREATED, TURN_SUFFIX, ticket->parent_acl});
}

/* A waiter too hears that its ticket has gone, or it would wait for ever. */
static void tell_gone(struct turns *turns, struct slice path, const struct acl *parent_acl)
{
    tell(&(struct telling){turns, WIRE_NODE_DELETED, TURN_SUFFIX, parent_acl}, path);
    tell(&(struct telling){turns, WIRE_NODE_DELETED, QUEUED_SUFFIX, parent_acl}, path);
}

void turns_note_change(struct turns *turns, const struct state_change *change)
{
    if (turns->used && change->ticket_czxid != 0 && change->type == WIRE_NODE_CREATED) {
        turns->newest.len = 0;
        buf_put_slice(&turns->newest, change->path);
    } else if (turns->used && change->ticket_czxid != 0 && change->type == WIRE_NODE_DELETED) {
        tell_gone(turns, change->path, change->parent_acl);
        struct marked *marked = find_marked(turns, up_to_mark(change->path));
        if (marked && marked->czxid == change->ticket_czxid) {
            tell_gone(turns, up_to_mark(change->path), change->parent_acl);
            table_remove(&turns->marked, &marked->link);
            free(marked);
        }
        struct held *held = find_held(turns, change->path, change->ticket_czxid);
        if (held) {
            remove_held(turns, held);
        }
    }
}

void turns_note_turn(struct turns *turns, struct slice path)
{
    struct state_ticket ticket;
    if (!turns->used || !state_find_ticket(state_of(turns), path, &ticket)) {
        return;
    }
    struct held *held = find_held(turns, path, ticket.stat.czxid);
    if (held && held->is_early) {
        held->is_early = false;
        need_not_take(turns, held);
        return;
    }
    if (held == NULL && tracker_find(turns->tracker, ticket.stat.ephemeral_owner)) {
        (void)add_held(turns, path, &ticket);
    }
    tell_turn(turns, &ticket);
}

/* Notes. */

static void give_early(struct turns *turns, struct slice path, int64_t czxid)
{
    struct state_ticket ticket;
    if (!state_find_ticket(state_of(turns), path, &ticket) || ticket.stat.czxid != czxid || ticket.is_first ||
        !ticket.is_regular || find_held(turns, path, czxid) ||
        !tracker_find(turns->tracker, ticket.stat.ephemeral_owner)) {
        return;
    }
    struct held *held = add_held(turns, path, &ticket);
    held->is_early = held->is_untaken = true;
    table_insert(&turns->untaken, &held->untaken_link, table_hash_number((uint64_t)held->session_id));
    turns->context->metrics.turns_given_early++;
    tell_turn(turns, &ticket);
}

void turns_hear_note(struct turns *turns, struct slice note)
{
    if (turns->used && turns->notes.len < NOTES_BYTES_MAX) {
        buf_put_sized(&turns->notes, note);
    }
}

void turns_run(struct turns *turns)
{
    struct buf later = {0};
    for (struct reader notes = reader_of(buf_slice(&turns->notes)); notes.left > 0;) {
        struct slice note = reader_sized(&notes);
        struct reader in = reader_of(note);
        int64_t zxid = reader_i64(&in);
        int64_t czxid = reader_i64(&in);
        if (zxid > state_zxid(state_of(turns))) {
            buf_put_sized(&later, note);
        } else {
            give_early(turns, reader_rest(&in), czxid);
        }
    }
    buf_free(&turns->notes);
    turns->notes = later;
}

static void count_release(struct turns *turns, struct slice path, const struct state_ticket *ticket)
{
    struct service_context *context = turns->context;
    const struct held *held = find_held(turns, path, ticket->stat.czxid);
    if (held) {
        histogram_add(&context->metrics.turn_wait_ms, held->waited_ms, 1);
        histogram_add(&context->metrics.turn_hold_ms, context->now_ms - held->since_ms, 1);
    }
}

bool turns_release(struct turns *turns, struct slice path)
{
    struct cluster *cluster = turns->context->cluster;
    struct slice ticket_path = turn_ticket_of(path, TURN_SUFFIX);
    struct state_ticket ticket;
    /* A waiter that gives up knows nothing of those ahead of it. */
    if (!state_find_ticket(state_of(turns), ticket_path, &ticket) || !has_turn(turns, ticket_path, &ticket)) {
        return false;
    }
    count_release(turns, ticket_path, &ticket);
    struct buf next = {0}, note = {0};
    bool may_wait = false;
    if (cluster_unfinished_write(cluster) == 0 && state_next_place(&ticket, &next)) {
        buf_put_i64(&note, state_zxid(state_of(turns)));
        buf_put_i64(&note, ticket.stat.czxid);
        buf_put_slice(&note, buf_slice(&next));
        may_wait = state_has_places_behind(&ticket, LONG_QUEUE);
        if (tracker_find(turns->tracker, ticket.stat.ephemeral_owner)) {
            turns_hear_note(turns, buf_slice(&note));
        } else {
            cluster_send_turn_note(cluster, state_find_session(state_of(turns), ticket.stat.ephemeral_owner),
                                   buf_slice(&note));
        }
    }
    if (may_wait) {
        turns->long_queue_hash = table_hash_bytes(wire_path_parent(ticket_path));
        turns->long_until_ms = turns->context->now_ms + LONG_FOR_MS;
    }
    buf_free(&note);
    buf_free(&next);
    return may_wait;
}

bool turns_joins_long_queue(const struct turns *turns, const struct request *request)
{
    if (turns->context->now_ms >= turns->long_until_ms) {
        return false;
    }
    struct reader in = reader_of(request->body);
    struct wire_request first = {0};
    if (request->opcode == WIRE_MULTI) {
        (void)multi_next_part(&in, WIRE_MULTI, &first);
    } else {
        wire_read_request(&in, request->opcode, &first);
    }
    return first.flags == WIRE_EPHEMERAL_SEQUENTIAL && first.path.len > 0 &&
           table_hash_bytes(wire_path_parent(first.path)) == turns->long_queue_hash;
}

/* Requests. */

void turns_before_write(struct turns *turns, const struct state_caller *caller)
{
    struct table_link *link =
        turns->untaken.count > 0
            ? table_first(&turns->untaken, table_hash_number((uint64_t)caller->session_id))
            : NULL;
    while (link) {
        struct held *held = CONTAINER_OF(link, struct held, untaken_link);
        link = table_next(link);
        struct buf body = {0};
        buf_put_i64(&body, held->czxid);
        buf_put(&body, held->path, held->path_bytes);
        cluster_propose(
            turns->context->cluster,
            &(struct client_command){COMMAND_TAKE_TURN, .body = buf_slice(&body), .may_wait = true});
        buf_free(&body);
        need_not_take(turns, held);
    }
}

static struct slice ticket_of_either(struct slice path)
{
    struct slice ticket = turn_ticket_of(path, TURN_SUFFIX);
    return ticket.data ? ticket : turn_ticket_of(path, QUEUED_SUFFIX);
}

bool turns_are_awaited(struct turns *turns, struct slice path)
{
    struct state_ticket ticket;
    return !are_active(turns) && state_find_ticket(state_of(turns), ticket_of_either(path), &ticket) &&
           context_awaits_version(turns->context, &turns->version_asked_ms, VERSION_WAIT_MS);
}

enum wire_error turns_exists(struct turns *turns, const struct state_caller *caller, struct slice path,
                             struct wire_stat *stat)
{
    struct slice ticket_path = ticket_named(turns, ticket_of_either(path));
    struct state_ticket ticket;
    if (!are_active(turns) || !state_find_ticket(state_of(turns), ticket_path, &ticket)) {
        return WIRE_NO_NODE;
    }
    turns->used = true;
    *stat = ticket.stat;
    if (!acl_allows(ticket.parent_acl, turns->context->rules, caller->identities, WIRE_PERM_READ)) {
        return WIRE_NO_AUTH;
    }
    if (turn_ticket_of(path, QUEUED_SUFFIX).data) {
        return ticket.is_regular ? WIRE_OK : WIRE_NO_NODE;
    }
    if (!has_turn(turns, ticket_path, &ticket)) {
        return WIRE_NO_NODE;
    }
    if (stat->ephemeral_owner == caller->session_id && !find_held(turns, ticket_path, stat->czxid)) {
        (void)add_held(turns, ticket_path, &ticket);
    }
    return WIRE_OK;
}

int64_t turns_ticket_czxid(const struct turns *turns, struct slice path, int64_t session_id)
{
    struct state_ticket ticket;
    bool found =
        are_active(turns) && state_find_ticket(state_of(turns), turn_ticket_of(path, TURN_SUFFIX), &ticket);
    return found && (session_id == 0 || ticket.stat.ephemeral_owner == session_id) ? ticket.stat.czxid : 0;
}

bool turns_have_passed(const struct turns *turns, struct slice path, int64_t czxid)
{
    return state_queue_has_passed(state_of(turns), wire_path_parent(turn_ticket_of(path, TURN_SUFFIX)),
                                  czxid);
}
