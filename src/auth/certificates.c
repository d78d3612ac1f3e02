/* Files are watched by stat, which follows links. inotify would miss what Kubernetes does, which is to swap a
 * link to a folder, and what another machine does on NFS. */
#include "auth/certificates.h"

#include "base/log.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { POLL_MS = 500, RETRY_MS = 60000, FILES = 4 };

/* Differs once a store or a password file has been written or replaced. It has no padding. */
struct file_stamps {
    struct {
        uint64_t device, inode, size;
        struct timespec changed;
    } files[FILES];
};

struct context {
    struct net_tls *tls;
    bool watched;
    struct file_stamps read, polled;
    struct file_stamps fresh; /* written by the thread that polls */
    uint64_t retry_ms;        /* 0 unless the last reading failed */
};

struct certificates {
    const struct config *config;
    struct context contexts[TLS_USES];
    uv_timer_t timer;
    uv_work_t poll;
};

static const char *const audiences[TLS_USES] = {[TLS_FOR_CLIENTS] = "clients",
                                                [TLS_FOR_PEERS] = "peers",
                                                [TLS_FOR_ADMIN] = "the admin port",
                                                [TLS_FOR_METRICS] = "the metrics port"};

static struct file_stamps stamp_files(const struct config *config, enum tls_use use)
{
    const struct config_tls *tls = config_tls_keys(config, use);
    const char *paths[FILES] = {tls->key_store.location, tls->key_store.password_path,
                                tls->trust_store.location, tls->trust_store.password_path};
    struct file_stamps stamps = {0};
    for (size_t i = 0; i < FILES; i++) {
        struct stat file;
        if (paths[i] && stat(paths[i], &file) == 0) {
            stamps.files[i].device = file.st_dev;
            stamps.files[i].inode = file.st_ino;
            stamps.files[i].size = (uint64_t)file.st_size;
            stamps.files[i].changed = file.st_ctim;
        }
    }
    return stamps;
}

static bool same_stamps(const struct file_stamps *a, const struct file_stamps *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Unless `needed`, a certificate that would be refused is only logged. */
static struct net_tls *read_context(struct certificates *certificates, enum tls_use use, bool needed,
                                    struct error *err)
{
    const struct config *config = certificates->config;
    /* First, so that a change during the reading is noticed afterwards. */
    certificates->contexts[use].read = stamp_files(config, use);
    struct net_tls *tls = config_tls_new(config, use, err);
    if (tls && config_tls_check(config, use, tls, err) != 0) {
        if (needed) {
            net_tls_free(tls);
            return NULL;
        }
        log_error("%s", err->text);
    }
    return tls;
}

/* A certificate that runs out must not keep a server from the clients of its plain port. */
static bool is_needed(const struct config *config, enum tls_use use)
{
    return (use == TLS_FOR_CLIENTS && config->client.port == 0) ||
           (use == TLS_FOR_PEERS && config->quorum_uses_tls && config->members.count > 1);
}

struct certificates *certificates_load(const struct config *config, bool strict, struct error *err)
{
    struct certificates *certificates = MUST_NEW(struct certificates, .config = config);
    for (enum tls_use use = 0; use < TLS_USES; use++) {
        struct context *context = &certificates->contexts[use];
        if (config_uses_tls(config, use)) {
            context->watched = config_tls_keys(config, use)->reloads;
            context->tls = read_context(certificates, use, strict || is_needed(config, use), err);
            if (context->tls == NULL) {
                certificates_free(certificates);
                return NULL;
            }
        }
    }
    return certificates;
}

void certificates_free(struct certificates *certificates)
{
    for (enum tls_use use = 0; certificates && use < TLS_USES; use++) {
        net_tls_free(certificates->contexts[use].tls);
    }
    free(certificates);
}

struct net_tls *certificates_for(const struct certificates *certificates, enum tls_use use)
{
    return certificates->contexts[use].tls;
}

/* A failure may pass with no change to the files, as when the certificate is not valid yet. */
static void reload(struct certificates *certificates, enum tls_use use)
{
    struct context *context = &certificates->contexts[use];
    struct error err;
    struct net_tls *fresh = read_context(certificates, use, true, &err);
    if (fresh && net_tls_replace(context->tls, fresh, &err) == 0) {
        context->retry_ms = 0;
        log_info("reloaded the certificates for %s", audiences[use]);
    } else {
        context->retry_ms = uv_hrtime() / 1000000 + RETRY_MS;
        log_error("kept the old certificates for %s: %s", audiences[use], err.text);
    }
}

void certificates_reload(struct certificates *certificates)
{
    for (enum tls_use use = 0; use < TLS_USES; use++) {
        if (certificates->contexts[use].tls) {
            reload(certificates, use);
        }
    }
}

static void poll_files(uv_work_t *poll)
{
    struct certificates *certificates = poll->data;
    for (enum tls_use use = 0; use < TLS_USES; use++) {
        if (certificates->contexts[use].watched) {
            certificates->contexts[use].fresh = stamp_files(certificates->config, use);
        }
    }
}

static void on_poll_due(uv_timer_t *timer);

/* Files are read once they have rested from one poll to the next, so not while they are half written. */
static void on_polled(uv_work_t *poll, int status)
{
    (void)status;
    struct certificates *certificates = poll->data;
    if (uv_is_closing((uv_handle_t *)&certificates->timer)) {
        return;
    }
    for (enum tls_use use = 0; use < TLS_USES; use++) {
        struct context *context = &certificates->contexts[use];
        bool retries = context->retry_ms != 0 && uv_hrtime() / 1000000 >= context->retry_ms;
        if (context->watched && same_stamps(&context->fresh, &context->polled) &&
            (retries || !same_stamps(&context->fresh, &context->read))) {
            reload(certificates, use);
        }
        context->polled = context->fresh;
    }
    uv_timer_start(&certificates->timer, on_poll_due, POLL_MS, 0);
}

static void on_poll_due(uv_timer_t *timer)
{
    struct certificates *certificates = timer->data;
    ASSERT(uv_queue_work(timer->loop, &certificates->poll, poll_files, on_polled) == 0);
}

void certificates_watch(struct certificates *certificates, uv_loop_t *loop)
{
    uv_timer_init(loop, &certificates->timer);
    certificates->timer.data = certificates->poll.data = certificates;
    for (enum tls_use use = 0; use < TLS_USES; use++) {
        if (certificates->contexts[use].watched) {
            uv_timer_start(&certificates->timer, on_poll_due, POLL_MS, 0);
        }
    }
}

void certificates_stop_watching(struct certificates *certificates)
{
    uv_close((uv_handle_t *)&certificates->timer, NULL);
}
