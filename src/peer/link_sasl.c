/* A message is MAGIC, a kind and a token. The dialler sends the first, and the two take turns until the side
 * that was called has accepted the login. A server that knows no SASL hangs up at the first. */
#include "peer/link_sasl.h"

#include "base/reader.h"
#include "login/background.h"
#include "peer/link.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAGIC = 0x50445341 /* "PDSA" */, ROUTE_BYTES = 64 };
enum kind { KIND_TOKEN, KIND_REFUSED, KIND_DISABLED };

enum phase {
    PHASE_NONE,    /* no login has begun, and perhaps none will */
    PHASE_DIALING, /* one will, once connected */
    PHASE_WORKING, /* in the background, so the other side has nothing to say */
    PHASE_LISTENING,
    PHASE_DONE,
    PHASE_FAILED,
};

/* Whether a principal's host is a member's. */
struct host_check {
    char *principal;
    struct buf hosts; /* a NUL after each */
    bool canonicalize, passed;
};

struct link_sasl {
    struct link *link;
    const struct link_sasl_options *options;
    enum phase phase;
    char route[ROUTE_BYTES]; /* that the login is for */

    char *host; /* that we dialled, or NULL if we were called */
    struct login_attempt *attempt;

    struct sasl_exchange *exchange;
    struct host_check *check;
    struct background *checking;
};

static void format_route(struct greeting greeting, char text[ROUTE_BYTES])
{
    (void)snprintf(text, ROUTE_BYTES, "%" PRIu64 "-%" PRIu64 "-%u", greeting.from, greeting.to,
                   greeting.peer_port);
}

/* Past the link's output, where a greeting may be waiting for the login. */
static void say(const struct link_sasl *sasl, enum kind kind, struct slice token)
{
    if (sasl->link->dead) {
        return;
    }
    struct buf frame = {0};
    size_t start = buf_begin_sized(&frame);
    buf_put_u32(&frame, MAGIC);
    buf_put_u8(&frame, (uint8_t)kind);
    buf_put_slice(&frame, token);
    buf_end_sized(&frame, start);
    net_write(sasl->link->stream, buf_slice(&frame));
    buf_free(&frame);
}

static void fail(struct link_sasl *sasl, const char *why)
{
    sasl->phase = PHASE_FAILED;
    link_fail(sasl->link, why);
}

/* The side that dialled */

static void on_stepped(void *arg, struct login_step step)
{
    struct link_sasl *sasl = arg;
    if (sasl->phase != PHASE_WORKING) {
        return;
    }
    if (step.outcome == LOGIN_SEND) {
        sasl->phase = PHASE_LISTENING;
        say(sasl, KIND_TOKEN, step.token);
    } else if (step.outcome == LOGIN_DONE) {
        sasl->phase = PHASE_DONE;
    } else {
        fail(sasl, step.why);
    }
}

void link_sasl_opened(struct link_sasl *sasl)
{
    if (sasl->phase == PHASE_DIALING) {
        struct login_request request = {LOGIN_FOR_PEERS, sasl->host, sasl->route, on_stepped, sasl};
        sasl->phase = PHASE_WORKING;
        sasl->attempt = login_attempt_start(sasl->options->login, sasl->link->loop, &request);
        if (sasl->attempt == NULL) {
            fail(sasl, LOGIN_NO_THREAD);
        }
    }
}

static void take_challenge(struct link_sasl *sasl, enum kind kind, struct slice token)
{
    sasl->phase = PHASE_WORKING;
    if (kind != KIND_TOKEN) {
        fail(sasl, kind == KIND_DISABLED ? "it does not have quorum.auth.enableSasl"
                                         : "it refused our SASL login, and its log says why");
    } else if (!login_attempt_receive(sasl->attempt, token)) {
        fail(sasl, LOGIN_NO_THREAD);
    }
}

/* The side that was called */

static void refuse(struct link_sasl *sasl, const char *why)
{
    char *text = must_format("its SASL login failed: %s", why);
    say(sasl, KIND_REFUSED, SLICE_NULL);
    fail(sasl, text);
    free(text);
}

/* As in ZooKeeper, any principal of two parts will do if the second is the host of any member. */
static void run_check(void *data)
{
    struct host_check *check = data;
    const char *first_end = check->principal + strcspn(check->principal, "/@");
    if (*first_end != '/') {
        return;
    }
    const char *named = first_end + 1;
    size_t length = strcspn(named, "/@");
    if (named[length] != '@' || strpbrk(named + length + 1, "/@") || strchr(check->principal, '\\')) {
        return;
    }
    for (size_t at = 0; at < check->hosts.len && !check->passed;) {
        const char *host = (const char *)check->hosts.data + at;
        at += strlen(host) + 1;
        char canonical[KERBEROS_NAME_BYTES];
        if (check->canonicalize) {
            kerberos_canonical_host(host, canonical);
            host = canonical;
        }
        check->passed = strlen(host) == length && strncasecmp(host, named, length) == 0;
    }
}

static void free_check(void *data)
{
    struct host_check *check = data;
    if (check) {
        free(check->principal);
        buf_free(&check->hosts);
        free(check);
    }
}

static void on_checked(void *arg)
{
    struct link_sasl *sasl = arg;
    sasl->checking = NULL;
    if (sasl->phase != PHASE_WORKING) {
        return;
    }
    if (sasl->check->passed) {
        sasl->phase = PHASE_DONE;
        say(sasl, KIND_TOKEN, SLICE_NULL);
    } else {
        char *why = must_format("%s does not name the host of a server line", sasl->check->principal);
        refuse(sasl, why);
        free(why);
    }
}

static void list_hosts(const struct link_sasl *sasl, bool only_caller, struct buf *hosts)
{
    uint64_t caller = strtoull(sasl->route, NULL, 10);
    for (size_t i = 0; i < ARRAY_COUNT(sasl->options->members); i++) {
        const struct members *members = sasl->options->members[i];
        for (const struct member *member = members->all; member < members->all + members->count; member++) {
            for (size_t at = 0; (member->id == caller) == only_caller && at <= member->further_count; at++) {
                struct member_address address = member_address(member, at);
                buf_put(hosts, address.host, strlen(address.host) + 1);
            }
        }
    }
}

/* The caller's own line comes first, so that it does not wait for the name of a server that is gone. */
static void check_host(struct link_sasl *sasl, const char *principal)
{
    sasl->check =
        MUST_NEW(struct host_check, must_strdup(principal), .canonicalize = sasl->options->canonicalize);
    list_hosts(sasl, true, &sasl->check->hosts);
    list_hosts(sasl, false, &sasl->check->hosts);
    sasl->phase = PHASE_WORKING;
    if (!sasl->options->canonicalize) { /* It needs no DNS then. */
        run_check(sasl->check);
        on_checked(sasl);
        return;
    }
    sasl->checking = background_start(sasl->link->loop, run_check, sasl->check, on_checked, sasl);
    if (sasl->checking == NULL) {
        refuse(sasl, LOGIN_NO_THREAD);
    }
}

static void take_response(struct link_sasl *sasl, struct slice token)
{
    const struct sasl_realm *realm = sasl->options->realm;
    if (realm == NULL) {
        say(sasl, KIND_DISABLED, SLICE_NULL);
        fail(sasl, "it logs in with SASL, and this server does not have quorum.auth.enableSasl");
        return;
    }
    sasl->exchange = sasl->exchange ? sasl->exchange : sasl_exchange_begin(realm);
    struct sasl_step step = sasl_exchange_step(sasl->exchange, token);
    if (step.outcome == SASL_OUTCOME_FAILED) {
        refuse(sasl, step.why);
        return;
    }
    bool done = step.outcome == SASL_OUTCOME_DONE;
    if (done) {
        (void)snprintf(sasl->route, sizeof sasl->route, "%s", step.acting_as);
    }
    if (done && sasl_realm_uses_kerberos(realm)) {
        check_host(sasl, step.user);
    } else {
        sasl->phase = done ? PHASE_DONE : PHASE_LISTENING;
        say(sasl, KIND_TOKEN, step.token);
    }
}

/* Both */

struct link_sasl *link_sasl_new(struct link *link, const struct link_sasl_options *options)
{
    return MUST_NEW(struct link_sasl, .link = link, .options = options);
}

void link_sasl_dial(struct link_sasl *sasl, const char *host, struct greeting greeting)
{
    sasl->host = must_strdup(host);
    sasl->phase = sasl->options->login ? PHASE_DIALING : PHASE_NONE;
    format_route(greeting, sasl->route);
}

void link_sasl_free(struct link_sasl *sasl)
{
    if (sasl->checking) {
        background_abandon(sasl->checking, free_check);
    } else {
        free_check(sasl->check);
    }
    sasl_exchange_end(sasl->exchange);
    login_attempt_end(sasl->attempt);
    free(sasl->host);
    free(sasl);
}

bool link_sasl_is_logging_in(const struct link_sasl *sasl)
{
    return sasl->host && sasl->phase != PHASE_NONE && sasl->phase != PHASE_DONE;
}

const char *link_sasl_delay(const struct link_sasl *sasl)
{
    return sasl->phase == PHASE_WORKING     ? "the SASL login waits too long for the KDC or DNS"
           : sasl->phase == PHASE_LISTENING ? "it does not finish the SASL login"
                                            : NULL;
}

const char *link_sasl_explain_close(const struct link_sasl *sasl)
{
    if (!link_sasl_is_logging_in(sasl)) {
        return "it closed the connection";
    }
    return sasl->phase == PHASE_WORKING
               ? "it closed the connection while our SASL login waited for the KDC or DNS"
               : "it closed the connection at our SASL login";
}

bool link_sasl_take(struct link_sasl *sasl, struct slice message)
{
    struct reader in = reader_of(message);
    bool is_sasl = reader_u32(&in) == MAGIC;
    enum kind kind = reader_u8(&in);
    bool may_begin = sasl->phase == PHASE_NONE && sasl->host == NULL;
    if (sasl->phase == PHASE_DONE || (sasl->phase == PHASE_NONE && !(is_sasl && may_begin))) {
        return false;
    }
    if (!is_sasl || in.failed || (sasl->phase != PHASE_LISTENING && !may_begin)) {
        fail(sasl, "it broke the SASL login off");
    } else if (sasl->host) {
        take_challenge(sasl, kind, reader_rest(&in));
    } else {
        take_response(sasl, reader_rest(&in));
    }
    return true;
}

const char *link_sasl_check(const struct link_sasl *sasl, struct greeting greeting)
{
    if (sasl->host) { /* link_sasl_take has let no greeting pass before our login was done. */
        return NULL;
    }
    if (sasl->phase != PHASE_DONE) {
        return sasl->options->required
                   ? "it did not log in with SASL, as quorum.auth.serverRequireSasl demands"
                   : NULL;
    }
    char text[ROUTE_BYTES];
    format_route(greeting, text);
    return strcmp(text, sasl->route) == 0 ? NULL : "its SASL login was meant for another server or port";
}
