#include "support/net_rig.h"

#include <malloc.h>
#include <openssl/crypto.h>

#define PASSWORD "store-secret"
#define KEYS(file) .key_store.location = file
#define LOCKED(file) KEYS(file), .key_store.password = PASSWORD
#define TRUSTS(file) .trust_store.location = file
#define SERVER KEYS("server.pem"), TRUSTS("authority.pem")
#define CLIENT KEYS("client.pem"), TRUSTS("authority.pem")
#define GCM_128 "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
#define GCM_256 "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"

struct meeting {
    const char *name;
    struct net_tls_options server, client;
    const char *subject;                 /* as the server sees it, if they get along */
    const char *server_why, *client_why; /* if they do not */
    const char *host;
};

static const struct meeting meetings[] = {
    {"PEM", {SERVER}, {CLIENT}, .subject = "CN=client"},
    {"by name", {SERVER}, {CLIENT}, .subject = "CN=client", .host = "localhost"},
    {"encrypted PEM",
     {LOCKED("server.encrypted.pem"), TRUSTS("authority.pem")},
     {CLIENT},
     .subject = "CN=client"},
    {"PEM saved on Windows",
     {SERVER},
     {KEYS("windows.pem"), TRUSTS("authority.pem")},
     .subject = "CN=server"},
    {"the key in a file of its own",
     {SERVER},
     {LOCKED("server.crt"), .key_location = "traditional.key", TRUSTS("authority.pem")},
     .subject = "CN=server"},
    {"PKCS12, and keytool's trust store",
     {SERVER},
     {LOCKED("deep.p12"), .trust_store = {"authority.p12", PASSWORD, "pkcs12"}},
     .subject = "CN=deep"},
    {"PKCS12 with RC2, called JKS",
     {SERVER},
     {.key_store = {"rc2.p12", PASSWORD, "JKS"}, TRUSTS("authority.pem")},
     .subject = "CN=server"},
    {"JKS, of whose keys one is within its dates",
     {LOCKED("server.p12"), .trust_store = {"several.jks", PASSWORD, "JKS"}},
     {LOCKED("several.jks"), .trust_store = {"no-extension", PASSWORD, NULL}},
     .subject = "CN=deep"},
    {"PKCS12 without a password",
     {SERVER},
     {KEYS("open.p12"), TRUSTS("authority.pem")},
     .subject = "CN=server"},
    {"a chain out of order", {SERVER}, {KEYS("shuffled.pem"), TRUSTS("authority.pem")}, .subject = "CN=deep"},
    {"trust in an intermediate",
     {KEYS("deep.pem"), TRUSTS("intermediate.pem")},
     {KEYS("deep.pem"), TRUSTS("deep.crt")},
     .subject = "CN=deep"},
    {"an odd subject",
     {SERVER},
     {KEYS("odd.pem"), TRUSTS("authority.pem")},
     .subject = "UID=7+CN=\\ Zoë\\, a\\=b\\#c\\ ,1.2.840.113549.1.9.1=#160d7a406578616d706c652e6f7267,"
                "2.5.4.5=#13023432,STREET=Mill,DC=org,C=NZ"},

    {"wrong address", {CLIENT}, {CLIENT}, .client_why = "IP address mismatch"},
    {"wrong name", {CLIENT}, {CLIENT}, .client_why = "hostname mismatch", .host = "localhost"},
    {"a client that names its address",
     {SERVER, .verify_client_address = true},
     {SERVER},
     .subject = "CN=server"},
    {"one that does not",
     {SERVER, .verify_client_address = true},
     {CLIENT},
     .server_why = "IP address mismatch"},
    {"a client that names no revocation list",
     {SERVER, .revocation = NET_TLS_REVOCATION_CRL},
     {CLIENT},
     .server_why = "/CN=client is revoked: it names no revocation list"},
    {"a server that names none",
     {SERVER},
     {CLIENT, .revocation = NET_TLS_REVOCATION_OCSP},
     .client_why = "no revocation list and no OCSP responder"},
    {"wrong host, unchecked", {CLIENT}, {CLIENT, .skip_host_verification = true}, .subject = "CN=client"},
    {"wrong authority, host unchecked",
     {SERVER},
     {TRUSTS("other.pem"), .skip_host_verification = true},
     .client_why = "local issuer",
     .server_why = "unknown ca"},
    {"the system's authorities", {SERVER}, {KEYS("client.pem")}, .client_why = "local issuer"},
    {"an expired server",
     {KEYS("expired.pem"), TRUSTS("authority.pem")},
     {CLIENT},
     .client_why = "has expired"},
    {"an expired client",
     {SERVER},
     {KEYS("expired.pem"), TRUSTS("authority.pem")},
     .server_why = "has expired"},
    {"a stranger",
     {SERVER},
     {KEYS("stranger.pem"), TRUSTS("authority.pem")},
     .server_why = "local issuer",
     .client_why = "unknown ca"},
    {"need, none given",
     {SERVER},
     {TRUSTS("authority.pem")},
     .server_why = "did not return a certificate",
     .client_why = "certificate required"},
    {"need, none given, TLS 1.2",
     {SERVER},
     {TRUSTS("authority.pem"), .protocols = "TLSv1.2"},
     .server_why = "did not return a certificate"},
    {"want, none given",
     {SERVER, .client_auth = NET_TLS_CLIENT_AUTH_WANT},
     {TRUSTS("authority.pem")},
     .subject = NULL},
    {"want, given", {SERVER, .client_auth = NET_TLS_CLIENT_AUTH_WANT}, {CLIENT}, .subject = "CN=client"},
    {"want, a stranger",
     {SERVER, .client_auth = NET_TLS_CLIENT_AUTH_WANT},
     {KEYS("stranger.pem"), TRUSTS("authority.pem")},
     .server_why = "local issuer"},
    {"none, given", {SERVER, .client_auth = NET_TLS_CLIENT_AUTH_NONE}, {CLIENT}, .subject = NULL},

    {"a shared version", {SERVER, .protocols = "TLSv1.1, TLSv1.2"}, {CLIENT}, .subject = "CN=client"},
    {"no shared version",
     {SERVER, .protocols = "TLSv1.3"},
     {CLIENT, .protocols = "TLSv1.2"},
     .server_why = "unsupported protocol"},
    {"a shared suite",
     {SERVER, .cipher_suites = "SSL_GONE, " GCM_256 "," GCM_128},
     {CLIENT, .cipher_suites = GCM_128},
     .subject = "CN=client"},
    {"no shared suite",
     {SERVER, .cipher_suites = GCM_256},
     {CLIENT, .cipher_suites = GCM_128},
     .server_why = "no shared cipher"},
    {"no shared suite in TLS 1.3",
     {SERVER, .cipher_suites = "TLS_AES_128_GCM_SHA256"},
     {CLIENT, .cipher_suites = "TLS_AES_256_GCM_SHA384"},
     .server_why = "no shared cipher"},
    {"suites rule a version out",
     {SERVER, .cipher_suites = GCM_128},
     {CLIENT, .protocols = "TLSv1.3"},
     .server_why = "protocol"},
};

/* The other side hears nothing of that until the stream is closed. */
static bool refused_after_handshake(const struct rig *rig, const struct meeting *meeting)
{
    return (meeting->server.revocation && rig->server.failures) ||
           (meeting->client.revocation && rig->client.failures);
}

static void meet(struct rig *rig, const struct meeting *meeting)
{
    rig->server_tls = rig_tls(meeting->server);
    rig->client_tls = rig_tls(meeting->client);
    rig_listen(rig, "127.0.0.1");
    rig_dial(rig, meeting->host ? meeting->host : "127.0.0.1");
    net_write(rig->client.stream, SLICE_LITERAL("secret"));
    RIG_RUN_UNTIL(rig, rig->server.reads || (rig->server.failures && rig->client.failures) ||
                           refused_after_handshake(rig, meeting));
    if (meeting->server_why || meeting->client_why) {
        const struct rig_end *refuser = meeting->client.revocation ? &rig->client : &rig->server;
        assert_int_equal(refuser->opens + rig->server.reads, 0);
        assert_null(net_remote_subject(refuser->stream));
        expect_contains(rig->server.why, meeting->server_why ? meeting->server_why : "");
        expect_contains(rig->client.why, meeting->client_why ? meeting->client_why : "");
        return;
    }
    assert_string_equal(rig->server.why, "");
    rig_pass(rig, &rig->server, &rig->client);
    if (meeting->subject) {
        assert_string_equal(net_remote_subject(rig->server.stream), meeting->subject);
    } else {
        assert_null(net_remote_subject(rig->server.stream));
    }
}

static void handshakes_end_as_configured(void **state)
{
    for (size_t i = 0; i < ARRAY_COUNT(meetings); i++) {
        print_message("%s\n", meetings[i].name);
        meet(*state, &meetings[i]);
        assert_int_equal(rig_tear_down(state), 0);
        rig_set_up(state);
    }
}

static void bad_material_is_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        struct net_tls_options options;
        const char *text;
    } cases[] = {
        {{KEYS("absent.pem")}, "key store absent.pem: open: No such file or directory"},
        {{TRUSTS(".")}, "trust store .: read: Is a directory"},
        {{TRUSTS("huge.pem")}, "huge.pem: it is larger than the limit of 4 MiB"},
        {{TRUSTS("empty.pem")}, "empty.pem: it holds no certificate"},
        {{KEYS("server.key")}, "server.key: it holds no certificate"},
        {{KEYS("server.crt")}, "server.crt: it holds no private key"},
        {{KEYS("server.crt"), .key_location = "absent.key"}, "key file absent.key: open"},
        {{.key_location = "server.key"}, "server.key: no certificate is given"},
        {{KEYS("mismatched.pem")}, "none of its certificates belongs to the private key"},
        {{KEYS("cut.pem")}, "cut.pem: it is damaged or cut short"},
        {{LOCKED("cut.p12")}, "damaged or cut short"},
        {{KEYS("server.encrypted.pem")}, "it needs a password"},
        {{KEYS("server.p12")}, "it needs a password"},
        {{KEYS("server.encrypted.pem"), .key_store.password = "hunter2"}, "the password is wrong"},
        {{.trust_store = {"authority.p12", "hunter2", NULL}},
         "trust store authority.p12: the password is wrong"},
        {{.trust_store = {"deep.p12", PASSWORD, NULL}}, "no certificate that is marked as trusted"},
        {{.trust_store = {"unmarked.p12", PASSWORD, NULL}}, "no certificate that is marked as trusted"},
        {{TRUSTS("open.p12")}, "no certificate that is marked as trusted"},
        {{KEYS("several.jks")}, "key store several.jks: it needs a password"},
        {{KEYS("apart.jks"), .key_store.password = "hunter2"}, "the password is wrong"},
        {{KEYS("apart.jks"), .key_store.password = "gehéim✓"}, "its key has another password than the store"},
        {{LOCKED("authority.jks")}, "it holds no private key"},
        {{.trust_store = {"apart.jks", "gehéim✓", NULL}}, "no certificate that is marked as trusted"},
        {{.trust_store = {"cut.jks", PASSWORD, NULL}}, "it is a JKS file, but damaged or cut short"},
        {{KEYS("it's.jceks"), .key_store.type = "JCEKS"},
         "keytool -importkeystore -srckeystore 'it'\\''s.jceks' -srcstoretype JCEKS "
         "-destkeystore 'it'\\''s.jceks.p12' -deststoretype PKCS12"},
        {{LOCKED("store.bcfks")}, "its name says BCFKS"},
        {{KEYS("server.pem"), .key_store.type = "BCFKS"}, "the type BCFKS is not supported"},
        {{.protocols = "TLSv1,TLSv1.1"}, "too old"},
        {{.protocols = "TLSv1.2,TLS1.3"}, "TLS1.3 is not a protocol"},
        {{.cipher_suites = "TLS_RSA_WITH_NULL_SHA,TLS_EMPTY_RENEGOTIATION_INFO_SCSV"},
         "none of these cipher"},
        {{.protocols = "TLSv1.3", .cipher_suites = GCM_128}, "none of these cipher suites"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct error err = {0};
        struct net_tls *tls = net_tls_new(&cases[i].options, NULL, &err);
        expect_contains(err.text, cases[i].text);
        assert_true(tls == NULL && !strstr(err.text, "hunter2") && !strstr(err.text, PASSWORD));
    }
}

static void a_listener_needs_keys_and_its_own_trust(void **state)
{
    struct rig *rig = *state;
    struct error err;
    rig->server_tls = rig_tls((struct net_tls_options){KEYS("server.pem")});
    assert_null(net_listen(rig->net, "127.0.0.1", 0, rig->server_tls, NULL, NULL, &err));
    expect_contains(err.text, "needs a trust store");
    rig->client_tls = rig_tls((struct net_tls_options){TRUSTS("authority.pem")});
    assert_null(net_listen(rig->net, "127.0.0.1", 0, rig->client_tls, NULL, NULL, &err));
    expect_contains(err.text, "needs a key store");
}

static void a_certificate_certifies_its_hosts(void **state)
{
    struct rig *rig = *state;
    meet(rig, &meetings[0]);
    assert_true(net_remote_certifies(rig->server.stream, "client.test"));
    assert_true(net_remote_certifies(rig->server.stream, "CLIENT.test."));
    assert_true(net_remote_certifies(rig->client.stream, "127.0.0.1"));
    assert_true(net_remote_certifies(rig->client.stream, "0:0:0:0:0:0:0:1"));
    static const char *const others[] = {"127.0.0.1", "client", ".test", "a.client.test", ""};
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        assert_false(net_remote_certifies(rig->server.stream, others[i]));
    }
}

static void expect_next_server(struct rig *rig, const char *subject)
{
    rig_reset(&rig->server);
    rig_reset(&rig->client);
    rig_dial(rig, "127.0.0.1");
    RIG_RUN_UNTIL(rig, rig->server.opens);
    assert_string_equal(net_remote_subject(rig->client.stream), subject);
}

static void reloading_drops_nobody_and_keeps_what_worked(void **state)
{
    struct rig *rig = *state;
    struct error err;
    meet(rig, &meetings[0]);
    struct net_tls_options options = {KEYS("deep.pem"), TRUSTS("authority.pem")};
    assert_int_equal(net_tls_replace(rig->server_tls, rig_tls(options), &err), 0);
    rig_pass(rig, &rig->server, &rig->client);
    rig_pass(rig, &rig->client, &rig->server);
    expect_next_server(rig, "CN=deep");

    static const struct net_tls_options bad[] = {
        {KEYS("cut.pem"), TRUSTS("authority.pem")},
        {KEYS("server.pem"), TRUSTS("empty.pem")},
        {KEYS("server.pem")},
    };
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++) {
        struct net_tls *fresh = net_tls_new(&bad[i], NULL, &err);
        assert_true(fresh == NULL || net_tls_replace(rig->server_tls, fresh, &err) != 0);
        expect_next_server(rig, "CN=deep");
    }
}

static void plain_text_and_silence_fail_the_handshake(void **state)
{
    struct rig *rig = *state;
    rig->server_tls = rig_tls((struct net_tls_options){SERVER});
    rig_listen(rig, "127.0.0.1");
    rig_dial(rig, "127.0.0.1");
    net_write(rig->client.stream, SLICE_LITERAL("\0\0\0\x2d\0\0\0\0 a session request"));
    RIG_RUN_UNTIL(rig, rig->server.failures);
    expect_contains(rig->server.why, "TLS: wrong version number");
    rig_reset(&rig->server);
    rig_reset(&rig->client);

    rig_dial(rig, "127.0.0.1");
    RIG_RUN_UNTIL(rig, rig->client.opens && rig->server.stream);
    rig_expect_rest(rig);
    rig_reset(&rig->client);
    RIG_RUN_UNTIL(rig, rig->server.failures);
    expect_contains(rig->server.why, "during the handshake");
}

static void a_unified_port_takes_both_and_keeps_early_writes(void **state)
{
    struct rig *rig = *state;
    rig->server_tls = rig_tls((struct net_tls_options){SERVER});
    rig_listen(rig, "127.0.0.1");
    net_listener_set_admission(rig->listener, (struct net_admission){.also_plain = true});
    for (int tls = 0; tls < 2; tls++) {
        rig->client_tls = tls ? rig_tls((struct net_tls_options){CLIENT}) : NULL;
        rig_dial(rig, "127.0.0.1");
        RIG_RUN_UNTIL(rig, rig->server.stream);
        net_write(rig->server.stream, SLICE_LITERAL("early"));
        rig_pass(rig, &rig->client, &rig->server);
        RIG_RUN_UNTIL(rig, rig->client.received.len >= strlen("early"));
        assert_true(slice_is(buf_slice(&rig->client.received), "early"));
        assert_int_equal(rig->server.opens, 1);
        assert_int_equal(net_uses_tls(rig->server.stream), tls);
        assert_int_equal(net_remote_subject(rig->server.stream) != NULL, tls);
        rig_reset(&rig->server);
        rig_reset(&rig->client);
    }
}

/* OpenSSL's live blocks that are large enough for a record. */
static int record_buffers;

static void *count_block(void *block, int change)
{
    record_buffers += malloc_usable_size(block) >= 16 * KIB ? change : 0;
    return block;
}

static void *counted_realloc(void *block, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return count_block(realloc(count_block(block, -1), size), 1);
}

static void *counted_malloc(size_t size, const char *file, int line)
{
    return counted_realloc(NULL, size, file, line);
}

static void counted_free(void *block, const char *file, int line)
{
    (void)file, (void)line;
    free(count_block(block, -1));
}

static void idle_streams_hold_no_buffers(void **state)
{
    struct rig *rig = *state;
    rig->server_tls = rig_tls((struct net_tls_options){SERVER});
    rig->client_tls = rig_tls((struct net_tls_options){CLIENT});
    int before = record_buffers;
    rig_connect(rig);
    assert_int_equal(record_buffers, before);
    rig_pass(rig, &rig->client, &rig->server);
    rig_pass(rig, &rig->server, &rig->client);
    assert_int_equal(record_buffers, before);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(handshakes_end_as_configured),
        TEST(bad_material_is_refused_by_name),
        TEST(a_listener_needs_keys_and_its_own_trust),
        TEST(a_certificate_certifies_its_hosts),
        TEST(reloading_drops_nobody_and_keeps_what_worked),
        TEST(a_unified_port_takes_both_and_keeps_early_writes),
        TEST(idle_streams_hold_no_buffers),
        TEST(plain_text_and_silence_fail_the_handshake),
    };
    ASSERT(CRYPTO_set_mem_functions(counted_malloc, counted_realloc, counted_free));
    rig_enter_folder(SOURCE_DIR "/tests/unit/tls_files.py", "all");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
