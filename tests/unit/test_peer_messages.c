/* Version 1 of the messages between servers, as a server of another release would send and read them. */
#include "cluster/entry.h"
#include "cluster/message.h"
#include "support/expect.h"
#include "support/whole_file.h"

/* The sample doubles as a seed of fuzz_peer_messages, and has its framing. */
#define SAMPLE SOURCE_DIR "/tests/fuzz/corpus/peer_messages/version-1"

static const struct message expected[] = {
    {.type = MESSAGE_STATUS},
    {MESSAGE_VOTE, FLAG_PRE_VOTE | FLAG_DISRUPT, .term = 9, .index = 8, .index_term = 7},
    {MESSAGE_VOTE_RESULT, FLAG_PRE_VOTE | FLAG_REFUSED, .term = 8},
    {MESSAGE_TIMEOUT_NOW, .term = 8, .index = 8, .index_term = 7},
    {MESSAGE_BARRIER, .term = 8, .index = 7, .serial = 1, .number = 2, .nonce = 3},
    {MESSAGE_BARRIER_PASSED, .term = 8, .index = 8, .serial = 1, .number = 2, .nonce = 3},
    {MESSAGE_ROUND, .term = 8, .serial = 4},
    {MESSAGE_ROUND_RESULT, .term = 8, .serial = 4},
    {MESSAGE_APPEND, .term = 8, .index = 8, .index_term = 7, .serial = 5, .number = 6},
    {MESSAGE_APPEND_RESULT, FLAG_REFUSED, .term = 8, .index = 7, .serial = 5},
    {MESSAGE_COMMIT, .term = 8, .index = 8, .index_term = 7},
    {MESSAGE_FORWARD, .term = 8, .number = ENTRY_REGISTER},
    {MESSAGE_CHUNK, FLAG_LAST, .term = 8, .index = 100, .serial = 6, .number = 1},
    {MESSAGE_CHUNK_RESULT, .term = 8, .serial = 6, .number = 2},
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
    struct peer_status status = {PHASE_MEMBER,       .leads = true,           .founded = true,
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
    struct store_record record;
    struct roster roster;
    struct buf encoded = {0};
    for (enum entry_type type = ENTRY_BARRIER; type <= ENTRY_ROSTER; type++) {
        message_read_entry(&in, &record, &roster);
        message_put_entry(&encoded, 2, (uint8_t)type, record.payload, SLICE_NULL);
    }
    assert_true(reader_done(&in));
    assert_string_equal(roster_describe(&roster).text, "1, 2, 3");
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
        message_encode(&decoded, &encoded);
        expect_bytes(&encoded, bytes);
        written.ensemble_id = 0xe1;
        written.founders_hash = 0xf0;
        written.body = decoded.body;
        message_encode(&written, &encoded);
        expect_bytes(&encoded, bytes);
        if (decoded.type == MESSAGE_STATUS) {
            check_status(decoded.body);
        } else if (decoded.type == MESSAGE_APPEND) {
            check_entries(decoded.body);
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
static void a_rosters_hash_never_changes(void **unused)
{
    (void)unused;
    struct roster roster = {2, {{.id = 1, .votes = true}, {.id = 2}}};
    assert_int_equal(roster_hash(&roster), 0x59f7010360405943U);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_reads_and_writes_as_in_the_sample),
        cmocka_unit_test(another_version_is_refused_by_number),
        cmocka_unit_test(a_rosters_hash_never_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
