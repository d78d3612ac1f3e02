/* A pid alone proves nothing: after a crash or a reboot it may be anyone's. So the server inherits a lock on
 * its pid file, and we signal a process only while that lock is held. */
#include "cli/control/daemon.h"

#include "cli/common/system.h"
#include "cli/control/invocation.h"
#include "cli/control/launch.h"
#include "cli/control/probe.h"
#include "net/secret_file.h"
#include "store/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

enum { STOP_WAIT_S = 120, STANDALONE_WAIT_MS = 30000, QUORUM_WAIT_MS = 1000, PROBE_PAUSE_MS = 10 };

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

/* It writes the same pid file, and takes no lock. */
static bool is_apache_zookeeper(pid_t pid)
{
    static const char main_class[] = "org.apache.zookeeper.server.";
    char *path = must_format("/proc/%d/cmdline", pid);
    struct slice command;
    struct error err;
    bool found = false;
    if (secret_file_read(path, &command, &err) == 0) {
        found = memmem(command.data, command.len, main_class, strlen(main_class)) != NULL;
        secret_file_free(command);
    }
    free(path);
    return found;
}

static pid_t running_pid(int pid_fd)
{
    char text[16] = "";
    long number = pread(pid_fd, text, sizeof text - 1, 0) > 0 ? strtol(text, NULL, 10) : 0;
    pid_t pid = number > 0 && number <= INT_MAX ? (pid_t)number : 0;
    struct flock lock = {.l_type = F_RDLCK};
    bool locked = fcntl(pid_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    return locked || is_apache_zookeeper(pid) ? pid : 0;
}

pid_t daemon_find(const char *data_dir)
{
    char *path = pid_path_of(data_dir);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (fd < 0) {
        return 0;
    }
    pid_t pid = running_pid(fd);
    (void)close(fd);
    return pid;
}

static int fail(const char *verdict, const struct error *err)
{
    (void)puts(verdict);
    return report_failure(err, EXIT_FAILURE);
}

/* Scripts run `status` or a client right after `start`, since zkServer.sh sleeps for a second. We wait as
 * long for a quorum, which may never come. A standalone server has only its own log to finish. */
static void await_serving(const struct config *config)
{
    struct probe probe = probe_of_own(config, NULL);
    for (int left_ms = config->standalone ? STANDALONE_WAIT_MS : QUORUM_WAIT_MS; left_ms > 0;
         left_ms -= PROBE_PAUSE_MS) {
        probe_all(&probe, 1);
        if (probe.outcome != PROBE_NOT_SERVING) {
            return;
        }
        uv_sleep(PROBE_PAUSE_MS);
    }
}

static int run_server(const struct config *config, struct launch *launch, const char *pid_path,
                      struct error *err)
{
    if (make_folder_of(launch->log_path, err) || launch_start(launch, err)) {
        return fail("FAILED TO START", err);
    }
    if (dprintf(launch->inherited_fd, "%d", launch->pid) < 0) {
        struct error ignored;
        (void)error_set(err, errno, "write %s", pid_path);
        (void)kill(launch->pid, SIGKILL);
        (void)launch_await(launch, &ignored);
        return fail("FAILED TO WRITE PID", err);
    }
    if (launch_await(launch, err)) {
        (void)fail("FAILED TO START", err);
        launch_show_log(launch);
        return EXIT_FAILURE;
    }
    await_serving(config);
    (void)puts("STARTED");
    (void)fflush(stdout);
    (void)fprintf(stderr, "Logging to: %s\n", launch->log_path);
    return EXIT_SUCCESS;
}

static int start_with_pid_file(const struct config *config, int pid_fd, const char *pid_path,
                               struct error *err)
{
    int code = fcntl(pid_fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ? 0 : errno;
    pid_t running = running_pid(pid_fd);
    if (running != 0) {
        printf("already running as process %d.\n", running);
        return EXIT_FAILURE;
    }
    if (code != 0 || ftruncate(pid_fd, 0) != 0) {
        (void)error_set(err, code ? code : errno, "claim %s", pid_path);
        return fail("FAILED TO WRITE PID", err);
    }
    char *log_path = log_path_of(config->data_dir);
    struct launch launch = {.config_path = config->path, .log_path = log_path, .inherited_fd = pid_fd};
    int status = run_server(config, &launch, pid_path, err);
    if (status != EXIT_SUCCESS) {
        (void)unlink(pid_path);
    }
    free(log_path);
    return status;
}

static int open_pid_file(const struct config *config, const char *path, struct error *err)
{
    int fd = -1;
    if (make_folder_of(path, err) == 0 && (fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644)) < 0) {
        (void)error_set(err, errno, "open %s", path);
    }
    if (fd < 0 && !environment_value("ZOOPIDFILE")) {
        (void)config_blame(config, &config->data_dir, err);
    }
    return fd;
}

int daemon_start(struct config *config, struct error *err)
{
    (void)fputs("Starting zookeeper ... ", stdout);
    (void)fflush(stdout);
    if (!config) {
        return fail("FAILED TO START", err);
    }
    char *pid_path = pid_path_of(config->data_dir);
    int fd = open_pid_file(config, pid_path, err);
    int status = fd < 0 ? fail("FAILED TO WRITE PID", err) : start_with_pid_file(config, fd, pid_path, err);
    (void)close(fd);
    free(pid_path);
    config_free(config);
    return status;
}

static int end_process(pid_t pid, struct error *err)
{
    struct pollfd exit = {.fd = pidfd_open(pid, 0), .events = POLLIN};
    int rc = 0;
    if (exit.fd < 0 || kill(pid, SIGTERM) != 0) {
        rc = errno == ESRCH ? 0 : error_set(err, errno, "signal process %d", pid);
    } else {
        (void)kill(pid, SIGCONT); /* A paused process would never see the SIGTERM. */
        if (poll(&exit, 1, STOP_WAIT_S * 1000) != 1) {
            rc = error_invalid(err, "process %d still runs %d s after SIGTERM", pid, STOP_WAIT_S);
        }
    }
    (void)close(exit.fd);
    return rc;
}

static int stop_by_pid_file(int pid_fd, const char *pid_path, struct error *err)
{
    pid_t pid = running_pid(pid_fd);
    if (pid == 0) {
        printf("no zookeeper to stop (the process in %s is gone)\n", pid_path);
    } else if (end_process(pid, err) == 0) {
        (void)puts("STOPPED");
    } else {
        return fail("FAILED TO STOP", err);
    }
    (void)unlink(pid_path);
    return EXIT_SUCCESS;
}

int daemon_stop(const char *data_dir)
{
    struct error err;
    char *pid_path = pid_path_of(data_dir);
    int status = EXIT_SUCCESS;
    (void)fputs("Stopping zookeeper ... ", stdout);
    (void)fflush(stdout);
    int fd = open(pid_path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        status = stop_by_pid_file(fd, pid_path, &err);
        (void)close(fd);
    } else if (errno == ENOENT) {
        printf("no zookeeper to stop (could not find file %s)\n", pid_path);
    } else {
        (void)error_set(&err, errno, "open %s", pid_path);
        status = fail("FAILED TO STOP", &err);
    }
    free(pid_path);
    return status;
}
