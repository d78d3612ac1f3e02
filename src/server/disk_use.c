#include "server/disk_use.h"

#include "server/process.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { PERIOD_S = 5 };

struct disk_use_watch {
    char *paths[FOLDERS];
    _Atomic bool stopped;
    pthread_mutex_t lock; /* guards the rest */
    struct disk_use uses[FOLDERS];
};

static struct disk_use measure(const char *path)
{
    struct statvfs facts;
    if (statvfs(path, &facts) != 0) {
        return (struct disk_use){0};
    }
    return (struct disk_use){.used_bytes = status_bytes_in(path),
                             .free_bytes = (uint64_t)facts.f_bavail * facts.f_frsize,
                             .capacity_bytes = (uint64_t)facts.f_blocks * facts.f_frsize};
}

static void look(struct disk_use_watch *watch)
{
    struct disk_use uses[FOLDERS] = {measure(watch->paths[FOLDER_DATA]), measure(watch->paths[FOLDER_LOG])};
    (void)pthread_mutex_lock(&watch->lock);
    memcpy(watch->uses, uses, sizeof uses);
    (void)pthread_mutex_unlock(&watch->lock);
}

static void *keep_looking(void *arg)
{
    struct disk_use_watch *watch = arg;
    do {
        (void)sleep(PERIOD_S);
        look(watch);
    } while (!watch->stopped);
    free(watch->paths[FOLDER_DATA]);
    free(watch->paths[FOLDER_LOG]);
    free(watch);
    return NULL;
}

struct disk_use_watch *disk_use_start(const struct config *config)
{
    struct disk_use_watch *watch = MUST_NEW(struct disk_use_watch, .lock = PTHREAD_MUTEX_INITIALIZER);
    watch->paths[FOLDER_DATA] = status_folder_path(config, FOLDER_DATA);
    watch->paths[FOLDER_LOG] = status_folder_path(config, FOLDER_LOG);
    look(watch);
    process_start_thread(keep_looking, watch);
    return watch;
}

void disk_use_stop(struct disk_use_watch *watch)
{
    watch->stopped = true;
}

void disk_use_get(struct disk_use_watch *watch, struct disk_use uses[FOLDERS])
{
    (void)pthread_mutex_lock(&watch->lock);
    memcpy(uses, watch->uses, sizeof watch->uses);
    (void)pthread_mutex_unlock(&watch->lock);
}
