/* Nothing tells of a chunk that the disk has read, so a timer asks while any download waits for one. */
#include "monitor/snapshots.h"

#include "base/list.h"
#include "base/log.h"
#include "base/queue.h"
#include "cluster/backup_file.h"
#include "monitor/command_reply.h"
#include "monitor/snapshot_access.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define COMMAND "snapshot"

enum { POLL_MS = 1 };

struct snapshots {
    struct monitor *monitor;
    struct list downloads;
    uint64_t allowed_ms; /* when the rate limit lets the next one in */
    struct log_limit log_limit;
    uv_timer_t timer;
};

struct download {
    struct list_link link;
    struct snapshots *owner; /* NULL once it has failed or that is closed */
    struct http_request *request;
    struct backup_file file;
    struct queue unsent;
    bool wants_body, streams;
    bool waits; /* for the disk */
};

static void on_timer(uv_timer_t *timer);

static void await_disk(struct download *download)
{
    download->waits = true;
    uv_timer_start(&download->owner->timer, on_timer, POLL_MS, 0);
}

static void detach(struct download *download)
{
    if (download->owner) {
        list_remove(&download->owner->downloads, &download->link);
        download->owner = NULL;
        backup_file_end(&download->file);
    }
}

static void free_download(struct download *download)
{
    detach(download);
    queue_free(&download->unsent);
    free(download);
}

static ssize_t read_body(void *arg, char *into, size_t capacity)
{
    struct download *download = arg;
    struct slice ready = queue_peek(&download->unsent);
    if (download->owner == NULL || (ready.len == 0 && download->file.backup == NULL)) {
        return -1;
    }
    if (ready.len == 0) {
        await_disk(download);
        return 0;
    }
    return (ssize_t)queue_take(&download->unsent, into, capacity);
}

static void on_body_ended(void *arg, bool whole)
{
    struct download *download = arg;
    if (whole && download->owner) {
        status_backup_saved(download->owner->monitor);
    }
    free_download(download);
}

/* A body that is cut short has fewer bytes than its length said, and no end mark. */
static void fail(struct download *download, const char *why)
{
    download->owner->monitor->snapshot_errors++;
    log_warn("could not send a snapshot to %s: %s", download->request->address, why);
    if (download->streams) {
        detach(download);
        http_resume(download->request);
    } else {
        command_refuse(download->request, MHD_HTTP_INTERNAL_SERVER_ERROR, COMMAND, why);
        free_download(download);
    }
}

static void reply(struct download *download)
{
    struct http_request *request = download->request;
    char zxid[sizeof "0x" + 16];
    char size[sizeof "18446744073709551615"];
    (void)snprintf(zxid, sizeof zxid, "0x%" PRIx64, (uint64_t)download->file.zxid);
    (void)snprintf(size, sizeof size, "%" PRIu64, download->file.bytes);
    if (download->wants_body) {
        download->streams = true;
        http_reply_stream(request, "application/octet-stream",
                          (struct http_body){download->file.bytes, read_body, on_body_ended, download});
    } else {
        command_reply(request, MHD_HTTP_OK, COMMAND, json_object());
        free_download(download);
    }
    http_add_header(request, "last_zxid", zxid);
    http_add_header(request, "snapshot_size", size);
}

static void advance(struct download *download)
{
    struct error err;
    enum backup_step step = backup_file_next(&download->file, &download->unsent.buf, &err);
    download->waits = false;
    if (step == BACKUP_END) {
        backup_file_end(&download->file);
    }
    if (step == BACKUP_WAIT) {
        await_disk(download);
    } else if (step == BACKUP_FAILED) {
        fail(download, err.text);
    } else if (download->streams) {
        http_resume(download->request);
    } else {
        reply(download);
    }
}

static void on_timer(uv_timer_t *timer)
{
    LIST_EACH (link, &((struct snapshots *)timer->data)->downloads) {
        struct download *download = CONTAINER_OF(link, struct download, link);
        if (download->waits) {
            advance(download);
        }
    }
}

/* Replies unless it returns true. A script must not take a refusal for a snapshot, so none has status 200. */
static bool admit(struct snapshots *snapshots, struct http_request *request)
{
    struct monitor *monitor = snapshots->monitor;
    uint64_t now_ms = cluster_now_ms(monitor->cluster);
    if (!monitor->config->admin.snapshots) {
        command_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, COMMAND, "admin.snapshot.enabled is false");
    } else if (!status_has_quorum(monitor)) {
        command_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, COMMAND, STATUS_NOT_SERVING);
    } else if (!snapshot_access_admit(monitor, request)) {
        if (log_limit_allows(&snapshots->log_limit, now_ms)) {
            log_warn("refused a snapshot to %s, which has shown no right to one", request->address);
        }
    } else if (now_ms < snapshots->allowed_ms) {
        monitor->snapshots_rate_limited++;
        command_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, COMMAND,
                       "The last snapshot was less than admin.rateLimiterIntervalInMS ago");
    } else {
        return true;
    }
    return false;
}

void snapshots_answer(struct snapshots *snapshots, struct http_request *request)
{
    struct monitor *monitor = snapshots->monitor;
    if (!admit(snapshots, request)) {
        return;
    }
    struct backup *backup = backup_begin(cluster_backups(monitor->cluster));
    if (backup == NULL) {
        command_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, COMMAND, "Too many backups are being sent");
        return;
    }
    snapshots->allowed_ms = cluster_now_ms(monitor->cluster) + monitor->config->admin.snapshot_interval_ms;
    log_info("taking a snapshot for %s:%u", request->address, request->port);
    const char *streaming = http_query(request, "streaming");
    bool wants_body = strcmp(request->method, MHD_HTTP_METHOD_GET) == 0 &&
                      (streaming == NULL || strcasecmp(streaming, "true") == 0);
    struct download *download = MUST_NEW(struct download, .owner = snapshots, .request = request,
                                         .file.backup = backup, .wants_body = wants_body);
    list_append(&snapshots->downloads, &download->link);
    await_disk(download);
}

struct snapshots *snapshots_new(uv_loop_t *loop, struct monitor *monitor)
{
    struct snapshots *snapshots = MUST_NEW(struct snapshots, .monitor = monitor);
    uv_timer_init(loop, &snapshots->timer);
    snapshots->timer.data = snapshots;
    return snapshots;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void snapshots_close(struct snapshots *snapshots)
{
    LIST_EACH (link, &snapshots->downloads) {
        fail(CONTAINER_OF(link, struct download, link), "the server is stopping");
    }
    uv_close((uv_handle_t *)&snapshots->timer, on_timer_closed);
}
