#include "cli/control/invocation.h"
#include "cli/control/launch.h"
#include "cli/control/probe.h"
#include "cli/control/terminate.h"
#include "cmdline/arguments.h"
#include "cmdline/system.h"
#include "store/fs.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOST "127.0.0.1"

/* Each kind of port has a run of ten, counted from the first client port. */
enum { SERVERS_MAX = 9, ADMIN_PORTS = 10, QUORUM_PORTS = 20, ELECTION_PORTS = 30, ALL_PORTS = 40 };
enum { ELECTION_POLL_MS = 50 };

struct cluster {
    int32_t size, port;
    char *folder;
    bool temporary;
    sigset_t signals;                   /* blocked, and taken when it suits us */
    struct launch servers[SERVERS_MAX]; /* We own their paths. A pid is 0 while that one does not run. */
};

static int write_text(const char *path, const struct buf *text, struct error *err)
{
    struct fs_file *file = NULL;
    int rc = fs_create(fs_posix(), path, &file, err);
    rc = rc ? rc : fs_write(file, 0, buf_slice(text), err);
    fs_close(file);
    return rc;
}

static void format_config(const struct cluster *cluster, int index, const char *data_dir, struct buf *text)
{
    buf_printf(text, "# `paddock cluster` writes this file anew each time it runs.\n");
    config_format_line("dataDir", data_dir, text);
    buf_printf(text,
               "tickTime=2000\nstandaloneEnabled=false\nextendedTypesEnabled=true\n"
               "4lw.commands.whitelist=*\nadmin.serverPort=%d\n",
               cluster->port + ADMIN_PORTS + index);
    for (int i = 0; i < cluster->size; i++) {
        int port = cluster->port + i;
        buf_printf(text, "server.%d=" HOST ":%d:%d;" HOST ":%d\n", i + 1, port + QUORUM_PORTS,
                   port + ELECTION_PORTS, port);
    }
}

static int prepare_server(struct cluster *cluster, int index, struct error *err)
{
    struct launch *server = &cluster->servers[index];
    char *data_dir = must_format("%s/%d", cluster->folder, index + 1);
    char *myid_path = must_format("%s/myid", data_dir);
    struct buf config = {0};
    struct buf myid = {0};
    *server = (struct launch){.config_path = must_format("%s/zoo.cfg", data_dir),
                              .log_path = must_format("%s/server.log", data_dir),
                              .pid_fd = -1,
                              .ends_with_us = true};
    format_config(cluster, index, data_dir, &config);
    buf_printf(&myid, "%d\n", index + 1);
    bool failed = fs_make_dirs(fs_posix(), data_dir, err) || write_text(myid_path, &myid, err) ||
                  write_text(server->config_path, &config, err);
    buf_free(&config);
    buf_free(&myid);
    free(myid_path);
    free(data_dir);
    return failed ? err->code : 0;
}

static int choose_folder(struct cluster *cluster, struct error *err)
{
    if (!cluster->folder) {
        const char *parent = environment_value("TMPDIR");
        cluster->folder = must_format("%s/paddock-cluster-XXXXXX", parent ? parent : "/tmp");
        cluster->temporary = mkdtemp(cluster->folder) != NULL;
        return cluster->temporary ? 0 : error_set(err, errno, "make a temporary folder");
    }
    int found = 0;
    for (bool exists = true; exists; found += exists) {
        char *path = must_format("%s/%d/myid", cluster->folder, found + 1);
        exists = access(path, F_OK) == 0;
        free(path);
    }
    if (found != 0 && found != cluster->size) {
        return error_invalid(err, "%s holds an ensemble of %d; use --servers %d, or another folder",
                             cluster->folder, found, found);
    }
    return 0;
}

/* All are started before any is waited for, so that they take part in the same election. */
static int start_servers(struct cluster *cluster, struct error *err)
{
    int rc = choose_folder(cluster, err);
    int started = 0;
    for (int i = 0; rc == 0 && i < cluster->size; i++) {
        rc = prepare_server(cluster, i, err);
    }
    while (rc == 0 && started < cluster->size && (rc = launch_start(&cluster->servers[started], err)) == 0) {
        started++;
    }
    for (int i = 0; i < started; i++) {
        if (launch_await(&cluster->servers[i], err)) {
            launch_show_log(&cluster->servers[i]);
            rc = error_invalid(err, "server %d did not start", i + 1);
        }
    }
    return rc;
}

/* Prints the table if every server that runs serves. */
static bool announce(const struct cluster *cluster)
{
    struct probe probes[SERVERS_MAX];
    bool led = false;
    for (int i = 0; i < cluster->size; i++) {
        probes[i] = (struct probe){.host = HOST, .port = (uint16_t)(cluster->port + i)};
    }
    probe_all(probes, (size_t)cluster->size, PROBE_SRVR);
    for (int i = 0; i < cluster->size; i++) {
        if (cluster->servers[i].pid != 0 && probes[i].outcome != PROBE_SERVING) {
            return false;
        }
        led |= probe_leads(&probes[i]);
    }
    if (!led) {
        return false;
    }
    printf("ID  ROLE      PID      CLIENTS          CONSOLE                  LOG\n");
    for (int i = 0; i < cluster->size; i++) {
        printf("%-3d %-9s %-8d " HOST ":%-6d http://" HOST ":%-7d %s\n", i + 1, probes[i].mode,
               cluster->servers[i].pid, cluster->port + i, cluster->port + ADMIN_PORTS + i,
               cluster->servers[i].log_path);
    }
    printf("\nexport PADDOCK_SERVER=");
    for (int i = 0; i < cluster->size; i++) {
        printf("%s" HOST ":%d", i ? "," : "", cluster->port + i);
    }
    printf("\n\nCtrl-C stops the ensemble%s.\n", cluster->temporary ? " and deletes its data" : "");
    return true;
}

/* Returns how many still run. A dead one is left dead, since people kill them to see what happens. */
static int reap_servers(struct cluster *cluster)
{
    int running = 0;
    for (int i = 0; i < cluster->size; i++) {
        struct launch *server = &cluster->servers[i];
        int wait_status;
        if (server->pid != 0 && waitpid(server->pid, &wait_status, WNOHANG) > 0) {
            char *end = process_describe_end(wait_status);
            printf("Server %d %s. To bring it back: paddock server %s\n", i + 1, end, server->config_path);
            free(end);
            server->pid = 0;
        }
        running += server->pid != 0;
    }
    return running;
}

static int supervise(struct cluster *cluster, struct error *err)
{
    static const struct timespec poll_interval = {.tv_nsec = ELECTION_POLL_MS * 1000000L};
    for (bool announced = false; reap_servers(cluster) > 0;) {
        announced = announced || announce(cluster);
        (void)fflush(stdout);
        int signal = sigtimedwait(&cluster->signals, NULL, announced ? NULL : &poll_interval);
        if (signal > 0 && signal != SIGCHLD) {
            return 0;
        }
    }
    return error_invalid(err, "no server is left");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void dismantle(struct cluster *cluster)
{
    for (struct launch *server = cluster->servers; server < cluster->servers + SERVERS_MAX; server++) {
        if (server->pid > 0) {
            struct error ignored;
            if (terminate_process(server->pid, &ignored)) {
                (void)kill(server->pid, SIGKILL);
            }
            (void)waitpid(server->pid, NULL, 0);
        }
        free((void *)server->config_path);
        free((void *)server->log_path);
    }
    if (cluster->temporary) {
        (void)nftw(cluster->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
    free(cluster->folder);
}

static int run(int argc, char **argv)
{
    struct cluster cluster = {.size = 3, .port = 2181};
    const char *folder = NULL;
    const struct arguments_option options[] = {{"servers", .number = &cluster.size, SERVERS_MAX},
                                               {"port", .number = &cluster.port, UINT16_MAX - ALL_PORTS},
                                               {"dir", .value = &folder},
                                               {0}};
    arguments_parse_or_exit(&(struct arguments){options, .offline = true}, argc, argv);
    cluster.folder = folder ? must_strdup(folder) : NULL;
    cluster.signals = signal_set((const int[]){SIGINT, SIGTERM, SIGPIPE, SIGCHLD, 0});
    signal_add_unless_ignored(&cluster.signals, SIGHUP);
    (void)sigprocmask(SIG_BLOCK, &cluster.signals, NULL);

    struct error err;
    bool failed = start_servers(&cluster, &err) || supervise(&cluster, &err);
    int status = failed ? report_failure(&err, EXIT_FAILURE) : EXIT_SUCCESS;
    dismantle(&cluster);
    return status;
}

const struct command command_cluster = {
    .name = "cluster",
    .summary = "run an ensemble on this machine, to try things out",
    .help = "usage: paddock cluster [--servers N] [--port PORT] [--dir DIR]\n"
            "\n"
            "Runs an ensemble on 127.0.0.1 until Ctrl-C, and prints each server's address and pid once\n"
            "they serve. A server that you kill stays down. Further settings go in JVMFLAGS, as in\n"
            "JVMFLAGS=-Dzookeeper.reconfigEnabled=true.\n"
            "\n"
            "Options:\n"
            "  --servers N      how many, from 1 to 9; default 3\n"
            "  --port PORT      the first client port; default 2181. The consoles start at PORT+10,\n"
            "                   and the servers' own ports at PORT+20 and PORT+30\n"
            "  --dir DIR        keep the data here for next time; default a temporary folder\n",
    .run = run,
};
