/* Which followers may put off their sync, and for how long. */
#include "support/expect.h"
#include "support/server_rig.h"

enum { TURNS_FOR_A_WRITE = 8 };

static struct cluster_view view_of(const struct rig_server *server)
{
    struct cluster_view view;
    cluster_view(server->cluster, &view);
    return view;
}

static void turn_without_time_passing(struct server_rig *rig)
{
    for (int turn = 0; turn < TURNS_FOR_A_WRITE; turn++) {
        server_rig_turn(rig, 0);
    }
}

static void let_pass(struct server_rig *rig, uint64_t ms)
{
    server_rig_let_pass(rig, ms);
    turn_without_time_passing(rig);
}

/* Opening a session is a write. Returns whether it was answered. */
static bool write_at(struct rig_server *server, struct rig_client *client)
{
    rig_client_greet(client, server);
    turn_without_time_passing(server->rig);
    return client->received.len > 0;
}

static size_t count_up_to_date(struct server_rig *rig)
{
    uint64_t last = view_of(server_rig_find(rig, ROLE_LEADER)).last_index;
    size_t count = 0;
    for (size_t i = 0; i < rig->count; i++) {
        count += view_of(&rig->servers[i]).applied_index == last;
    }
    return count;
}

static struct server_rig *quiet_ensemble(void)
{
    struct server_rig *rig = server_rig_new(3);
    let_pass(rig, 2 * (uint64_t)cluster_default_options().election_timeout_ms);
    return rig;
}

/* Makes two writes at the leader, and returns the follower that their commit needed. */
static struct rig_server *write_twice(struct server_rig *rig)
{
    struct rig_server *leader = server_rig_find(rig, ROLE_LEADER);
    assert_true(write_at(leader, &rig->clients[0]));
    assert_true(write_at(leader, &rig->clients[1]));
    struct rig_server *needed = NULL;
    for (struct rig_server *server = rig->servers; server < rig->servers + rig->count; server++) {
        if (server != leader && view_of(server).durable_index == view_of(leader).last_index) {
            assert_null(needed);
            needed = server;
        }
    }
    assert_non_null(needed);
    return needed;
}

static void every_follower_applies_at_once_and_the_spare_one_syncs_a_little_later(void **state)
{
    (void)state;
    struct server_rig *rig = quiet_ensemble();
    (void)write_twice(rig);
    assert_int_equal(count_up_to_date(rig), 3);
    let_pass(rig, GATHER_MS);
    for (size_t i = 0; i < rig->count; i++) {
        assert_int_equal(view_of(&rig->servers[i]).durable_index, view_of(&rig->servers[i]).last_index);
    }
    server_rig_free(rig);
}

static void the_spare_follower_stands_in_for_one_that_hangs(void **state)
{
    (void)state;
    struct server_rig *rig = quiet_ensemble();
    struct rig_server *leader = server_rig_find(rig, ROLE_LEADER);
    write_twice(rig)->failed = true;
    assert_false(write_at(leader, &rig->clients[2]));
    let_pass(rig, GATHER_MS);
    assert_true(rig->clients[2].received.len > 0);
    assert_true(write_at(leader, &rig->clients[3]));
    server_rig_free(rig);
}

static void write_a_large_value(struct server_rig *rig, int32_t xid)
{
    static const uint8_t value[1000 * KIB];
    struct buf frame = {0};
    size_t start = wire_begin_request(&frame, xid, WIRE_SET_DATA);
    wire_put_request(&frame, &(struct wire_request){WIRE_SET_DATA, SLICE_LITERAL("/"),
                                                    slice_of(value, sizeof value), .version = -1});
    buf_end_sized(&frame, start);
    connection_receive(rig->clients[0].connection, buf_slice(&frame));
    buf_free(&frame);
    turn_without_time_passing(rig);
}

static void a_backlog_is_not_held_back(void **state)
{
    (void)state;
    enum { WRITES = 24, CACHED_WRITES = 4 };
    struct server_rig *rig = quiet_ensemble();
    struct rig_server *leader = server_rig_find(rig, ROLE_LEADER), *needed = write_twice(rig),
                      *spare = rig->servers;
    while (spare == leader || spare == needed) {
        spare++;
    }
    leader->bulk_queue_hangs = true; /* No snapshot may take the backlog's place. */
    spare->failed = true;
    for (int32_t xid = 1; xid <= WRITES; xid++) {
        write_a_large_value(rig, xid);
    }
    assert_true(view_of(leader).applied_index >= view_of(spare).last_index + WRITES);
    spare->failed = false;
    let_pass(rig, GATHER_MS);
    for (int i = 0; i < WRITES; i++) {
        turn_without_time_passing(rig);
    }
    assert_true(view_of(spare).last_index + CACHED_WRITES >= view_of(leader).last_index);
    server_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_follower_applies_at_once_and_the_spare_one_syncs_a_little_later),
        cmocka_unit_test(the_spare_follower_stands_in_for_one_that_hangs),
        cmocka_unit_test(a_backlog_is_not_held_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
