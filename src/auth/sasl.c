/* Cyrus SASL runs the mechanism. It is kept from its configuration files, its user database, its other
 * plug-ins and syslog, and gets passwords from a property plug-in of ours. */
#include "auth/sasl.h"

#include "login/cyrus.h"

#include <errno.h>
#include <pthread.h>
#include <sasl/saslplug.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLUGIN "paddock"

enum { DIGEST_TOKEN_BYTES_MAX = 4096 }; /* RFC 2831, 2.1.2 */

struct sasl_realm {
    struct jaas jaas;
    struct login_service service;
    gss_cred_id_t credentials;
    int replay_cache_fd; /* -1 without Kerberos */
};

struct sasl_exchange {
    const struct sasl_realm *realm;
    sasl_conn_t *connection;
    sasl_callback_t callbacks[4];
    const struct jaas_user *user; /* whose password Cyrus was given */
    char *principal;              /* that Kerberos vouched for */
    char cause[CYRUS_CAUSE_BYTES];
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
    bool needed = strstr(path, "digestmd5") || strstr(path, "gssapiv2");
    return type == SASL_VRFY_PLUGIN && needed ? SASL_OK : SASL_CONTINUE;
}

/* Cyrus goes on to trim blanks, which would make two principals one. It has left out a default realm. */
static int note_principal(sasl_conn_t *connection, void *context, const char *name, unsigned length,
                          unsigned flags, const char *user_realm, char *out, unsigned out_max,
                          unsigned *out_length)
{
    (void)connection, (void)user_realm;
    struct sasl_exchange *exchange = context;
    if (length >= out_max) {
        return SASL_BUFOVER;
    }
    memmove(out, name, length);
    out[length] = '\0';
    *out_length = length;
    if (flags & SASL_CU_AUTHID) {
        char realm[KERBEROS_NAME_BYTES];
        kerberos_default_realm(realm);
        free(exchange->principal);
        exchange->principal = strchr(out, '@') ? must_strdup(out) : must_format("%s@%s", out, realm);
    }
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
    ASSERT(callback == CYRUS_CALLBACK(ignore_authorization_id));
    return context;
}

static int look_up_password(void *context, sasl_server_params_t *params, unsigned flags, const char *name,
                            unsigned length)
{
    (void)context;
    struct sasl_exchange *exchange = exchange_of(params->utils);
    if ((flags & SASL_AUXPROP_AUTHZID) || exchange->realm->jaas.uses_kerberos) {
        return SASL_OK;
    }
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

/* Cyrus has one state for the whole process. If this fails, so does the check in `prepare`. */
static void start_library(void)
{
    static const sasl_callback_t callbacks[] = {
        {SASL_CB_GETOPT, CYRUS_CALLBACK(get_option), NULL},
        {SASL_CB_VERIFYFILE, CYRUS_CALLBACK(choose_file), NULL},
        {SASL_CB_LOG, CYRUS_CALLBACK(cyrus_note_cause), NULL},
        {SASL_CB_LIST_END, NULL, NULL},
    };
    cyrus_use_threads();
    if (sasl_server_init(callbacks, PLUGIN) == SASL_OK) {
        (void)sasl_auxprop_add_plugin(PLUGIN, start_plugin);
    }
}

static const char *mechanism_of(const struct sasl_realm *realm)
{
    return realm->jaas.uses_kerberos ? CYRUS_KERBEROS : CYRUS_DIGEST;
}

/* Kerberos remembers recent logins in a file, to refuse copies of them. That one is in memory, as Java's is,
 * so the loop waits for no disk and the server needs no /var/tmp. */
static int take_key(struct sasl_realm *realm, struct error *err)
{
    realm->replay_cache_fd = memfd_create("kerberos-replays", MFD_CLOEXEC);
    if (realm->replay_cache_fd < 0) {
        return error_set(err, errno, "make Kerberos's replay cache");
    }
    char path[sizeof "/proc/self/fd/2147483647"];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", realm->replay_cache_fd);
    return kerberos_accept_as(&realm->jaas.kerberos, path, &realm->credentials, err);
}

static int prepare(struct sasl_realm *realm, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    int code = cyrus_check_mechanism(mechanism_of(realm), err);
    return code == 0 && realm->jaas.uses_kerberos ? take_key(realm, err) : code;
}

int sasl_realm_open(const struct jaas_source *source, struct login_service service, struct sasl_realm **realm,
                    struct error *err)
{
    *realm = NULL;
    struct jaas jaas;
    int code = jaas_read(source, &jaas, err);
    if (code != 0 || !jaas.has_section) {
        return code;
    }
    struct sasl_realm *opened = MUST_NEW(struct sasl_realm, jaas, service, .replay_cache_fd = -1);
    if (prepare(opened, err)) {
        code = jaas_blame(source, &opened->jaas, err);
        sasl_realm_close(opened);
        return code;
    }
    *realm = opened;
    return 0;
}

void sasl_realm_close(struct sasl_realm *realm)
{
    if (realm) {
        kerberos_release(realm->credentials);
        if (realm->replay_cache_fd >= 0) {
            (void)close(realm->replay_cache_fd);
        }
        jaas_free(&realm->jaas);
        free(realm);
    }
}

bool sasl_realm_uses_kerberos(const struct sasl_realm *realm)
{
    return realm->jaas.uses_kerberos;
}

void sasl_realm_set_password(struct sasl_realm *realm, const char *user, const char *password)
{
    for (size_t i = 0; i < realm->jaas.user_count; i++) {
        struct jaas_user *named = &realm->jaas.users[i];
        if (strcmp(named->name, user) == 0) {
            explicit_bzero(named->password, strlen(named->password));
            free(named->password);
            named->password = must_strdup(password);
        }
    }
}

struct sasl_exchange *sasl_exchange_begin(const struct sasl_realm *realm)
{
    struct sasl_exchange *exchange = must_alloc(sizeof *exchange);
    *exchange = (struct sasl_exchange){
        .realm = realm,
        .callbacks = {{SASL_CB_PROXY_POLICY, CYRUS_CALLBACK(ignore_authorization_id), exchange},
                      {SASL_CB_LOG, CYRUS_CALLBACK(cyrus_note_cause), exchange->cause},
                      {realm->jaas.uses_kerberos ? SASL_CB_CANON_USER : SASL_CB_LIST_END,
                       CYRUS_CALLBACK(note_principal), exchange},
                      {SASL_CB_LIST_END}},
    };
    return exchange;
}

/* DIGEST-MD5 begins with the server's challenge, so the client's first token means nothing. Kerberos takes
 * the server's name from its credentials, and not from the service. */
static int start(struct sasl_exchange *exchange, struct slice token, const char **reply, unsigned *length)
{
    const struct sasl_realm *realm = exchange->realm;
    exchange->started = true;
    token = realm->jaas.uses_kerberos ? token : SLICE_NULL;
    int result = sasl_server_new(realm->service.name, realm->service.host, NULL, NULL, NULL,
                                 exchange->callbacks, SASL_SUCCESS_DATA, &exchange->connection);
    if (result == SASL_OK) {
        result = cyrus_refuse_security_layer(exchange->connection);
    }
    if (result == SASL_OK && realm->jaas.uses_kerberos) {
        result = sasl_setprop(exchange->connection, SASL_GSS_CREDS, realm->credentials);
    }
    return result == SASL_OK ? sasl_server_start(exchange->connection, mechanism_of(realm),
                                                 (const char *)token.data, (unsigned)token.len, reply, length)
                             : result;
}

static struct sasl_step fail(struct sasl_exchange *exchange, const char *why)
{
    exchange->over = true;
    return (struct sasl_step){.outcome = SASL_OUTCOME_FAILED, .why = why};
}

/* NULL if Cyrus may have the token. */
static const char *fault_of(const struct sasl_exchange *exchange, struct slice token)
{
    if (exchange->over) {
        return "the exchange is already over";
    }
    if (!exchange->realm->jaas.uses_kerberos) {
        bool fits = token.len <= DIGEST_TOKEN_BYTES_MAX && (token.len > 0 || !exchange->started);
        return fits ? NULL : "the token is empty or too long for " CYRUS_DIGEST;
    }
    if (token.len == 0 && !exchange->started) {
        return "it tried " CYRUS_DIGEST ", and this server takes Kerberos";
    }
    return token.len > LOGIN_TOKEN_BYTES_MAX ? "the token is too long for Kerberos" : NULL;
}

static const char *explain(const struct sasl_exchange *exchange, int result)
{
    if (exchange->realm->jaas.uses_kerberos) {
        return exchange->cause[0] ? exchange->cause : sasl_errstring(result, NULL, NULL);
    }
    return result == SASL_NOUSER ? "no such user"
           : exchange->user      ? "wrong password"
                                 : "not a " CYRUS_DIGEST " response for this server";
}

struct sasl_step sasl_exchange_step(struct sasl_exchange *exchange, struct slice token)
{
    const char *fault = fault_of(exchange, token);
    if (fault) {
        return fail(exchange, fault);
    }
    const char *reply = NULL;
    unsigned length = 0;
    bool first = !exchange->started;
    int result = first ? start(exchange, token, &reply, &length)
                       : sasl_server_step(exchange->connection, (const char *)token.data, (unsigned)token.len,
                                          &reply, &length);
    if (result == SASL_CONTINUE && (first || exchange->realm->jaas.uses_kerberos)) {
        return (struct sasl_step){.outcome = SASL_OUTCOME_CONTINUE,
                                  .token = length ? slice_of(reply, length) : SLICE_LITERAL("")};
    }
    const char *user = exchange->user ? exchange->user->name : exchange->principal;
    const void *acting_as = NULL;
    if (result != SASL_OK || user == NULL ||
        sasl_getprop(exchange->connection, SASL_USERNAME, &acting_as) != SASL_OK) {
        return fail(exchange, explain(exchange, result));
    }
    exchange->over = true;
    /* After Kerberos, the Java client waits for a token that is null. */
    return (struct sasl_step){.outcome = SASL_OUTCOME_DONE,
                              .token = length ? slice_of(reply, length) : SLICE_NULL,
                              .user = user,
                              .acting_as = acting_as};
}

void sasl_exchange_end(struct sasl_exchange *exchange)
{
    if (exchange) {
        sasl_dispose(&exchange->connection);
        free(exchange->principal);
        free(exchange);
    }
}
