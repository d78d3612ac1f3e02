#include "cli/control/daemon.h"
#include "cli/control/invocation.h"
#include "cli/control/probe.h"
#include "cmdline/command.h"
#include "cmdline/output.h"
#include "config/tls.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Every line starts as zkServer.sh's one failure does, for the scripts that look for that. */
static void explain_failure(const struct config *config, const struct probe *probe)
{
    pid_t pid = daemon_find(config->data_dir);
    (void)fputs("Error contacting service. ", stdout);
    if (probe->outcome == PROBE_NOT_SERVING) {
        (void)puts(config->standalone ? "It is running, but does not serve yet."
                                      : "It is running, but has no quorum or is still catching up.");
    } else if (pid != 0) {
        printf("It is running as process %d, but does not answer.\n", pid);
    } else if (probe->outcome == PROBE_STRANGER) {
        printf("Another program has port %u: it does not answer as ZooKeeper does.\n", probe->port);
    } else if (probe->outcome == PROBE_SILENT) {
        printf("Another program has port %u, or the server hangs: no answer came in %d s.\n", probe->port,
               PROBE_WAIT_S);
    } else {
        (void)puts("It is probably not running.");
    }
    if (probe->reason[0] != '\0') {
        output_complain("port %u of %s: %s", probe->port, probe->host, probe->reason);
    }
}

static int show_own(const struct config *config, struct net_tls *tls)
{
    struct probe probe = probe_of_own(config, tls);
    if (probe.port == 0) {
        (void)puts("Unable to find either secure or unsecure client port in any configs. Terminating.");
        return EXIT_FAILURE;
    }
    printf("Client port found: %u. Client address: %s. Client SSL: %s.\n", probe.port, probe.host,
           tls ? "true" : "false");
    probe_all(&probe, 1);
    if (probe.outcome != PROBE_SERVING) {
        explain_failure(config, &probe);
        return EXIT_FAILURE;
    }
    printf("Mode: %s\n", probe.mode);
    return EXIT_SUCCESS;
}

static bool shares_a_machine(const struct members *members, const struct member *member)
{
    for (const struct member *other = members->all; other < members->all + members->count; other++) {
        if (other != member && strcmp(other->host, member->host) == 0) {
            return true;
        }
    }
    return false;
}

/* A line without a client part tells nothing of that port. Members on separate machines use the same one. */
static struct probe member_probe(const struct config *config, const struct member *member,
                                 struct net_tls *tls)
{
    struct probe own = probe_of_own(config, tls);
    if (member->id == config->myid) {
        return own;
    }
    if (member->client_port != 0) {
        const char *host = member_host_is_wildcard(member->client_host) ? member->host : member->client_host;
        return (struct probe){.host = host, .port = member->client_port};
    }
    return (struct probe){
        .host = member->host, .port = shares_a_machine(&config->members, member) ? 0 : own.port, .tls = tls};
}

static const char *role_of(const struct probe *probe)
{
    static const char *const failures[] = {[PROBE_UNREACHABLE] = "down",
                                           [PROBE_SILENT] = "silent",
                                           [PROBE_STRANGER] = "not-zookeeper",
                                           [PROBE_NOT_SERVING] = "no-quorum"};
    return probe->port == 0                  ? "unknown"
           : probe->outcome == PROBE_SERVING ? probe->mode
                                             : failures[probe->outcome];
}

static void print_row(uint64_t id, const struct probe *probe, const struct probe *leader, int host_width)
{
    printf("%-4" PRIu64 " %-*s  ", id, host_width, probe->host);
    printf(probe->port ? "%-6u" : "?     ", probe->port);
    printf(" %-14s ", role_of(probe));
    if (probe->outcome != PROBE_SERVING) {
        printf("%-14s %-8s -\n", "-", "-");
        return;
    }
    printf("0x%-12" PRIx64 " ", probe->zxid);
    /* The servers answer at different moments, so one may seem ahead of its leader. */
    printf(leader ? "%-8" PRIu64 : "-       ", leader ? leader->zxid - MIN(leader->zxid, probe->zxid) : 0);
    printf(" %" PRIu64 "\n", probe->clients);
}

static int show_all(const struct config *config, struct net_tls *tls)
{
    struct probe probes[MEMBERS_MAX] = {probe_of_own(config, tls)};
    size_t count = MAX(config->members.count, 1);
    for (size_t i = 0; i < config->members.count; i++) {
        probes[i] = member_probe(config, &config->members.all[i], tls);
    }
    probe_all(probes, count);

    const struct probe *leader = NULL;
    int host_width = (int)strlen("HOST");
    size_t serving = 0;
    size_t unknown = 0;
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        leader = probe_leads(probe) && (!leader || probe->zxid > leader->zxid) ? probe : leader;
        host_width = MAX(host_width, (int)strlen(probe->host));
        serving += probe->outcome == PROBE_SERVING && strcmp(probe->mode, "read-only") != 0;
        unknown += probe->port == 0;
    }
    printf("%-4s %-*s  %-6s %-14s %-14s %-8s %s\n", "ID", host_width, "HOST", "PORT", "ROLE", "ZXID", "LAG",
           "CLIENTS");
    for (size_t i = 0; i < count; i++) {
        print_row(config->standalone ? 0 : config->members.all[i].id, &probes[i], leader, host_width);
    }
    if (unknown > 0) {
        output_complain("to show servers that share a machine, end each server.N line with \";clientPort\"");
    }
    return leader && serving == count ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int status(const struct invocation *invocation)
{
    struct error err;
    struct net_tls *tls = NULL;
    invocation_announce(invocation);
    struct config *config = invocation_load_config(invocation, false, &err);
    bool needs_tls = config && config->client.port == 0 && config->secure_client.port != 0;
    if (needs_tls) {
        /* We come with the server's own certificate, and ask at "localhost", which that will hardly name. */
        config->tls.verify_host = false;
        tls = config_tls_new(config, &config->tls, &err);
    }
    int exit_status = !config || (needs_tls && !tls) ? report_failure(&err, EXIT_FAILURE)
                      : invocation->option           ? show_all(config, tls)
                                                     : show_own(config, tls);
    net_tls_free(tls);
    config_free(config);
    return exit_status;
}

static int run(int argc, char **argv)
{
    return invocation_run(argc, argv, "--all", status);
}

const struct command command_status = {
    .name = "status",
    .summary = "show a server's mode, or a table of its ensemble",
    .help = "usage: paddock status [--config DIR] [--all] [FILE]\n"
            "\n"
            "Prints the server's \"Mode:\" line. If it does not serve, the exit status is 1, and the last\n"
            "line says whether it is not running, has no quorum, or has lost its port to another program.\n"
            "\n"
            "Options:\n" INVOCATION_OPTION_HELP
            "  --all            show the role, zxid, lag in writes and clients of each server in FILE;\n"
            "                   exit with 0 only if all of them serve and one leads\n"
            "\n" INVOCATION_HELP,
    .run = run,
};
