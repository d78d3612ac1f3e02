#include "wire/weights.h"

#include "base/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void assert_formats_as(const struct members *members, const char *expected)
{
    struct buf text = {0};
    members_format(members, &text);
    assert_string_equal(text.data, expected);
    buf_free(&text);
}

static void lines_are_read_and_written_as_zookeeper_shows_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"server.1=a:1:2", "server.1=a:1:2:participant\n"},
        {"server.0 = a : 1 : 2 : Observer ; 3 ", "server.0=a:1:2:observer;0.0.0.0:3\n"},
        {"server.7=a_b-c.d:1:2:participant;e:65535", "server.7=a_b-c.d:1:2:participant;e:65535\n"},
        {"server.1=[fe80::1%eth0]:1:2;[::]:3", "server.1=[fe80::1%eth0]:1:2:participant;[::]:3\n"},
        {"server.1=a:1:2;3;b:4", "server.1=a:1:2:participant;0.0.0.0:3;b:4\n"},
        {"server.1=a:1:2:observer | [::1]:3:4;;5", "server.1=a:1:2|[::1]:3:4:observer;;0.0.0.0:5\n"},
        {"server.1=a:1:2;", "server.1=a:1:2:participant\n"},
        {"server.9223372036854775807=a:1:2", "server.9223372036854775807=a:1:2:participant\n"},
        {"server.10=b:1:2,server.2=a:1:2\r\nserver.10=c:1:2\nversion=1f",
         "server.2=a:1:2:participant\nserver.10=c:1:2:participant\n"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        for (size_t form = 0; form < 2; form++) {
            struct members members = {0};
            struct error err;
            assert_int_equal(members_parse(slice_of_text(cases[i][form]), &members, &err), 0);
            assert_formats_as(&members, cases[i][1]);
        }
    }
}

static void a_bad_line_names_its_fault(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"server.1=a:1", "the election port is missing"},
        {"server.1=a", "the quorum port is missing"},
        {"server.1", "not a host name"},
        {"server.1=a:1:1", "must differ"},
        {"server.1=a:0:1", "the quorum port \"0\""},
        {"server.1=a:1:65536", "the election port \"65536\""},
        {"server.1=a:1:2:2181", "the role \"2181\""},
        {"server.1=a:1:2;b", "the client port \"b\""},
        {"server.1=a:1:2;3;4;5", "the secure client port \"4;5\""},
        {"server.1=a:1:2:observer|b:1:2:participant", "different roles"},
        {"server.1=a:1:2|b:1:2|c:1:2|d:1:2|e:1:2", "at most 4 addresses"},
        {"server.1=::1:1:2", "not a host name"},
        {"server.1=[::1:1:2", "brackets"},
        {"server.1=a b:1:2", "not a host name"},
        {"server.x=a:1:2", "not a server id"},
        {"server.-1=a:1:2", "not a server id"},
        {"server.9223372036854775808=a:1:2", "not a server id"},
        {"group.1=1:2:3", "not of the form server.N"},
        {"server.1=a:1:2,server.2=A:2:3", "server.1 and server.2 both use port 2 of a"},
        {"server.1=a:1:2;2", "server.1 uses port 2 twice"},
        {"server.1=localhost:1:2;localhost:5,server.2=localhost:3:4;localhost:5", "both use port 5"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct members members = {0};
        struct error err = {0};
        int rc = members_parse(slice_of_text(cases[i][0]), &members, &err);
        if ((rc == 0 && members_check_addresses(&members, &err) == 0) || !strstr(err.text, cases[i][1])) {
            fail_msg("%s gave \"%s\"", cases[i][0], err.text);
        }
    }
}

static void addresses_that_are_each_machines_own_may_repeat(void **state)
{
    (void)state;
    struct members members = {0};
    struct error err;
    const char *text =
        "server.1=0.0.0.0:1:2;3,server.2=b:1:2;3,server.3=c:1:2;127.0.0.1:3,server.4=d:1:2;127.0.0.1:3";
    assert_int_equal(members_parse(slice_of_text(text), &members, &err), 0);
    assert_int_equal(members_check_addresses(&members, &err), 0);
    assert_true(member_host_is_wildcard("::") && member_host_is_wildcard("0:0:0:0:0:0:0:0"));
    assert_false(member_host_is_wildcard("::1") || member_host_is_wildcard("10.0.0.0"));
}

static void a_full_set_replaces_but_does_not_grow(void **state)
{
    (void)state;
    struct members members = {0};
    struct error err;
    for (uint64_t id = MEMBERS_MAX; id > 0; id--) {
        assert_int_equal(members_put(&members, &(struct member){.id = id}, &err), 0);
    }
    assert_int_not_equal(members_put(&members, &(struct member){.id = 0}, &err), 0);
    assert_int_equal(members_put(&members, &(struct member){.id = 5, .observer = true}, &err), 0);
    assert_true(members.all[4].observer);
    members_remove(&members, 5);
    members_remove(&members, 5);
    assert_int_equal(members.count, MEMBERS_MAX - 1);
    assert_null(members_find(&members, 5));
    assert_ptr_equal(members_find(&members, 6), &members.all[4]);
}

/* ZooKeeper's rule, for servers whose groups are numbered from 0. */
static bool is_quorum(const struct weights *weights, weighted_set set)
{
    uint64_t total[3] = {0};
    uint64_t present[3] = {0};
    for (size_t i = 0; i < weights->count; i++) {
        total[weights->all[i].group] += weights->all[i].weight;
        present[weights->all[i].group] += set >> i & 1 ? weights->all[i].weight : 0;
    }
    size_t groups = 0;
    size_t carried = 0;
    for (size_t group = 0; group < 3; group++) {
        groups += total[group] > 0;
        carried += present[group] > total[group] / 2;
    }
    return carried > groups / 2;
}

static void the_smallest_quorum_is_what_trying_all_sets_finds(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int round = 0; round < 2000; round++) {
        struct weights weights = {.count = 1 + random_below(&random, 7)};
        for (size_t i = 0; i < weights.count; i++) {
            weights.all[i] = (struct weighted_server){i, .group = random_below(&random, 3)};
            weights.all[i].weight = (uint32_t)random_below(&random, 4);
        }
        weighted_set among = (weighted_set)random_below(&random, 1U << weights.count);
        int fewest = 0;
        for (weighted_set set = among; set != 0; set = (set - 1) & among) {
            if (is_quorum(&weights, set) && (fewest == 0 || __builtin_popcount(set) < fewest)) {
                fewest = __builtin_popcount(set);
            }
        }
        weighted_set smallest = weights_smallest_quorum(&weights, among);
        assert_int_equal(__builtin_popcount(smallest), fewest);
        assert_true(smallest == 0 || ((smallest & ~among) == 0 && is_quorum(&weights, smallest)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_read_and_written_as_zookeeper_shows_them),
        cmocka_unit_test(a_bad_line_names_its_fault),
        cmocka_unit_test(addresses_that_are_each_machines_own_may_repeat),
        cmocka_unit_test(the_smallest_quorum_is_what_trying_all_sets_finds),
        cmocka_unit_test(a_full_set_replaces_but_does_not_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
