#include "server/member_files.h"

#include "base/log.h"
#include "config/former_lines.h"
#include "config/rewrite.h"
#include "datadir/prepare.h"
#include "login/background.h"

#include <stdlib.h>
#include <unistd.h>

/* A part that is NULL is not to be done. */
struct job {
    char *initialize_path;
    char *copy_path, *data_dir;
    struct buf copy; /* if it is empty, the copy goes */
    struct rewrite *rewrite;
    struct error copy_error, rewrite_error;
};

enum copy_state { COPY_UNTOUCHED, COPY_WRITTEN, COPY_REMOVED };

struct member_files {
    uv_loop_t *loop;
    const struct config *config;
    const struct cluster *cluster;
    enum copy_state copy;
    bool has_served;
    uint64_t version; /* of the stored members, when they were last looked at */
    struct job *job;
    struct background *running;
};

struct member_files *member_files_new(uv_loop_t *loop, const struct config *config,
                                      const struct cluster *cluster)
{
    return MUST_NEW(struct member_files, loop, config, cluster, .version = config->dynamic_version);
}

static void free_job(void *data)
{
    struct job *job = data;
    free(job->initialize_path);
    free(job->copy_path);
    free(job->data_dir);
    buf_free(&job->copy);
    if (job->rewrite) {
        rewrite_free(job->rewrite);
    }
    free(job);
}

void member_files_free(struct member_files *files)
{
    if (files->running) {
        background_abandon(files->running, free_job);
    }
    free(files);
}

static void run_job(void *data)
{
    struct job *job = data;
    if (job->initialize_path) {
        (void)unlink(job->initialize_path);
    }
    if (job->copy.len > 0) {
        (void)rewrite_file(job->copy_path, buf_slice(&job->copy), job->data_dir, &job->copy_error);
    } else if (job->copy_path) {
        (void)unlink(job->copy_path);
    }
    if (job->rewrite) {
        (void)rewrite_run(job->rewrite, &job->rewrite_error);
    }
}

static void on_job_done(void *arg)
{
    struct member_files *files = arg;
    if (files->job->copy_error.code != 0) {
        log_warn("this server will not start on lines that leave it out: %s", files->job->copy_error.text);
    }
    if (files->job->rewrite_error.code != 0) {
        log_warn("the new members are stored with the data, but not in the configuration files: %s",
                 files->job->rewrite_error.text);
    }
    free_job(files->job);
    files->running = NULL;
}

static enum copy_state wanted_copy(const struct member_files *files)
{
    const struct configuration *members = raft_log_configuration(cluster_raft(files->cluster)->log);
    bool is_alone = members->count == 1 && configuration_find(members, files->config->myid);
    return files->config->standalone ? COPY_UNTOUCHED : is_alone ? COPY_REMOVED : COPY_WRITTEN;
}

static void plan_copy(struct member_files *files, struct job *job)
{
    const struct config *config = files->config;
    if (files->copy == wanted_copy(files)) {
        return;
    }
    files->copy = wanted_copy(files);
    job->copy_path = former_lines_path(config);
    job->data_dir = must_strdup(config->data_dir);
    if (files->copy == COPY_WRITTEN) {
        former_lines_format(config, &job->copy);
    }
}

/* Lines that were edited before this start are the operator's newer wish, and stay. */
static void plan_rewrite(struct member_files *files, struct job *job)
{
    const struct config *config = files->config;
    uint64_t version = cluster_stored_members_version(files->cluster);
    if (version == files->version) {
        return;
    }
    files->version = version;
    struct members members;
    cluster_stored_members(files->cluster, &members);
    if (config->reconfig_enabled && config->path && config->edited_members.count == 0 &&
        members_find(&members, config->myid) &&
        (files->has_served || !cluster_lines_are_edited(files->cluster))) {
        job->rewrite = rewrite_new(config, &members, version);
    }
}

RARE static void start_job(struct member_files *files)
{
    struct job job = {.initialize_path = files->has_served ? NULL : data_find_initialize_file(files->config)};
    plan_copy(files, &job);
    plan_rewrite(files, &job);
    files->has_served = true;
    if (job.copy_path || job.rewrite || job.initialize_path) {
        files->job = must_alloc(sizeof job);
        *files->job = job;
        files->running = background_start(files->loop, run_job, files->job, on_job_done, files);
        if (files->running == NULL) {
            log_warn("the files about membership stay as they are, for want of a thread");
            free_job(files->job);
        }
    }
}

void member_files_tend(struct member_files *files)
{
    if (files->running == NULL && cluster_registered(files->cluster) &&
        (!files->has_served || files->copy != wanted_copy(files) ||
         files->version != cluster_stored_members_version(files->cluster))) {
        start_job(files);
    }
}
