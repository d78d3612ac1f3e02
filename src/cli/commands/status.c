#include "cli/control/daemon.h"
#include "cli/control/invocation.h"
#include "cli/control/probe.h"
#include "cli/control/survey.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/system.h"
#include "net/tls.h"

#include <stdio.h>
#include <stdlib.h>

enum { CLIENT_PORT_DEFAULT = 2181 };

/* Every line starts as zkServer.sh's one failure does, for the scripts that look for that. `config` is NULL
 * for a server elsewhere. */
static void explain_failure(const struct config *config, const struct probe *probe)
{
    pid_t pid = config ? daemon_find(config->data_dir) : 0;
    (void)fputs("Error contacting service. ", stdout);
    if (probe->outcome == PROBE_NOT_SERVING) {
        (void)puts(probe_following(probe, "unlinked", NULL)
                       ? "It is running, but has no link to Apache's leader, or no quorum."
                   : config && config->standalone
                       ? "It is running, but does not serve yet."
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

static int show_mode(const struct config *config, struct probe probe)
{
    if (probe.port == 0) {
        (void)puts("Unable to find either secure or unsecure client port in any configs. Terminating.");
        return EXIT_FAILURE;
    }
    printf("Client port found: %u. Client address: %s. Client SSL: %s.\n", probe.port, probe.host,
           probe.tls ? "true" : "false");
    probe_all(&probe, 1, PROBE_SRVR);
    survey_print_pending(&probe);
    if (probe.following[0] != '\0') {
        printf("Following Apache: %s\n", probe.following);
    }
    if (probe.drain[0] != '\0') {
        printf("Drain: %s\n", probe.drain);
    }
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

static int show_all(const struct config *config, struct net_tls *tls, bool as_json)
{
    struct probe probes[MEMBERS_MAX] = {probe_of_own(config, tls)};
    bool lacks_port = false;
    for (size_t i = 0; i < config->members.count; i++) {
        probes[i] = member_probe(config, &config->members.all[i], tls);
        probes[i].has_id = true;
        probes[i].id = config->members.all[i].id;
        lacks_port |= probes[i].port == 0;
    }
    int status = survey_show(probes, MAX(config->members.count, 1), true, as_json);
    if (lacks_port) {
        output_complain("to show servers that share a machine, end each server.N line with \";clientPort\"");
    }
    return status;
}

static int show_one(const struct config *config, struct probe probe, bool as_json)
{
    return as_json ? survey_show(&probe, 1, false, true) : show_mode(config, probe);
}

static int show_local(int argc, char **argv, bool as_json)
{
    struct invocation invocation = invocation_parse_or_exit(argc, argv, "--all");
    struct error err;
    struct net_tls *tls = NULL;
    invocation_announce(&invocation);
    struct config *config = invocation_load_config(&invocation, false, &err);
    bool failed = config == NULL || probe_own_tls(config, &tls, &err) != 0;
    int exit_status = failed              ? report_failure(&err, EXIT_FAILURE)
                      : invocation.option ? show_all(config, tls, as_json)
                                          : show_one(config, probe_of_own(config, tls), as_json);
    net_tls_free(tls);
    invocation_free(&invocation);
    return exit_status;
}

/* `entry` is host, host:port or [IPv6]:port. It is cut up, and the probe points into it. */
static bool parse_server(char *entry, struct probe *probe)
{
    bool bracketed = entry[0] == '[';
    char *host = entry + bracketed;
    char *end = host + strcspn(host, bracketed ? "]" : ":");
    const char *rest = end + (*end == ']');
    uint64_t port = CLIENT_PORT_DEFAULT;
    if (end == host || bracketed != (*end == ']') ||
        (*rest && (*rest != ':' || !slice_parse_decimal(slice_of_text(rest + 1), UINT16_MAX, &port)))) {
        return false;
    }
    *end = '\0';
    *probe = (struct probe){.host = host, .port = (uint16_t)port};
    return port != 0;
}

/* A chroot says nothing of the servers, so a client's connect string will do. 0 if it is malformed. */
static size_t parse_servers(char *list, struct net_tls *tls, struct probe probes[MEMBERS_MAX])
{
    size_t count = 0;
    list[strcspn(list, "/")] = '\0';
    for (char *entry; (entry = strsep(&list, ", \t"));) {
        if (*entry == '\0') {
            continue;
        }
        if (count == MEMBERS_MAX || !parse_server(entry, &probes[count])) {
            return 0;
        }
        probes[count++].tls = tls;
    }
    return count;
}

static int show_remote(int argc, char **argv, bool as_json)
{
    const char *servers = NULL;
    bool uses_tls = false;
    struct net_tls_options wanted = {0};
    const struct arguments_option options[] = {{"server", .value = &servers},
                                               {"tls", .is_set = &uses_tls},
                                               {"tls-ca", .value = &wanted.trust_store.location},
                                               {"tls-cert", .value = &wanted.key_store.location},
                                               {"tls-key", .value = &wanted.key_location},
                                               {0}};
    arguments_parse_or_exit(&(struct arguments){options, .offline = true}, argc, argv);
    wanted.trust_store.password = environment_value("PADDOCK_TLS_CA_PASSWORD");
    wanted.key_store.password = environment_value("PADDOCK_TLS_PASSWORD");
    uses_tls |= wanted.trust_store.location || wanted.key_store.location;
    struct error err;
    struct net_tls *tls = uses_tls ? net_tls_new(&wanted, NULL, &err) : NULL;
    if (uses_tls && tls == NULL) {
        return report_failure(&err, EXIT_FAILURE);
    }
    struct probe probes[MEMBERS_MAX];
    char *list = must_strdup(servers ? servers : "");
    size_t count = parse_servers(list, tls, probes);
    int status =
        count == 0
            ? arguments_refuse("--server takes up to %d of host, host:port or [IPv6]:port, with commas",
                               MEMBERS_MAX)
        : count == 1 ? show_one(NULL, probes[0], as_json)
                     : survey_show(probes, count, false, as_json);
    free(list);
    net_tls_free(tls);
    return status;
}

/* The two forms have different parsers, so this takes out the option that they share. */
static int run(int argc, char **argv)
{
    bool as_json = false;
    bool is_remote = false;
    int kept = 1;
    for (int at = 1; at < argc; at++) {
        const char *name = arguments_option_name(argv[at]);
        struct slice option = name ? slice_of(name, strcspn(name, "=")) : SLICE_NULL;
        is_remote |= slice_is(option, "server");
        if (strcmp(argv[at], "--json") == 0) {
            as_json = true;
        } else {
            argv[kept++] = argv[at];
        }
    }
    argv[kept] = NULL;
    return is_remote ? show_remote(kept, argv, as_json) : show_local(kept, argv, as_json);
}

const struct command command_status = {
    .name = "status",
    .summary = "show a server's mode, or a table of its ensemble",
    .help = "usage: paddock status [--config DIR] [--all] [--json] [FILE]\n"
            "       paddock status --server HOSTS [--json] [TLS OPTIONS]\n"
            "\n"
            "Prints the server's \"Mode:\" line. If it does not serve, the exit status is 1, and the last\n"
            "line says whether it is not running, has no quorum, or has lost its port to another program.\n"
            "\n"
            "Options:\n" INVOCATION_OPTION_HELP
            "  --all            show the role, zxid, lag in writes and clients of each server in FILE;\n"
            "                   exit with 0 only if all of them serve and one leads\n"
            "  --server HOSTS   ask host:port,... and read no FILE; several get the table, and the exit\n"
            "                   status is 0 only if all of them serve\n"
            "  --json           print one JSON object instead, which has each server's versions too\n"
            "  --tls            with --server, as for `paddock shell`; so are --tls-ca, --tls-cert and "
            "--tls-key\n"
            "\n" INVOCATION_HELP,
    .run = run,
};
