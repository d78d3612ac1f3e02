/* The samples were written by the real releases; tests/samples/record_apache.py says how. */
#include "apache/format.h"
#include "apache/listing.h"
#include "base/random.h"
#include "state/import.h"
#include "support/apache_seen.h"
#include "support/expect.h"
#include "support/state_rig.h"
#include "support/whole_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { RECORD_HEAD_BYTES = 12 };

static char scratch[] = "/tmp/paddock-apache-XXXXXX";
static const struct apache_folder folder = {"data", "log"};

/* What the last read gave. */
static struct apache_history history;
static struct error err;
static char warnings[8192], first_read[256];
static unsigned progress_reports;

/* The files in the scratch folder, and what clients saw of them. */
static struct listing files;
static struct buf seen;

static int enter_scratch(void **unused_state)
{
    (void)unused_state;
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static void clear_scratch(void)
{
    whole_folder_remove("data");
    whole_folder_remove("log");
    listing_free(&files);
    files = (struct listing){0};
    buf_free(&seen);
}

static int leave_scratch(void **unused_state)
{
    (void)unused_state;
    clear_scratch();
    return rmdir(scratch);
}

static void make_folders(void)
{
    clear_scratch();
    assert_true(mkdir("data", 0700) == 0 && mkdir("data/version-2", 0700) == 0);
    assert_true(mkdir("log", 0700) == 0 && mkdir("log/version-2", 0700) == 0);
}

static void copy_files(const struct apache_files *originals, size_t prefix_bytes)
{
    for (size_t i = 0; i < originals->count; i++) {
        struct buf contents = whole_file_read(originals->all[i].path);
        whole_file_write(originals->all[i].path + prefix_bytes, buf_slice(&contents));
        buf_free(&contents);
    }
}

/* Without its epoch files. */
static void copy_sample(const char *release)
{
    make_folders();
    char *sample = must_format(SOURCE_DIR "/tests/samples/apache-%s/", release);
    char *data = must_format("%sdata", sample), *log = must_format("%slog", sample);
    char *seen_path = must_format("%sseen.txt", sample);
    struct listing originals;
    assert_int_equal(listing_read(&originals, &(struct apache_folder){data, log}, &err), 0);
    copy_files(&originals.snapshots, strlen(sample));
    copy_files(&originals.logs, strlen(sample));
    assert_int_equal(listing_read(&files, &folder, &err), 0);
    seen = whole_file_read(seen_path);
    listing_free(&originals);
    free(sample);
    free(data);
    free(log);
    free(seen_path);
}

static const struct apache_file *newest(const struct apache_files *among)
{
    return &among->all[among->count - 1];
}

/* Removes those from `first` on. */
static void remove_files(const struct apache_files *among, size_t first)
{
    for (size_t i = first; i < among->count; i++) {
        (void)unlink(among->all[i].path);
    }
}

static void note_warning(void *arg, const char *text)
{
    (void)arg;
    size_t length = strlen(warnings);
    (void)snprintf(warnings + length, sizeof warnings - length, "%s\n", text);
}

static void note_progress(void *arg, const char *path, uint64_t done_bytes, uint64_t size_bytes)
{
    (void)arg;
    assert_true(access(path, R_OK) == 0 && done_bytes <= size_bytes);
    if (progress_reports++ == 0) {
        (void)snprintf(first_read, sizeof first_read, "%s", path);
    }
}

static struct state *try_read(void)
{
    warnings[0] = first_read[0] = err.text[0] = '\0';
    progress_reports = 0;
    return apache_read(&folder, &(struct apache_listener){note_progress, note_warning, NULL}, &history, &err);
}

static struct state *must_read(void)
{
    struct state *state = try_read();
    if (state == NULL || state_check(state, &err) != 0) {
        fail_msg("%s", err.text);
    }
    return state;
}

static void expect_refusal(const char *words)
{
    assert_null(try_read());
    expect_words(err.text, words);
}

static void expect_what_clients_saw(void)
{
    struct state *state = must_read();
    expect_as_seen(state, (char *)seen.data);
    assert_int_equal(state_zxid(state), history.last_zxid);
    state_free(state);
}

static void every_snapshot_and_the_logs_alone_give_what_clients_saw(void **unused)
{
    (void)unused;
    static const struct {
        const char *release;
        enum apache_digest digest;
    } cases[] = {
        {"3.4.14", APACHE_DIGEST_ABSENT}, {"3.8.0", APACHE_DIGEST_EQUAL}, {"3.9.4", APACHE_DIGEST_EQUAL}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        copy_sample(cases[i].release);
        assert_true(files.snapshots.count > 3);
        for (size_t kept = files.snapshots.count + 1; kept-- > 0;) {
            remove_files(&files.snapshots, kept);
            expect_what_clients_saw();
            assert_string_equal(warnings, "");
            expect_words(first_read, kept ? files.snapshots.all[kept - 1].path : files.logs.all[0].path);
            expect_in_case(cases[i].release, history.digest, cases[i].digest);
            expect_in_case(cases[i].release, history.fingerprint, history.last_zxid);
        }
    }
}

static void a_fuzzy_snapshot_without_its_logs_is_warned_of(void **unused)
{
    (void)unused;
    copy_sample("3.8.0");
    remove_files(&files.logs, 0);
    unsigned fuzzy = 0;
    for (size_t kept = files.snapshots.count; kept > 1; kept--) {
        remove_files(&files.snapshots, kept);
        state_free(must_read());
        expect_words(warnings, "log/version-2 holds no log");
        fuzzy += strstr(warnings, "there only in part") != NULL;
    }
    assert_true(fuzzy > 0);
}

static void the_next_epoch_is_above_every_accepted_one(void **unused)
{
    (void)unused;
    copy_sample("3.9.4");
    state_free(must_read());
    assert_true(history.current_epoch == 3 && history.accepted_epoch == 3);
    whole_file_write("data/version-2/currentEpoch", TEXT("4"));
    whole_file_write("data/version-2/acceptedEpoch", TEXT("7\r\n"));
    state_free(must_read());
    assert_true(history.current_epoch == 4 && history.accepted_epoch == 7);
    assert_int_equal(history.next_epoch_zxid, INT64_C(8) << 32);
    whole_file_write("data/version-2/acceptedEpoch", TEXT("seven"));
    expect_refusal("data/version-2/acceptedEpoch does not hold an epoch");
}

/* The offset of the record after the one at `offset`, or 0 if there is none at `offset`. */
static size_t next_record(const struct buf *log, size_t offset)
{
    struct reader in = reader_of(slice_from(buf_slice(log), offset + sizeof(uint64_t)));
    size_t length = reader_u32(&in);
    return length ? offset + RECORD_HEAD_BYTES + length + 1 : 0;
}

static void any_changed_byte_of_an_earlier_record_is_named(void **unused)
{
    (void)unused;
    copy_sample("3.8.0");
    const char *path = newest(&files.logs)->path;
    struct buf log = whole_file_read(path);
    size_t end = next_record(&log, APACHE_HEADER_BYTES);
    assert_true(next_record(&log, end) > 0);
    char *place = must_format("%s at offset %d: ", path, APACHE_HEADER_BYTES);
    for (size_t at = APACHE_HEADER_BYTES; at < end; at++) {
        log.data[at] ^= 0x10;
        whole_file_write(path, buf_slice(&log));
        expect_refusal(place);
        log.data[at] ^= 0x10;
    }
    memset(log.data + APACHE_HEADER_BYTES, 0, end - APACHE_HEADER_BYTES);
    whole_file_write(path, buf_slice(&log));
    expect_refusal(place);
    free(place);
    buf_free(&log);
}

static void a_last_record_cut_at_any_byte_is_left_out(void **unused)
{
    (void)unused;
    copy_sample("3.8.0");
    state_free(must_read());
    int64_t whole_zxid = history.last_zxid;
    const char *path = newest(&files.logs)->path;
    struct buf log = whole_file_read(path);
    size_t last = APACHE_HEADER_BYTES;
    while (next_record(&log, next_record(&log, last))) {
        last = next_record(&log, last);
    }
    for (size_t cut = next_record(&log, last) - 1; cut >= last; cut--) {
        log.data[cut] = 0;
        whole_file_write(path, slice_of(log.data, cut % 2 ? cut : log.len));
        state_free(must_read());
        assert_int_equal(history.last_zxid, whole_zxid - 1);
        assert_int_equal(history.fingerprint, whole_zxid - 1);
        if (cut > last + RECORD_HEAD_BYTES) {
            expect_words(warnings, "the last record is unfinished");
        }
    }
    buf_free(&log);
}

static void an_empty_last_log_and_other_files_change_nothing(void **unused)
{
    (void)unused;
    static const uint8_t zeros[100];
    const struct slice contents[] = {SLICE_LITERAL(""), SLICE_LITERAL("ZKLG\0"),
                                     SLICE_LITERAL("ZKLG\0\0\0\2\0\0\0\0\0\0\0\0"),
                                     slice_of(zeros, sizeof zeros)};
    copy_sample("3.8.0");
    whole_file_write("data/version-2/snapshot.400000000.bak", TEXT("junk"));
    for (size_t i = 0; i < ARRAY_COUNT(contents); i++) {
        whole_file_write("log/version-2/log.400000001", contents[i]);
        expect_what_clients_saw();
        assert_int_equal(history.fingerprint, history.last_zxid);
    }
    whole_file_write("data/version-2/log.1", TEXT(""));
    expect_refusal("data/version-2/log.1 belongs in log/version-2");
}

static void a_missing_log_is_a_gap(void **unused)
{
    (void)unused;
    for (size_t missing = 0; missing < 2; missing++) {
        copy_sample("3.8.0");
        remove_files(&files.snapshots, 1);
        assert_int_equal(unlink(files.logs.all[missing].path), 0);
        expect_refusal(" at offset 16: there is a gap");
        expect_words(err.text, files.logs.all[missing + 1].path);
    }
}

static void a_bad_snapshot_is_passed_over_only_if_logs_make_up_for_it(void **unused)
{
    (void)unused;
    static const char *const releases[] = {"3.4.14", "3.9.4"};
    for (size_t i = 0; i < 2 * ARRAY_COUNT(releases); i++) {
        copy_sample(releases[i / 2]);
        const char *path = newest(&files.snapshots)->path;
        struct buf snapshot = whole_file_read(path);
        snapshot.data[snapshot.len / 2] ^= 1;
        whole_file_write(path, slice_of(snapshot.data, i % 2 ? snapshot.len : snapshot.len / 2));
        expect_what_clients_saw();
        expect_words(warnings, path);
        remove_files(&files.logs, 0);
        expect_refusal(path);
        expect_words(err.text, "offset");
        buf_free(&snapshot);
    }
}

static void note_report(void *arg, const struct apache_file_report *report)
{
    struct apache_file_report *sums = arg;
    sums->transactions += report->transactions;
    sums->nodes += report->nodes;
    sums->last_zxid = report->last_zxid;
    if (report->damage) {
        note_warning(NULL, report->damage);
    }
}

static void verifying_reads_files_that_recovery_would_not(void **unused)
{
    (void)unused;
    copy_sample("3.8.0");
    whole_file_write("data/version-2/snapshot.1", TEXT("this is no snapshot at all"));
    state_free(must_read());
    struct apache_file_report sums = {0};
    assert_int_equal(apache_verify(&folder, NULL, note_report, &sums, &err), 0);
    assert_string_equal(warnings, "data/version-2/snapshot.1 at offset 0: it is not a ZooKeeper snapshot\n");
    assert_true(sums.transactions > 600 && sums.nodes > 4 * files.snapshots.count);
    assert_int_equal(sums.last_zxid, history.last_zxid);

    struct apache_survey survey;
    assert_int_equal(apache_survey(&(struct apache_folder){"data/version-2/", "log"}, &survey, &err), 0);
    assert_true(survey.has_data && survey.fingerprint == history.fingerprint);
    assert_int_equal(apache_survey(&(struct apache_folder){"nowhere", NULL}, &survey, &err), 0);
    assert_false(survey.has_data);
}

static void an_export_reads_back_the_same_and_overwrites_nothing(void **unused)
{
    (void)unused;
    uint64_t seed = 1;
    struct state_rig *rig = state_rig_new();
    char *large = must_format("%*s", (int)(3 * MIB), "");
    state_rig_create(rig, "/large", large, WIRE_TTL);
    for (int i = 0; i < 500; i++) {
        state_rig_random_step(rig, random_next(&seed));
    }
    state_import_finish(rig->state, INT64_C(0x500000007));
    clear_scratch();
    struct apache_needs needs;
    assert_int_equal(apache_export(rig->state, "data", &needs, &err), 0);
    assert_true(needs.extended_types && needs.node_bytes_max == 3 * MIB);
    struct stat status;
    assert_true(stat("data/version-2/snapshot.500000007", &status) == 0 && (status.st_mode & 077) == 0);

    struct state *state = must_read();
    assert_true(progress_reports > 1);
    char *exported = describe_state(rig->state, false), *imported = describe_state(state, false);
    assert_true(strcmp(imported, exported) == 0);
    assert_int_not_equal(apache_export(state, "data", &needs, &err), 0);
    expect_words(err.text, "already holds");
    free(large);
    free(exported);
    free(imported);
    state_free(state);
    state_rig_free(rig);
}

struct made_record {
    int64_t session_id;
    int32_t type;
    struct slice body;
};

/* Writes a log of these records, the first of which has `zxid`. */
static void write_log(int64_t zxid, const struct made_record *records, size_t count)
{
    char *path = must_format("log/version-2/log.%" PRIx64, (uint64_t)zxid);
    struct buf log = {0}, payload = {0};
    buf_put_slice(&log, SLICE_LITERAL("ZKLG\0\0\0\2\0\0\0\0\0\0\0\0"));
    for (size_t i = 0; i < count; i++, payload.len = 0) {
        buf_put_i64(&payload, records[i].session_id);
        buf_put_i32(&payload, 0);
        buf_put_i64(&payload, zxid++);
        buf_put_i64(&payload, 1000);
        buf_put_i32(&payload, records[i].type);
        buf_put_slice(&payload, records[i].body);
        buf_put_u64(&log, adler32_z(1, payload.data, payload.len));
        buf_put_sized(&log, buf_slice(&payload));
        buf_put_u8(&log, 'B');
    }
    whole_file_write(path, buf_slice(&log));
    buf_free(&log);
    buf_free(&payload);
    free(path);
}

#define NO_DATA_OR_ACL "\xff\xff\xff\xff\xff\xff\xff\xff"
#define WRONG_DIGEST "\0\0\0\2\0\0\0\0\0\0\0\1"

static void rare_forms_of_records_are_understood(void **unused)
{
    (void)unused;
    const struct made_record records[] = {
        {7, WIRE_CREATE_SESSION, SLICE_LITERAL("\0\0\1\0")},
        {7, WIRE_CREATE, SLICE_LITERAL("\0\0\0\5/3.3\x7f" NO_DATA_OR_ACL "\0")},
        {7, WIRE_CREATE, SLICE_LITERAL("\0\0\0\2/e" NO_DATA_OR_ACL "\1\0\0\0\2")},
        {8, WIRE_CREATE, SLICE_LITERAL("\0\0\0\7/orphan" NO_DATA_OR_ACL "\1")},
        {7, WIRE_RECONFIG, SLICE_LITERAL("\0\0\0\21/zookeeper/config\0\0\0\1x\xff\xff\xff\xff")},
        {7, WIRE_CLOSE_SESSION, SLICE_LITERAL(WRONG_DIGEST)},
    };
    make_folders();
    write_log(1, records, ARRAY_COUNT(records));
    struct state *state = must_read();
    struct state_node node;
    assert_true(state_inspect(state, TEXT("/"), &node));
    assert_true(node.stored.children_created == 3 && node.stat.child_count == 2 && node.stat.pzxid == 6);
    assert_true(state_inspect(state, TEXT("/3.3\x7f"), &node) && node.data.data == NULL);
    assert_true(state_inspect(state, TEXT("/zookeeper/config"), &node) && slice_is(node.data, "x"));
    assert_int_equal(state_totals(state).sessions, 0);
    assert_int_equal(history.digest, APACHE_DIGEST_DIFFERENT);
    expect_words(warnings, "differs from the digest");
    expect_words(warnings, "session 0x8 has ended");
    state_free(state);

    write_log(7, &(struct made_record){7, 99, SLICE_LITERAL("")}, 1);
    expect_refusal("log.7 at offset 16: transactions of type 99 are unknown");
    write_log(7, &(struct made_record){7, WIRE_DELETE, SLICE_LITERAL("\0\0\0\3/no")}, 1);
    expect_refusal("/no was never created");
}

static void put_snapshot_node(struct buf *out, const char *path, int64_t acl_key,
                              struct state_stored_stat stored)
{
    buf_put_sized(out, TEXT(path));
    buf_put_sized(out, SLICE_NULL);
    buf_put_i64(out, acl_key);
    apache_put_stat(out, &stored);
}

static void a_snapshot_may_show_later_nodes_and_lack_their_acls(void **unused)
{
    (void)unused;
    struct buf snapshot = {0};
    buf_put_slice(&snapshot, SLICE_LITERAL("ZKSN\0\0\0\2\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"));
    put_snapshot_node(&snapshot, "/e", 5,
                      (struct state_stored_stat){STATE_EPHEMERAL, .session_id = 7, .mzxid = 13});
    put_snapshot_node(&snapshot, "/lost", 6, (struct state_stored_stat){0});
    buf_put_sized(&snapshot, APACHE_END_MARK);
    buf_put_u64(&snapshot, adler32_z(1, snapshot.data, snapshot.len));
    buf_put_sized(&snapshot, APACHE_END_MARK);
    const struct made_record records[] = {
        {7, WIRE_CREATE, SLICE_LITERAL("\0\0\0\4/e/a" NO_DATA_OR_ACL "\0\0\0\0\1")},
        {7, WIRE_DELETE, SLICE_LITERAL("\0\0\0\4/e/a")},
        {7, WIRE_DELETE, SLICE_LITERAL("\0\0\0\2/e")},
        {7, WIRE_CREATE_SESSION, SLICE_LITERAL("\0\0\1\0")},
        {7, WIRE_CREATE, SLICE_LITERAL("\0\0\0\2/e" NO_DATA_OR_ACL "\1\0\0\0\3")},
    };
    make_folders();
    whole_file_write("data/version-2/snapshot.8", buf_slice(&snapshot));
    write_log(9, records, ARRAY_COUNT(records));
    struct state *state = must_read();
    assert_string_equal(warnings, "the ACL of /lost is in no file, so only a super user may use that node\n");
    struct state_node node;
    assert_true(state_inspect(state, TEXT("/e"), &node) && node.stat.ephemeral_owner == 7);
    assert_true(node.stat.czxid == 13 && node.stat.cversion == 0);
    assert_int_equal(state_find_session(state, 7)->timeout_ms, 256);
    state_free(state);
    buf_free(&snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_snapshot_and_the_logs_alone_give_what_clients_saw),
        cmocka_unit_test(a_fuzzy_snapshot_without_its_logs_is_warned_of),
        cmocka_unit_test(the_next_epoch_is_above_every_accepted_one),
        cmocka_unit_test(any_changed_byte_of_an_earlier_record_is_named),
        cmocka_unit_test(a_last_record_cut_at_any_byte_is_left_out),
        cmocka_unit_test(an_empty_last_log_and_other_files_change_nothing),
        cmocka_unit_test(a_missing_log_is_a_gap),
        cmocka_unit_test(a_bad_snapshot_is_passed_over_only_if_logs_make_up_for_it),
        cmocka_unit_test(verifying_reads_files_that_recovery_would_not),
        cmocka_unit_test(an_export_reads_back_the_same_and_overwrites_nothing),
        cmocka_unit_test(rare_forms_of_records_are_understood),
        cmocka_unit_test(a_snapshot_may_show_later_nodes_and_lack_their_acls),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
