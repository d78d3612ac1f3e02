/* Cyrus SASL runs the mechanism. It is kept from its configuration files, its user database, its other
 * plug-ins and syslog, and gets passwords from a property plug-in of ours. */
#include "auth/sasl.h"

#include "auth/jaas.h"

#include <pthread.h>
#include <sasl/sasl.h>
#include <sasl/saslplug.h>
#include <stdlib.h>

/* ZooKeeper's clients have these built in. The host's name is also the realm. */
#define SERVICE "zookeeper"
#define HOST "zk-sasl-md5"
#define MECHANISM "DIGEST-MD5"
#define PLUGIN "paddock"

/* Cyrus declares every callback as int (*)(void). */
#define CALLBACK(function) ((int (*)(void))(void (*)(void))(function))

enum { TOKEN_BYTES_MAX = 4096 }; /* RFC 2831, 2.1.2 */

struct sasl_realm {
    struct jaas jaas;
};

struct sasl_exchange {
    const struct sasl_realm *realm;
    sasl_conn_t *connection;
    sasl_callback_t callbacks[2];
    const struct jaas_user *user; /* whose password Cyrus was given */
    bool started, over;
};

static int get_option(void *context, const char *plugin, const char *option, const char **value,
                      unsigned *length)
{
    (void)context, (void)plugin;
    if (strcmp(option, "auxprop_plugin") != 0) {
        return SASL_FAIL;
    }
    *value = PLUGIN;
    if (length) {
        *length = sizeof PLUGIN - 1;
    }
    return SASL_OK;
}

static int choose_file(void *context, const char *path, sasl_verify_type_t type)
{
    (void)context;
    return type == SASL_VRFY_PLUGIN && strstr(path, "digestmd5") ? SASL_OK : SASL_CONTINUE;
}

static int drop_message(void *context, int level, const char *message)
{
    (void)context, (void)level, (void)message;
    return SASL_OK;
}

/* As with ZooKeeper, a client may ask to act as anyone, and still gets only the identity that it proved. */
static int ignore_authorization_id(sasl_conn_t *connection, void *context, const char *requested,
                                   unsigned requested_length, const char *proved, unsigned proved_length,
                                   const char *realm, unsigned realm_length, struct propctx *properties)
{
    (void)connection, (void)context, (void)requested, (void)requested_length, (void)proved;
    (void)proved_length, (void)realm, (void)realm_length, (void)properties;
    return SASL_OK;
}

/* A plug-in's one way to a connection's own data is the context of one of its callbacks. */
static struct sasl_exchange *exchange_of(const sasl_utils_t *utils)
{
    sasl_callback_ft callback = NULL;
    void *context = NULL;
    (void)utils->getcallback(utils->conn, SASL_CB_PROXY_POLICY, &callback, &context);
    ASSERT(callback == CALLBACK(ignore_authorization_id));
    return context;
}

static int look_up_password(void *context, sasl_server_params_t *params, unsigned flags, const char *name,
                            unsigned length)
{
    (void)context;
    if (flags & SASL_AUXPROP_AUTHZID) {
        return SASL_OK;
    }
    struct sasl_exchange *exchange = exchange_of(params->utils);
    exchange->user = jaas_find(&exchange->realm->jaas, slice_of(name, length));
    if (exchange->user == NULL) {
        return SASL_NOUSER;
    }
    return params->utils->prop_set(params->propctx, SASL_AUX_PASSWORD, exchange->user->password, 0);
}

static int start_plugin(const sasl_utils_t *utils, int version_max, int *version,
                        sasl_auxprop_plug_t **plugin, const char *name)
{
    (void)utils, (void)name;
    static sasl_auxprop_plug_t passwords = {.auxprop_lookup = look_up_password, .name = PLUGIN};
    *version = SASL_AUXPROP_PLUG_VERSION;
    *plugin = &passwords;
    return version_max < SASL_AUXPROP_PLUG_VERSION ? SASL_BADVERS : SASL_OK;
}

/* Cyrus has one state for the whole process. If this fails, so does the trial in sasl_realm_open. */
static void start_library(void)
{
    static const sasl_callback_t callbacks[] = {
        {SASL_CB_GETOPT, CALLBACK(get_option), NULL},
        {SASL_CB_VERIFYFILE, CALLBACK(choose_file), NULL},
        {SASL_CB_LOG, CALLBACK(drop_message), NULL},
        {SASL_CB_LIST_END, NULL, NULL},
    };
    if (sasl_server_init(callbacks, PLUGIN) == SASL_OK) {
        (void)sasl_auxprop_add_plugin(PLUGIN, start_plugin);
    }
}

static bool can_challenge(const struct sasl_realm *realm)
{
    struct sasl_exchange *trial = sasl_exchange_begin(realm);
    bool can = sasl_exchange_step(trial, SLICE_NULL).outcome == SASL_OUTCOME_CONTINUE;
    sasl_exchange_end(trial);
    return can;
}

int sasl_realm_open(const char *jaas_path, const char *section, struct sasl_realm **realm, struct error *err)
{
    *realm = NULL;
    struct jaas jaas;
    int code = jaas_read(jaas_path, section, &jaas, err);
    if (code != 0 || !jaas.has_section) {
        return code;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    struct sasl_realm *opened = must_alloc(sizeof *opened);
    opened->jaas = jaas;
    if (!can_challenge(opened)) {
        sasl_realm_close(opened);
        return error_invalid(err, "Cyrus SASL has no " MECHANISM " plug-in: install libsasl2-modules");
    }
    *realm = opened;
    return 0;
}

void sasl_realm_close(struct sasl_realm *realm)
{
    if (realm) {
        jaas_free(&realm->jaas);
        free(realm);
    }
}

struct sasl_exchange *sasl_exchange_begin(const struct sasl_realm *realm)
{
    struct sasl_exchange *exchange = must_alloc(sizeof *exchange);
    *exchange = (struct sasl_exchange){
        .realm = realm,
        .callbacks = {{SASL_CB_PROXY_POLICY, CALLBACK(ignore_authorization_id), exchange},
                      {SASL_CB_LIST_END}},
    };
    return exchange;
}

/* DIGEST-MD5 begins with the server's challenge, so the client's first token means nothing. */
static int start(struct sasl_exchange *exchange, const char **challenge, unsigned *length)
{
    exchange->started = true;
    int result = sasl_server_new(SERVICE, HOST, NULL, NULL, NULL, exchange->callbacks, SASL_SUCCESS_DATA,
                                 &exchange->connection);
    if (result == SASL_OK) {
        /* ZooKeeper's protocol has no place for a security layer. */
        result =
            sasl_setprop(exchange->connection, SASL_SEC_PROPS, &(sasl_security_properties_t){.max_ssf = 0});
    }
    return result == SASL_OK ? sasl_server_start(exchange->connection, MECHANISM, NULL, 0, challenge, length)
                             : result;
}

static struct sasl_step fail(struct sasl_exchange *exchange, const char *why)
{
    exchange->over = true;
    return (struct sasl_step){.outcome = SASL_OUTCOME_FAILED, .why = why};
}

struct sasl_step sasl_exchange_step(struct sasl_exchange *exchange, struct slice token)
{
    if (exchange->over) {
        return fail(exchange, "the exchange is already over");
    }
    if (token.len > TOKEN_BYTES_MAX || (exchange->started && token.len == 0)) {
        return fail(exchange, "the token is empty or too long for " MECHANISM);
    }
    const char *reply = NULL;
    unsigned length = 0;
    if (!exchange->started) {
        int result = start(exchange, &reply, &length);
        return result == SASL_CONTINUE
                   ? (struct sasl_step){.outcome = SASL_OUTCOME_CONTINUE, .token = slice_of(reply, length)}
                   : fail(exchange, sasl_errstring(result, NULL, NULL));
    }
    int result = sasl_server_step(exchange->connection, (const char *)token.data, (unsigned)token.len, &reply,
                                  &length);
    if (result == SASL_NOUSER) {
        return fail(exchange, "no such user");
    }
    if (result != SASL_OK || exchange->user == NULL) {
        return fail(exchange,
                    exchange->user ? "wrong password" : "not a " MECHANISM " response for this server");
    }
    exchange->over = true;
    return (struct sasl_step){
        .outcome = SASL_OUTCOME_DONE, .token = slice_of(reply, length), .user = exchange->user->name};
}

void sasl_exchange_end(struct sasl_exchange *exchange)
{
    if (exchange) {
        sasl_dispose(&exchange->connection);
        free(exchange);
    }
}
