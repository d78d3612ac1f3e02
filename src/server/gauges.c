#include "server/gauges.h"

#include "net/own_certificate.h"
#include "server/last_backup.h"
#include "server/logs.h"

#include <time.h>

static void measure(void *arg, struct host_metrics *metrics)
{
    struct gauges *gauges = arg;
    *metrics =
        (struct host_metrics){.last_backup_s = gauges->last_backup_s, .log_lines_dropped = logs_dropped()};
    disk_use_get(gauges->disk_use, metrics->disks);
    history_thread_measure(gauges->history, metrics);
    for (enum tls_use use = 0; use < TLS_USES; use++) {
        const struct net_tls *tls = certificates_for(gauges->certificates, use);
        metrics->certificate_expiry_s[use] = tls ? own_certificate_expiry_s(tls) : 0;
    }
}

static void on_backup_saved(void *arg)
{
    struct gauges *gauges = arg;
    gauges->last_backup_s = time(NULL);
    last_backup_write(gauges->config, gauges->last_backup_s);
}

struct monitor_host gauges_start(struct gauges *gauges, const struct config *config,
                                 const struct certificates *certificates, struct history_thread *history)
{
    *gauges =
        (struct gauges){config, certificates, disk_use_start(config), last_backup_read(config), history};
    return (struct monitor_host){gauges, measure, on_backup_saved};
}

void gauges_stop(struct gauges *gauges)
{
    disk_use_stop(gauges->disk_use);
}
