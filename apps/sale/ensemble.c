#include "ensemble.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* After this the library deletes the lock's node in the background. */
enum { RELEASE_WAIT_MS = 1000 };

/* Without these, anyone could take an authenticated sale's locks or change its marks. */
static const pdk_acl own_acl[] = {{PDK_PERM_ALL, "auth", ""}, {PDK_PERM_READ, "world", "anyone"}};

/* The file's first line, without a byte order mark or line end, for the caller to free. */
static char *read_credentials(const char *path, struct problem *problem)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        problem_set(problem, "open %s: %s", path, strerror(errno));
        return NULL;
    }
    char line[4096] = "";
    bool has_line = fgets(line, sizeof line, file) != NULL;
    (void)fclose(file);
    if (!has_line) {
        problem_set(problem, "%s has no line with USER:PASSWORD", path);
        return NULL;
    }
    static const char mark[] = "\xEF\xBB\xBF";
    const char *text = strncmp(line, mark, strlen(mark)) == 0 ? line + strlen(mark) : line;
    return must(strndup(text, strcspn(text, "\r\n")));
}

static pdk_options options_of(const struct settings *settings, const char *digest)
{
    pdk_options options = pdk_options_of(settings->server);
    options.session_timeout_ms = (int32_t)settings->session_timeout_ms;
    options.tls = settings->tls;
    options.tls_ca = settings->tls_ca;
    options.tls_ca_password = settings->tls_ca ? getenv("PADDOCK_TLS_CA_PASSWORD") : NULL;
    options.tls_cert = settings->tls_cert;
    options.tls_key = settings->tls_key;
    options.tls_password = settings->tls_cert ? getenv("PADDOCK_TLS_PASSWORD") : NULL;
    options.digest = digest;
    options.jaas_file = settings->jaas;
    options.server_principal = settings->server_principal;
    options.acl = digest || settings->jaas ? own_acl : NULL;
    options.acl_count = options.acl ? ARRAY_COUNT(own_acl) : 0;
    return options;
}

pdk_client *ensemble_connect(const struct settings *settings, struct problem *problem)
{
    char *from_file = settings->auth_file ? read_credentials(settings->auth_file, problem) : NULL;
    if (settings->auth_file && !from_file) {
        return NULL;
    }
    pdk_options options = options_of(settings, from_file ? from_file : settings->auth);
    pdk_client *client;
    if (pdk_open(&options, &client) != PDK_OK ||
        pdk_wait_connected(client, pdk_after_ms(settings->connect_timeout_ms)) != PDK_OK) {
        problem_set(problem, "%s", pdk_error());
        pdk_close(client);
        client = NULL;
    }
    free(from_file);
    return client;
}

bool ensemble_is_connected(pdk_client *client)
{
    pdk_state state = pdk_session_state(client);
    return state == PDK_STATE_CONNECTED || state == PDK_STATE_RECONNECTED;
}

bool ensemble_read_zxid(pdk_client *client, pdk_deadline deadline, int64_t *zxid, struct problem *problem)
{
    pdk_op sync = pdk_op_of(PDK_OP_SYNC, "/");
    pdk_result *result;
    if (pdk_call(client, &sync, deadline, &result) != PDK_OK) {
        return problem_set(problem, "%s", pdk_error());
    }
    *zxid = result->zxid;
    pdk_result_free(result);
    return true;
}

bool product_lock(struct product_lock *held, pdk_client *client, int64_t product, enum lock_kind kind,
                  pdk_deadline deadline, struct problem *problem)
{
    char *path =
        fill_in_id(kind == LOCK_FAIR ? ENSEMBLE_ROOT "/{id}/fair" : ENSEMBLE_ROOT "/{id}/simple", product);
    pdk_lock_options options =
        pdk_lock_options_of(kind == LOCK_FAIR ? PDK_LOCK_MUTEX : PDK_LOCK_SIMPLE, path);
    bool granted = pdk_lock_open(client, &options, &held->lock) == PDK_OK &&
                   pdk_lock_acquire(held->lock, 0, deadline, &held->grant) == PDK_OK;
    free(path);
    return granted || problem_set(problem, "%s", pdk_error());
}

void product_unlock(struct product_lock *held)
{
    /* That the lock was lost changes nothing here: the store has judged the write by its token. */
    (void)pdk_grant_release(held->grant, pdk_after_ms(RELEASE_WAIT_MS));
    if (held->lock) {
        pdk_lock_close(held->lock);
    }
}
