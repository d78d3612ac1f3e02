/* Each test stages one fault of libraft twice: bare, to show that it is real, and through its workaround.
 * If a bare half ever fails, the library has changed and the workaround needs another look. */
#include "raft/workarounds.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A membership is spelled one letter a server, from id 1 on: v votes, s is a standby. */
static struct raft_configuration membership(const char *roles)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (size_t i = 0; roles[i]; i++) {
        char address[] = {(char)('1' + i), '\0'};
        int role = roles[i] == 'v' ? RAFT_VOTER : RAFT_STANDBY;
        assert_int_equal(raft_configuration_add(&configuration, i + 1, address, role), 0);
    }
    return configuration;
}

struct server {
    struct raft core;
    struct raft_update update;
    raft_time now;
    void *payloads[8];
    size_t payload_count;
};

static struct raft_entry command(raft_term term)
{
    return (struct raft_entry){.term = term, .type = RAFT_COMMAND};
}

static struct raft_entry change(struct server *server, raft_term term, const char *roles)
{
    struct raft_entry entry = {.term = term, .type = RAFT_CHANGE};
    struct raft_configuration configuration = membership(roles);
    assert_int_equal(raft_configuration_encode(&configuration, &entry.buf), 0);
    raft_configuration_close(&configuration);
    server->payloads[server->payload_count++] = entry.buf.base;
    return entry;
}

static int step(struct server *server, struct raft_event event)
{
    event.time = server->now;
    return raft_step(&server->core, &event, &server->update);
}

/* The start of server 1 from a snapshot at index 10 of term 1. */
static struct raft_event start_event(struct server *server, struct raft_snapshot_metadata *metadata,
                                     const char *roles, raft_term term)
{
    *server = (struct server){0};
    assert_int_equal(raft_init(&server->core, NULL, NULL, 1, "1"), 0);
    server->core.tracer = NULL;
    raft_set_pre_vote(&server->core, true);
    *metadata = (struct raft_snapshot_metadata){10, 1, membership(roles), 1};
    return (struct raft_event){.type = RAFT_START,
                               .start = {.term = term, .metadata = metadata, .start_index = 11}};
}

static void start(struct server *server, const char *roles, raft_term term)
{
    struct raft_snapshot_metadata metadata;
    assert_int_equal(step(server, start_event(server, &metadata, roles, term)), 0);
}

static void stop(struct server *server)
{
    raft_close(&server->core, NULL);
    while (server->payload_count > 0) {
        raft_free(server->payloads[--server->payload_count]);
    }
}

static struct raft_event received(struct raft_message *message, raft_id from)
{
    message->server_id = from;
    message->server_address = "-";
    return (struct raft_event){.type = RAFT_RECEIVE, .receive = {message}};
}

static void receive(struct server *server, raft_id from, struct raft_message message)
{
    assert_int_equal(step(server, received(&message, from)), 0);
}

static void append(struct server *server, struct raft_append_entries message)
{
    void *batch = message.n_entries ? raft_malloc(1) : NULL;
    for (unsigned i = 0; i < message.n_entries; i++) {
        message.entries[i].batch = batch;
    }
    receive(server, 2, (struct raft_message){RAFT_APPEND_ENTRIES, .append_entries = message});
    if (server->update.flags & RAFT_UPDATE_ENTRIES) {
        raft_free(batch);
    }
}

static struct raft_append_entries after(raft_term term, raft_index index, raft_term index_term,
                                        struct raft_entry *entries, unsigned count)
{
    return (struct raft_append_entries){.term = term,
                                        .prev_log_index = index,
                                        .prev_log_term = index_term,
                                        .entries = entries,
                                        .n_entries = count};
}

static struct raft_message *sent(struct server *server, enum raft_message_type type)
{
    for (unsigned i = 0; i < server->update.messages.n; i++) {
        if (server->update.messages.batch[i].type == type) {
            return &server->update.messages.batch[i];
        }
    }
    return NULL;
}

static struct raft_message vote_request(raft_term term, bool pre_vote)
{
    return (struct raft_message){RAFT_REQUEST_VOTE, .request_vote = {.version = 2,
                                                                     .term = term,
                                                                     .candidate_id = 3,
                                                                     .last_log_index = 10,
                                                                     .last_log_term = 1,
                                                                     .pre_vote = pre_vote}};
}

static struct raft_message vote_result(raft_term term, bool pre_vote)
{
    return (struct raft_message){
        RAFT_REQUEST_VOTE_RESULT,
        .request_vote_result = {.version = 2, .term = term, .vote_granted = true, .pre_vote = pre_vote}};
}

static bool granted(struct server *server)
{
    return sent(server, RAFT_REQUEST_VOTE_RESULT)->request_vote_result.vote_granted;
}

static void elect_in_term_2(struct server *server)
{
    start(server, "vvv", 1);
    server->now += 10000;
    assert_int_equal(step(server, (struct raft_event){.type = RAFT_TIMEOUT}), 0);
    receive(server, 2, vote_result(2, true));
    receive(server, 2, vote_result(2, false));
    assert_int_equal(raft_state(&server->core), RAFT_LEADER);
}

static void a_sole_voter_leads_in_a_new_term(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        struct raft_snapshot_metadata metadata;
        struct raft_event event = start_event(&server, &metadata, "vs", 5);
        if (worked_around) {
            workaround_new_term_for_sole_voter(&event, 1, true);
        }
        assert_int_equal(step(&server, event), 0);
        assert_int_equal(raft_state(&server.core), RAFT_LEADER);
        assert_int_equal(raft_current_term(&server.core), worked_around ? 6 : 5);
        stop(&server);
    }
}

static void entries_that_the_snapshot_covers_are_not_appended_again(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "vvv", 1);
        struct raft_entry entries[] = {command(1), command(1)};
        struct raft_append_entries message = after(1, 0, 0, entries, 2);
        if (worked_around) {
            workaround_skip_entries_in_snapshot(&server.core, &message);
        }
        append(&server, message);
        assert_int_equal(raft_last_index(&server.core), worked_around ? 10 : 12);
        stop(&server);
    }
}

/* The library's answer holds what was on the stack. This stands in for it, to show what a leader does. */
static void an_answer_to_a_stale_append_commits_nothing(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server leader;
        elect_in_term_2(&leader);
        struct raft_entry entry = command(2);
        entry.batch = &entry;
        assert_int_equal(step(&leader, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}}), 0);
        assert_int_equal(
            step(&leader, (struct raft_event){.type = RAFT_PERSISTED_ENTRIES, .persisted_entries = {11}}), 0);
        struct raft_append_entries_result answer = {.term = 2, .last_log_index = 0x7ffd5a5a5a5a};
        if (worked_around) {
            workaround_blank_answer_to_stale_leader(1, &answer);
        }
        receive(&leader, 2,
                (struct raft_message){RAFT_APPEND_ENTRIES_RESULT, .append_entries_result = answer});
        assert_int_equal(raft_commit_index(&leader.core), worked_around ? 10 : 11);
        stop(&leader);
    }
}

static void a_membership_is_rolled_back_with_its_own_entry(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "vvv", 1);
        struct raft_entry entries[] = {command(1), change(&server, 1, "vvvs")};
        struct raft_append_entries message = after(1, 10, 1, entries, 2);
        if (worked_around) {
            message.n_entries = workaround_split_before_membership(&message);
        }
        append(&server, message);
        if (message.n_entries == 1) {
            append(&server, after(1, 11, 1, &entries[1], 1));
        }
        struct raft_entry replacement = command(2);
        append(&server, after(2, 11, 1, &replacement, 1));
        assert_int_equal(server.core.configuration.n, worked_around ? 3 : 4);
        stop(&server);
    }
}

static void a_rollback_goes_back_one_membership(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "vvv", 1);
        struct raft_entry changes[] = {change(&server, 1, "vvvs"), change(&server, 1, "vvvss")};
        append(&server, after(1, 10, 1, &changes[0], 1));
        struct raft_append_entries second = after(1, 11, 1, &changes[1], 1);
        raft_index index = worked_around ? workaround_membership_to_confirm(&server.core, &second, 1) : 0;
        if (index != 0) {
            struct raft_event event = {.type = RAFT_CONFIGURATION,
                                       .configuration = {index, membership("vvvs")}};
            assert_int_equal(step(&server, event), 0);
        }
        append(&server, second);
        struct raft_entry replacement = command(2);
        append(&server, after(2, 11, 1, &replacement, 1));
        assert_int_equal(server.core.configuration.n, worked_around ? 4 : 3);
        stop(&server);
    }
}

static void a_standby_that_missed_its_promotion_votes(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "svv", 1);
        struct raft_message request = vote_request(2, false);
        struct raft_event event = received(&request, 3);
        assert_int_equal(
            (worked_around ? workaround_vote_as_voter : raft_step)(&server.core, &event, &server.update), 0);
        assert_int_equal(granted(&server), worked_around);
        assert_int_equal(server.core.configuration.servers[0].role, RAFT_STANDBY);
        stop(&server);
    }
}

static void a_dead_leader_does_not_block_a_vote(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "vvv", 1);
        append(&server, after(1, 10, 1, NULL, 0));
        server.now += 3600000;
        struct raft_message request = vote_request(2, true);
        if (worked_around) {
            workaround_forget_dead_leader(&server.core, &request.request_vote, true);
        }
        receive(&server, 3, request);
        assert_int_equal(granted(&server), worked_around);
        stop(&server);
    }
}

static void a_refused_pre_vote_tells_the_newer_term(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "vvv", 7);
        receive(&server, 3, vote_request(2, true));
        struct raft_request_vote_result result = sent(&server, RAFT_REQUEST_VOTE_RESULT)->request_vote_result;
        if (worked_around) {
            workaround_tell_term_in_refusal(&server.core, &result);
        }
        assert_false(result.vote_granted);
        assert_int_equal(result.term, worked_around ? 7 : 2);
        stop(&server);
    }
}

static void a_late_pre_vote_result_deposes_nobody(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server server;
        start(&server, "vvv", 1);
        /* The library reads a candidate's flag out of the bytes of a follower's state. Here it finds zero. */
        server.core.candidate_state.in_pre_vote = false;
        if (!worked_around || workaround_wants_vote_result(&server.core)) {
            receive(&server, 3, vote_result(2, true));
        }
        assert_int_equal(raft_current_term(&server.core), worked_around ? 1 : 2);
        stop(&server);
    }
}

static void the_commit_index_never_falls(void **unused)
{
    (void)unused;
    struct server server;
    start(&server, "vvv", 1);
    struct raft_entry entries[] = {command(1), command(1)};
    struct raft_append_entries message = after(1, 10, 1, entries, 2);
    message.leader_commit = 12;
    append(&server, message);
    raft_index highest = workaround_commit_only_rises(&server.core, 0);

    message = after(1, 11, 1, NULL, 0);
    message.leader_commit = 13;
    append(&server, message);
    assert_int_equal(raft_commit_index(&server.core), 11);
    assert_int_equal(workaround_commit_only_rises(&server.core, highest), 12);
    stop(&server);
}

static void acknowledge(struct server *leader, raft_index index, bool worked_around)
{
    struct raft_event transfer = {.type = RAFT_TRANSFER, .transfer = {2}};
    receive(leader, 2,
            (struct raft_message){RAFT_APPEND_ENTRIES_RESULT,
                                  .append_entries_result = {.term = 2, .last_log_index = index}});
    if (raft_transferee(&leader->core) == 0 &&
        (!worked_around || workaround_successor_is_ready(&leader->core, 2))) {
        assert_int_equal(step(leader, transfer), 0);
    }
}

static void a_successor_is_told_to_campaign_only_when_it_can(void **unused)
{
    (void)unused;
    for (int worked_around = 0; worked_around <= 1; worked_around++) {
        struct server leader;
        elect_in_term_2(&leader);
        struct raft_entry entries[] = {command(2), command(2)};
        entries[0].batch = entries;
        assert_int_equal(step(&leader, (struct raft_event){.type = RAFT_SUBMIT, .submit = {entries, 2}}), 0);
        acknowledge(&leader, 10, worked_around);
        acknowledge(&leader, 11, worked_around);
        assert_int_equal(sent(&leader, RAFT_TIMEOUT_NOW) != NULL, !worked_around);
        acknowledge(&leader, 12, worked_around);
        assert_int_equal(sent(&leader, RAFT_TIMEOUT_NOW) != NULL, worked_around);
        stop(&leader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sole_voter_leads_in_a_new_term),
        cmocka_unit_test(entries_that_the_snapshot_covers_are_not_appended_again),
        cmocka_unit_test(an_answer_to_a_stale_append_commits_nothing),
        cmocka_unit_test(a_membership_is_rolled_back_with_its_own_entry),
        cmocka_unit_test(a_rollback_goes_back_one_membership),
        cmocka_unit_test(a_standby_that_missed_its_promotion_votes),
        cmocka_unit_test(a_dead_leader_does_not_block_a_vote),
        cmocka_unit_test(a_refused_pre_vote_tells_the_newer_term),
        cmocka_unit_test(a_late_pre_vote_result_deposes_nobody),
        cmocka_unit_test(the_commit_index_never_falls),
        cmocka_unit_test(a_successor_is_told_to_campaign_only_when_it_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
