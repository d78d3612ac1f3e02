#include "raft/translate.h"

#include <inttypes.h>
#include <stdio.h>

_Static_assert((int)ENTRY_COMMAND == RAFT_COMMAND && (int)ENTRY_NO_OP == RAFT_BARRIER &&
                   (int)ENTRY_CONFIGURATION == RAFT_CHANGE,
               "entry types are passed to libraft as they are");

/* The newest forms of libraft's messages, in which a vote result tells whether it answers a pre-vote. */
enum { VOTE_VERSION = 2, APPEND_RESULT_VERSION = 2 };

struct raft_configuration translate_configuration(const struct configuration *configuration)
{
    struct raft_configuration theirs;
    raft_configuration_init(&theirs);
    CONFIGURATION_EACH (member, configuration) {
        char address[24]; /* They must differ. */
        (void)snprintf(address, sizeof address, "%" PRIu64, member->id);
        int rc = raft_configuration_add(&theirs, raft_id_of(member->id), address,
                                        member->votes ? RAFT_VOTER : RAFT_STANDBY);
        ASSERT(rc == 0);
    }
    return theirs;
}

struct raft_snapshot_metadata translate_snapshot(const struct snapshot_metadata *snapshot)
{
    return (struct raft_snapshot_metadata){snapshot->index, snapshot->term,
                                           translate_configuration(&snapshot->in_force.configuration),
                                           snapshot->in_force.index};
}

struct raft_entry translate_entry(uint64_t term, uint8_t type, const struct configuration *configuration)
{
    struct raft_entry entry = {.term = term, .type = type};
    if (configuration) {
        struct raft_configuration theirs = translate_configuration(configuration);
        int rc = raft_configuration_encode(&theirs, &entry.buf);
        ASSERT(rc == 0);
        raft_configuration_close(&theirs);
    }
    return entry;
}

struct raft_message translate_received(const struct message *message)
{
    uint64_t term = message->term;
    const struct vote_request *vote = &message->vote;
    switch (message->type) {
    case MESSAGE_VOTE:
        return (struct raft_message){RAFT_REQUEST_VOTE,
                                     .request_vote = {VOTE_VERSION, term, .last_log_index = vote->last.index,
                                                      vote->last.term, vote->forced, vote->pre_vote}};
    case MESSAGE_VOTE_RESULT:
        return (struct raft_message){RAFT_REQUEST_VOTE_RESULT,
                                     .request_vote_result = {VOTE_VERSION, term,
                                                             !message->vote_result.refused,
                                                             .pre_vote = message->vote_result.pre_vote}};
    case MESSAGE_TIMEOUT_NOW:
        return (struct raft_message){
            RAFT_TIMEOUT_NOW,
            .timeout_now = {.term = term, message->timeout_now.index, message->timeout_now.term}};
    default: {
        /* Replication finds each follower's place, so to libraft a refusal is only a sign of life. */
        uint64_t stored = message->append_result.refused ? 0 : message->append_result.index;
        return (struct raft_message){
            RAFT_APPEND_ENTRIES_RESULT,
            .append_entries_result = {APPEND_RESULT_VERSION, term, .last_log_index = stored}};
    }
    }
}

bool translate_to_send(const struct raft_message *sent, struct message *message)
{
    const struct raft_append_entries_result *append = &sent->append_entries_result;
    const struct raft_request_vote *vote = &sent->request_vote;
    const struct raft_request_vote_result *result = &sent->request_vote_result;
    const struct raft_timeout_now *order = &sent->timeout_now;
    switch (sent->type) {
    case RAFT_APPEND_ENTRIES_RESULT:
        *message = (struct message){MESSAGE_APPEND_RESULT, append->term,
                                    .append_result = {append->rejected > 0, .index = append->last_log_index}};
        return true;
    case RAFT_REQUEST_VOTE:
        *message = (struct message){
            MESSAGE_VOTE, vote->term,
            .vote = {{vote->last_log_index, vote->last_log_term}, vote->pre_vote, vote->disrupt_leader}};
        return true;
    case RAFT_REQUEST_VOTE_RESULT:
        *message = (struct message){MESSAGE_VOTE_RESULT, result->term,
                                    .vote_result = {result->pre_vote, !result->vote_granted}};
        return true;
    case RAFT_TIMEOUT_NOW:
        *message = (struct message){MESSAGE_TIMEOUT_NOW, order->term,
                                    .timeout_now = {order->last_log_index, order->last_log_term}};
        return true;
    default:
        return false;
    }
}
