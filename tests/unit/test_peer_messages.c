/* Version 1 of the messages between servers, as a server of another release would send and read them. */
#include "bootstrap/status.h"
#include "fsm/entry.h"
#include "raft/message.h"
#include "support/expect.h"
#include "support/whole_file.h"

/* The sample doubles as a seed of fuzz_peer_messages, and has its framing. */
#define SAMPLE SOURCE_DIR "/tests/fuzz/corpus/peer_messages/version-1"

static const struct message expected[] = {
    {.type = MESSAGE_STATUS},
    {MESSAGE_VOTE, 9, .vote = {{8, 7}, .pre_vote = true, .forced = true}},
    {MESSAGE_VOTE_RESULT, 8, .vote_result = {.pre_vote = true, .refused = true}},
    {MESSAGE_TIMEOUT_NOW, 8, .timeout_now = {8, 7}},
    {MESSAGE_READ_INDEX, 8, .read_index = {.index = 7, .serial = 1, .sent_ms = 2, .nonce = 3}},
    {MESSAGE_READ_INDEX_RESULT, 8, .read_index = {.index = 8, .serial = 1, .sent_ms = 2, .nonce = 3}},
    {MESSAGE_HEARTBEAT_ROUND, 8, .heartbeat_round = 4},
    {MESSAGE_HEARTBEAT_ROUND_RESULT, 8, .heartbeat_round = 4},
    {MESSAGE_APPEND, 8, .append = {{8, 7}, .commit_index = 6, .stream = 5}},
    {MESSAGE_APPEND_RESULT, 8, .append_result = {.refused = true, .index = 7, .stream = 5}},
    {MESSAGE_COMMIT, 8, .commit = {8, 7}},
    {MESSAGE_FORWARD, 8, .forward = {.kind = ENTRY_REGISTER}},
    {MESSAGE_SNAPSHOT, 8, .snapshot = {.index = 100, .transfer = 6, .number = 1, .last = true}},
    {MESSAGE_SNAPSHOT_RESULT, 8, .snapshot_result = {.transfer = 6, .chunks_stored = 2}},
};

/* Frees `encoded`. */
static void expect_bytes(struct buf *encoded, struct slice sample)
{
    assert_int_equal(encoded->len, sample.len);
    assert_memory_equal(encoded->data, sample.data, sample.len);
    buf_free(encoded);
}

static void check_status(struct slice body)
{
    struct peer_status status = {PHASE_MEMBER,       .leads = true,           .knows_ensemble_id = true,
                                 .term = 2,          .configured_hash = 0x11, .seed = {true, 0x12, 0x13},
                                 .zxid_floor = 0x14, .applied = 0x15,         .digest = 0x16,
                                 .zxid = 0x17,       .clients = 0x18,         .snapshotting = true};
    struct buf encoded = {0};
    peer_status_encode(&status, &encoded);
    expect_bytes(&encoded, body);
    struct peer_status decoded;
    memset(&decoded, 0xff, sizeof decoded);
    assert_true(peer_status_decode(body, &decoded));
    assert_int_equal(decoded.version, VERSION_1);
    assert_int_equal(decoded.disputed, 0);
    peer_status_encode(&decoded, &encoded);
    expect_bytes(&encoded, body);

    /* Version 1 reads the same fields from a later status, and ignores the rest. */
    status.version = VERSION_2;
    status.disputed = 0x19;
    peer_status_encode(&status, &encoded);
    assert_true(encoded.len > body.len);
    assert_memory_equal(encoded.data, body.data, body.len);
    buf_put_u8(&encoded, 0xff);
    assert_true(peer_status_decode(buf_slice(&encoded), &decoded));
    assert_int_equal(decoded.version, VERSION_2);
    assert_int_equal(decoded.disputed, 0x19);
    buf_free(&encoded);
}

static void check_entries(struct slice body)
{
    struct reader in = reader_of(body);
    struct configuration configuration = {0};
    struct buf encoded = {0};
    for (enum entry_type type = ENTRY_NO_OP; type <= ENTRY_CONFIGURATION; type++) {
        struct log_entry *entry = message_read_entry(&in);
        assert_true(entry->type == type && entry->term == 2);
        (void)configuration_of_entry(log_entry_payload(entry), &configuration);
        message_put_entry(&encoded, entry);
        log_entry_release(entry);
    }
    assert_true(reader_done(&in));
    assert_string_equal(configuration_describe(&configuration).text, "1, 2, 3");
    expect_bytes(&encoded, body);
}

static void each_type_reads_and_writes_as_in_the_sample(void **unused)
{
    (void)unused;
    struct buf sample = whole_file_read(SAMPLE);
    struct reader in = reader_of(slice_from(buf_slice(&sample), 1));
    for (size_t i = 0; i < ARRAY_COUNT(expected); i++) {
        (void)reader_u8(&in);
        struct slice bytes = reader_sized(&in);
        struct message decoded, written = expected[i];
        struct error err;
        struct buf encoded = {0};
        assert_int_equal(message_decode(bytes, &decoded, &err), 0);
        struct slice body = message_encode(&decoded, &encoded);
        buf_put_slice(&encoded, body);
        expect_bytes(&encoded, bytes);
        written.ensemble_id = 0xe1;
        written.first_configuration_hash = 0xf0;
        (void)message_encode(&written, &encoded);
        buf_put_slice(&encoded, body);
        expect_bytes(&encoded, bytes);
        if (decoded.type == MESSAGE_STATUS) {
            check_status(body);
        } else if (decoded.type == MESSAGE_APPEND) {
            check_entries(body);
        }
    }
    assert_true(reader_done(&in));
    buf_free(&sample);
}

static void another_version_is_refused_by_number(void **unused)
{
    (void)unused;
    struct message message;
    struct error err;
    assert_int_not_equal(message_decode(SLICE_LITERAL("\2\1\0\0"), &message, &err), 0);
    assert_non_null(strstr(err.text, "version 2"));
}

/* It is stored and sent, so it is part of both formats. */
static void a_configurations_hash_never_changes(void **unused)
{
    (void)unused;
    struct configuration configuration = {2, {{.id = 1, .votes = true}, {.id = 2}}};
    assert_int_equal(configuration_hash(&configuration), 0x59f7010360405943U);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_reads_and_writes_as_in_the_sample),
        cmocka_unit_test(another_version_is_refused_by_number),
        cmocka_unit_test(a_configurations_hash_never_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
