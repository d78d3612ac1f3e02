#include "server/admin.h"

#include "base/log.h"
#include "console/console.h"
#include "monitor/commands.h"
#include "monitor/metrics.h"
#include "monitor/origin.h"
#include "monitor/snapshots.h"

#include <stdlib.h>

enum { ADMIN_PORT, METRICS_PORT, SECURE_METRICS_PORT, HTTP_PORTS };

struct admin {
    uv_loop_t *loop;
    struct net *net;
    const struct certificates *certificates;
    struct monitor *monitor;
    struct console *console;
    struct snapshots *snapshots;
    struct http_server *ports[HTTP_PORTS]; /* NULL for those that are not open */
};

static bool is_get(const struct http_request *request)
{
    return strcmp(request->method, MHD_HTTP_METHOD_GET) == 0 ||
           strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0;
}

static void serve_metrics(const struct monitor *monitor, struct http_request *request)
{
    struct buf text = {0};
    metrics_expose(monitor, &text);
    http_reply(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", buf_slice(&text));
    buf_free(&text);
}

/* What both ports answer. */
static void serve_monitoring(void *arg, struct http_request *request)
{
    const struct monitor *monitor = ((struct admin *)arg)->monitor;
    bool asks_ready = strcmp(request->path, "/readyz") == 0;
    if (!is_get(request)) {
        http_reply_line(request, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.");
    } else if (asks_ready && !status_has_quorum(monitor)) {
        http_reply_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, "no quorum");
    } else if (asks_ready && drain_refuses_clients(cluster_drain(monitor->cluster))) {
        http_reply_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, "drained");
    } else if (asks_ready || strcmp(request->path, "/livez") == 0) {
        http_reply_line(request, MHD_HTTP_OK, "ok");
    } else if (strcmp(request->path, "/metrics") != 0) {
        http_reply_line(request, MHD_HTTP_NOT_FOUND, "There is no such page.");
    } else if (origin_admit_monitor(monitor->config, request)) {
        serve_metrics(monitor, request);
    }
}

/* The rest of the path if it is `folder` or lies under it, or else NULL. */
static const char *below(const char *path, const char *folder)
{
    size_t len = strlen(folder);
    if (strncmp(path, folder, len) != 0 || (path[len] != '/' && path[len] != '\0')) {
        return NULL;
    }
    return path + len + (path[len] == '/');
}

static bool is_command(const struct admin *admin, const struct http_request *request, const char *names)
{
    const char *command = below(request->path, admin->monitor->config->admin.command_url);
    return command && config_list_has(names, slice_of_text(command));
}

/* Its body would be a whole snapshot, which is far over the limit. */
static void screen_admin(void *admin, struct http_request *request)
{
    if (is_command(admin, request, "restore,rest")) {
        commands_refuse_restore(request);
    }
}

static void serve_admin(void *arg, struct http_request *request)
{
    struct admin *admin = arg;
    const struct config *config = admin->monitor->config;
    const char *command = below(request->path, config->admin.command_url);
    const char *call = below(request->path, "/console/api");
    const char *asset = strcmp(request->path, "/") == 0 ? "index.html" : below(request->path, "/console");
    if (is_command(admin, request, "snapshot,snap") && is_get(request)) {
        if (origin_admit_monitor(config, request) && origin_admit_site(request)) {
            snapshots_answer(admin->snapshots, request);
        }
    } else if (command && is_get(request)) {
        if (origin_admit_monitor(config, request)) {
            commands_answer(admin->monitor, request, command);
        }
    } else if (call) {
        if (origin_admit_host(config, request) && origin_admit_site(request)) {
            console_answer(admin->console, request, call);
        }
    } else if (asset && is_get(request)) {
        if (origin_admit_host(config, request)) {
            console_send_asset(request, asset);
        }
    } else {
        serve_monitoring(admin, request);
    }
}

static int open_metrics_port(struct admin *admin, const struct config_listener *setting,
                             struct config_listener where, struct error *err)
{
    const struct config *config = admin->monitor->config;
    bool secure = setting == &config->secure_metrics;
    struct http_options options = {.listener = where,
                                   .tls =
                                       secure ? certificates_for(admin->certificates, TLS_FOR_METRICS) : NULL,
                                   .also_plain = config->metrics.port == setting->port,
                                   .idle_timeout_ms = config->admin.idle_timeout_ms,
                                   .handle = serve_monitoring,
                                   .arg = admin};
    struct http_server *port = http_listen(admin->loop, admin->net, &options, err);
    admin->ports[secure ? SECURE_METRICS_PORT : METRICS_PORT] = port;
    return port ? 0 : config_blame(config, &setting->port, err);
}

static int open_admin_port(struct admin *admin, struct config_listener where, struct error *err)
{
    const struct config *config = admin->monitor->config;
    const struct config_listener *listener = &config->admin.listener;
    struct http_options options = {.listener = where,
                                   .tls = certificates_for(admin->certificates, TLS_FOR_ADMIN),
                                   .clients_tls = certificates_for(admin->certificates, TLS_FOR_CLIENTS),
                                   .also_plain = config->admin.unified,
                                   .idle_timeout_ms = config->admin.idle_timeout_ms,
                                   .body_bytes_max = console_body_bytes_max(config),
                                   .plain_count = &admin->monitor->plain_admin_connections,
                                   .screen = screen_admin,
                                   .handle = serve_admin,
                                   .arg = admin};
    admin->ports[ADMIN_PORT] = http_listen(admin->loop, admin->net, &options, err);
    if (admin->ports[ADMIN_PORT]) {
        struct buf address = {0};
        member_format_address(listener->host ? listener->host : "0.0.0.0", listener->port, &address);
        log_info("the console is at http%s://%.*s/", options.tls ? "s" : "", SLICE_ARGS(buf_slice(&address)));
        buf_free(&address);
        return 0;
    }
    if (err->code == EADDRINUSE && !config_is_set(config, &listener->port)) {
        log_warn("going on without the console and the HTTP commands, until admin.serverPort names a free "
                 "port: %s",
                 err->text);
        return 0;
    }
    return config_blame(config,
                        err->code == EADDRINUSE || err->code == EACCES ? (const void *)&listener->port
                                                                       : &listener->host,
                        err);
}

struct admin *admin_new(uv_loop_t *loop, struct net *net, const struct certificates *certificates,
                        struct monitor *monitor)
{
    struct admin *admin = MUST_NEW(struct admin, loop, net, certificates, .monitor = monitor);
    admin->console = console_new(loop, monitor);
    admin->snapshots = snapshots_new(loop, monitor);
    return admin;
}

int admin_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err)
{
    struct admin *admin = arg;
    struct config_listener where = {address, setting->port};
    return setting == &admin->monitor->config->admin.listener ? open_admin_port(admin, where, err)
                                                              : open_metrics_port(admin, setting, where, err);
}

void admin_close(struct admin *admin)
{
    console_close(admin->console);
    snapshots_close(admin->snapshots);
    for (size_t i = 0; i < HTTP_PORTS; i++) {
        if (admin->ports[i]) {
            http_close(admin->ports[i]);
        }
    }
    free(admin);
}
