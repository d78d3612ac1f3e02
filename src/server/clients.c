#include "server/clients.h"

#include "base/log.h"

#include <stdlib.h>

/* Left for log files, peers and the admin port when clients take all the rest. */
enum { RESERVED_DESCRIPTORS = 128 };

struct clients {
    struct net *net;
    struct io_threads *threads;
    const struct config *config;
    struct net_tls *tls;
    const struct sasl_credentials *sasl;
    struct service *service;
    struct clients_metrics *metrics;
    struct net_listener *listeners[2]; /* the plain port and the secure one, as they open */
    size_t listener_count;
    struct log_limit log_limit;
};

struct client {
    struct clients *clients;
    struct io_socket *socket;
    struct connection *connection;
    struct sasl_exchange *sasl;
    bool opened, in_tls_handshake;
};

static bool may_log(struct clients *clients)
{
    return log_limit_allows(&clients->log_limit, uv_hrtime() / 1000000);
}

static void add_identity(struct client *client, enum auth_scheme scheme, const char *id, bool is_super)
{
    (void)connection_add_identity(client->connection, scheme, slice_of_text(id));
    if (is_super) {
        (void)connection_add_identity(client->connection, SCHEME_SUPER, SLICE_LITERAL(""));
    }
}

static void end_tls_handshake(struct client *client, bool failed)
{
    if (client->in_tls_handshake) {
        client->in_tls_handshake = false;
        client->clients->metrics->tls_handshakes--;
        client->clients->metrics->failed_tls_handshakes += failed;
    }
}

static void count_plain(struct clients_metrics *metrics, const char *address)
{
    bool is_local = strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0;
    ++*(is_local ? &metrics->plain_local : &metrics->plain_remote);
}

static void on_opened(void *arg, bool uses_tls, const char *subject)
{
    struct client *client = arg;
    client->opened = true;
    end_tls_handshake(client, false);
    if (uses_tls) {
        connection_set_secure(client->connection);
    } else {
        count_plain(client->clients->metrics, connection_view(client->connection).address);
    }
    if (subject) {
        const char *super = client->clients->config->auth.x509_super_user;
        add_identity(client, SCHEME_X509, subject, super && strcmp(subject, super) == 0);
    }
}

static void on_received(void *arg, struct slice bytes)
{
    connection_receive(((struct client *)arg)->connection, bytes);
}

static void on_drained(void *arg)
{
    connection_drained(((struct client *)arg)->connection);
}

static void on_ended(void *arg, const char *why)
{
    struct client *client = arg;
    if (why && !client->opened && may_log(client->clients)) {
        log_warn("refused the client at %s:%u: %s", connection_view(client->connection).address,
                 connection_view(client->connection).port, why);
    }
    connection_ended(client->connection, why == NULL);
}

const struct io_handlers clients_handlers = {on_opened, on_received, on_drained, on_ended};

static size_t send_bytes(void *handle, struct slice bytes)
{
    return io_socket_write(((struct client *)handle)->socket, bytes);
}

static void set_reading(void *handle, bool reading)
{
    io_socket_set_reading(((struct client *)handle)->socket, reading);
}

static void close_client(void *handle, bool orderly)
{
    struct client *client = handle;
    end_tls_handshake(client, true);
    io_socket_close(client->socket, orderly);
    sasl_exchange_end(client->sasl);
    free(client);
}

static bool serves_failed_logins(const struct config *config)
{
    return config->auth.allow_failed_sasl &&
           !config_list_has(config->auth.required_schemes, SLICE_LITERAL("sasl"));
}

static bool step_sasl(void *handle, struct slice token, struct slice *reply)
{
    struct client *client = handle;
    const struct config *config = client->clients->config;
    const struct sasl_credentials *sasl = client->clients->sasl;
    if (sasl->clients == NULL) {
        /* ZooKeeper answers with success and no token, on which kazoo waits for ever. */
        if (may_log(client->clients)) {
            log_warn("SASL with %s failed: this server has no users in java.security.auth.login.config",
                     connection_view(client->connection).address);
        }
        return false;
    }
    client->sasl = client->sasl ? client->sasl : sasl_exchange_begin(sasl->clients);
    struct sasl_step step = sasl_exchange_step(client->sasl, token);
    if (step.outcome == SASL_OUTCOME_DONE) {
        char *id = sasl_credentials_identify(sasl, step.user);
        add_identity(client, SCHEME_SASL, id, config_is_sasl_super_user(config, id));
        free(id);
        if (config->auth.any_sasl_user) {
            connection_share_sasl_id(client->connection, slice_of_text(config->auth.any_sasl_user));
        }
    } else if (step.outcome == SASL_OUTCOME_FAILED && may_log(client->clients)) {
        log_warn("SASL with %s failed: %s", connection_view(client->connection).address, step.why);
    }
    *reply = step.token;
    return step.outcome != SASL_OUTCOME_FAILED || serves_failed_logins(config);
}

static void on_accepted(void *arg, struct net_stream *stream)
{
    static const struct transport transport = {send_bytes, set_reading, close_client, step_sasl};
    struct clients *clients = arg;
    struct client *client = MUST_NEW(struct client, .clients = clients);
    client->connection = connection_open(clients->service, &transport, client, net_remote_address(stream),
                                         net_remote_port(stream));
    if (client->connection == NULL) {
        net_close(stream);
        free(client);
        return;
    }
    client->in_tls_handshake = net_uses_tls(stream);
    clients->metrics->tls_handshakes += client->in_tls_handshake;
    client->socket = io_socket_new(clients->threads, stream, client);
}

static void on_starved(void *arg)
{
    if (may_log(arg)) {
        log_warn("refused a connection: the process is out of file descriptors (see `ulimit -n`)");
    }
}

struct clients *clients_new(struct net *net, struct io_threads *threads, const struct config *config,
                            struct net_tls *tls, const struct sasl_credentials *sasl, struct service *service,
                            struct clients_metrics *metrics)
{
    return MUST_NEW(struct clients, net, threads, config, tls, sasl, service, .metrics = metrics);
}

int clients_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err)
{
    struct clients *clients = arg;
    bool secure = setting == &clients->config->secure_client;
    bool unified = !secure && clients->config->client_unified;
    struct net_listener *listener =
        net_listen(clients->net, address, setting->port, secure || unified ? clients->tls : NULL, on_accepted,
                   clients, err);
    if (listener == NULL) {
        return config_blame(clients->config, &setting->port, err);
    }
    clients->listeners[clients->listener_count++] = listener;
    net_listener_set_admission(listener, (struct net_admission){.also_plain = unified,
                                                                .paced = true,
                                                                .reserve = RESERVED_DESCRIPTORS,
                                                                .starved = on_starved});
    log_info("listening for clients on %s:%u%s", setting->host ? setting->host : "*", setting->port,
             secure    ? ", with TLS"
             : unified ? ", with TLS or without"
                       : "");
    return 0;
}

bool clients_listening(const struct clients *clients)
{
    return clients->listener_count > 0;
}

void clients_stop_listening(struct clients *clients)
{
    while (clients->listener_count > 0) {
        net_listener_close(clients->listeners[--clients->listener_count]);
    }
}

void clients_free(struct clients *clients)
{
    clients_stop_listening(clients);
    free(clients);
}
