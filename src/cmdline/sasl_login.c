#include "cmdline/sasl_login.h"

#include "cmdline/output.h"
#include "cmdline/system.h"
#include "config/java_properties.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* For those that are true unless set. */
static bool is_on(struct slice properties, const char *name)
{
    const char *value = jaas_flag(properties, name);
    return value == NULL || strcasecmp(value, "true") == 0;
}

/* The commands that we run inherit it, so it is not set where no login is tried. */
static int use_kerberos_config(struct slice properties, struct error *err)
{
    return kerberos_configure(jaas_flag(properties, "java.security.krb5.conf"),
                              jaas_flag(properties, KERBEROS_REALM_FLAG),
                              jaas_flag(properties, KERBEROS_KDC_FLAG), err);
}

static int from_options(const struct connect_options *options, const char *jaas_path, struct slice properties,
                        struct login **login, struct error *err)
{
    if (options->kerberos && options->jaas) {
        return error_invalid(err, "give --jaas or --kerberos, not both");
    }
    if (use_kerberos_config(properties, err)) {
        return err->code;
    }
    struct jaas_source source = {jaas_path, "Client", properties};
    if (options->kerberos
            ? login_with_kerberos(&(struct kerberos_identity){.use_ticket_cache = true}, login, err)
            : login_from_jaas(&source, login, err)) {
        return err->code;
    }
    if (*login == NULL) {
        return jaas_lacks_section(&source, err);
    }
    return options->server_principal ? login_set_server(*login, options->server_principal, false, err) : 0;
}

/* JVMFLAGS is the server's too. So, as zkCli.sh does, this goes on without a login if the file is not for
 * clients, or not to be read by this user. */
static int from_flags(const struct connect_options *options, struct slice properties, struct login **login,
                      struct error *err)
{
    const char *section = jaas_flag(properties, "zookeeper.sasl.clientconfig");
    struct jaas_source source = {jaas_flag(properties, JAVA_JAAS_KEY), section ? section : "Client",
                                 properties};
    if (source.path == NULL || !is_on(properties, "zookeeper.sasl.client")) {
        return 0;
    }
    if (access(source.path, R_OK) != 0) {
        (void)error_set(err, errno, "going on without a SASL login: JAAS file %s", source.path);
        output_complain("%s", err->text);
        return 0;
    }
    if (use_kerberos_config(properties, err) || login_from_jaas(&source, login, err)) {
        return err->code;
    }
    if (*login == NULL) {
        return section ? jaas_lacks_section(&source, err) : 0;
    }
    const char *service = jaas_flag(properties, "zookeeper.sasl.client.username");
    const char *named = options->server_principal ? options->server_principal
                                                  : jaas_flag(properties, "zookeeper.server.principal");
    char *principal = named ? must_strdup(named) : must_format("%s/_HOST", service ? service : "zookeeper");
    int rc = login_set_server(*login, principal,
                              is_on(properties, "zookeeper.sasl.client.canonicalize.hostname"), err);
    free(principal);
    return rc;
}

bool sasl_login_choose(const struct connect_options *options, struct login **login)
{
    *login = NULL;
    struct buf properties = {0};
    struct error err;
    if (java_properties_of_client(environ, &properties, &err)) {
        output_complain("passing over Java's flags: %s", err.text);
        properties.len = 0;
    }
    const char *jaas_path = options->jaas ? options->jaas : environment_value("PADDOCK_JAAS");
    int rc = jaas_path || options->kerberos
                 ? from_options(options, jaas_path, buf_slice(&properties), login, &err)
                 : from_flags(options, buf_slice(&properties), login, &err);
    if (rc == 0 && *login == NULL && options->server_principal) {
        rc = error_invalid(&err, "--server-principal needs --jaas or --kerberos");
    }
    buf_free(&properties);
    if (rc != 0) {
        output_complain("%s", err.text);
        login_free(*login);
    }
    return rc == 0;
}
