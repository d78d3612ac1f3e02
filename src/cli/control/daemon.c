#include "cli/control/daemon.h"

#include "cli/control/invocation.h"
#include "cli/control/launch.h"
#include "cli/control/pid_file.h"
#include "cli/control/terminate.h"
#include "cmdline/system.h"
#include "datadir/data.h"
#include "store/fs.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Scripts run `status` or a client right after `start`, since zkServer.sh sleeps for a second. We wait as
 * long for a majority, which may never come. One that has come may have to wait 5 s before it bootstraps an
 * ensemble. A standalone server has only its own log to finish. */
enum { PEERS_WAIT_MS = 1000, LEADER_WAIT_MS = 10000, STANDALONE_WAIT_MS = 30000 };

static char *pid_path_of(const char *data_dir)
{
    const char *chosen = environment_value("ZOOPIDFILE");
    return chosen ? must_strdup(chosen) : must_format("%s/zookeeper_server.pid", data_dir);
}

static char *log_path_of(const char *data_dir)
{
    const char *folder = environment_value("ZOO_LOG_DIR");
    const char *user = environment_value("USER");
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    return must_format("%s%s/zookeeper-%s-server-%s.out", folder ? folder : data_dir, folder ? "" : "/logs",
                       user ? user : "", host);
}

static int make_folder_of(const char *path, struct error *err)
{
    char *copy = must_strdup(path);
    int rc = fs_make_dirs(fs_posix(), dirname(copy), err);
    free(copy);
    return rc;
}

pid_t daemon_find(const char *data_dir)
{
    char *path = pid_path_of(data_dir);
    pid_t pid = pid_file_peek(path);
    free(path);
    return pid;
}

static int fail(const char *verdict, const struct error *err)
{
    (void)puts(verdict);
    return report_failure(err, EXIT_FAILURE);
}

static int run_server(struct launch *launch, struct error *err)
{
    bool failed = make_folder_of(launch->log_path, err) || launch_start(launch, err);
    (void)close(launch->pid_fd); /* So that the claim ends with the server. */
    if (failed) {
        return fail("FAILED TO START", err);
    }
    if (launch_await(launch, err)) {
        (void)fail("FAILED TO START", err);
        launch_show_log(launch);
        return EXIT_FAILURE;
    }
    (void)puts("STARTED");
    (void)fflush(stdout);
    (void)fprintf(stderr, "Logging to: %s\n", launch->log_path);
    return EXIT_SUCCESS;
}

static int start_unless_running(const struct config *config, const char *pid_path, struct error *err)
{
    struct launch launch = {.config_path = config->path,
                            .peers_wait_ms = config->standalone ? STANDALONE_WAIT_MS : PEERS_WAIT_MS,
                            .serving_wait_ms = config->standalone ? STANDALONE_WAIT_MS : LEADER_WAIT_MS};
    pid_t running = 0;
    if (make_folder_of(pid_path, err) || pid_file_claim(pid_path, &launch.pid_fd, &running, err)) {
        if (!environment_value("ZOOPIDFILE")) {
            (void)config_blame(config, &config->data_dir, err);
        }
        return fail("FAILED TO WRITE PID", err);
    }
    if (running != 0) {
        printf("already running as process %d.\n", running);
        return EXIT_FAILURE;
    }
    char *log_path = log_path_of(config->data_dir);
    launch.log_path = log_path;
    int status = run_server(&launch, err);
    if (status != EXIT_SUCCESS) {
        pid_file_tidy(pid_path);
    }
    free(log_path);
    return status;
}

int daemon_start(const struct config *config, struct error *err)
{
    (void)fputs("Starting zookeeper ... ", stdout);
    (void)fflush(stdout);
    if (!config || data_check_mounted(config, err)) { /* before the pid file and the log make dataDir */
        return fail("FAILED TO START", err);
    }
    char *pid_path = pid_path_of(config->data_dir);
    int status = start_unless_running(config, pid_path, err);
    free(pid_path);
    return status;
}

int daemon_stop(const char *data_dir)
{
    (void)fputs("Stopping zookeeper ... ", stdout);
    (void)fflush(stdout);
    char *pid_path = pid_path_of(data_dir);
    struct error err;
    pid_t pid = 0;
    int status = EXIT_SUCCESS;
    int rc = pid_file_find(pid_path, &pid, &err);
    if (rc == ENOENT) {
        printf("no zookeeper to stop (could not find file %s)\n", pid_path);
    } else if (rc != 0 || (pid != 0 && terminate_process(pid, &err))) {
        status = fail("FAILED TO STOP", &err);
    } else if (pid == 0) {
        pid_file_tidy(pid_path);
        printf("no zookeeper to stop (the process in %s is gone)\n", pid_path);
    } else {
        pid_file_tidy(pid_path);
        (void)puts("STOPPED");
    }
    free(pid_path);
    return status;
}
