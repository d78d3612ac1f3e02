/* What the machine does with entries that it does not know, and with a seed that comes late. */
#include "fsm/snapshot.h"
#include "state/inspect.h"
#include "support/expect.h"

#include <errno.h>

enum { SERVER = 1, INCARNATION = 2 };

/* `extra` follows the entry's own bytes, and is freed. */
static int apply(struct machine *machine, struct entry entry, struct buf *extra, struct error *err)
{
    struct buf head = {0};
    buf_put_slice(&head, entry_encode(&entry, &head));
    struct log_entry *logged =
        log_entry_new(machine->applied + 1, 1, ENTRY_COMMAND, buf_slice(&head), buf_slice(extra));
    int rc = machine_apply(machine, logged, &(struct apply_context){0}, err);
    log_entry_release(logged);
    buf_free(&head);
    buf_free(extra);
    return rc;
}

static void must_apply(struct machine *machine, enum version version, struct entry entry)
{
    struct error err;
    entry.version = version;
    assert_int_equal(apply(machine, entry, &(struct buf){0}, &err), 0);
}

static struct entry bootstrap(struct seed_rank rank, uint64_t digest)
{
    return (struct entry){ENTRY_BOOTSTRAP,
                          .bootstrap = {0xe1 + rank.present, seed_next_epoch(0), rank, digest}};
}

static struct machine *bootstrapped_machine(void)
{
    struct machine *machine = machine_new();
    must_apply(machine, VERSION_1, bootstrap((struct seed_rank){0}, 0));
    must_apply(machine, VERSION_1, (struct entry){ENTRY_REGISTER, .registration = {SERVER, 77}});
    return machine;
}

static void whatever_is_unknown_stops_it_by_name(void **unused)
{
    (void)unused;
    static const struct {
        struct entry entry;
        struct client_command command;
        const char *named;
    } cases[] = {
        {{ENTRY_BATCH, .version = VERSION_1}, {COMMAND_WRITE, .opcode = 77}, "unknown opcode 77"},
        {{ENTRY_BATCH, .version = VERSION_1}, {COMMAND_WRITE, .opcode = WIRE_GET_DATA}, "unknown opcode 4"},
        {{ENTRY_BATCH, .version = VERSION_1}, {.kind = 9}, "command of the unknown kind 9"},
        {{99, .version = VERSION_1}, {.kind = COMMAND_WRITE}, "unknown kind 99"},
        {{ENTRY_BATCH, .version = VERSION_1, .rules = 1 << 20},
         {.kind = COMMAND_WRITE},
         "rule bits 0x100000"},
        {{ENTRY_BATCH, .version = VERSION_NEWEST + 1}, {.kind = COMMAND_WRITE}, "it has version"},
        {{ENTRY_REGISTER, .version = VERSION_1}, {.kind = COMMAND_WRITE}, "unknown fields"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct machine *machine = bootstrapped_machine();
        struct entry entry = cases[i].entry;
        struct buf body = {0};
        entry.batch = (struct batch){SERVER, INCARNATION, .sequence = 1};
        command_encode(&cases[i].command, &body);
        struct error err;
        assert_int_equal(apply(machine, entry, &body, &err), ENOTSUP);
        assert_non_null(strstr(err.text, "log entry 3 needs a newer Paddock"));
        assert_non_null(strstr(err.text, cases[i].named));
        machine_free(machine);
    }
}

static int version_in_snapshot(const struct machine *machine)
{
    struct raft_log log = {0};
    struct buf head = {0};
    struct snapshot_loader loader = {0};
    struct error err;
    raft_log_reset(&log, &(struct snapshot_metadata){machine->applied, 1, {1, {1, {{SERVER, true}}}}});
    snapshot_encode_header(machine, &log, &head);
    int version =
        snapshot_loader_feed(&loader, buf_slice(&head), &err) ? -err.code : (int)loader.machine->version;
    snapshot_loader_free(&loader);
    buf_free(&head);
    raft_log_free(&log);
    return version;
}

static void the_active_version_only_rises_and_is_in_the_snapshot(void **unused)
{
    (void)unused;
    struct machine *machine = bootstrapped_machine();
    assert_int_equal(version_in_snapshot(machine), VERSION_1);
    must_apply(machine, VERSION_2, (struct entry){.kind = ENTRY_VERSION});
    must_apply(machine, VERSION_1, (struct entry){.kind = ENTRY_EXPIRE});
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
        struct machine *machine = bootstrapped_machine();
        struct state *seed = state_new();
        must_apply(machine, cases[i].version, (struct entry){.kind = ENTRY_SEED_BEGIN});
        state_snapshot_begin(seed);
        for (bool more = true; more;) {
            struct buf chunk = {0};
            more = state_snapshot_next(seed, KIB, &chunk);
            must_apply(machine, cases[i].version,
                       (struct entry){ENTRY_SEED_CHUNK, .seed_chunk = buf_slice(&chunk)});
            buf_free(&chunk);
        }
        write_as_client(machine, &cases[i].meanwhile);
        int64_t shown = state_zxid(machine->state);
        must_apply(machine, cases[i].version, bootstrap((struct seed_rank){true, 0, 1}, state_digest(seed)));
        assert_int_equal(machine->seeded_from.present, cases[i].replaces);
        assert_int_equal(state_totals(machine->state).sessions, !cases[i].replaces);
        assert_int_equal(state_zxid(machine->state) > shown, cases[i].replaces);
        assert_int_equal(machine->ensemble_id, 0xe1);
        state_free(seed);
        machine_free(machine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_is_unknown_stops_it_by_name),
        cmocka_unit_test(the_active_version_only_rises_and_is_in_the_snapshot),
        cmocka_unit_test(a_late_seed_replaces_only_an_unused_tree_and_only_from_version_2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
