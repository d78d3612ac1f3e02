#include "server_rig.h"

#include "base/log.h"
#include "base/random.h"
#include "memory_fs.h"

#include <stdlib.h>

enum { START_TURNS_MAX = 1000, START_STEP_MS = 20, SETTLE_TURNS = 6 };

static uint64_t monotonic_us(void *arg)
{
    return ((struct rig_server *)arg)->rig->now_us;
}

static int64_t wall_clock_ms(void *arg)
{
    return (int64_t)(monotonic_us(arg) / 1000);
}

static void fill_randomly(void *arg, void *bytes, size_t count)
{
    for (uint8_t *at = bytes; count > 0; count--) {
        *at++ = (uint8_t)random_next(&((struct rig_server *)arg)->rig->random);
    }
}

static void send_message(void *arg, uint64_t peer_id, enum peer_port port, struct slice head,
                         struct slice body)
{
    (void)port;
    struct rig_server *server = arg;
    struct buf *inbox = &server->rig->servers[peer_id - 1].inbox;
    buf_put_u64(inbox, server->id);
    buf_put_u32(inbox, (uint32_t)(head.len + body.len));
    buf_put_slice(inbox, head);
    buf_put_slice(inbox, body);
}

static void take_job(void *arg, struct store_job *job)
{
    list_append(&((struct rig_server *)arg)->jobs[store_job_queue(job)], &job->link);
}

static void ignore_members(void *arg)
{
    (void)arg;
}

static void note_failure(void *arg, const char *why)
{
    (void)why;
    ((struct rig_server *)arg)->failed = true;
}

static void check_line(void *arg, enum log_level level, const char *line)
{
    (void)arg, (void)level;
    ASSERT(strchr(line, '\n') == NULL);
}

/* Snapshots come early and in small pieces, so that a short run meets them. */
static struct cluster_options options_for(const struct rig_server *server)
{
    struct cluster_options options = cluster_default_options();
    options.server_id = server->id;
    options.standalone = server->rig->count == 1;
    options.rules = STATE_EXTENDED_TYPES | STATE_ENFORCE_QUOTA | STATE_RECONFIG;
    options.snapshot_bytes_min = KIB;
    options.snapshot_chunk_bytes = KIB;
    struct buf lines = {0};
    struct error err;
    for (size_t id = 1; id <= server->rig->count; id++) {
        buf_printf(&lines, "server.%zu=host%zu:2888:3888;2181\n", id, id);
    }
    int rc = members_parse(buf_slice(&lines), &options.members, &err);
    ASSERT(rc == 0);
    buf_free(&lines);
    return options;
}

static void start_server(struct rig_server *server)
{
    struct store_options folders = {"/data", "/data", .segment_bytes = 4 * KIB};
    struct store_contents contents;
    struct recovered recovered;
    struct error err;
    server->disk = memory_fs_new(server->id);
    server->store = store_open(memory_fs_interface(server->disk), &folders, &contents, &err);
    ASSERT(server->store);
    int rc = recovery_load(server->store, &contents, false, &recovered, &err);
    ASSERT(rc == 0);

    struct cluster_options options = options_for(server);
    struct cluster_host host = {server,   monotonic_us,   wall_clock_ms, fill_randomly, send_message,
                                take_job, ignore_members, note_failure,  note_failure};
    server->cluster = cluster_new(&options, &host, &recovered);
    struct service_options service = service_default_options();
    service.reap_interval_ms = 1000;
    server->service = service_new(&service, &(struct service_host){.audit = audit_hooks(&server->rig->audit)},
                                  server->cluster);
    for (uint64_t peer = 1; peer <= server->rig->count; peer++) {
        for (enum peer_port port = 0; peer != server->id && port < PEER_PORTS; port++) {
            cluster_link_changed(server->cluster, peer, port, true);
        }
    }
}

static bool all_serve(const struct server_rig *rig)
{
    for (size_t i = 0; i < rig->count; i++) {
        if (service_mode(rig->servers[i].service) != SERVICE_SERVING) {
            return false;
        }
    }
    return true;
}

struct server_rig *server_rig_new(size_t count)
{
    log_redirect(check_line, NULL);
    struct server_rig *rig = must_alloc(sizeof *rig);
    *rig = (struct server_rig){.now_us = 1000000, .audit = audit_new(true), .count = count};
    for (size_t i = 0; i < count; i++) {
        rig->servers[i].rig = rig;
        rig->servers[i].id = i + 1;
        start_server(&rig->servers[i]);
    }
    for (int turns = 0; !all_serve(rig); turns++) {
        ASSERT(turns < START_TURNS_MAX);
        server_rig_turn(rig, START_STEP_MS);
    }
    return rig;
}

void server_rig_free(struct server_rig *rig)
{
    for (struct rig_server *server = rig->servers; server < rig->servers + rig->count; server++) {
        service_free(server->service);
        cluster_free(server->cluster);
        for (enum store_queue which = 0; which < STORE_QUEUES; which++) {
            for (struct list_link *link; (link = list_pop(&server->jobs[which]));) {
                store_job_free(CONTAINER_OF(link, struct store_job, link));
            }
        }
        store_close(server->store);
        memory_fs_free(server->disk);
        buf_free(&server->inbox);
    }
    for (size_t i = 0; i < RIG_CLIENTS_MAX; i++) {
        buf_free(&rig->clients[i].received);
    }
    audit_free(&rig->audit);
    free(rig);
}

static void run_jobs(struct rig_server *server, enum store_queue which)
{
    struct list done = {0};
    while (store_run(server->store, which, &server->jobs[which], &done) == STORE_MORE) {
    }
    for (struct list_link *link; (link = list_pop(&done));) {
        cluster_job_done(server->cluster, CONTAINER_OF(link, struct store_job, link));
    }
}

static void take_turn(struct rig_server *server)
{
    run_jobs(server, STORE_QUEUE_LOG);
    if (!server->bulk_queue_hangs) {
        run_jobs(server, STORE_QUEUE_BULK);
    }
    for (struct reader in = reader_of(buf_slice(&server->inbox)); in.left > 0;) {
        struct error ignored;
        uint64_t sender = reader_u64(&in);
        (void)cluster_receive(server->cluster, sender, reader_sized(&in), &ignored);
    }
    server->inbox.len = 0;
    service_advance(server->service);
    (void)service_flush(server->service);
}

void server_rig_turn(struct server_rig *rig, uint64_t then_wait_ms)
{
    for (size_t i = 0; i < rig->count; i++) {
        if (!rig->servers[i].failed) {
            take_turn(&rig->servers[i]);
        }
    }
    rig->now_us += then_wait_ms * 1000;
}

void server_rig_let_pass(struct server_rig *rig, uint64_t ms)
{
    for (; ms > 0; ms--) {
        server_rig_turn(rig, 1);
    }
}

void server_rig_settle(struct server_rig *rig)
{
    server_rig_let_pass(rig, SETTLE_TURNS);
}

struct rig_server *server_rig_find(struct server_rig *rig, enum cluster_role role)
{
    struct rig_server *server = rig->servers;
    while (cluster_role(server->cluster) != role) {
        server++;
        ASSERT(server < rig->servers + rig->count);
    }
    return server;
}

static size_t send_to_client(void *handle, struct slice bytes)
{
    struct rig_client *client = handle;
    buf_put_slice(&client->received, bytes);
    return client->deaf ? client->received.len : 0;
}

static void set_reading(void *handle, bool reading)
{
    ((struct rig_client *)handle)->reading = reading;
}

static void close_client(void *handle, bool orderly)
{
    (void)orderly;
    ((struct rig_client *)handle)->connection = NULL;
}

void rig_client_connect(struct rig_client *client, struct rig_server *server)
{
    static const struct transport transport = {send_to_client, set_reading, close_client, NULL};
    ASSERT(client->connection == NULL);
    buf_free(&client->received);
    *client = (struct rig_client){.reading = true};
    client->connection = connection_open(server->service, &transport, client, "10.0.0.1", 1000);
}

void rig_client_greet(struct rig_client *client, struct rig_server *server)
{
    struct buf hello = {0};
    wire_put_connect_request(&hello, &(struct wire_handshake){.password = SLICE_LITERAL("")});
    rig_client_connect(client, server);
    connection_receive(client->connection, buf_slice(&hello));
    buf_free(&hello);
}
