/* A subtree's file, and the changes between two. */
#include "base/cut.h"
#include "base/random.h"
#include "subtree/plan.h"
#include "subtree/print.h"
#include "support/expect.h"

#include <stdlib.h>

static struct subtree parsed(const char *text)
{
    struct subtree tree;
    struct error err;
    if (subtree_read(slice_of_text(text), &tree, &err) != 0) {
        fail_msg("%s", err.text);
    }
    return tree;
}

static void each_mistake_is_named_with_its_line(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"# only this\n", "it holds no node"},
        {"= 1\n", "line 1: a node's path must come first"},
        {"/a\r\n\r\n/a/\r\n", "line 3: the path /a/ must not end"},
        {"/a = 1\n", "line 1: a path has a line to itself"},
        {"/a\n/a/b\n/a\n", "line 3: /a is on line 1 already"},
        {"/a\n/a/b/c\n", "line 2: the file lacks /a/b,"},
        {"/a\n/b\n", "line 2: the file lacks /,"},
        {"/a\rhello\r", "line 2: \"hello\" is neither"},
        {"/a\n= 1\n= 2\n", "line 3: the data has ended"},
        {"/a\n| 1\nbase64 AA==\n", "line 3: a node's data is either"},
        {"/a\nbase64 AAAA\nbase64 AA\n/a/b", "line 2: the base64"},
        {"/a\nbase64 AA==AAAA\n", "line 2: the base64"},
        {"/a\nquoted \"a\\d\"\n", "line 2: a backslash"},
        {"/a\nquoted \"a\n", "line 2: the closing quote"},
        {"/a\nquoted “a”\n", "line 2: the text must be between straight"},
        {"/a\n= caf\xe9\n", "line 2: it is not UTF-8"},
        {"/a\nacl world:anyone\n", "line 2: an acl has the form"},
        {"/a\nacl world:anyone:rx\n", "line 2: the perms \"rx\""},
        {"/a\nacl world:anyone:r,ip:::1:r\n", "line 2: the scheme world"},
        {"/a\nacl digest:ann:x:r\n", "line 2: this digest's hash was hidden"},
        {"/a\nttl 5s\n", "line 2: a ttl is"},
        {"/a\nttl 5\ncontainer\n", "line 3: the node is a container or"},
        {"/a\nsequence -1\n", "line 2: a node has one sequence"},
        {"/a\nunreadable\n", "line 2: the dump could not read"},
        {"/a\n=\xc2\xa0x\n", "line 2: it has a no-break space"},
        {"/a\n=======\n", "line 2: a merge"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct subtree tree;
        struct error err = {0};
        if (subtree_read(slice_of_text(cases[i][0]), &tree, &err) == 0 || !strstr(err.text, cases[i][1])) {
            fail_msg("wanted \"%s\", got \"%s\"", cases[i][1], err.text);
        }
    }
}

static void any_data_survives_an_editor_that_changes_the_ends_of_lines(void **unused)
{
    (void)unused;
    static const char *const pieces[] = {"a",  " ", "\t", "\n", "\n", "\r", "\"",
                                         "\\", "|", "=",  "#",  "é",  "/",  "\xff"};
    uint64_t seed = 1;
    for (size_t round = 0; round < 20000; round++) {
        struct buf data = {0}, text = {0}, edited = {0};
        for (uint64_t left = random_below(&seed, 8); left > 0; left--) {
            buf_printf(&data, "%s", pieces[random_below(&seed, ARRAY_COUNT(pieces))]);
        }
        struct subtree tree = subtree_new("/a");
        subtree_set(&subtree_add(&tree, must_strdup(""))->data, buf_slice(&data));
        subtree_write(&tree, &text);
        for (struct slice rest = buf_slice(&text); rest.len > 0;) {
            struct slice line = slice_trim(slice_cut(&rest, '\n'));
            buf_printf(&edited, "%.*s%s", SLICE_ARGS(line), round % 2 ? " \t\r\n" : "\n");
        }
        struct subtree again = parsed((const char *)edited.data);
        assert_non_null(again.nodes[0].data.data);
        assert_true(slice_equal(again.nodes[0].data, buf_slice(&data)));
        subtree_free(&again);
        subtree_free(&tree);
        buf_free(&data);
        buf_free(&text);
        buf_free(&edited);
    }
}

static void changes_show_the_fewest_lines(void **unused)
{
    (void)unused;
    struct subtree before =
        parsed("/a\n|0\n|1\n|2\n|3\n|4\n|5\n|6\n|7\n|8\n|9\n/a/b\n/a/b/c\n/a/b-\n=\n/a/d\n");
    struct subtree after =
        parsed("/x\n|0\n|1\n|2\n|three\n|4\n|5\n|6\n|7\n|8\n|9\n|10\n/x/b-\n/x/d\n/x/e\nttl 5\n");
    struct subtree_changes changes =
        subtree_compare(&before, &after, (struct subtree_scope){.updates = true, .deletes = true});
    struct buf text = {0};
    for (size_t i = 0; i < changes.count; i++) {
        if (subtree_is_change(&changes.pairs[i])) {
            subtree_print("/a", &changes.pairs[i], &text);
        }
    }
    assert_string_equal(text.data,
                        "~ /a\n    ...\n    | 1\n    | 2\n-   | 3\n+   | three\n    | 4\n    | 5\n    ...\n"
                        "    | 8\n    | 9\n+   | 10\n- /a/b\n- /a/b/c\n~ /a/b-\n-   =\n+ /a/e\n+   ttl 5\n");
    buf_free(&text);
    subtree_changes_free(&changes);
    subtree_free(&before);
    subtree_free(&after);
}

static void a_plan_guards_each_write_and_keeps_a_way_in_until_the_end(void **unused)
{
    (void)unused;
    struct subtree before = parsed("/a\nacl world:anyone:cdrwa\n/a/old\n/a/old/b\n");
    struct subtree after = parsed("/a\nacl world:anyone:r\nsequence 9\n= new\n/a/new\n");
    for (size_t i = 0; i < before.count; i++) {
        before.nodes[i].stat = (struct wire_stat){.version = 10 + (int32_t)i, .aversion = 20};
    }
    before.nodes[0].next_sequence = 3;
    struct subtree_changes changes =
        subtree_compare(&before, &after, (struct subtree_scope){.updates = true, .deletes = true});
    struct subtree_plan plan;
    struct error err;
    assert_int_equal(subtree_plan("/a", &changes, (struct subtree_writer){0}, &plan, &err), 0);
    struct buf text = {0};
    for (const struct subtree_write *write = plan.writes; write < plan.writes + plan.count; write++) {
        buf_printf(&text, "%c%s@%d:%d ", "+R#~A-"[write->kind], subtree_either(write->pair) -> path,
                   write -> version,
                   write -> kind == SUBTREE_WRITE_SKIP ? write -> pair -> skips
                                                       : write -> acl.data ? write->acl.data[3] : 0);
    }
    assert_string_equal(text.data, "A@20:2 ~@10:2 +/new@0:1 -/old/b@12:0 -/old@11:0 #@0:5 A@21:1 ");
    buf_free(&text);
    subtree_plan_free(&plan);
    subtree_changes_free(&changes);
    subtree_free(&before);
    subtree_free(&after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named_with_its_line),
        cmocka_unit_test(any_data_survives_an_editor_that_changes_the_ends_of_lines),
        cmocka_unit_test(changes_show_the_fewest_lines),
        cmocka_unit_test(a_plan_guards_each_write_and_keeps_a_way_in_until_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
