/* What operators and their tools ask a server: four-letter words, HTTP commands, metrics and the console.
 * Call only from the loop's thread. */
#pragma once

#include "config/config.h"
#include "service/service.h"

#include <uv.h>

struct admin;

/* Kept by whoever runs the disk. */
struct disk_metrics {
    struct histogram sync_us;
    uint64_t slow_syncs;
    uint64_t load_ms; /* how long the start took to read the data */
};

/* All of these must outlive the admin. */
struct admin_sources {
    const struct config *config;
    struct cluster *cluster;
    struct service *service;
    const struct disk_metrics *disk;
};

struct admin *admin_new(uv_loop_t *loop, const struct admin_sources *sources);
/* Opens an HTTP port of the admin in `arg`: `setting` is the configuration's `metrics` or `admin.listener`.
 * `address` is its host in numbers, or NULL for every interface. An error names the setting. */
int admin_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err);
/* Before the service is freed. Its memory goes once the loop has run dry. */
void admin_close(struct admin *admin);

/* As service_host's answer_word. */
bool admin_answer_word(struct admin *admin, struct slice input, struct buf *reply);
