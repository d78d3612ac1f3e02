#include "cli/control/launch.h"

#include "base/thread.h"
#include "cli/control/invocation.h"
#include "cli/control/pid_file.h"
#include "server/logs.h"
#include "server/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG_TAIL_BYTES = 8192, LOOK_EVERY_MS = 20 };

char *process_describe_end(int wait_status)
{
    return WIFEXITED(wait_status) ? must_format("exited with status %d", WEXITSTATUS(wait_status))
                                  : must_format("was ended by signal %d", WTERMSIG(wait_status));
}

/* The server reports readiness as it does to systemd. Given no name, the kernel picks an abstract one. */
static int open_ready_socket(struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &size) == 0) {
        address.sun_path[0] = '@';
        if (setenv("NOTIFY_SOCKET", address.sun_path, 1) == 0) {
            return fd;
        }
    }
    (void)error_set(err, errno, "open a socket for the server to report to");
    (void)close(fd);
    return -1;
}

static _Noreturn void become_server(const struct launch *launch, char *program, int log_fd)
{
    /* They stay pending until the server is ready for them. */
    thread_block_signals(NULL);
    (void)setsid();
    if (launch->ends_with_us) {
        (void)prctl(PR_SET_PDEATHSIG, SIGTERM);
    }
    int first_unwanted = STDERR_FILENO + 1;
    int pid_fd = fcntl(launch->pid_fd, F_DUPFD, first_unwanted); /* The copy survives the exec. */
    (void)dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    (void)dup2(log_fd, STDOUT_FILENO);
    (void)dup2(log_fd, STDERR_FILENO);
    (void)setenv(LOGS_STDERR_VARIABLE, launch->log_path, 1);
    if (launch->pid_fd >= 0) {
        if (!pid_file_publish(pid_fd)) {
            perror("write the pid file");
            _exit(EXIT_FAILURE);
        }
        (void)dup2(pid_fd, first_unwanted++);
    }
    /* A pipe or a lock that our caller left open must not live as long as the server. */
    closefrom(first_unwanted);
    (void)execl(program, program, "server", launch->config_path, NULL);
    perror(program);
    _exit(EXIT_FAILURE);
}

int launch_start(struct launch *launch, struct error *err)
{
    int log_fd = open(launch->log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    if (log_fd < 0) {
        return error_set(err, errno, "open %s", launch->log_path);
    }
    launch->log_offset = lseek(log_fd, 0, SEEK_END);
    launch->ready_fd = open_ready_socket(err);
    int rc = launch->ready_fd < 0 ? err->code : 0;
    if (rc == 0) {
        char *program = own_program();
        (void)signal(SIGCHLD, SIG_DFL); /* Were it ignored, the server's end would go unreported. */
        launch->pid = fork();
        if (launch->pid == 0) {
            become_server(launch, program, log_fd);
        }
        if (launch->pid < 0) {
            rc = error_set(err, errno, "start a process");
            (void)close(launch->ready_fd);
        }
        free(program);
    }
    (void)close(log_fd);
    return rc;
}

static bool has_exited(pid_t pid)
{
    siginfo_t end = {0};
    return waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || end.si_pid != 0;
}

/* False once it has exited. A server that says that it is stopping is given as long as that takes. */
static bool comes_up(const struct launch *launch)
{
    struct pollfd report = {.fd = launch->ready_fd, .events = POLLIN};
    for (int wait_ms = -1;;) {
        int step_ms = wait_ms < 0 ? LOOK_EVERY_MS : MIN(wait_ms, LOOK_EVERY_MS);
        bool silent = poll(&report, 1, step_ms) == 0;
        if (has_exited(launch->pid)) {
            return false;
        }
        if (silent && wait_ms == step_ms) {
            return true;
        }
        if (silent) {
            wait_ms -= wait_ms < 0 ? 0 : step_ms;
            continue;
        }
        char message[256] = "";
        (void)recv(launch->ready_fd, message, sizeof message - 1, MSG_DONTWAIT);
        if (strcmp(message, PROCESS_READY) == 0 || strcmp(message, PROCESS_SERVING) == 0) {
            wait_ms = launch->peers_wait_ms;
        } else if (strcmp(message, PROCESS_MAJORITY_ANSWERS) == 0) {
            wait_ms = launch->serving_wait_ms;
        } else if (strcmp(message, PROCESS_PEERS_SERVE) == 0) {
            wait_ms = 0;
        } else if (strcmp(message, PROCESS_STOPPING) == 0) {
            wait_ms = -1;
            report.fd = -1;
        }
    }
}

void launch_show_log(const struct launch *launch)
{
    char tail[LOG_TAIL_BYTES];
    int fd = open(launch->log_path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        off_t from = lseek(fd, 0, SEEK_END) - LOG_TAIL_BYTES;
        ssize_t size = pread(fd, tail, sizeof tail, MAX(from, launch->log_offset));
        (void)fwrite(tail, 1, (size_t)MAX(size, 0), stderr);
        (void)close(fd);
    }
}

int launch_await(struct launch *launch, struct error *err)
{
    int rc = 0;
    if (!comes_up(launch)) {
        int wait_status = 0;
        (void)waitpid(launch->pid, &wait_status, 0);
        char *end = process_describe_end(wait_status);
        rc = error_invalid(err, "the server %s; its log is %s", end, launch->log_path);
        free(end);
        launch->pid = 0;
    }
    (void)close(launch->ready_fd);
    return rc;
}
