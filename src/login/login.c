/* Every step runs in the background. Kerberos may call the KDC in the first and DNS in the second, and Cyrus
 * looks this machine's own name up whatever the mechanism. */
#include "login/login.h"

#include "base/buf.h"
#include "login/background.h"
#include "login/cyrus.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS_MAX = 8 };

/* But for its tickets, it never changes once an attempt has started. */
struct login {
    atomic_uint references;

    char *user;
    sasl_secret_t *password; /* NULL for Kerberos */

    struct kerberos_identity identity; /* owns its texts */
    struct kerberos_cache own_cache;
    char server_service[KERBEROS_NAME_BYTES], server_host[KERBEROS_NAME_BYTES];
    bool canonicalize;
};

struct login_attempt {
    uv_loop_t *loop;
    struct background *call; /* While there is one, its thread has all that follows. */

    struct login *login;
    struct login_request request;
    char host[KERBEROS_NAME_BYTES], acting_as[KERBEROS_NAME_BYTES];
    sasl_callback_t callbacks[5];
    sasl_conn_t *connection;
    gss_cred_id_t credentials;
    unsigned steps;
    bool proved; /* both sides have done so, and only the server's verdict is to come */
    struct buf received;
    struct login_step step;
    char cause[CYRUS_CAUSE_BYTES];
    struct error err;
};

/* With no callbacks for the whole process, since the program may use Cyrus too. */
static void start_library(void)
{
    cyrus_use_threads();
    (void)sasl_client_init(NULL);
}

/* NULL on failure. */
static struct login *make(const char *mechanism, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, start_library);
    if (cyrus_check_mechanism(mechanism, err)) {
        return NULL;
    }
    struct login *login = malloc(sizeof *login);
    if (login == NULL) {
        (void)error_set(err, ENOMEM, "keep the login");
        return NULL;
    }
    *login = (struct login){.references = 1, .server_service = "zookeeper", .server_host = "_HOST"};
    return login;
}

static int give_up_for_memory(struct login **login, struct error *err)
{
    login_free(*login);
    *login = NULL;
    return error_set(err, ENOMEM, "keep the login");
}

int login_with_password(const char *user, const char *password, struct login **login, struct error *err)
{
    *login = NULL;
    if (user == NULL || password == NULL || *user == '\0' || *password == '\0') {
        return error_invalid(err, "a login with " CYRUS_DIGEST " needs a username and a password");
    }
    *login = make(CYRUS_DIGEST, err);
    if (*login == NULL) {
        return err->code;
    }
    size_t length = strlen(password);
    sasl_secret_t *secret = malloc(sizeof *secret + length);
    if (secret) {
        secret->len = length;
        memcpy((char *)secret + offsetof(sasl_secret_t, data), password, length + 1);
    }
    (*login)->password = secret;
    (*login)->user = strdup(user);
    return secret && (*login)->user ? 0 : give_up_for_memory(login, err);
}

static bool copy_text(const char **copy, const char *text)
{
    *copy = text ? strdup(text) : NULL;
    return *copy || text == NULL;
}

int login_with_kerberos(const struct kerberos_identity *identity, struct login **login, struct error *err)
{
    *login = NULL;
    if (!identity->use_keytab && !identity->use_ticket_cache) {
        return error_invalid(err, "Krb5LoginModule needs useKeyTab=true or useTicketCache=true");
    }
    if (kerberos_check(identity, err) == 0) {
        *login = make(CYRUS_KERBEROS, err);
    }
    if (*login == NULL) {
        return err->code;
    }
    kerberos_cache_init(&(*login)->own_cache);
    struct kerberos_identity *own = &(*login)->identity;
    own->use_keytab = identity->use_keytab;
    own->use_ticket_cache = identity->use_ticket_cache;
    return copy_text(&own->principal, identity->principal) && copy_text(&own->keytab, identity->keytab) &&
                   copy_text(&own->ticket_cache, identity->ticket_cache)
               ? 0
               : give_up_for_memory(login, err);
}

int login_from_jaas(const struct jaas_source *source, struct login **login, struct error *err)
{
    *login = NULL;
    struct jaas jaas;
    int rc = jaas_read(source, &jaas, err);
    if (rc == 0 && jaas.has_section) {
        rc = jaas.uses_kerberos ? login_with_kerberos(&jaas.kerberos, login, err)
                                : login_with_password(jaas.username, jaas.password, login, err);
        rc = rc ? jaas_blame(source, &jaas, err) : 0;
    }
    jaas_free(&jaas);
    return rc;
}

void login_free(struct login *login)
{
    if (login == NULL || atomic_fetch_sub(&login->references, 1) > 1) {
        return;
    }
    if (login->password) {
        explicit_bzero(login->password, sizeof *login->password + login->password->len);
    }
    if (login->identity.use_keytab) {
        kerberos_cache_destroy(&login->own_cache);
    }
    free(login->password);
    free(login->user);
    free((void *)login->identity.principal);
    free((void *)login->identity.keytab);
    free((void *)login->identity.ticket_cache);
    free(login);
}

int login_set_server(struct login *login, const char *principal, bool canonicalize, struct error *err)
{
    if (login->password) {
        return 0;
    }
    size_t service_len = strcspn(principal, "/@");
    const char *host = principal + service_len + (principal[service_len] == '/');
    size_t host_len = strcspn(host, "/@");
    if (service_len == 0 || host_len == 0 || host[host_len] == '/' ||
        strlen(principal) >= KERBEROS_NAME_BYTES) {
        return error_invalid(err, "the server's principal \"%.100s\" is not service/host or service/_HOST",
                             principal);
    }
    (void)snprintf(login->server_service, KERBEROS_NAME_BYTES, "%.*s", (int)service_len, principal);
    (void)snprintf(login->server_host, KERBEROS_NAME_BYTES, "%.*s", (int)host_len, host);
    login->canonicalize = canonicalize;
    return 0;
}

/* Attempts */

static int get_name(void *context, int id, const char **name, unsigned *length)
{
    const struct login_attempt *attempt = context;
    *name = id == SASL_CB_AUTHNAME && attempt->login->user ? attempt->login->user : attempt->acting_as;
    if (length) {
        *length = (unsigned)strlen(*name);
    }
    return SASL_OK;
}

static int get_password(sasl_conn_t *connection, void *context, int id, sasl_secret_t **secret)
{
    (void)connection, (void)id;
    *secret = ((const struct login_attempt *)context)->login->password;
    return *secret ? SASL_OK : SASL_FAIL;
}

static void fail(struct login_attempt *attempt, const char *why)
{
    (void)error_invalid(&attempt->err, "%s", why);
    (void)error_wrap(&attempt->err, "the %s login failed",
                     attempt->login->password ? CYRUS_DIGEST : "Kerberos");
    attempt->step = (struct login_step){.outcome = LOGIN_FAILED, .why = attempt->err.text};
}

static void take_result(struct login_attempt *attempt, int result, const char *token, unsigned length)
{
    if (result != SASL_OK && result != SASL_CONTINUE) {
        fail(attempt, attempt->cause[0]        ? attempt->cause
                      : result == SASL_BADSERV ? "the server does not know the password"
                                               : sasl_errstring(result, NULL, NULL));
        return;
    }
    attempt->proved = result == SASL_OK;
    attempt->step = (struct login_step){.outcome = attempt->proved && length == 0 ? LOGIN_DONE : LOGIN_SEND,
                                        .token = length ? slice_of(token, length) : SLICE_LITERAL("")};
}

static int connect_to(struct login_attempt *attempt, const char *service, const char *host)
{
    int result = sasl_client_new(service, host, NULL, NULL, attempt->callbacks, SASL_SUCCESS_DATA,
                                 &attempt->connection);
    return result == SASL_OK ? cyrus_refuse_security_layer(attempt->connection) : result;
}

/* The first token is empty. Asked for one, Cyrus would resume an earlier login, which ZooKeeper cannot. */
static void begin_digest(struct login_attempt *attempt)
{
    int result = connect_to(attempt, attempt->request.service.name, attempt->request.service.host);
    if (result == SASL_OK) {
        result = sasl_client_start(attempt->connection, CYRUS_DIGEST, NULL, NULL, NULL, NULL);
    }
    take_result(attempt, result == SASL_OK ? SASL_FAIL : result, NULL, 0);
}

static void begin_kerberos(struct login_attempt *attempt)
{
    struct login *login = attempt->login;
    if (kerberos_log_in(&login->identity, &login->own_cache, &attempt->credentials, &attempt->err)) {
        fail(attempt, attempt->err.text);
        return;
    }
    char canonical[KERBEROS_NAME_BYTES];
    const char *host = strcmp(login->server_host, "_HOST") == 0 ? attempt->host : login->server_host;
    if (host == attempt->host && login->canonicalize) {
        kerberos_canonical_host(host, canonical);
        host = canonical;
    }
    const char *token = NULL;
    unsigned length = 0;
    int result = connect_to(attempt, login->server_service, host);
    if (result == SASL_OK) {
        result = sasl_setprop(attempt->connection, SASL_GSS_CREDS, attempt->credentials);
    }
    if (result == SASL_OK) {
        result = sasl_client_start(attempt->connection, CYRUS_KERBEROS, NULL, &token, &length, NULL);
    }
    take_result(attempt, result, token, length);
}

static void answer(struct login_attempt *attempt)
{
    /* DIGEST-MD5 keeps a table for the whole process, and a program that started Cyrus before us may have
     * left it without locks. */
    static pthread_mutex_t digest_mutex = PTHREAD_MUTEX_INITIALIZER;
    const char *received = (const char *)attempt->received.data;
    unsigned received_len = (unsigned)attempt->received.len - 1;
    const char *token = NULL;
    unsigned length = 0;
    bool digest = attempt->login->password != NULL;
    if (digest) {
        (void)pthread_mutex_lock(&digest_mutex);
    }
    int result = sasl_client_step(attempt->connection, received, received_len, NULL, &token, &length);
    if (digest) {
        (void)pthread_mutex_unlock(&digest_mutex);
    }
    take_result(attempt, result, token, length);
}

static void run_step(void *data)
{
    struct login_attempt *attempt = data;
    if (attempt->steps++ == 0) {
        (attempt->login->password ? begin_digest : begin_kerberos)(attempt);
    } else if (attempt->proved) {
        attempt->step = (struct login_step){.outcome = LOGIN_DONE};
    } else if (attempt->received.len == 1) {
        fail(attempt,
             "the server sent no token, as ZooKeeper does if it has no SASL or has refused the login");
    } else if (attempt->steps > STEPS_MAX ||
               /* Cyrus takes this for the end of a resumed login, and crashes since there is none. */
               (attempt->steps == 2 &&
                strncasecmp((const char *)attempt->received.data, "rspauth=", 8) == 0)) {
        fail(attempt, "the server does not keep to the mechanism");
    } else {
        answer(attempt);
    }
}

static void on_stepped(void *arg)
{
    struct login_attempt *attempt = arg;
    attempt->call = NULL;
    attempt->request.stepped(attempt->request.arg, attempt->step);
}

static bool start_step(struct login_attempt *attempt)
{
    attempt->call = background_start(attempt->loop, run_step, attempt, on_stepped, attempt);
    return attempt->call != NULL;
}

static void free_attempt(void *data)
{
    struct login_attempt *attempt = data;
    sasl_dispose(&attempt->connection);
    kerberos_release(attempt->credentials);
    buf_free(&attempt->received);
    login_free(attempt->login);
    free(attempt);
}

struct login_attempt *login_attempt_start(struct login *login, uv_loop_t *loop,
                                          const struct login_request *request)
{
    struct login_attempt *attempt = malloc(sizeof *attempt);
    if (attempt == NULL) {
        return NULL;
    }
    *attempt = (struct login_attempt){
        .loop = loop,
        .login = login,
        .request = *request,
        .callbacks = {{SASL_CB_USER, CYRUS_CALLBACK(get_name), attempt},
                      {SASL_CB_AUTHNAME, CYRUS_CALLBACK(get_name), attempt},
                      {SASL_CB_PASS, CYRUS_CALLBACK(get_password), attempt},
                      {SASL_CB_LOG, CYRUS_CALLBACK(cyrus_note_cause), attempt->cause},
                      {SASL_CB_LIST_END}},
        .received.fallible = true,
    };
    atomic_fetch_add(&login->references, 1);
    (void)snprintf(attempt->host, sizeof attempt->host, "%s", request->host);
    (void)snprintf(attempt->acting_as, sizeof attempt->acting_as, "%s",
                   request->acting_as ? request->acting_as : "");
    if (!start_step(attempt)) {
        free_attempt(attempt);
        return NULL;
    }
    return attempt;
}

bool login_attempt_receive(struct login_attempt *attempt, struct slice token)
{
    ASSERT(attempt->call == NULL && attempt->step.outcome == LOGIN_SEND);
    attempt->received.len = 0;
    buf_put_slice(&attempt->received, token);
    buf_put_u8(&attempt->received, '\0'); /* Cyrus wants one after the token. */
    return !attempt->received.failed && start_step(attempt);
}

void login_attempt_end(struct login_attempt *attempt)
{
    if (attempt && attempt->call) {
        background_abandon(attempt->call, free_attempt);
    } else if (attempt) {
        free_attempt(attempt);
    }
}
