#include "login/cyrus.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *new_mutex(void)
{
    pthread_mutex_t *mutex = malloc(sizeof(pthread_mutex_t));
    if (mutex) {
        (void)pthread_mutex_init(mutex, NULL);
    }
    return mutex;
}

static int lock_mutex(void *mutex)
{
    return mutex && pthread_mutex_lock(mutex) == 0 ? SASL_OK : SASL_FAIL;
}

static int unlock_mutex(void *mutex)
{
    return mutex && pthread_mutex_unlock(mutex) == 0 ? SASL_OK : SASL_FAIL;
}

static void free_mutex(void *mutex)
{
    if (mutex) {
        (void)pthread_mutex_destroy(mutex);
        free(mutex);
    }
}

/* Cyrus passes over this once it has been initialised, by us or by the program that uses libpaddock. */
void cyrus_use_threads(void)
{
    sasl_set_mutex(new_mutex, lock_mutex, unlock_mutex, free_mutex);
}

int cyrus_check_mechanism(const char *mechanism, struct error *err)
{
    for (const char **name = sasl_global_listmech(); name && *name; name++) {
        if (strcmp(*name, mechanism) == 0) {
            return 0;
        }
    }
    return error_invalid(err, "Cyrus SASL has no %s plug-in: install libsasl2-modules%s", mechanism,
                         strcmp(mechanism, CYRUS_KERBEROS) == 0 ? "-gssapi-mit" : "");
}

int cyrus_refuse_security_layer(sasl_conn_t *connection)
{
    return sasl_setprop(connection, SASL_SEC_PROPS, &(sasl_security_properties_t){.max_ssf = 0});
}

/* The message is "GSSAPI Error: generalities (the cause)". */
int cyrus_note_cause(void *cause, int level, const char *message)
{
    (void)level;
    const char *report = cause ? strstr(message, "GSSAPI Error: ") : NULL;
    const char *open = report ? strchr(report, '(') : NULL;
    const char *close = open ? strrchr(open, ')') : NULL;
    if (close && strncmp(open, "(Unknown error", strlen("(Unknown error")) != 0) {
        (void)snprintf(cause, CYRUS_CAUSE_BYTES, "%.*s", (int)(close - open - 1), open + 1);
    } else if (report) {
        (void)snprintf(cause, CYRUS_CAUSE_BYTES, "%s", report);
    }
    return SASL_OK;
}
