/* Any bytes as what members and the shell read when they ask each other about clients. The first byte chooses
 * which: a member's question, its answer to one that is open, the findings that a server passes on, or
 * its reply to a `manage`. */
#include "service/inspect.h"
#include "support/server_rig.h"
#include "wire/tally.h"

#include <stdlib.h>

enum { FINDINGS, QUESTION, ANSWER, REPLY, KINDS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool read_findings(struct slice bytes)
{
    struct findings findings;
    bool valid = findings_decode(bytes, &findings);
    for (const struct fact *fact = findings.facts; fact < findings.facts + findings.count; fact++) {
        struct fact_range alike = findings_about(&findings, fact->kind, fact->key);
        ASSERT(alike.first <= fact && fact < alike.end);
        (void)presence_name(findings_whereabouts(&findings, (int64_t)fact->key).presence);
        (void)findings_grant(&findings, fact->key, (struct grant){0});
    }
    findings_free(&findings);
    return valid;
}

static void read_reply(struct slice bytes)
{
    struct manage_reply reply;
    if (manage_reply_decode(bytes, MANAGE_SESSIONS, &reply)) {
        struct session_list before = {0}, list = {0};
        session_list_add(&before, &reply);
        session_list_add(&list, &reply);
        session_list_since(&list, &before, 1000);
        for (size_t i = 0; i < list.count; i++) {
            ASSERT(session_row_matches(&list.rows[i], "0X") && presence_name(list.rows[i].presence));
        }
        session_list_free(&before);
        session_list_free(&list);
    }
    if (manage_reply_decode(bytes, MANAGE_PATHS, &reply)) {
        size_t count;
        free(path_rates_of(&reply, SLICE_LITERAL("/"), 2, FIGURE_REQUESTS, &count));
    }
    (void)manage_reply_decode(bytes, MANAGE_SIZES, &reply);
    if (manage_reply_decode(bytes, MANAGE_HISTORY, &reply)) {
        for (struct reader rows = reader_of(reply.rows); rows.left > 0;) {
            struct past_row row = past_row_read(&rows);
            ASSERT(past_change_name(row.change) && past_cause_name(row.cause));
        }
    }
    (void)manage_request_decode(bytes, &(struct manage_request){0});
}

static void on_findings(void *arg, struct slice findings)
{
    ASSERT(read_findings(findings));
    *(bool *)arg = true;
}

/* The inquiry's serial is in the question that the peer got. */
static void keep_serial(void *arg, uint64_t peer_id, struct slice question)
{
    (void)peer_id;
    buf_put(arg, question.data + 1, sizeof(uint64_t));
}

static void send_as_peer(uint8_t kind, struct slice body)
{
    struct server_rig *rig = server_rig_new(3);
    struct rig_server *target = &rig->servers[0], *peer = &rig->servers[1];
    rig_client_greet(rig->clients, target);
    server_rig_settle(rig);
    struct buf message = {0};
    bool ended = false;
    buf_put_u8(&message, kind);
    cluster_listen_to_monitoring(peer->cluster, keep_serial, &message);
    (void)inquiry_start(service_inquiries(target->service), &(struct question){.topic = TOPIC_CLIENTS},
                        on_findings, &ended);
    server_rig_settle(rig);
    ASSERT(!ended && message.len == 1 + sizeof(uint64_t));
    buf_put_slice(&message, body);
    (void)cluster_send_monitoring(peer->cluster, target->id, buf_slice(&message));
    server_rig_settle(rig);
    server_rig_free(rig);
    ASSERT(ended);
    buf_free(&message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader in = reader_of(slice_of(data, size));
    uint8_t kind = reader_u8(&in) % KINDS;
    if (kind == QUESTION || kind == ANSWER) {
        send_as_peer(kind, reader_rest(&in));
    } else if (kind == REPLY) {
        read_reply(reader_rest(&in));
    } else {
        (void)read_findings(reader_rest(&in));
    }
    return 0;
}
