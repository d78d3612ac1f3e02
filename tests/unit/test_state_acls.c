#include "support/expect.h"
#include "support/state_rig.h"

#define ENTRY(perms, scheme, id)                                                                             \
    {                                                                                                        \
        perms, TEXT(scheme), TEXT(id)                                                                        \
    }

static struct buf encode(const struct wire_acl *entries, size_t count)
{
    struct buf acl = {0};
    buf_put_u32(&acl, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        wire_put_acl(&acl, &entries[i]);
    }
    return acl;
}

static enum wire_error create_with(struct state_rig *rig, const struct wire_acl *entries, size_t count)
{
    struct buf acl = encode(entries, count);
    enum wire_error error = state_rig_call(
        rig, (struct wire_request){.opcode = WIRE_CREATE, .path = TEXT("/a"), .acl = buf_slice(&acl)});
    buf_free(&acl);
    return error;
}

static enum wire_error ask(struct state_rig *rig, int32_t opcode)
{
    return state_rig_call(rig, (struct wire_request){.opcode = opcode, .path = TEXT("/a")});
}

static void expect_acl(struct state_rig *rig, const struct wire_acl *entries, size_t count)
{
    struct buf acl = encode(entries, count);
    assert_int_equal(ask(rig, WIRE_GET_ACL), WIRE_OK);
    assert_int_equal(rig->reply.len, acl.len + WIRE_STAT_BYTES);
    assert_memory_equal(rig->reply.data, acl.data, acl.len);
    buf_free(&acl);
}

static void each_scheme_has_its_own_valid_ids(void **unused)
{
    (void)unused;
    enum { SASL = STATE_SASL_SCHEME, X509 = STATE_X509_SCHEME };
    static const struct {
        const char *scheme, *id;
        unsigned rules;
        bool valid;
    } cases[] = {
        {"world", "anyone", 0, true},
        {"world", "nobody", 0, false},
        {"unknown", "x", 0, false},
        {"super", "", 0, false},
        {"auth", "with no identity", 0, false},
        {NULL, "no scheme", 0, false},
        {"digest", "a:b", 0, true},
        {"digest", ":b", 0, true},
        {"digest", "a:b:", 0, true},
        {"digest", "a", 0, false},
        {"digest", "a:", 0, false},
        {"digest", "a:b:c", 0, false},
        {"digest", NULL, 0, false},
        {"ip", "10.0.0.1", 0, true},
        {"ip", "010.0.0.0/32", 0, true},
        {"ip", "fe80::1/128", 0, true},
        {"ip", "10.0.0", 0, false},
        {"ip", "10.0.0.1.", 0, false},
        {"ip", "10.0.0.256", 0, false},
        {"ip", "10.0.0.1/33", 0, false},
        {"ip", "10.0.0.1/", 0, false},
        {"ip", "::1/129", 0, false},
        {"ip", "1::2::3", 0, false},
        {"ip", "localhost", 0, false},
        {"sasl", "bob", SASL, true},
        {"sasl", "zk/host@REALM", SASL, true},
        {"sasl", "a@b@c", SASL, false},
        {"sasl", "unconfigured", X509, false},
        {"x509", "CN=bob,O=x", X509, true},
        {"x509", "no attribute", X509, false},
        {"x509", "CN=unconfigured", SASL, false},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct state_rig *rig = state_rig_new();
        rig->context.rules = cases[i].rules;
        state_rig_add_identity(rig, "ip", "10.0.0.1");
        struct wire_acl entries[] = {ENTRY(1, "ip", "::1"), ENTRY(255, cases[i].scheme, cases[i].id)};
        expect_in_case(cases[i].id ? cases[i].id : "null", create_with(rig, entries, 2),
                       cases[i].valid ? WIRE_OK : WIRE_INVALID_ACL);
        state_rig_free(rig);
    }
}

static void an_entry_grants_to_the_identities_that_it_matches(void **unused)
{
    (void)unused;
    static const struct {
        const char *scheme, *id, *held_scheme, *held_id;
        bool allowed;
    } cases[] = {
        {"digest", "a:b", "digest", "a:b", true},
        {"digest", "a:b", "digest", "a:c", false},
        {"digest", "a:b", "sasl", "a:b", false},
        {"digest", "a:b", "super", "", true},
        {"sasl", "bob", "sasl", "bob", true},
        {"x509", "CN=a", "x509", "CN=ab", false},
        {"ip", "127.0.0.1", "ip", "127.0.0.1", true},
        {"ip", "127.0.0.2/31", "ip", "127.0.0.1", false},
        {"ip", "127.0.0.2/31", "ip", "127.0.0.3", true},
        {"ip", "127.0.0.0/9", "ip", "127.127.0.1", true},
        {"ip", "127.0.0.0/9", "ip", "127.128.0.1", false},
        {"ip", "0.0.0.0/0", "ip", "192.0.2.1", true},
        {"ip", "0.0.0.0/0", "ip", "::1", false},
        {"ip", "0:0:0:0:0:0:0:1", "ip", "::1", true},
        {"ip", "2001:db8::/33", "ip", "2001:db8:7fff::1", true},
        {"ip", "2001:db8::/33", "ip", "2001:db8:8000::1", false},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct state_rig *rig = state_rig_new();
        rig->context.rules = STATE_SASL_SCHEME | STATE_X509_SCHEME;
        assert_int_equal(
            create_with(rig, &(struct wire_acl)ENTRY(WIRE_PERM_READ, cases[i].scheme, cases[i].id), 1),
            WIRE_OK);
        state_rig_add_identity(rig, cases[i].held_scheme, cases[i].held_id);
        expect_in_case(cases[i].held_id, ask(rig, WIRE_GET_DATA), cases[i].allowed ? WIRE_OK : WIRE_NO_AUTH);
        expect_in_case(cases[i].held_id, ask(rig, WIRE_SET_DATA) == WIRE_OK,
                       strcmp(cases[i].held_scheme, "super") == 0);
        rig->context.rules = STATE_SKIP_ACL;
        expect_in_case(cases[i].held_id, ask(rig, WIRE_SET_ACL), WIRE_OK);
        state_rig_free(rig);
    }
}

static void auth_expands_duplicates_go_and_digests_are_masked(void **unused)
{
    (void)unused;
    struct state_rig *rig = state_rig_new();
    state_rig_add_identity(rig, "ip", "10.0.0.1");
    state_rig_add_identity(rig, "digest", "alice:secret");
    state_rig_add_identity(rig, "sasl", "a:b");
    struct wire_acl anyone = ENTRY(WIRE_PERM_READ, "world", "anyone"),
                    sasl = ENTRY(WIRE_PERM_ADMIN, "sasl", "a:b");
    assert_int_equal(
        create_with(rig, (struct wire_acl[]){anyone, ENTRY(WIRE_PERM_ADMIN, "auth", NULL), anyone}, 3),
        WIRE_OK);
    expect_acl(rig, (struct wire_acl[]){anyone, ENTRY(WIRE_PERM_ADMIN, "digest", "alice:secret"), sasl}, 3);
    rig->caller.identities = SLICE_NULL;
    expect_acl(rig, (struct wire_acl[]){anyone, ENTRY(WIRE_PERM_ADMIN, "digest", "alice:x"), sasl}, 3);
    state_rig_free(rig);
}

static void auth_entries_cannot_expand_without_bound(void **unused)
{
    (void)unused;
    enum { COUNT = 1000 };
    struct state_rig *rig = state_rig_new();
    struct wire_acl entries[COUNT];
    for (int32_t i = 0; i < COUNT; i++) {
        entries[i] = (struct wire_acl)ENTRY(i, "auth", "");
        state_rig_add_identity(rig, "digest", "a:b");
    }
    assert_int_equal(create_with(rig, entries, COUNT), WIRE_INVALID_ACL);
    assert_int_equal(create_with(rig, entries, 10), WIRE_OK);
    state_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_scheme_has_its_own_valid_ids),
        cmocka_unit_test(an_entry_grants_to_the_identities_that_it_matches),
        cmocka_unit_test(auth_expands_duplicates_go_and_digests_are_masked),
        cmocka_unit_test(auth_entries_cannot_expand_without_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
