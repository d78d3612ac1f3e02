#include "login/kerberos.h"

#include "net/lookup.h"

#include <errno.h>
#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <krb5.h>
#include <limits.h>
#include <netdb.h>
#include <profile.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uv.h>

#define CONFIG_VARIABLE "KRB5_CONFIG"
#define OWN_FILES "/proc/self/fd/"
#define KDC_SEPARATORS ": \t"

enum { FILE_NAME_BYTES = PATH_MAX + sizeof "file2:" };

static const char *config_path(void)
{
    const char *path = secure_getenv(CONFIG_VARIABLE);
    return path ? path : "/etc/krb5.conf";
}

void kerberos_forget_realm(void)
{
    const char *rest = strchr(config_path(), ':');
    if (rest && strncmp(config_path(), OWN_FILES, strlen(OWN_FILES)) == 0) {
        (void)setenv(CONFIG_VARIABLE, rest + 1, 1);
    }
}

static bool write_realm(int fd, const char *realm, const char *kdcs)
{
    bool written = dprintf(fd, "[libdefaults]\ndefault_realm = %s\n[realms]\n%s = {", realm, realm) > 0;
    for (bool after_host = false; written && *(kdcs += strspn(kdcs, KDC_SEPARATORS));) {
        size_t length = strcspn(kdcs, KDC_SEPARATORS);
        bool is_port = after_host && strspn(kdcs, "0123456789") == length;
        written = dprintf(fd, "%s%.*s", is_port ? ":" : "\nkdc = ", (int)length, kdcs) > 0;
        after_host = !is_port;
        kdcs += length;
    }
    return written && dprintf(fd, "\n}\n") > 0;
}

/* Kerberos takes settings only from files, of which the first in the variable wins. The realm's is in memory,
 * and stays open. */
int kerberos_configure(const char *path, const char *realm, const char *kdcs, struct error *err)
{
    if (path && strcmp(path, config_path()) != 0) {
        (void)setenv(CONFIG_VARIABLE, path, 1);
    }
    if (realm == NULL || kdcs == NULL) {
        return 0;
    }
    if (strpbrk(realm, " \t\r\n\"'#;*=[]{}")) {
        return error_invalid(err, "-D" KERBEROS_REALM_FLAG ": \"%.100s\" is no name of a realm", realm);
    }
    if (strpbrk(kdcs, "\r\n\"'#;*=[]{},")) {
        return error_invalid(err, "-D" KERBEROS_KDC_FLAG ": \"%.100s\" is not hosts with colons between them",
                             kdcs);
    }
    kerberos_forget_realm();
    int fd = memfd_create("kerberos-realm", MFD_CLOEXEC);
    char *paths = NULL;
    if (fd < 0 || !write_realm(fd, realm, kdcs) ||
        asprintf(&paths, OWN_FILES "%d:%s", fd, config_path()) < 0) {
        (void)error_set(err, errno, "-D" KERBEROS_REALM_FLAG);
        if (fd >= 0) {
            (void)close(fd);
        }
        return err->code;
    }
    int rc = setenv(CONFIG_VARIABLE, paths, 1) == 0 ? 0 : error_set(err, errno, "-D" KERBEROS_REALM_FLAG);
    free(paths);
    return rc;
}

/* krb5_get_default_realm may ask DNS. */
void kerberos_default_realm(char realm[KERBEROS_NAME_BYTES])
{
    krb5_context context = NULL;
    profile_t profile = NULL;
    char *value = NULL;
    if (krb5_init_context(&context) == 0 && krb5_get_profile(context, &profile) == 0) {
        (void)profile_get_string(profile, "libdefaults", "default_realm", NULL, NULL, &value);
    }
    (void)snprintf(realm, KERBEROS_NAME_BYTES, "%s", value ? value : "");
    profile_release_string(value);
    profile_release(profile);
    krb5_free_context(context);
}

/* `context` may be NULL. */
static int fail_with_code(krb5_context context, krb5_error_code code, const char *what, struct error *err)
{
    const char *message = krb5_get_error_message(context, code);
    (void)error_invalid(err, "%s: %s", what, message);
    krb5_free_error_message(context, message);
    return err->code;
}

static int fail_with_status(OM_uint32 major, OM_uint32 minor, struct error *err)
{
    OM_uint32 ignored, more = 0;
    gss_buffer_desc text = GSS_C_EMPTY_BUFFER;
    (void)gss_display_status(&ignored, minor ? minor : major, minor ? GSS_C_MECH_CODE : GSS_C_GSS_CODE,
                             GSS_C_NO_OID, &more, &text);
    (void)error_invalid(err, "%.*s", (int)text.length, text.value ? (const char *)text.value : "");
    (void)gss_release_buffer(&ignored, &text);
    return err->code;
}

/* Java takes a path or a URL. Without a type before it, Kerberos would read one into a path with a colon. */
static int name_keytab(const struct kerberos_identity *identity, char name[FILE_NAME_BYTES],
                       struct error *err)
{
    const char *path = identity->keytab;
    if (path) {
        path += strncasecmp(path, "file:", strlen("file:")) == 0 ? strlen("file:") : 0;
        (void)snprintf(name, FILE_NAME_BYTES, "FILE:%s", path);
        return 0;
    }
    krb5_context context = NULL;
    krb5_error_code code = krb5_init_context(&context);
    code = code ? code : krb5_kt_default_name(context, name, FILE_NAME_BYTES);
    int rc = code ? fail_with_code(context, code, config_path(), err) : 0;
    krb5_free_context(context);
    return rc;
}

static int check_keytab(krb5_context context, const struct kerberos_identity *identity, struct error *err)
{
    char name[FILE_NAME_BYTES];
    if (name_keytab(identity, name, err)) {
        return err->code;
    }
    krb5_principal principal = NULL;
    krb5_error_code code =
        identity->principal ? krb5_parse_name(context, identity->principal, &principal) : 0;
    if (code) {
        return fail_with_code(context, code, identity->principal, err);
    }
    krb5_keytab keytab = NULL;
    krb5_keytab_entry entry = {0};
    code = krb5_kt_resolve(context, name, &keytab);
    if (code == 0) {
        code = principal ? krb5_kt_get_entry(context, keytab, principal, 0, 0, &entry)
                         : krb5_kt_have_content(context, keytab);
    }
    int rc = code ? fail_with_code(context, code, name + (identity->keytab ? strlen("FILE:") : 0), err) : 0;
    if (code == 0 && principal) {
        (void)krb5_free_keytab_entry_contents(context, &entry);
    }
    if (keytab) {
        (void)krb5_kt_close(context, keytab);
    }
    krb5_free_principal(context, principal);
    return rc;
}

int kerberos_check(const struct kerberos_identity *identity, struct error *err)
{
    /* Kerberos would take a file that it cannot open for an empty one. The variable may also hold a list. */
    const char *named = secure_getenv(CONFIG_VARIABLE);
    if (named && !strchr(named, ':') && access(named, R_OK) != 0) {
        return error_set(err, errno, "Kerberos's configuration %s", named);
    }
    krb5_context context;
    krb5_error_code code = krb5_init_context(&context);
    if (code) {
        return fail_with_code(NULL, code, config_path(), err);
    }
    int rc = identity->use_ticket_cache ? 0 : check_keytab(context, identity, err);
    krb5_free_context(context);
    return rc;
}

/* Only for Kerberos proper: with IAKERB, a client could make the server call the KDC. */
static int acquire(const char *principal, gss_cred_usage_t usage, gss_key_value_set_desc store,
                   gss_cred_id_t *credentials, struct error *err)
{
    OM_uint32 major = GSS_S_COMPLETE, minor = 0, ignored, seconds_left = 0;
    gss_name_t name = GSS_C_NO_NAME;
    *credentials = GSS_C_NO_CREDENTIAL;
    if (principal) {
        gss_buffer_desc text = {strlen(principal), (void *)principal};
        major = gss_import_name(&minor, &text, GSS_KRB5_NT_PRINCIPAL_NAME, &name);
    }
    if (major == GSS_S_COMPLETE) {
        gss_OID_set_desc mechanisms = {1, gss_mech_krb5};
        major = gss_acquire_cred_from(&minor, name, GSS_C_INDEFINITE, &mechanisms, usage,
                                      store.count ? &store : GSS_C_NO_CRED_STORE, credentials, NULL,
                                      &seconds_left);
    }
    (void)gss_release_name(&ignored, &name);
    if (major != GSS_S_COMPLETE) {
        return fail_with_status(major, minor, err);
    }
    if (seconds_left == 0) {
        (void)gss_release_cred(&ignored, credentials);
        return error_invalid(err, "the ticket has expired, and no new one was to be had");
    }
    return 0;
}

int kerberos_accept_as(const struct kerberos_identity *identity, const char *replay_cache,
                       gss_cred_id_t *credentials, struct error *err)
{
    if (!identity->use_keytab || identity->principal == NULL) {
        return error_invalid(err, "a server's Krb5LoginModule needs useKeyTab=true and a principal");
    }
    struct kerberos_identity keyed = *identity;
    keyed.use_ticket_cache = false;
    char realm[KERBEROS_NAME_BYTES], keytab[FILE_NAME_BYTES], replays[FILE_NAME_BYTES];
    if (kerberos_check(&keyed, err) || name_keytab(identity, keytab, err)) {
        return err->code;
    }
    kerberos_default_realm(realm);
    if (realm[0] == '\0') { /* Cyrus compares each client's realm with it. */
        return error_invalid(err, "%s names no default_realm", config_path());
    }
    (void)snprintf(replays, sizeof replays, "file2:%s", replay_cache);
    gss_key_value_element_desc store[] = {{"keytab", keytab}, {"rcache", replays}};
    return acquire(identity->principal, GSS_C_ACCEPT, (gss_key_value_set_desc){ARRAY_COUNT(store), store},
                   credentials, err);
}

static int acquire_into(struct kerberos_cache *cache, const char *principal, const char *keytab,
                        gss_cred_id_t *credentials, struct error *err)
{
    gss_key_value_element_desc store[] = {{"client_keytab", keytab}, {"ccache", cache->name}};
    OM_uint32 ignored, seconds_left = 0;
    if (acquire(principal, GSS_C_INITIATE, (gss_key_value_set_desc){ARRAY_COUNT(store), store}, credentials,
                err)) {
        return err->code;
    }
    (void)gss_inquire_cred(&ignored, *credentials, NULL, &seconds_left, NULL, NULL);
    cache->expires = time(NULL) + seconds_left;
    return 0;
}

/* Kerberos empties a cache to store a ticket-granting ticket there, so of logins that begin together, the
 * slowest would drop the tickets that the others have got meanwhile. Each asks into a cache apart, so that
 * none waits for another, and only the first answer is kept. */
static int fill(struct kerberos_cache *cache, const char *principal, const char *keytab, struct error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct kerberos_cache apart;
    kerberos_cache_init(&apart);
    gss_cred_id_t credentials;
    int rc = acquire_into(&apart, principal, keytab, &credentials, err);
    (void)pthread_mutex_lock(&mutex);
    if (rc == 0 && cache->expires <= time(NULL)) {
        gss_key_value_set_desc store = {1, &(gss_key_value_element_desc){"ccache", cache->name}};
        OM_uint32 minor, major = gss_store_cred_into(&minor, credentials, GSS_C_INITIATE, gss_mech_krb5, true,
                                                     false, &store, NULL, NULL);
        rc = major == GSS_S_COMPLETE ? 0 : fail_with_status(major, minor, err);
        cache->expires = rc ? 0 : apart.expires;
    }
    (void)pthread_mutex_unlock(&mutex);
    kerberos_release(credentials);
    kerberos_cache_destroy(&apart);
    return rc;
}

int kerberos_log_in(const struct kerberos_identity *identity, struct kerberos_cache *own_cache,
                    gss_cred_id_t *credentials, struct error *err)
{
    if (identity->use_ticket_cache) {
        gss_key_value_element_desc cache = {"ccache", identity->ticket_cache};
        int rc = acquire(identity->principal, GSS_C_INITIATE,
                         (gss_key_value_set_desc){identity->ticket_cache != NULL, &cache}, credentials, err);
        if (rc == 0 || !identity->use_keytab) {
            return rc;
        }
    }
    char keytab[FILE_NAME_BYTES];
    if (name_keytab(identity, keytab, err) ||
        (own_cache->expires <= time(NULL) && fill(own_cache, identity->principal, keytab, err))) {
        return err->code;
    }
    return acquire_into(own_cache, identity->principal, keytab, credentials, err);
}

void kerberos_release(gss_cred_id_t credentials)
{
    OM_uint32 ignored;
    if (credentials != GSS_C_NO_CREDENTIAL) {
        (void)gss_release_cred(&ignored, &credentials);
    }
}

void kerberos_cache_init(struct kerberos_cache *cache)
{
    static atomic_ullong count;
    *cache = (struct kerberos_cache){0};
    (void)snprintf(cache->name, sizeof cache->name, "MEMORY:paddock-%llu", atomic_fetch_add(&count, 1));
}

void kerberos_cache_destroy(const struct kerberos_cache *cache)
{
    krb5_context context = NULL;
    krb5_ccache handle;
    if (krb5_init_context(&context) == 0 && krb5_cc_resolve(context, cache->name, &handle) == 0) {
        (void)krb5_cc_destroy(context, handle);
    }
    krb5_free_context(context);
}

void kerberos_canonical_host(const char *host, char name[KERBEROS_NAME_BYTES])
{
    struct addrinfo *first = NULL, *back = NULL;
    bool named =
        net_resolve(host, 0, 0, &first) == 0 &&
        getnameinfo(first->ai_addr, first->ai_addrlen, name, KERBEROS_NAME_BYTES, NULL, 0, NI_NAMEREQD) == 0;
    if (named) {
        (void)net_resolve(name, 0, 0, &back);
    }
    const struct addrinfo *same = back;
    while (same && (same->ai_addrlen != first->ai_addrlen ||
                    memcmp(same->ai_addr, first->ai_addr, first->ai_addrlen) != 0)) {
        same = same->ai_next;
    }
    if (same == NULL) {
        (void)snprintf(name, KERBEROS_NAME_BYTES, "%s", host);
    }
    uv_freeaddrinfo(back);
    uv_freeaddrinfo(first);
}
