/* From the ssl.* keys to a TLS context. */
#include "config/record.h"

struct loaded {
    struct net_tls_options options;
    struct buf key_password, trust_password;
};

/* As in ZooKeeper, a password file wins over a password. Its line end is no part of it. */
static int load_store(const struct config *config, const struct config_key_store *store, struct buf *password,
                      struct net_tls_store *out, struct error *err)
{
    *out =
        (struct net_tls_store){.location = store->location, .password = store->password, .type = store->type};
    if (!store->password_path) {
        return 0;
    }
    if (config_read_file(NULL, store->password_path, password, err)) {
        return config_blame(config, &store->password_path, err);
    }
    buf_put_u8(password, '\0');
    char *text = (char *)password->data;
    text[strcspn(text, "\r\n")] = '\0';
    out->password = text;
    return 0;
}

static int load(const struct config *config, const struct config_tls *tls, struct loaded *loaded,
                struct error *err)
{
    *loaded = (struct loaded){.options = {.skip_host_verification = !tls->verify_host,
                                          .protocols = tls->protocols,
                                          .cipher_suites = tls->cipher_suites}};
    if (strcmp(tls->client_auth, "need") != 0) {
        loaded->options.client_auth =
            strcmp(tls->client_auth, "want") == 0 ? NET_TLS_CLIENT_AUTH_WANT : NET_TLS_CLIENT_AUTH_NONE;
    }
    int rc = load_store(config, &tls->key_store, &loaded->key_password, &loaded->options.key_store, err);
    return rc ? rc
              : load_store(config, &tls->trust_store, &loaded->trust_password, &loaded->options.trust_store,
                           err);
}

static void unload(struct loaded *loaded)
{
    buf_free(&loaded->key_password);
    buf_free(&loaded->trust_password);
}

/* The error names the file at fault, which tells whose line it is. */
static int blame(const struct config *config, const struct config_tls *tls, struct error *err)
{
    const char *trusted = tls->trust_store.location;
    bool trust_at_fault =
        trusted && strstr(err->text, trusted) && !strstr(err->text, tls->key_store.location);
    return config_blame(config, trust_at_fault ? &tls->trust_store.location : &tls->key_store.location, err);
}

struct net_tls *config_tls_new(const struct config *config, const struct config_tls *tls, struct error *err)
{
    struct loaded loaded;
    struct net_tls *context = NULL;
    if (load(config, tls, &loaded, err) == 0) {
        context = net_tls_new(&loaded.options, err);
        if (!context) {
            (void)blame(config, tls, err);
        }
    }
    unload(&loaded);
    return context;
}

int config_tls_reload(const struct config *config, const struct config_tls *tls, struct net_tls *context,
                      struct error *err)
{
    struct loaded loaded;
    int rc = load(config, tls, &loaded, err);
    if (rc == 0 && net_tls_reload(context, &loaded.options, err)) {
        rc = blame(config, tls, err);
    }
    unload(&loaded);
    return rc;
}
