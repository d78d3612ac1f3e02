/* Monitoring tools parse these replies, so their spelling, order and line ends are ZooKeeper's. */
#include "monitor/words.h"

#include "monitor/listing.h"
#include "monitor/metrics.h"
#include "monitor/reports.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { WORD_BYTES = 4 };

struct asking {
    struct monitor *monitor;
    struct reader argument;
    struct buf *out;
    struct word_sequel *sequel;
    bool all_paths;
};

/* A line for each field. Releases the report. */
static void put_fields(struct buf *out, json_t *report, const char *prefix, const char *separator)
{
    const char *name;
    json_t *value;
    json_object_foreach(report, name, value)
    {
        buf_printf(out, "%s%s%s", prefix, name, separator);
        if (json_is_string(value)) {
            listing_put_text(out, slice_of(json_string_value(value), json_string_length(value)));
        } else if (json_is_real(value)) {
            buf_printf(out, "%.4f", json_real_value(value));
        } else {
            buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        }
        buf_put_u8(out, '\n');
    }
    json_decref(report);
}

static void go_on_with(struct asking *asking, enum listing_kind kind, struct slice tail)
{
    struct listing_options options = {kind, asking->all_paths, .tail = tail};
    *asking->sequel =
        (struct word_sequel){listing_begin(asking->monitor, options), listing_next, listing_end};
}

static void begin_connection(struct buf *out, const struct connection_view *view)
{
    buf_printf(out, " /");
    member_format_address(view->address, view->port, out);
    buf_printf(out, "[%d](queued=%zu,recved=%" PRIu64 ",sent=%" PRIu64, report_interest(view),
               view->outstanding_requests, view->traffic.packets_received, view->traffic.packets_sent);
}

static void put_brief_connection(void *out, const struct connection *connection)
{
    struct connection_view view = connection_view(connection);
    begin_connection(out, &view);
    buf_printf(out, ")\n");
}

static void put_connection(void *out, const struct connection *connection)
{
    struct connection_view view = connection_view(connection);
    struct latency latency = status_latency(&view.traffic);
    begin_connection(out, &view);
    if (view.session_id != 0) {
        buf_printf(out, ",sid=0x%" PRIx64 ",lop=%s,est=%" PRId64 ",to=%" PRId32, (uint64_t)view.session_id,
                   report_last_operation(&view), view.established_wall_ms, view.timeout_ms);
        buf_printf(out, ",lcxid=0x%" PRIx32 ",lzxid=0x%" PRIx64 ",lresp=%" PRIu64 ",llat=%" PRIu64,
                   (uint32_t)view.last_xid, (uint64_t)view.last_zxid, view.last_response_ms,
                   view.last_latency_us / 1000);
        buf_printf(out, ",minlat=%" PRIu64 ",avglat=%" PRIu64 ",maxlat=%" PRIu64, latency.min_ms,
                   (uint64_t)latency.average_ms, latency.max_ms);
    }
    buf_printf(out, ")\n");
}

static void put_server(const struct monitor *monitor, bool with_clients, struct buf *out)
{
    const struct service_metrics *metrics = service_metrics(monitor->service);
    struct latency latency = status_latency(&metrics->traffic);
    buf_printf(out, "Zookeeper version: " STATUS_VERSION "\n");
    if (status_read_only(monitor)) {
        buf_printf(out, "READ-ONLY mode; serving only read-only clients\n");
    }
    if (with_clients) {
        buf_printf(out, "Clients:\n");
        service_each_connection(monitor->service, put_brief_connection, out);
        buf_printf(out, "\n");
    }
    buf_printf(out, "Latency min/avg/max: %" PRIu64 "/%.4f/%" PRIu64 "\n", latency.min_ms, latency.average_ms,
               latency.max_ms);
    buf_printf(out, "Received: %" PRIu64 "\nSent: %" PRIu64 "\nConnections: %zu\nOutstanding: %zu\n",
               metrics->traffic.packets_received, metrics->traffic.packets_sent, metrics->connections,
               metrics->outstanding_requests);
    buf_printf(out, "Zxid: 0x%" PRIx64 "\nMode: %s\nNode count: %zu\n",
               (uint64_t)state_zxid(cluster_state(monitor->cluster)), status_mode(monitor),
               status_node_count(monitor));
    if (status_leads(monitor)) {
        struct buffer_sizes sizes = status_proposal_sizes(monitor);
        buf_printf(out, "Proposal sizes last/min/max: %" PRId64 "/%" PRId64 "/%" PRId64 "\n", sizes.last,
                   sizes.min, sizes.max);
    }
}

/* `paddock status` and `paddock cutover` read this. */
static void put_following(struct follow_view view, const char *refusal, struct buf *out)
{
    buf_printf(out, "Following Apache: %s", view.state);
    if (view.linked) {
        buf_printf(out, ", leader %" PRIu64, view.leader_id);
    }
    if (view.stage == FOLLOW_FOLLOWING) {
        buf_printf(out,
                   ", lag %" PRIu64 ", lag_ms %" PRIu64 ", digests %" PRIu64 ", differences %" PRIu64
                   ", fenced %zu%s%s",
                   view.lag_transactions, view.lag_ms, view.digests_compared, view.differences, view.fenced,
                   view.armed ? ", armed" : "", view.holds_neighbour ? ", holding" : "");
    }
    buf_printf(out, "\n");
    if (refusal[0] != '\0') {
        buf_printf(out, "Cannot be armed: %s\n", refusal);
    }
}

static void srvr(struct asking *asking)
{
    put_server(asking->monitor, false, asking->out);
}

static void stat_with_clients(struct asking *asking)
{
    put_server(asking->monitor, true, asking->out);
}

static void ruok(struct asking *asking)
{
    buf_printf(asking->out, "imok");
}

static void isro(struct asking *asking)
{
    const struct monitor *monitor = asking->monitor;
    buf_printf(asking->out, "%s",
               status_has_quorum(monitor)  ? "rw"
               : status_read_only(monitor) ? "ro"
                                           : "null");
}

static void mntr(struct asking *asking)
{
    put_fields(asking->out, metrics_report(asking->monitor), "zk_", "\t");
}

static void envi(struct asking *asking)
{
    buf_printf(asking->out, "Environment:\n");
    put_fields(asking->out, report_environment(asking->monitor), "", "=");
}

static void dirs(struct asking *asking)
{
    put_fields(asking->out, report_dirs(asking->monitor), "", ": ");
}

static void cons(struct asking *asking)
{
    service_each_connection(asking->monitor->service, put_connection, asking->out);
    buf_printf(asking->out, "\n");
}

static void put_folder(const struct asking *asking, enum status_folder folder, const char *path_key,
                       const char *size_key)
{
    char *path = status_folder_path(asking->monitor->config, folder);
    buf_printf(asking->out, "%s=", path_key);
    listing_put_text(asking->out, slice_of_text(path));
    buf_printf(asking->out, "\n%s=%" PRIu64 "\n", size_key, status_folder_bytes(asking->monitor, folder));
    free(path);
}

static void put_membership(const struct monitor *monitor, struct buf *out)
{
    const struct config *config = monitor->config;
    buf_printf(out, "initLimit=%" PRIu32 "\nsyncLimit=%" PRIu32 "\nelectionPort=%u\nquorumPort=%u\n",
               config->init_limit_ticks, config->sync_limit_ticks, config->election.port,
               config->quorum.port);
    buf_printf(out, "peerType=%d\nmembership: \n", cluster_role(monitor->cluster) == ROLE_OBSERVER);
    struct wire_request read = {.opcode = WIRE_GET_DATA, .path = SLICE_LITERAL("/zookeeper/config")};
    struct buf node = {0};
    (void)state_read(cluster_state(monitor->cluster), STATE_SKIP_ACL, &(struct state_caller){0}, &read,
                     &node);
    struct reader in = reader_of(buf_slice(&node));
    buf_put_slice(out, reader_sized(&in));
    buf_free(&node);
}

static void conf(struct asking *asking)
{
    const struct config *config = asking->monitor->config;
    buf_printf(asking->out, "clientPort=%d\nsecureClientPort=%d\n",
               config->client.port ? config->client.port : -1,
               config->secure_client.port ? config->secure_client.port : -1);
    put_folder(asking, FOLDER_DATA, "dataDir", "dataDirSize");
    put_folder(asking, FOLDER_LOG, "dataLogDir", "dataLogSize");
    buf_printf(asking->out, "tickTime=%" PRIu32 "\nmaxClientCnxns=%" PRIu32 "\n", config->tick_ms,
               config->connections_per_address_max);
    buf_printf(asking->out,
               "minSessionTimeout=%" PRIu32 "\nmaxSessionTimeout=%" PRIu32 "\nserverId=%" PRIu64 "\n",
               config->session_timeout_ms_min, config->session_timeout_ms_max, config->myid);
    if (!config->standalone) {
        put_membership(asking->monitor, asking->out);
    }
}

static void put_expiries(const struct monitor *monitor, json_t *by_expiry, struct buf *out)
{
    int64_t clock_offset_ms =
        cluster_wall_clock_ms(monitor->cluster) - (int64_t)cluster_now_ms(monitor->cluster);
    const char *deadline_ms;
    json_t *ids;
    json_object_foreach(by_expiry, deadline_ms, ids)
    {
        time_t when = (strtoll(deadline_ms, NULL, 10) + clock_offset_ms) / 1000;
        struct tm parts;
        char date[64] = "";
        (void)strftime(date, sizeof date, "%a %b %d %H:%M:%S UTC %Y", gmtime_r(&when, &parts));
        buf_printf(out, "%zu expire at %s:\n", json_array_size(ids), date);
        for (size_t i = 0; i < json_array_size(ids); i++) {
            buf_printf(out, "\t0x%" PRIx64 "\n", (uint64_t)json_integer_value(json_array_get(ids, i)));
        }
    }
}

static void put_session(void *out, const struct state_session *session)
{
    buf_printf(out, "0x%" PRIx64 "\t%" PRId32 "ms\n", (uint64_t)session->id, session->timeout_ms);
}

static void put_session_of_connection(void *out, const struct connection *connection)
{
    struct connection_view view = connection_view(connection);
    buf_printf(out, "\tip: /");
    member_format_address(view.address, view.port, out);
    buf_printf(out, " sessionId: 0x%" PRIx64 "\n", (uint64_t)view.session_id);
}

static void dump(struct asking *asking)
{
    const struct monitor *monitor = asking->monitor;
    const struct state *state = cluster_state(monitor->cluster);
    struct buf *out = asking->out;
    json_t *report = report_expiries(monitor);
    json_t *by_expiry = json_object_get(report, "expiry_time_to_session_ids");
    buf_printf(out, "SessionTracker dump:\n");
    if (cluster_role(monitor->cluster) == ROLE_LEADER) {
        buf_printf(out, "Session Sets (%zu)/(%zu):\n", json_object_size(by_expiry),
                   state_totals(state).sessions);
        put_expiries(monitor, by_expiry, out);
    } else {
        buf_printf(out, "Global Sessions(%zu):\n", state_totals(state).sessions);
        state_each_session(state, put_session, out);
    }
    buf_printf(out, "ephemeral nodes dump:\n");
    struct buf tail = {0};
    buf_printf(&tail, "Connections dump:\n");
    service_each_connection(monitor->service, put_session_of_connection, &tail);
    go_on_with(asking, LISTING_EPHEMERALS, buf_slice(&tail));
    buf_free(&tail);
    json_decref(report);
}

static void wchs(struct asking *asking)
{
    struct watch_summary counts = service_metrics(asking->monitor->service)->data_watches;
    buf_printf(asking->out, "%zu connections watching %zu paths\nTotal watches:%zu\n", counts.connections,
               counts.paths, counts.watches);
}

static void wchc(struct asking *asking)
{
    go_on_with(asking, LISTING_WATCHES_BY_SESSION, SLICE_LITERAL("\n"));
}

static void wchp(struct asking *asking)
{
    go_on_with(asking, LISTING_WATCHES_BY_PATH, SLICE_LITERAL("\n"));
}

static void hash(struct asking *asking)
{
    struct applied_digest last = cluster_digest(asking->monitor->cluster);
    buf_printf(asking->out, "%" PRIx64 ": %" PRId64 "\n", (uint64_t)last.zxid, (int64_t)last.digest);
}

static void srst(struct asking *asking)
{
    service_reset_traffic(asking->monitor->service);
    buf_printf(asking->out, "Server stats reset.\n");
}

static void crst(struct asking *asking)
{
    service_reset_connection_traffic(asking->monitor->service);
    buf_printf(asking->out, "Connection stats reset.\n");
}

static void gtmk(struct asking *asking)
{
    buf_printf(asking->out, "%" PRId64, asking->monitor->trace_mask);
}

static void stmk(struct asking *asking)
{
    asking->monitor->trace_mask = reader_i64(&asking->argument);
    gtmk(asking);
}

static const struct word {
    const char *name;
    void (*answer)(struct asking *asking);
    bool always; /* also while the server does not serve */
    size_t argument_bytes;
} words[] = {
    {"conf", .answer = conf},
    {"cons", .answer = cons},
    {"crst", .answer = crst},
    {"dirs", .answer = dirs},
    {"dump", .answer = dump},
    {"envi", .answer = envi, .always = true},
    {"gtmk", .answer = gtmk, .always = true},
    {"hash", .answer = hash},
    {"isro", .answer = isro, .always = true},
    {"mntr", .answer = mntr},
    {"ruok", .answer = ruok, .always = true},
    {"srst", .answer = srst},
    {"srvr", .answer = srvr},
    {"stat", .answer = stat_with_clients},
    {"stmk", .answer = stmk, .always = true, .argument_bytes = sizeof(int64_t)},
    {"wchc", .answer = wchc},
    {"wchp", .answer = wchp},
    {"wchs", .answer = wchs},
};

bool words_answer(void *arg, struct slice input, struct buf *reply, struct word_sequel *sequel)
{
    struct monitor *monitor = arg;
    struct asking asking = {monitor, reader_of(input), reply, .sequel = sequel};
    struct slice name = reader_take(&asking.argument, WORD_BYTES);
    const struct word *word = words;
    while (!slice_is(name, word->name)) {
        if (++word == words + ARRAY_COUNT(words)) {
            return true;
        }
    }
    if (!config_allows_word(monitor->config, name)) {
        buf_printf(reply, "%s is not executed because it is not in the whitelist.\n", word->name);
    } else if (!word->always && status_mode(monitor) == NULL) {
        buf_printf(reply, STATUS_NOT_SERVING "\n");
    } else if (asking.argument.left < word->argument_bytes) {
        return false;
    } else {
        /* To name a word is to choose what it shows. A "*" is no such choice. */
        asking.all_paths = config_list_has(monitor->config->allowed_words, name);
        word->answer(&asking);
    }
    const char *pending = cluster_pending_members(monitor->cluster);
    if (word->answer == srvr && pending[0] != '\0') {
        buf_printf(reply, "Pending change of members: %s\n", pending);
    }
    const char *drain = drain_stage_name(cluster_drain(monitor->cluster));
    if (word->answer == srvr && drain) {
        buf_printf(reply, "Drain: %s\n", drain);
    }
    if (word->answer == srvr && monitor->follow) {
        put_following(follow_view(monitor->follow), monitor->arming_refusal, reply);
    }
    return true;
}
