/* What only the process can tell monitoring: its disks, certificates, log, history and last backup. */
#pragma once

#include "auth/certificates.h"
#include "server/disk_use.h"
#include "server/history_thread.h"

struct gauges {
    const struct config *config;
    const struct certificates *certificates;
    struct disk_use_watch *disk_use;
    int64_t last_backup_s;
    struct history_thread *history;
};

/* The arguments must outlive the gauges, which must not move while a monitor has the result. It blocks. */
struct monitor_host gauges_start(struct gauges *gauges, const struct config *config,
                                 const struct certificates *certificates, struct history_thread *history);
void gauges_stop(struct gauges *gauges);
