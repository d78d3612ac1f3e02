#include "base/buf.h"
#include "base/error.h"
#include "base/histogram.h"
#include "base/list.h"
#include "base/log.h"
#include "base/random.h"
#include "base/reader.h"
#include "base/table.h"
#include "support/expect.h"

#include <errno.h>
#include <stdlib.h>

static void numbers_are_big_endian_and_null_is_not_empty(void **unused)
{
    (void)unused;
    struct buf out = {0};
    buf_put_u8(&out, 7);
    buf_put_i32(&out, -2);
    buf_put_u64(&out, 0x0102030405060708);
    buf_put_sized(&out, SLICE_NULL);
    buf_put_sized(&out, SLICE_LITERAL(""));
    size_t start = buf_begin_sized(&out);
    buf_printf(&out, "%s%d", "a", 1);
    buf_end_sized(&out, start);
    assert_true(
        slice_equal(buf_slice(&out),
                    SLICE_LITERAL("\7\xff\xff\xff\xfe\1\2\3\4\5\6\7\10\xff\xff\xff\xff\0\0\0\0\0\0\0\2a1")));

    struct reader in = reader_of(buf_slice(&out));
    assert_true(reader_bool(&in));
    assert_int_equal(reader_i32(&in), -2);
    assert_int_equal(reader_u64(&in), 0x0102030405060708);
    assert_null(reader_sized(&in).data);
    assert_non_null(reader_sized(&in).data);
    assert_false(reader_done(&in));
    assert_true(slice_is(reader_sized(&in), "a1"));
    assert_true(reader_done(&in));

    buf_drop_front(&out, out.len - 2);
    expect_slice(buf_slice(&out), "a1");
    buf_free(&out);
}

static void a_reader_that_fails_stays_failed(void **unused)
{
    (void)unused;
    const struct {
        const char *name;
        struct slice bytes;
    } cases[] = {
        {"null input", SLICE_NULL},
        {"a length cut short", SLICE_LITERAL("\0\0\0")},
        {"too few bytes", SLICE_LITERAL("\0\0\0\3ab")},
        {"a length of -2", SLICE_LITERAL("\xff\xff\xff\xfexxxx")},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct reader in = reader_of(cases[i].bytes);
        expect_in_case(cases[i].name, reader_sized(&in).data == NULL, true);
        expect_in_case(cases[i].name, reader_u8(&in), 0);
        expect_in_case(cases[i].name, in.failed && !reader_done(&in), true);
    }
}

static void errors_gather_context_within_their_room(void **unused)
{
    (void)unused;
    struct error err;
    assert_int_equal(error_set(&err, ENOENT, "open %s", "a"), ENOENT);
    assert_int_equal(error_wrap(&err, "start %d", 1), ENOENT);
    assert_string_equal(err.text, "start 1: open a: No such file or directory");
    assert_int_not_equal(error_set(&err, 0, "errno was never set"), 0);
    assert_int_equal(error_invalid(&err, "%2000s", "long"), EINVAL);
    error_wrap(&err, "outer");
    assert_int_equal(strlen(err.text), sizeof err.text - 1);
    assert_memory_equal(err.text, "outer: ", 7);
}

static void a_percentile_is_at_most_an_eighth_too_high(void **unused)
{
    (void)unused;
    struct histogram histogram = {0};
    assert_int_equal(histogram_percentile(&histogram, 0.5), 0);
    for (uint64_t value = 1; value <= 10000; value++) {
        histogram_add(&histogram, value, 2);
    }
    for (uint64_t percent = 1; percent <= 100; percent++) {
        uint64_t exact = percent * 100;
        assert_in_range(histogram_percentile(&histogram, (double)percent / 100), exact, exact + exact / 8);
    }
    assert_int_equal(histogram_count_below(&histogram, 1024), 2 * 1023);
    histogram_add(&histogram, UINT64_MAX, 1);
    assert_int_equal(histogram_percentile(&histogram, 1), UINT64_MAX);
    assert_int_equal(histogram.min, 1);
}

static void a_list_loses_any_element_and_keeps_its_order(void **unused)
{
    (void)unused;
    for (size_t removed = 0; removed < 3; removed++) {
        struct list list = {0};
        struct list_link links[3];
        for (size_t i = 0; i < 3; i++) {
            list_append(&list, &links[i]);
        }
        list_remove(&list, &links[removed]);
        for (size_t i = 0; i < 3; i++) {
            assert_int_equal(list_holds(&list, &links[i]), i != removed);
            if (i != removed) {
                assert_ptr_equal(list_pop(&list), &links[i]);
            }
        }
        assert_true(list_empty(&list) && list.last == NULL && list_pop(&list) == NULL);
    }
}

struct item {
    struct table_link link;
    bool present;
};

static bool holds(const struct table *table, const struct item *item, uint64_t hash)
{
    struct table_link *link = table_first(table, hash);
    while (link && link != &item->link) {
        link = table_next(link);
    }
    return link != NULL;
}

static void a_table_finds_what_it_holds_while_it_grows(void **unused)
{
    (void)unused;
    enum { ITEMS = 5000, ITEMS_PER_HASH = 3 };
    struct item *items = must_zalloc(ITEMS * sizeof *items);
    struct table table = {0};
    uint64_t seed = 1;
    size_t count = 0;
    for (int step = 0; step < 10 * ITEMS; step++) {
        uint64_t i = random_below(&seed, ITEMS), hash = table_hash_number(i / ITEMS_PER_HASH);
        assert_int_equal(holds(&table, &items[i], hash), items[i].present);
        items[i].present = !items[i].present;
        if (items[i].present) {
            table_insert(&table, &items[i].link, hash);
            count++;
        } else {
            table_remove(&table, &items[i].link);
            count--;
        }
    }
    table_reserve(&table, 3 * ITEMS);
    for (uint64_t i = 0; i < ITEMS; i++) {
        assert_int_equal(holds(&table, &items[i], table_hash_number(i / ITEMS_PER_HASH)), items[i].present);
    }
    assert_int_equal(table.count, count);
    TABLE_EACH (link, &table) {
        assert_true(CONTAINER_OF(link, struct item, link)->present);
        table_remove(&table, link);
        count--;
    }
    assert_int_equal(count, 0);
    table_free(&table);
    free(items);
}

static void a_tables_slots_hold_each_element_once_at_any_size(void **unused)
{
    (void)unused;
    enum { ITEMS = 100, SLOTS = 16 };
    struct item items[ITEMS];
    struct table table = {0};
    for (size_t count = 0; count < ITEMS; count++) {
        size_t seen = 0;
        for (size_t slot = 0; slot < SLOTS; slot++) {
            for (struct table_link *link = NULL; (link = table_walk_slot(&table, SLOTS, slot, link));
                 seen++) {
                struct item *item = CONTAINER_OF(link, struct item, link);
                assert_int_equal(link->hash % SLOTS, slot);
                assert_int_equal(item->present, count % 2);
                item->present = !item->present;
            }
        }
        assert_int_equal(seen, count);
        items[count].present = count % 2 == 0;
        table_insert(&table, &items[count].link, table_hash_number(count));
    }
    table_free(&table);
}

static void keep_line(void *arg, enum log_level level, const char *line)
{
    buf_printf(arg, "%d %s", (int)level, line);
}

static void a_client_cannot_forge_or_flood_log_lines(void **unused)
{
    (void)unused;
    struct buf logged = {0};
    log_redirect(keep_line, &logged);
    log_warn("path %s", "/a\nINFO \x1b[0m");
    log_redirect(NULL, NULL);
    expect_slice(buf_slice(&logged), "2 path /a\\x0aINFO \\x1b[0m");
    buf_free(&logged);

    struct log_limit limit = {0};
    unsigned allowed = 0;
    for (uint64_t now_ms = 5000; now_ms < 7000; now_ms++) {
        allowed += log_limit_allows(&limit, now_ms);
    }
    assert_int_equal(allowed, 20);
}

static void a_decimal_is_digits_within_its_bound(void **unused)
{
    (void)unused;
    static const struct {
        const char *text;
        uint64_t most;
        bool valid;
    } cases[] = {
        {"0", 0, true},
        {"7", 5, false},
        {"0255", 255, true},
        {"256", 255, false},
        {"18446744073709551615", UINT64_MAX, true},
        {"18446744073709551616", UINT64_MAX, false},
        {"", 9, false},
        {"+1", UINT64_MAX, false},
        {"1 ", UINT64_MAX, false},
        {"1:", UINT64_MAX, false},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        uint64_t number;
        bool valid = slice_parse_decimal(slice_of_text(cases[i].text), cases[i].most, &number);
        if (valid != cases[i].valid || (valid && number != strtoull(cases[i].text, NULL, 10))) {
            fail_msg("\"%s\"", cases[i].text);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_big_endian_and_null_is_not_empty),
        cmocka_unit_test(a_decimal_is_digits_within_its_bound),
        cmocka_unit_test(a_reader_that_fails_stays_failed),
        cmocka_unit_test(errors_gather_context_within_their_room),
        cmocka_unit_test(a_percentile_is_at_most_an_eighth_too_high),
        cmocka_unit_test(a_list_loses_any_element_and_keeps_its_order),
        cmocka_unit_test(a_table_finds_what_it_holds_while_it_grows),
        cmocka_unit_test(a_tables_slots_hold_each_element_once_at_any_size),
        cmocka_unit_test(a_client_cannot_forge_or_flood_log_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
