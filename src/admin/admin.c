#include "admin/admin.h"

#include "service/inspect.h"

#include <inttypes.h>
#include <stdlib.h>

#define ADMIN_VERSION WIRE_ZOOKEEPER_VERSION "-paddock-" PADDOCK_VERSION

struct admin {
    struct admin_sources sources;
};

struct admin *admin_new(uv_loop_t *loop, const struct admin_sources *sources, struct error *err)
{
    (void)loop;
    (void)err;
    struct admin *admin = must_zalloc(sizeof *admin);
    admin->sources = *sources;
    return admin;
}

void admin_close(struct admin *admin)
{
    free(admin);
}

/* NULL while it does not serve. */
static const char *mode_of(const struct admin_sources *sources)
{
    enum service_mode mode = service_mode(sources->service);
    enum cluster_role role = cluster_role(sources->cluster);
    if (mode == SERVICE_READ_ONLY) {
        return "read-only";
    }
    if (mode != SERVICE_SERVING || role == ROLE_LOOKING) {
        return NULL;
    }
    if (sources->config->standalone) {
        return "standalone";
    }
    return role == ROLE_LEADER ? "leader" : role == ROLE_FOLLOWER ? "follower" : "observer";
}

static void put_srvr(const struct admin_sources *sources, const char *mode, struct buf *out)
{
    const struct service_metrics *metrics = service_metrics(sources->service);
    const struct traffic *traffic = &metrics->traffic;
    const struct state *state = cluster_state(sources->cluster);
    buf_printf(out, "Zookeeper version: " ADMIN_VERSION "\n");
    buf_printf(out, "Latency min/avg/max: %" PRIu64 "/%.4f/%" PRIu64 "\n", traffic->latency_us_min / 1000,
               (double)traffic->latency_us_sum / 1000 / (double)MAX(traffic->answered, 1),
               traffic->latency_us_max / 1000);
    buf_printf(out, "Received: %" PRIu64 "\nSent: %" PRIu64 "\nConnections: %zu\nOutstanding: %zu\n",
               traffic->packets_received, traffic->packets_sent, metrics->connections,
               metrics->outstanding_requests);
    buf_printf(out, "Zxid: 0x%" PRIx64 "\nMode: %s\nNode count: %zu\n", (uint64_t)state_zxid(state), mode,
               state_totals(state).nodes + 1);
}

bool admin_answer_word(struct admin *admin, struct slice input, struct buf *reply)
{
    struct slice word = slice_of(input.data, 4);
    const char *mode = mode_of(&admin->sources);
    if (!slice_is(word, "srvr") && !slice_is(word, "ruok") && !slice_is(word, "envi") &&
        !slice_is(word, "isro")) {
        return true;
    }
    if (!config_allows_word(admin->sources.config, word)) {
        buf_printf(reply, "%.4s is not executed because it is not in the whitelist.\n",
                   (const char *)word.data);
    } else if (slice_is(word, "ruok")) {
        buf_printf(reply, "imok");
    } else if (slice_is(word, "envi")) {
        buf_printf(reply, "Environment:\nzookeeper.version=" ADMIN_VERSION "\n");
    } else if (slice_is(word, "isro")) {
        buf_printf(reply, "%s", !mode ? "null" : strcmp(mode, "read-only") == 0 ? "ro" : "rw");
    } else if (mode) {
        put_srvr(&admin->sources, mode, reply);
    } else {
        buf_printf(reply, "This ZooKeeper instance is not currently serving requests\n");
    }
    return true;
}
