#include "auth/auth_to_local.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { KEEP = 0, NO_HOST = 1, NO_REALM = 2, SHORT = NO_HOST | NO_REALM };

static void principals_get_zookeepers_identities(void **state)
{
    (void)state;
    static const struct {
        const char *rules;
        unsigned remove;
        const char *principal, *identity;
    } cases[] = {
        {"DEFAULT", KEEP, "ann/h@HOME", "ann/h@HOME"},
        {"DEFAULT", NO_HOST, "ann/h@HOME", "ann@HOME"},
        {"DEFAULT", NO_REALM, "ann/h@HOME", "ann/h"},
        {"DEFAULT", SHORT, "ann/h@HOME", "ann"},
        {"DEFAULT", SHORT, "ann@AWAY", "ann@AWAY"},
        {"DEFAULT", SHORT, "ann@home", "ann@home"},
        {"DEFAULT", SHORT, "ann/h", "ann/h"},
        {"DEFAULT", SHORT, "ann/a/b@HOME", "ann/a/b@HOME"},
        {"DEFAULT", SHORT, "ann\\@AWAY@HOME", "ann\\@AWAY@HOME"},
        {"", SHORT, "ann@HOME", "ann@HOME"},
        {"RULE:[1:$1@$0](.*@AWAY)s/@.*// DEFAULT", SHORT, "ann@AWAY", "ann"},
        {"RULE:[1:$1@$0](.*@AWAY)s/@.*//DEFAULT", SHORT, "ann@AWAY.TOO", "ann@AWAY.TOO"},
        {"RULE:[1:$1](nn)s/.*/root/", SHORT, "ann@AWAY", "ann@AWAY"},
        {"RULE:[1:$1](a|ann)s/.+/root/", SHORT, "ann@AWAY", "root"},
        {"RULE:[1:$1]\n\tRULE:[2:$2-$1]", KEEP, "ann/h@AWAY", "h-ann/h@AWAY"},
        {"RULE:[1:$1](\\Qa.n\\E\\d)s/\\d//", SHORT, "a.n7@AWAY", "a.n"},
        {"RULE:[1:$1]s/n/m/", SHORT, "ann@AWAY", "amn"},
        {"RULE:[1:$1]s/n/m/g", SHORT, "ann@AWAY", "amm"},
        {"RULE:[1:$1]s/(a)(.*)/$2\\$$1/", SHORT, "ann@AWAY", "nn$a"},
        {"RULE:[1:$1@$0] DEFAULT", SHORT, "ann@HOME", "ann@HOME"},
        {"RULE:[1:$1]s/ann/$7/ DEFAULT", SHORT, "ann@HOME", "ann@HOME"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct error err = {0};
        struct auth_to_local *mapping =
            auth_to_local_new(cases[i].rules, cases[i].remove & NO_HOST, cases[i].remove & NO_REALM, &err);
        assert_string_equal(err.text, "");
        char *identity = auth_to_local_map(mapping, cases[i].principal, "HOME");
        if (strcmp(identity, cases[i].identity) != 0) {
            fail_msg("%s: %s became %s", cases[i].rules, cases[i].principal, identity);
        }
        free(identity);
        auth_to_local_free(mapping);
    }
}

static void a_bad_rule_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *rules, *complaint;
    } cases[] = {
        {"default", "rule 1: expected DEFAULT or RULE:[n:format] at \"default\""},
        {"DEFAULT RULE:[x:$1]", "rule 2: expected"},
        {"RULE:[1:$1", "rule 1: expected"},
        {"RULE:[1:$1]s/a/b//L", "rule 2: expected DEFAULT or RULE:[n:format] at \"/L\""},
        {"RULE:[1:$2]", "rule 1: a $ in it needs a number from 0 to 1"},
        {"RULE:[2:$]", "rule 1: a $ in it needs a number from 0 to 2"},
        {"RULE:[1:$1](a", "rule 1: a ( is not closed"},
        {"RULE:[1:$1]([a)", "rule 1: \"[a\": missing terminating ]"},
        {"RULE:[1:$1](a)s/a/b", "rule 1: a substitution has the form"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct error err = {0};
        if (auth_to_local_new(cases[i].rules, true, true, &err) ||
            strstr(err.text, cases[i].complaint) != err.text) {
            fail_msg("expected \"%s\", got \"%s\"", cases[i].complaint, err.text);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(principals_get_zookeepers_identities),
        cmocka_unit_test(a_bad_rule_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
