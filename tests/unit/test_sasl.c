/* The client here is written from RFC 2831, so that it shares nothing with the server's library. */
#include "auth/sasl.h"

#include <openssl/evp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define JAAS_PATH SOURCE_DIR "/tests/samples/jaas.conf"
#define URI "zookeeper/zk-sasl-md5"

enum { MD5_BYTES = 16, HEX_BYTES = 2 * MD5_BYTES + 1, TEXT_BYTES = 512 };

struct login {
    const char *user, *password;
    const char *why; /* NULL if it succeeds */
    const char *acting_as, *uri;
};

/* Hashes `prefix` and then the text. `hex` may be NULL. */
static PRINTF_LIKE(4, 5) void md5(uint8_t *sum, char *hex, struct slice prefix, const char *format, ...)
{
    char text[TEXT_BYTES];
    memcpy(text, prefix.data, prefix.len);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text + prefix.len, sizeof text - prefix.len, format, arguments);
    va_end(arguments);
    assert_true(EVP_Digest(text, prefix.len + (size_t)length, sum, NULL, EVP_md5(), NULL));
    for (size_t i = 0; hex && i < MD5_BYTES; i++) {
        (void)snprintf(hex + 2 * i, 3, "%02x", sum[i]);
    }
}

static void prove(const struct login *login, const char *nonce, const char *method, char proof[HEX_BYTES])
{
    const struct slice none = SLICE_LITERAL("");
    uint8_t sum[MD5_BYTES];
    char a1[HEX_BYTES];
    char a2[HEX_BYTES];
    md5(sum, NULL, none, "%s:zk-sasl-md5:%s", login->user, login->password);
    md5(sum, a1, slice_of(sum, sizeof sum), ":%s:ours%s%s", nonce, login->acting_as ? ":" : "",
        login->acting_as ? login->acting_as : "");
    md5(sum, a2, none, "%s:%s", method, login->uri ? login->uri : URI);
    md5(sum, proof, none, "%s:%s:00000001:ours:auth:%s", a1, nonce, a2);
}

static struct sasl_exchange *challenge(const struct sasl_realm *realm, char nonce[TEXT_BYTES])
{
    struct sasl_exchange *exchange = sasl_exchange_begin(realm);
    struct sasl_step step = sasl_exchange_step(exchange, SLICE_LITERAL(""));
    assert_int_equal(step.outcome, SASL_OUTCOME_CONTINUE);
    char *text = must_format("%.*s", SLICE_ARGS(step.token));
    assert_true(strstr(text, "realm=\"zk-sasl-md5\"") && strstr(text, "qop=\"auth\""));
    assert_int_equal(sscanf(strstr(text, "nonce="), "nonce=\"%200[^\"]", nonce), 1);
    free(text);
    return exchange;
}

static struct sasl_step respond(struct sasl_exchange *exchange, const struct login *login, const char *nonce)
{
    char proof[HEX_BYTES];
    prove(login, nonce, "AUTHENTICATE", proof);
    char *text = must_format("charset=utf-8,username=\"%s\",realm=\"zk-sasl-md5\",nonce=\"%s\",nc=00000001,"
                             "cnonce=\"ours\",digest-uri=\"%s\",response=%s,qop=auth%s%s",
                             login->user, nonce, login->uri ? login->uri : URI, proof,
                             login->acting_as ? ",authzid=" : "", login->acting_as ? login->acting_as : "");
    struct sasl_step step = sasl_exchange_step(exchange, slice_of_text(text));
    free(text);
    return step;
}

static void expect_failure(struct sasl_step step, const char *why)
{
    assert_true(step.outcome == SASL_OUTCOME_FAILED && step.token.data == NULL && step.user == NULL);
    assert_non_null(strstr(step.why, why));
}

static void only_the_right_password_gives_its_own_user(void **state)
{
    static const struct login logins[] = {
        {"alice", "wonder land", .why = NULL},
        {"bob", "builder", .acting_as = "bob"},
        {"bob", "builder", .acting_as = "alice"},
        {"alice", "builder", .why = "wrong password"},
        {"alice", "builder", .why = "wrong password", .acting_as = "bob"},
        {"alice", "superseded", .why = "wrong password"},
        {"alice", "", .why = "wrong password"},
        {"Alice", "wonder land", .why = "no such user"},
        {"carol", "", .why = "no such user"},
        {"carol", "builder", .why = "no such user", .acting_as = "bob"},
        {"bob", "builder", .why = "for this server", .uri = "imap/zk-sasl-md5"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(logins); i++) {
        char nonce[TEXT_BYTES];
        struct sasl_exchange *exchange = challenge(*state, nonce);
        struct sasl_step step = respond(exchange, &logins[i], nonce);
        if (logins[i].why) {
            expect_failure(step, logins[i].why);
        } else {
            assert_int_equal(step.outcome, SASL_OUTCOME_DONE);
            assert_string_equal(step.user, logins[i].user);
            char expected[TEXT_BYTES] = "rspauth=";
            prove(&logins[i], nonce, "", expected + strlen(expected));
            assert_true(slice_is(step.token, expected));
        }
        expect_failure(respond(exchange, &logins[0], nonce), "already over");
        sasl_exchange_end(exchange);
    }
}

static void a_response_is_good_for_its_own_exchange_only(void **state)
{
    static const struct login bob = {"bob", "builder", .why = NULL};
    char nonces[2][TEXT_BYTES];
    struct sasl_exchange *first = challenge(*state, nonces[0]);
    struct sasl_exchange *second = challenge(*state, nonces[1]);
    expect_failure(respond(second, &bob, nonces[0]), "for this server");
    assert_int_equal(respond(first, &bob, nonces[0]).outcome, SASL_OUTCOME_DONE);
    sasl_exchange_end(first);
    sasl_exchange_end(second);
}

static void malformed_tokens_fail(void **state)
{
    static const uint8_t huge[5000];
    const struct slice tokens[] = {SLICE_NULL, SLICE_LITERAL("username=\"bob"), SLICE_LITERAL("username=bob"),
                                   SLICE_LITERAL("\0\xff,="), slice_of(huge, sizeof huge)};
    for (size_t i = 0; i < ARRAY_COUNT(tokens); i++) {
        char nonce[TEXT_BYTES];
        struct sasl_exchange *exchange = challenge(*state, nonce);
        expect_failure(sasl_exchange_step(exchange, tokens[i]), "DIGEST-MD5");
        sasl_exchange_end(exchange);
    }
}

static void a_file_without_the_section_means_no_sasl(void **state)
{
    struct jaas_source source = {.path = JAAS_PATH, .section = "Other"};
    struct sasl_realm *realm = *state;
    struct error err;
    assert_int_equal(sasl_realm_open(&source, LOGIN_FOR_CLIENTS, &realm, &err), 0);
    assert_null(realm);
}

static int open_realm(void **state)
{
    struct jaas_source source = {.path = JAAS_PATH, .section = "Server"};
    struct sasl_realm *realm = NULL;
    struct error err;
    if (sasl_realm_open(&source, LOGIN_FOR_CLIENTS, &realm, &err) != 0) {
        fail_msg("%s", err.text);
    }
    *state = realm;
    return 0;
}

static int close_realm(void **state)
{
    sasl_realm_close(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_right_password_gives_its_own_user),
        cmocka_unit_test(a_response_is_good_for_its_own_exchange_only),
        cmocka_unit_test(malformed_tokens_fail),
        cmocka_unit_test(a_file_without_the_section_means_no_sasl),
    };
    return cmocka_run_group_tests(tests, open_realm, close_realm);
}
