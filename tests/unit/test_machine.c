/* What the machine does with entries that it does not know, and with a seed that comes late. */
#include "cluster/checkpoint.h"
#include "state/inspect.h"
#include "support/expect.h"

#include <errno.h>

enum { SERVER = 1, INCARNATION = 2 };

static int apply(struct machine *machine, struct entry_header header, struct buf *body, struct error *err)
{
    struct buf head = {0};
    entry_header_encode(header, &head);
    struct log_entry *entry =
        log_entry_new(machine->applied + 1, 1, ENTRY_COMMAND, buf_slice(&head), buf_slice(body));
    int rc = machine_apply(machine, entry, &(struct apply_context){0}, err);
    log_entry_release(entry);
    buf_free(&head);
    buf_free(body);
    return rc;
}

static void must_apply(struct machine *machine, enum version version, enum entry_kind kind, struct buf body)
{
    struct error err;
    assert_int_equal(apply(machine, (struct entry_header){version, .kind = kind}, &body, &err), 0);
}

static struct buf founding(struct seed_rank rank, uint64_t digest)
{
    struct buf body = {0};
    buf_put_u64(&body, 0xe1 + rank.present);
    buf_put_i64(&body, seed_next_epoch(0));
    seed_rank_encode(rank, &body);
    buf_put_u64(&body, digest);
    return body;
}

static struct machine *founded_machine(void)
{
    struct machine *machine = machine_new();
    struct buf registration = {0};
    buf_put_u64(&registration, SERVER);
    buf_put_u64(&registration, 77);
    must_apply(machine, VERSION_1, ENTRY_FOUND, founding((struct seed_rank){0}, 0));
    must_apply(machine, VERSION_1, ENTRY_REGISTER, registration);
    return machine;
}

static struct buf batch_of(const struct machine *machine, struct client_command command)
{
    struct buf body = {0};
    uint64_t sequence = machine_origin(machine, SERVER)->sequence + 1;
    batch_header_encode((struct batch_header){SERVER, INCARNATION, sequence, 0}, &body);
    command_encode(&command, &body);
    return body;
}

static void whatever_is_unknown_stops_it_by_name(void **unused)
{
    (void)unused;
    static const struct {
        struct entry_header header;
        struct client_command command;
        const char *named;
    } cases[] = {
        {{VERSION_1, .kind = ENTRY_BATCH}, {COMMAND_WRITE, .opcode = 77}, "unknown opcode 77"},
        {{VERSION_1, .kind = ENTRY_BATCH}, {COMMAND_WRITE, .opcode = WIRE_GET_DATA}, "unknown opcode 4"},
        {{VERSION_1, .kind = ENTRY_BATCH}, {.kind = 9}, "command of the unknown kind 9"},
        {{VERSION_1, .kind = 99}, {.kind = COMMAND_WRITE}, "unknown kind 99"},
        {{VERSION_1, ENTRY_BATCH, .rules = 1 << 20}, {.kind = COMMAND_WRITE}, "rule bits 0x100000"},
        {{VERSION_NEWEST + 1, .kind = ENTRY_BATCH}, {.kind = COMMAND_WRITE}, "it has version"},
        {{VERSION_1, .kind = ENTRY_REGISTER}, {.kind = COMMAND_WRITE}, "unknown fields"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct machine *machine = founded_machine();
        struct buf body = batch_of(machine, cases[i].command);
        struct error err;
        assert_int_equal(apply(machine, cases[i].header, &body, &err), ENOTSUP);
        assert_non_null(strstr(err.text, "log entry 3 needs a newer Paddock"));
        assert_non_null(strstr(err.text, cases[i].named));
        machine_free(machine);
    }
}

static int version_in_snapshot(const struct machine *machine)
{
    struct journal journal = {0};
    struct buf head = {0};
    struct checkpoint checkpoint = {0};
    struct error err;
    journal_reset(&journal, machine->applied, 1, &(struct roster_entry){1, {1, {{SERVER, true}}}});
    checkpoint_encode_head(machine, &journal, &head);
    int version =
        checkpoint_feed(&checkpoint, buf_slice(&head), &err) ? -err.code : (int)checkpoint.machine->version;
    checkpoint_free(&checkpoint);
    buf_free(&head);
    journal_free(&journal);
    return version;
}

static void the_active_version_only_rises_and_is_in_the_snapshot(void **unused)
{
    (void)unused;
    struct machine *machine = founded_machine();
    assert_int_equal(version_in_snapshot(machine), VERSION_1);
    must_apply(machine, VERSION_2, ENTRY_VERSION, (struct buf){0});
    must_apply(machine, VERSION_1, ENTRY_EXPIRE, (struct buf){0});
    assert_int_equal(version_in_snapshot(machine), VERSION_2);
    machine->version = VERSION_NEWEST + 1;
    assert_int_equal(version_in_snapshot(machine), -ENOTSUP);
    machine_free(machine);
}

static void write_as_client(struct machine *machine, const struct wire_request *request)
{
    static const uint8_t password[WIRE_PASSWORD_BYTES];
    const struct state_session *session =
        state_open_session(machine->state, &(struct state_context){0}, SERVER, 4000, password);
    struct buf body = {0};
    if (request->opcode != 0) {
        wire_put_request(&body, request);
        assert_int_equal(state_write(machine->state, &(struct state_context){0},
                                     &(struct state_caller){.session_id = session->id}, request->opcode,
                                     buf_slice(&body), NULL),
                         WIRE_OK);
    }
    buf_free(&body);
}

static void a_late_seed_replaces_only_an_unused_tree_and_only_from_version_2(void **unused)
{
    (void)unused;
    const struct {
        enum version version;
        struct wire_request meanwhile;
        bool replaces;
    } cases[] = {
        {VERSION_2, {0}, true},
        {VERSION_1, {0}, false},
        {VERSION_2, {WIRE_CREATE, SLICE_LITERAL("/a"), .acl = STATE_OPEN_ACL}, false},
        {VERSION_2,
         {WIRE_CREATE, SLICE_LITERAL("/a"), .acl = STATE_OPEN_ACL, .flags = WIRE_EPHEMERAL},
         false},
        {VERSION_2, {WIRE_SET_DATA, SLICE_LITERAL("/"), SLICE_LITERAL("x"), .version = -1}, false},
        {VERSION_2, {WIRE_SET_ACL, SLICE_LITERAL("/"), .acl = STATE_OPEN_ACL, .version = -1}, false},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct machine *machine = founded_machine();
        struct state *seed = state_new();
        must_apply(machine, cases[i].version, ENTRY_SEED_BEGIN, (struct buf){0});
        state_snapshot_begin(seed);
        for (bool more = true; more;) {
            struct buf chunk = {0};
            more = state_snapshot_next(seed, KIB, &chunk);
            must_apply(machine, cases[i].version, ENTRY_SEED_CHUNK, chunk);
        }
        write_as_client(machine, &cases[i].meanwhile);
        int64_t shown = state_zxid(machine->state);
        must_apply(machine, cases[i].version, ENTRY_FOUND,
                   founding((struct seed_rank){true, 0, 1}, state_digest(seed)));
        assert_int_equal(machine->founded_from.present, cases[i].replaces);
        assert_int_equal(state_totals(machine->state).sessions, !cases[i].replaces);
        assert_int_equal(state_zxid(machine->state) > shown, cases[i].replaces);
        assert_int_equal(machine->ensemble_id, 0xe1);
        state_free(seed);
        machine_free(machine);
    }
}

static void a_roster_hashes_as_in_stored_records(void **unused)
{
    (void)unused;
    assert_int_equal(roster_hash(&(struct roster){3, {{1, true}, {2, true}, {3, false}}}),
                     UINT64_C(0x2ca1fb9fff2126d9));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_is_unknown_stops_it_by_name),
        cmocka_unit_test(the_active_version_only_rises_and_is_in_the_snapshot),
        cmocka_unit_test(a_late_seed_replaces_only_an_unused_tree_and_only_from_version_2),
        cmocka_unit_test(a_roster_hashes_as_in_stored_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
