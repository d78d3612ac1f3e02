/* The super user's orders. A server answers one as soon as it has begun, so each command then looks on until
 * it is done. */
#include "shell/manage.h"
#include "shell/reply.h"
#include "shell/verbs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LOOK_MS = 50, DRAIN_RATE_DEFAULT = 500, HEX_DIGITS_MAX = 16 };

/* In hex, as everything shows it; or in decimal, as some clients log it, which is then too long for hex. */
static bool take_session_id(struct call *call, uint64_t *id)
{
    const char *text = call->operands[0];
    bool is_decimal = strlen(text) > HEX_DIGITS_MAX && strspn(text, "0123456789") == strlen(text);
    char *end;
    errno = 0;
    *id = strtoull(text, &end, is_decimal ? 10 : 16);
    return (isxdigit((unsigned char)*text) && !*end && errno == 0 && *id != 0) ||
           reply_refuse(call, "A session's id is in hex, as `sessions` shows it, and \"%s\" is none", text);
}

static bool stop_looking(struct call *call)
{
    return reply_refuse(call, "Interrupted. The servers go on with it.");
}

bool verb_evict(struct call *call)
{
    struct manage_request look = {MANAGE_SESSIONS, .is_brief = true};
    struct manage_reply reply;
    if (!take_session_id(call, &look.target) ||
        !manage_ask(call, (struct manage_request){MANAGE_EVICT, .target = look.target}, &reply) ||
        !manage_ask(call, look, &reply)) {
        return false;
    }
    struct reader rows = reader_of(reply.rows);
    uint64_t left_ms = session_row_read(&rows).expires_in_ms;
    if (left_ms != 0) {
        reply_note(call,
                   "Its client is cut off. It keeps its nodes and locks for %" PRIu64
                   " s more, since it may count on them until then.",
                   (left_ms + 999) / 1000);
    }
    while (reply.rows.len + reply.hidden > 0 && !call_flag(call, "no-wait")) {
        if (!(manage_pause(call, LOOK_MS) || stop_looking(call)) || !manage_ask(call, look, &reply)) {
            return false;
        }
    }
    bool has_ended = reply.rows.len + reply.hidden == 0;
    reply_text(call, "Session 0x%" PRIx64 " %s\n", look.target, has_ended ? "has ended" : "is evicted");
    reply_field(call, "session", output_json_hex((int64_t)look.target));
    reply_field(call, "ended", json_boolean(has_ended));
    return true;
}

static bool give_order(struct call *call, enum manage_kind kind, int64_t amount, uint64_t *id,
                       struct manage_reply *reply)
{
    int64_t number = 0;
    bool ok = call_number(call, "The server's id", call->operands[0], 0, INT64_MAX, &number);
    *id = (uint64_t)number;
    return ok && manage_ask(call, (struct manage_request){kind, *id, .amount = (uint32_t)amount}, reply);
}

static bool look_again(struct call *call, struct manage_reply *reply)
{
    return (manage_pause(call, LOOK_MS) || stop_looking(call)) &&
           manage_ask(call, (struct manage_request){.kind = MANAGE_MEMBERS}, reply);
}

static bool find_leader(const struct manage_reply *reply, uint64_t *id)
{
    for (struct reader in = reader_of(reply->members); in.left > 0;) {
        struct member_row member = member_row_read(&in);
        if (member.leads) {
            *id = member.id;
            return true;
        }
    }
    return false;
}

bool verb_leader(struct call *call)
{
    const char *wanted = call->operands[0];
    struct manage_reply reply;
    uint64_t id = 0, leader;
    if (wanted ? !give_order(call, MANAGE_LEAD, 0, &id, &reply)
               : !manage_ask(call, (struct manage_request){.kind = MANAGE_MEMBERS}, &reply)) {
        return false;
    }
    for (pdk_deadline until = call_deadline(call);
         !find_leader(&reply, &leader) || (wanted && leader != id);) {
        if (pdk_after_ms(0) >= until) {
            return wanted
                       ? reply_refuse_as(call, PDK_TIMEOUT,
                                         "Server %" PRIu64 " has not taken over; the leader's log says why",
                                         id)
                       : reply_refuse_as(call, PDK_TIMEOUT, "No server leads");
        }
        if (!look_again(call, &reply)) {
            return false;
        }
    }
    reply_text(call, "Server %" PRIu64 " leads\n", leader);
    reply_field(call, "leader", json_integer((json_int_t)leader));
    return true;
}

static void warn_if_needed_for_quorum(struct call *call, const struct manage_reply *reply, uint64_t id)
{
    size_t voters = 0, others = 0;
    for (struct reader in = reader_of(reply->members); in.left > 0;) {
        struct member_row member = member_row_read(&in);
        voters += member.votes;
        others += member.votes && member.is_heard && member.id != id;
    }
    if (2 * others <= voters) {
        reply_note(call, "Do not stop server %" PRIu64 " now: without its vote, the ensemble has no quorum.",
                   id);
    }
    reply_field(call, "neededForQuorum", json_boolean(2 * others <= voters));
}

static const char *why_not_drained(const struct member_row *member)
{
    return !member->is_heard                  ? "it no longer answers"
           : member->drain == DRAIN_NONE      ? "the drain was undone, or it has restarted"
           : member->drain == DRAIN_SUSPENDED ? "no other server takes clients now. It goes on once one does"
           : member->leads                    ? "it still leads, since no other voter can. It goes on trying"
                                              : "it has stopped closing clients";
}

bool verb_drain(struct call *call)
{
    int64_t rate = DRAIN_RATE_DEFAULT;
    struct manage_reply reply;
    struct member_row member = {0};
    uint64_t id;
    if (!call_number(call, "The rate", call_flag(call, "rate"), 1, 1000000, &rate) ||
        !give_order(call, MANAGE_DRAIN, rate, &id, &reply)) {
        return false;
    }
    /* It has as long as a request does for each step of progress. */
    pdk_deadline until = 0;
    for (uint32_t fewest = UINT32_MAX; manage_reply_member(&reply, id, &member) &&
                                       member.drain != DRAIN_DONE && !call_flag(call, "no-wait");) {
        until = member.clients < fewest ? call_deadline(call) : until;
        fewest = MIN(fewest, member.clients);
        if (pdk_after_ms(0) >= until) {
            return reply_refuse_as(call, PDK_TIMEOUT, "Server %" PRIu64 " is not drained: %s", id,
                                   why_not_drained(&member));
        }
        if (!look_again(call, &reply)) {
            return false;
        }
    }
    bool is_done = member.id == id && member.drain == DRAIN_DONE;
    reply_text(call, "Server %" PRIu64 " is %s\n", id, is_done ? "drained" : "being drained");
    reply_field(call, "server", json_integer((json_int_t)id));
    reply_field(call, "drained", json_boolean(is_done));
    warn_if_needed_for_quorum(call, &reply, id);
    return true;
}

/* It waits until this server has heard, so that an order that follows is judged by the news. */
bool verb_undrain(struct call *call)
{
    struct manage_reply reply;
    struct member_row member;
    uint64_t id;
    bool ok = give_order(call, MANAGE_UNDRAIN, 0, &id, &reply);
    for (pdk_deadline until = call_deadline(call); ok && manage_reply_member(&reply, id, &member) &&
                                                   member.drain != DRAIN_NONE && pdk_after_ms(0) < until;) {
        ok = look_again(call, &reply);
    }
    if (ok) {
        reply_text(call, "Server %" PRIu64 " takes clients\n", id);
        reply_field(call, "server", json_integer((json_int_t)id));
        reply_field(call, "drained", json_false());
    }
    return ok;
}
