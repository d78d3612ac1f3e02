#include "cli/control/probe.h"

#include "base/cut.h"
#include "config/tls.h"

#include <stdio.h>
#include <stdlib.h>

struct attempt {
    struct round *round;
    struct probe *probe;
    struct net_stream *stream; /* NULL once it is over */
    bool opened;
    char reply[PROBE_REPLY_BYTES_MAX + 1];
    size_t reply_length;
};

struct round {
    uv_timer_t limit;
    bool asks_versions;
    size_t count, pending;
    struct attempt attempts[];
};

static const char *field_of(const char *reply, const char *label)
{
    const char *at = strstr(reply, label);
    return at ? at + strlen(label) : "";
}

static enum probe_outcome read_reply(struct probe *probe, const char *reply)
{
    (void)sscanf(field_of(reply, "\nPending change of members: "), "%1023[ -~]", probe->pending);
    (void)sscanf(field_of(reply, "\nFollowing Apache: "), "%255[ -~]", probe->following);
    (void)sscanf(field_of(reply, "\nCannot be armed: "), "%511[^\n]", probe->refusal);
    (void)sscanf(field_of(reply, "\nDrain: "), "%15[ -~]", probe->drain);
    if (strstr(reply, "is not currently serving requests")) {
        return PROBE_NOT_SERVING;
    }
    if (!slice_starts_with(slice_of_text(reply), SLICE_LITERAL("Zookeeper version:")) ||
        sscanf(field_of(reply, "\nMode: "), "%15[a-z-]", probe->mode) != 1) {
        return PROBE_STRANGER;
    }
    uint64_t connections = strtoull(field_of(reply, "\nConnections: "), NULL, 10);
    probe->clients = MAX(connections, 1) - 1; /* One of them is ours. */
    probe->zxid = strtoull(field_of(reply, "\nZxid: "), NULL, 16);
    (void)sscanf(field_of(reply, "Zookeeper version:"), " %79[^,\n]", probe->version);
    return PROBE_SERVING;
}

static void finish(struct attempt *attempt, const char *reason, bool timed_out)
{
    struct probe *probe = attempt->probe;
    (void)snprintf(probe->reason, sizeof probe->reason, "%s", reason ? reason : "");
    if (attempt->round->asks_versions) {
        probe->active_version = strtoull(field_of(attempt->reply, "\nzk_paddock_active_version\t"), NULL, 10);
        probe->newest_version = strtoull(field_of(attempt->reply, "\nzk_paddock_newest_version\t"), NULL, 10);
    } else if (attempt->opened) {
        probe->outcome =
            timed_out && attempt->reply_length == 0 ? PROBE_SILENT : read_reply(probe, attempt->reply);
    }
    net_close(attempt->stream);
    attempt->stream = NULL;
    if (--attempt->round->pending == 0) {
        uv_close((uv_handle_t *)&attempt->round->limit, NULL);
    }
}

static void on_opened(void *arg)
{
    struct attempt *attempt = arg;
    attempt->opened = true;
    net_write(attempt->stream, slice_of_text(attempt->round->asks_versions ? "mntr" : "srvr"));
}

static void on_received(void *arg, struct slice bytes)
{
    struct attempt *attempt = arg;
    size_t taken = MIN(bytes.len, PROBE_REPLY_BYTES_MAX - attempt->reply_length);
    memcpy(attempt->reply + attempt->reply_length, bytes.data, taken);
    attempt->reply_length += taken;
    if (attempt->reply_length == PROBE_REPLY_BYTES_MAX) {
        finish(attempt, NULL, false);
    }
}

static void on_ended(void *arg, const char *why)
{
    finish(arg, why, false);
}

static void on_limit(uv_timer_t *timer)
{
    struct round *round = CONTAINER_OF(timer, struct round, limit);
    for (size_t i = 0; i < round->count; i++) {
        if (round->attempts[i].stream) {
            finish(&round->attempts[i], "no answer in time", true);
        }
    }
}

void probe_all(struct probe *probes, size_t count, enum probe_word word)
{
    static const struct net_handlers handlers = {
        .opened = on_opened, .received = on_received, .ended = on_ended};
    uv_loop_t loop;
    ASSERT(uv_loop_init(&loop) == 0);
    struct net *net = net_new(&loop);
    ASSERT(net);
    struct round *round = must_zalloc(sizeof *round + count * sizeof round->attempts[0]);
    round->count = count;
    round->asks_versions = word == PROBE_MNTR;
    for (size_t i = 0; i < count; i++) {
        struct attempt *attempt = &round->attempts[i];
        *attempt = (struct attempt){.round = round, .probe = &probes[i]};
        if (round->asks_versions ? probes[i].outcome == PROBE_SERVING : probes[i].port != 0) {
            attempt->stream =
                net_connect(net, probes[i].host, probes[i].port, probes[i].tls, &handlers, attempt);
            round->pending += attempt->stream != NULL;
        }
    }
    if (round->pending > 0) {
        (void)uv_timer_init(&loop, &round->limit);
        (void)uv_timer_start(&round->limit, on_limit, PROBE_WAIT_S * 1000, 0);
    }
    (void)uv_run(&loop, UV_RUN_DEFAULT);
    net_free(net);
    (void)uv_loop_close(&loop);
    free(round);
}

int probe_own_tls(struct config *config, struct net_tls **tls, struct error *err)
{
    *tls = NULL;
    if (config->client.port != 0 || config->secure_client.port == 0) {
        return 0;
    }
    /* We come with the server's own certificate, and ask at "localhost", which that will hardly name. */
    config->tls.verify_host = config->tls.crl = config->tls.ocsp = false;
    *tls = config_tls_new(config, TLS_FOR_CLIENTS, err);
    return *tls ? 0 : err->code;
}

struct probe probe_of_own(const struct config *config, struct net_tls *tls)
{
    const struct config_listener *listener = tls ? &config->secure_client : &config->client;
    return (struct probe){.host = listener->host ? listener->host : "localhost",
                          .port = listener->port,
                          .tls = tls,
                          .has_id = true,
                          .id = config->myid};
}

bool probe_leads(const struct probe *probe)
{
    return probe->outcome == PROBE_SERVING &&
           (strcmp(probe->mode, "leader") == 0 || strcmp(probe->mode, "standalone") == 0);
}

bool probe_following(const struct probe *probe, const char *item, uint64_t *number)
{
    for (struct slice rest = slice_of_text(probe->following); rest.len > 0;) {
        struct slice value = slice_trim(slice_cut(&rest, ','));
        if (number ? slice_is(slice_cut(&value, ' '), item) && slice_parse_decimal(value, UINT64_MAX, number)
                   : slice_is(value, item)) {
            return true;
        }
    }
    return false;
}
