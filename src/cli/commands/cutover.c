#include "apache/fence.h"
#include "cli/control/probe.h"
#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "datadir/arming.h"
#include "datadir/migration.h"
#include "fsm/followed.h"
#include "net/tls.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WAIT_MS = 10000, POLL_MS = 20 };

struct wishes {
    bool cancel, force, apache_stopped;
};

static struct probe ask(const struct config *config, struct net_tls *tls)
{
    struct probe probe = probe_of_own(config, tls);
    probe_all(&probe, 1, PROBE_SRVR);
    return probe;
}

static bool neighbour_is_fenced(const struct config *config)
{
    return apache_is_fenced(
        &(struct apache_folder){config->neighbour->data_dir, config->neighbour->data_log_dir});
}

/* Where Apache's ports are free already, taking them would prove nothing. */
static bool neighbour_listens(const struct config *config)
{
    const struct config *apache = config->neighbour;
    struct probe probe = probe_of_own(apache, NULL);
    if (probe.port == 0) { /* A connection is enough, so it needs no TLS. */
        probe.host = apache->secure_client.host ? apache->secure_client.host : probe.host;
        probe.port = apache->secure_client.port;
    }
    probe_all(&probe, 1, PROBE_SRVR);
    return probe.outcome != PROBE_UNREACHABLE;
}

static int check_ready(const struct config *config, const struct probe *server, const struct wishes *wishes,
                       struct error *err)
{
    uint64_t differences = 0;
    if (!probe_following(server, "differences", &differences)) {
        return error_invalid(err, server->following[0]
                                      ? "the server has no copy of Apache's tree yet"
                                      : "the server is not running, or not with this follow line");
    }
    if (differences > 0 && !wishes->force) {
        return error_invalid(err,
                             "the tree has differed from Apache's %" PRIu64
                             " times; the server's log says when. "
                             "Start afresh with empty folders, or add --force",
                             differences);
    }
    if (!wishes->apache_stopped && !neighbour_listens(config)) {
        return error_invalid(
            err, "Apache's client port is free here. If Apache runs in another network namespace, "
                 "Paddock cannot tell when it stops. If it is stopped, add --apache-stopped");
    }
    if (!wishes->apache_stopped && !probe_following(server, "linked", NULL)) {
        return error_invalid(err, "the server has no link to Apache's leader; its log says why");
    }
    return 0;
}

/* Writes pause from when the leader stops until a quorum is fenced, so that should take only the leader. */
static void print_order(const struct config *apache, uint64_t leader_id)
{
    struct weights voters = followed_voters(&apache->members, &apache->weights);
    weighted_set running = (weighted_set)((UINT64_C(1) << voters.count) - 1);
    struct buf first = {0}, last = {0};
    for (const struct member *member = apache->members.all;
         member < apache->members.all + apache->members.count; member++) {
        weighted_set its = 0;
        for (size_t i = 0; i < voters.count; i++) {
            its |= (weighted_set)(voters.all[i].id == member->id) << i;
        }
        if (member->id != leader_id) {
            bool can_be_spared = weights_smallest_quorum(&voters, running & ~its) != 0;
            running &= can_be_spared ? ~its : running;
            buf_printf(can_be_spared ? &first : &last, " %" PRIu64, member->id);
        }
    }
    output_printf(stdout,
                  "Once every host is armed, stop Apache's servers in this order:%.*s %" PRIu64 "%.*s\n",
                  SLICE_ARGS(buf_slice(&first)), leader_id, SLICE_ARGS(buf_slice(&last)));
    buf_free(&first);
    buf_free(&last);
}

static int arm(const struct config *config, struct net_tls *tls, const struct wishes *wishes,
               struct error *err)
{
    struct probe server = ask(config, tls);
    for (int waited_ms = 0; server.refusal[0] && !arming_is_set(config) && waited_ms < WAIT_MS;
         waited_ms += POLL_MS) {
        uv_sleep(POLL_MS); /* It is an earlier attempt's, and soon withdrawn. */
        server = ask(config, tls);
    }
    if (!probe_following(&server, "cut over", NULL) && !probe_following(&server, "armed", NULL) &&
        (check_ready(config, &server, wishes, err) || arming_set(config, true, err))) {
        return err->code;
    }
    for (int waited_ms = 0; waited_ms < WAIT_MS; waited_ms += POLL_MS) {
        uint64_t leader_id;
        server = ask(config, tls);
        if (probe_following(&server, "cut over", NULL)) {
            output_printf(stdout, "The ensemble has cut over. Stop Apache here, if it still runs.\n");
            return 0;
        }
        if (server.refusal[0] != '\0') {
            (void)arming_set(config, false, err);
            return error_invalid(err, "the server cannot be armed: %s", server.refusal);
        }
        if (probe_following(&server, "armed", NULL)) {
            output_printf(stdout,
                          "Armed: this server takes the place of Apache's server %" PRIu64
                          " when that stops.\n",
                          config->neighbour->myid);
            if (probe_following(&server, "leader", &leader_id)) {
                print_order(config->neighbour, leader_id);
            }
            return 0;
        }
        uv_sleep(POLL_MS);
    }
    return error_invalid(err, "the server has not noticed. Does it run with this dataDir?");
}

static int cancel(const struct config *config, struct net_tls *tls, struct error *err)
{
    if (arming_set(config, false, err)) {
        return err->code;
    }
    for (int waited_ms = 0; waited_ms < WAIT_MS; waited_ms += POLL_MS) {
        struct probe server = ask(config, tls);
        if (probe_following(&server, "cut over", NULL)) {
            return error_invalid(err, "the ensemble has cut over already. The way back is `paddock export`");
        }
        if (!probe_following(&server, "armed", NULL) && !probe_following(&server, "holding", NULL) &&
            !neighbour_is_fenced(config)) {
            output_printf(stdout, "Not armed. Apache can run here.\n");
            return 0;
        }
        uv_sleep(POLL_MS);
    }
    return error_invalid(err,
                         "it is disarmed, but Apache stays fenced until this server runs and has a quorum");
}

static int cancel_take_over(const struct config *config, bool forced, struct error *err)
{
    struct data data;
    bool failed = data_open(config, &data, err) || migration_lift_fence(config, &data, forced, err);
    data_close(&data);
    if (!failed) {
        output_printf(stdout, "Apache can run here.\n");
    }
    return failed ? err->code : 0;
}

static int run(int argc, char **argv)
{
    struct wishes wishes = {0};
    const struct arguments_option options[] = {{"cancel", .is_set = &wishes.cancel},
                                               {"force", .is_set = &wishes.force},
                                               {"apache-stopped", .is_set = &wishes.apache_stopped},
                                               {0}};
    struct arguments arguments = {options, .operand_count = 1, .offline = true};
    arguments_parse_or_exit(&arguments, argc, argv);
    struct error err;
    struct net_tls *tls = NULL;
    struct config *config = config_load(arguments.operands[0], &err);
    int status = 0;
    if (config == NULL || probe_own_tls(config, &tls, &err)) {
        status = offline_fail(&err, EXIT_BAD_CONFIG);
    } else if (config->neighbour == NULL && !wishes.cancel) {
        (void)error_invalid(&err, "%s has no follow line", config->path);
        status = offline_fail(&err, EXIT_BAD_CONFIG);
    } else if (config->neighbour == NULL) {
        status = cancel_take_over(config, wishes.force, &err) ? offline_fail(&err, EXIT_BAD_FOLDER) : 0;
    } else if (wishes.cancel ? cancel(config, tls, &err) : arm(config, tls, &wishes, &err)) {
        status = offline_fail(&err, EXIT_FAILURE);
    }
    net_tls_free(tls);
    config_free(config);
    return status;
}

const struct command command_cutover = {
    .name = "cutover",
    .summary = "arm a server that follows Apache ZooKeeper to take its place",
    .help = "usage: paddock cutover [--cancel] [--force] [--apache-stopped] paddock.cfg\n"
            "\n"
            "Arms a running server that has a follow line. When the Apache server beside it stops, it\n"
            "takes that one's client ports and fences it. Once a quorum of Apache's servers is fenced,\n"
            "Paddock decides the writes. Run this on every host, and then stop Apache in the order shown.\n"
            "\n"
            "Options:\n"
            "  --cancel          disarm the server and lift its fence, unless the ensemble has cut over;\n"
            "                    with no follow line, lift the fence that a take-over has set\n"
            "  --force           arm it though its tree has differed from Apache's; or cancel a\n"
            "                    take-over though Paddock has served\n"
            "  --apache-stopped  arm it though Apache's ports are free here already\n",
    .run = run,
};
