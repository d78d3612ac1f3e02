#include "monitor/status.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { TRACE_MASK_DEFAULT = 306 };

void status_start(struct monitor *monitor)
{
    monitor->started_ms = cluster_now_ms(monitor->cluster);
    monitor->trace_mask = TRACE_MASK_DEFAULT;
}

void status_backup_saved(void *arg)
{
    const struct monitor_host *host = &((struct monitor *)arg)->host;
    host->backup_saved(host->arg);
}

bool status_has_quorum(const struct monitor *monitor)
{
    return service_mode(monitor->service) == SERVICE_SERVING &&
           cluster_role(monitor->cluster) != ROLE_LOOKING;
}

bool status_read_only(const struct monitor *monitor)
{
    return service_mode(monitor->service) == SERVICE_READ_ONLY;
}

bool status_leads(const struct monitor *monitor)
{
    return !monitor->config->standalone && status_has_quorum(monitor) &&
           cluster_role(monitor->cluster) == ROLE_LEADER;
}

const char *status_mode(const struct monitor *monitor)
{
    static const char *const roles[] = {
        [ROLE_FOLLOWER] = "follower", [ROLE_OBSERVER] = "observer", [ROLE_LEADER] = "leader"};
    if (!status_has_quorum(monitor)) {
        return status_read_only(monitor) ? "read-only" : NULL;
    }
    return monitor->config->standalone ? "standalone" : roles[cluster_role(monitor->cluster)];
}

const char *status_stage(const struct monitor *monitor)
{
    if (cluster_role(monitor->cluster) == ROLE_LOOKING) {
        return "election";
    }
    return status_has_quorum(monitor) ? "broadcast" : "synchronization";
}

size_t status_node_count(const struct monitor *monitor)
{
    return state_totals(cluster_state(monitor->cluster)).nodes + 1;
}

struct latency status_latency(const struct traffic *traffic)
{
    uint64_t tenths_of_us = traffic->latency_us.sum * 10 / MAX(traffic->latency_us.count, 1);
    return (struct latency){traffic->latency_us.min / 1000, traffic->latency_us.max / 1000,
                            (double)tenths_of_us / 10000};
}

static struct buffer_sizes sizes_of(uint64_t last, struct summary all)
{
    if (all.count == 0) {
        return (struct buffer_sizes){-1, -1, -1};
    }
    return (struct buffer_sizes){(int64_t)last, (int64_t)all.min, (int64_t)all.max};
}

struct buffer_sizes status_proposal_sizes(const struct monitor *monitor)
{
    const struct cluster_metrics *metrics = cluster_metrics(monitor->cluster);
    return sizes_of(metrics->last_proposal_bytes, metrics->proposal_bytes);
}

struct buffer_sizes status_reply_sizes(const struct monitor *monitor)
{
    const struct service_metrics *metrics = service_metrics(monitor->service);
    return sizes_of(metrics->last_reply_bytes, metrics->reply_bytes);
}

char *status_folder_path(const struct config *config, enum status_folder folder)
{
    return must_format("%s/paddock", folder == FOLDER_LOG ? config->data_log_dir : config->data_dir);
}

uint64_t status_folder_bytes(const struct monitor *monitor, enum status_folder folder)
{
    char *path = status_folder_path(monitor->config, folder);
    uint64_t bytes = status_bytes_in(path);
    free(path);
    return bytes;
}

uint64_t status_bytes_in(const char *path)
{
    DIR *dir = opendir(path);
    if (dir == NULL) {
        return 0;
    }
    uint64_t bytes = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode)) {
            bytes += (uint64_t)file.st_size;
        }
    }
    (void)closedir(dir);
    return bytes;
}
