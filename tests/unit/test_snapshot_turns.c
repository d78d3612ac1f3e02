/* The servers of an ensemble take their snapshots one after another. */
#include "support/expect.h"
#include "support/server_rig.h"

enum { SERVERS = 3, LONG_MS = 1000, WRITES_MAX = 100 };

static uint64_t snapshots_of(const struct server_rig *rig, size_t position)
{
    return cluster_metrics(rig->servers[position].cluster)->snapshot_ms.count;
}

static bool is_writing_one(const struct server_rig *rig, size_t position)
{
    LIST_EACH (link, &rig->servers[position].jobs[STORE_QUEUE_BULK]) {
        if (CONTAINER_OF(link, struct store_job, link)->kind == STORE_WRITE_CHUNK) {
            return true;
        }
    }
    return false;
}

/* Opening a session is a write. */
static void write_once(struct server_rig *rig)
{
    struct rig_client *client = &rig->clients[0];
    rig_client_greet(client, server_rig_find(rig, ROLE_LEADER));
    server_rig_settle(rig);
    assert_true(client->received.len > 0);
    connection_ended(client->connection, false);
    server_rig_turn(rig, 0);
}

/* Every server's snapshot is due, and none that begins can end until its disk queue is let go. */
static struct server_rig *ensemble_with_snapshots_due(void)
{
    struct server_rig *rig = server_rig_new(SERVERS);
    for (size_t i = 0; i < SERVERS; i++) {
        assert_int_equal(snapshots_of(rig, i), 0);
        rig->servers[i].bulk_queue_hangs = true;
    }
    for (int writes = 0; !is_writing_one(rig, 0); writes++) {
        assert_true(writes < WRITES_MAX);
        write_once(rig);
    }
    return rig;
}

static void each_waits_for_the_one_before(void **state)
{
    (void)state;
    struct server_rig *rig = ensemble_with_snapshots_due();
    for (size_t turn = 0; turn < SERVERS; turn++) {
        server_rig_let_pass(rig, LONG_MS);
        for (size_t i = 0; i < SERVERS; i++) {
            assert_int_equal(is_writing_one(rig, i), i == turn);
            assert_int_equal(snapshots_of(rig, i), i < turn);
        }
        rig->servers[turn].bulk_queue_hangs = false;
    }
    server_rig_free(rig);
}

static void one_that_never_ends_does_not_let_the_others_logs_grow(void **state)
{
    (void)state;
    struct server_rig *rig = ensemble_with_snapshots_due();
    rig->servers[1].bulk_queue_hangs = rig->servers[2].bulk_queue_hangs = false;
    for (int writes = 0; snapshots_of(rig, 1) == 0 || snapshots_of(rig, 2) == 0; writes++) {
        assert_true(writes < WRITES_MAX);
        write_once(rig);
    }
    assert_int_equal(snapshots_of(rig, 0), 0);
    server_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_waits_for_the_one_before),
        cmocka_unit_test(one_that_never_ends_does_not_let_the_others_logs_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
