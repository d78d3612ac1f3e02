/* Before it dials for the first time, it asks the neighbour for its release: some old ones count an observer
 * towards a new leader's majority, so following them could lose their writes. */
#include "server/apache_link.h"

#include "base/queue.h"

#include <stdio.h>
#include <stdlib.h>

/* A packet of the login is this, a status, and a token with its length. */
#define LOGIN_MAGIC (-UINT64_C(0xa0dbcafecafe1234))
enum { LOGIN_IN_PROGRESS = 0, LOGIN_SUCCESS = 1, SRVR_BYTES_MAX = 4096 };

struct apache_link {
    uv_loop_t *loop;
    struct net *net;
    const struct config *config, *neighbour;
    const struct credentials *credentials;
    bool release_is_safe;
    struct follow *follow;

    struct net_stream *stream; /* NULL while there is none */
    char *host;
    uint16_t port;
    struct login_attempt *login; /* NULL unless it is logging in */
    bool awaits_token;
    struct buf input; /* of `srvr`, or of the login */
};

struct apache_link *apache_link_new(uv_loop_t *loop, struct net *net, const struct config *config,
                                    const struct credentials *credentials)
{
    /* One with only a secure port is not asked. No stable release before 3.5.5 had that. */
    return MUST_NEW(struct apache_link, loop, net, config, config->neighbour, credentials,
                    .release_is_safe = config->neighbour->client.port == 0);
}

static void hang_up(void *arg)
{
    struct apache_link *link = arg;
    if (link->stream) {
        net_close(link->stream);
    }
    login_attempt_end(link->login);
    buf_free(&link->input);
    link->stream = NULL;
    link->login = NULL;
}

void apache_link_free(struct apache_link *link)
{
    hang_up(link);
    free(link->host);
    free(link);
}

static void fail(struct apache_link *link, const char *why)
{
    char *kept = must_strdup(why); /* It may be the stream's or the login's. */
    hang_up(link);
    follow_disconnected(link->follow, kept);
    free(kept);
}

static void on_login_step(void *arg, struct login_step step)
{
    struct apache_link *link = arg;
    if (step.outcome == LOGIN_FAILED) {
        fail(link, step.why);
    } else if (step.outcome == LOGIN_SEND) {
        struct buf packet = {0};
        buf_put_u64(&packet, LOGIN_MAGIC);
        buf_put_i32(&packet, LOGIN_IN_PROGRESS);
        buf_put_sized(&packet, step.token);
        net_write(link->stream, buf_slice(&packet));
        buf_free(&packet);
        link->awaits_token = true;
    } else {
        login_attempt_end(link->login);
        link->login = NULL;
        follow_connected(link->follow);
    }
}

static void take_token(struct apache_link *link)
{
    struct reader in = reader_of(buf_slice(&link->input));
    bool is_login = reader_u64(&in) == LOGIN_MAGIC;
    int32_t status = reader_i32(&in);
    struct slice token = reader_sized(&in);
    if (in.failed && link->input.len < 2 * LOGIN_TOKEN_BYTES_MAX) {
        return;
    }
    if (!reader_done(&in) || !is_login || !link->awaits_token ||
        (status != LOGIN_IN_PROGRESS && status != LOGIN_SUCCESS)) {
        fail(link, "it refused our SASL login, and its log says why");
    } else if (!login_attempt_receive(link->login, token)) {
        fail(link, LOGIN_NO_THREAD);
    }
    link->input.len = 0;
    link->awaits_token = false;
}

static void on_opened(void *arg)
{
    struct apache_link *link = arg;
    if (link->credentials->sasl.learner == NULL) {
        follow_connected(link->follow);
        return;
    }
    struct login_request request = {LOGIN_FOR_PEERS, link->host, NULL, on_login_step, link};
    link->awaits_token = false;
    link->login = login_attempt_start(link->credentials->sasl.learner, link->loop, &request);
    if (link->login == NULL) {
        fail(link, LOGIN_NO_THREAD);
    }
}

static void on_received(void *arg, struct slice bytes)
{
    struct apache_link *link = arg;
    if (link->login) {
        buf_put_slice(&link->input, bytes);
        take_token(link);
    } else {
        follow_receive(link->follow, bytes);
    }
}

static void on_ended(void *arg, const char *why)
{
    fail(arg, why ? why : "it closed the connection");
}

static void dial_leader(struct apache_link *link)
{
    static const struct net_handlers handlers = {on_opened, on_received, .ended = on_ended};
    struct net_tls *tls = link->neighbour->quorum_uses_tls
                              ? certificates_for(link->credentials->certificates, TLS_FOR_PEERS)
                              : NULL;
    link->stream = net_connect(link->net, link->host, link->port, tls, &handlers, link);
}

static void on_srvr_received(void *arg, struct slice bytes)
{
    struct apache_link *link = arg;
    buf_put(&link->input, bytes.data, MIN(bytes.len, SRVR_BYTES_MAX - link->input.len));
}

static void on_srvr_ended(void *arg, const char *why)
{
    struct apache_link *link = arg;
    unsigned major, minor, patch;
    (void)why;
    buf_put_u8(&link->input, '\0');
    // NOLINTNEXTLINE(cert-err34-c): the widths keep the numbers in range
    if (sscanf((const char *)link->input.data, "Zookeeper version: %3u.%3u.%3u", &major, &minor, &patch) !=
        3) {
        fail(link, "first the Apache server beside this one must serve, and say which release it is");
    } else if (major == 3 && (minor < 4 || (minor == 4 && patch < 13) || (minor == 5 && patch < 4))) {
        fail(link,
             "Apache is older than 3.4.13 or 3.5.4, and could count Paddock towards a majority. Upgrade it");
    } else {
        hang_up(link);
        link->release_is_safe = true;
        dial_leader(link);
    }
}

/* A certificate or a Kerberos principal has this machine's name, and hardly "localhost". */
static char *name_own_host(const struct apache_link *link)
{
    const struct member *own = members_find(&link->config->members, link->config->myid);
    char name[UV_MAXHOSTNAMESIZE] = "localhost";
    if (link->neighbour->quorum_uses_tls || link->credentials->sasl.learner) {
        (void)uv_os_gethostname(name, &(size_t){sizeof name});
    }
    return must_strdup(own && !member_host_is_wildcard(own->host) ? own->host : name);
}

static void dial(void *arg, const char *host, uint16_t port)
{
    static const struct net_handlers asking = {.received = on_srvr_received, .ended = on_srvr_ended};
    struct apache_link *link = arg;
    const struct config_listener *client = &link->neighbour->client;
    free(link->host);
    link->host = member_host_is_wildcard(host) ? name_own_host(link) : must_strdup(host);
    link->port = port;
    /* If the ensemble follows already, some server has asked. */
    if (link->release_is_safe || follow_view(link->follow).stage != FOLLOW_NEVER) {
        dial_leader(link);
    } else if ((link->stream = net_connect(link->net, client->host ? client->host : "localhost", client->port,
                                           NULL, &asking, link))) {
        net_write(link->stream, SLICE_LITERAL("srvr"));
    }
}

static void send_bytes(void *arg, struct slice bytes)
{
    net_write(((struct apache_link *)arg)->stream, bytes);
}

struct follow_host apache_link_host(struct apache_link *link)
{
    return (struct follow_host){link, dial, send_bytes, hang_up};
}

void apache_link_serve(struct apache_link *link, struct follow *follow)
{
    link->follow = follow;
}
