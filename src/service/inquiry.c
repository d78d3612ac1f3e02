/* A message is its type, the asker's serial, and then a question, or whether the facts are whole and those.
 */
#include "service/inquiry.h"

#include "base/list.h"

#include <stdlib.h>

enum { WAIT_MS = 1000, OPEN_MAX = 64 };
enum message_kind { QUESTION = 1, ANSWER };

struct inquiries {
    struct cluster *cluster;
    inquiry_answerer answer;
    void *arg;
    struct list open; /* oldest first */
    size_t open_count;
    uint64_t serial;
};

struct inquiry {
    struct list_link link;
    struct inquiries *owner;
    uint64_t serial, deadline_ms;
    uint64_t awaited[CONFIGURATION_MAX];
    size_t awaited_count;
    struct buf findings;
    inquiry_callback done;
    void *arg;
};

bool member_is_heard(const struct cluster *cluster, const struct peer_view *peer)
{
    const struct cluster_options *options = cluster_options(cluster);
    return peer->member.id == options->server_id ||
           (peer->linked &&
            cluster_now_ms(cluster) - peer->heard_ms < MIN(options->election_timeout_ms, WAIT_MS));
}

void inquiry_cancel(struct inquiry *inquiry)
{
    list_remove(&inquiry->owner->open, &inquiry->link);
    inquiry->owner->open_count--;
    buf_free(&inquiry->findings);
    free(inquiry);
}

static void end(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->awaited_count; i++) {
        member_facts_put(&inquiry->findings, &(struct member_facts){.server_id = inquiry->awaited[i]});
    }
    inquiry->done(inquiry->arg, buf_slice(&inquiry->findings));
    inquiry_cancel(inquiry);
}

static void answer_peer(struct inquiries *inquiries, uint64_t server_id, uint64_t serial, struct slice body)
{
    struct question question;
    if (!question_decode(body, &question)) {
        return;
    }
    struct buf facts = {0}, message = {0};
    bool whole = inquiries->answer(inquiries->arg, &question, &facts);
    buf_put_u8(&message, ANSWER);
    buf_put_u64(&message, serial);
    buf_put_u8(&message, whole);
    buf_put_slice(&message, buf_slice(&facts));
    (void)cluster_send_monitoring(inquiries->cluster, server_id, buf_slice(&message));
    buf_free(&message);
    buf_free(&facts);
}

static void take_answer(struct inquiry *inquiry, uint64_t server_id, struct reader body)
{
    struct member_facts member = {server_id, .whole = reader_bool(&body)};
    member.facts = reader_rest(&body);
    size_t at = 0;
    while (at < inquiry->awaited_count && inquiry->awaited[at] != server_id) {
        at++;
    }
    if (at == inquiry->awaited_count || body.failed || !facts_are_valid(member.facts)) {
        return;
    }
    member_facts_put(&inquiry->findings, &member);
    inquiry->awaited[at] = inquiry->awaited[--inquiry->awaited_count];
    if (inquiry->awaited_count == 0) {
        end(inquiry);
    }
}

/* A message that is malformed, or that nobody waits for, is dropped. */
static void on_message(void *arg, uint64_t server_id, struct slice message)
{
    struct inquiries *inquiries = arg;
    struct reader in = reader_of(message);
    uint8_t kind = reader_u8(&in);
    uint64_t serial = reader_u64(&in);
    if (kind == QUESTION) {
        answer_peer(inquiries, server_id, serial, reader_rest(&in));
        return;
    }
    LIST_EACH (link, &inquiries->open) {
        struct inquiry *inquiry = CONTAINER_OF(link, struct inquiry, link);
        if (kind == ANSWER && inquiry->serial == serial) {
            take_answer(inquiry, server_id, in);
            return;
        }
    }
}

static void ask_peers(struct inquiry *inquiry, const struct question *question)
{
    struct inquiries *inquiries = inquiry->owner;
    struct buf message = {0};
    buf_put_u8(&message, QUESTION);
    buf_put_u64(&message, inquiry->serial);
    question_put(&message, question);
    /* Anyone may ask questions, so those must not crowd out the super user's orders. */
    bool has_room = inquiries->open_count <= OPEN_MAX || question_is_order(question);
    struct cluster_view view;
    cluster_view(inquiries->cluster, &view);
    for (const struct peer_view *peer = view.peers; peer < view.peers + view.peer_count; peer++) {
        if (peer->member.id == cluster_options(inquiries->cluster)->server_id) {
            continue;
        }
        if (has_room && member_is_heard(inquiries->cluster, peer) &&
            cluster_send_monitoring(inquiries->cluster, peer->member.id, buf_slice(&message))) {
            inquiry->awaited[inquiry->awaited_count++] = peer->member.id;
        } else {
            member_facts_put(&inquiry->findings, &(struct member_facts){.server_id = peer->member.id});
        }
    }
    buf_free(&message);
}

struct inquiry *inquiry_start(struct inquiries *inquiries, const struct question *question,
                              inquiry_callback done, void *arg)
{
    struct inquiry *inquiry =
        MUST_NEW(struct inquiry, .owner = inquiries, .serial = ++inquiries->serial,
                 .deadline_ms = cluster_now_ms(inquiries->cluster) + WAIT_MS, .done = done, .arg = arg);
    list_append(&inquiries->open, &inquiry->link);
    inquiries->open_count++;

    struct buf facts = {0};
    bool whole = inquiries->answer(inquiries->arg, question, &facts);
    member_facts_put(
        &inquiry->findings,
        &(struct member_facts){cluster_options(inquiries->cluster)->server_id, whole, buf_slice(&facts)});
    buf_free(&facts);
    ask_peers(inquiry, question);
    if (inquiry->awaited_count > 0) {
        return inquiry;
    }
    end(inquiry);
    return NULL;
}

static void end_due(struct inquiries *inquiries, uint64_t by_ms)
{
    LIST_EACH (link, &inquiries->open) {
        struct inquiry *inquiry = CONTAINER_OF(link, struct inquiry, link);
        if (inquiry->deadline_ms <= by_ms) {
            end(inquiry);
        }
    }
}

void inquiries_expire(struct inquiries *inquiries)
{
    if (inquiries->open_count > 0) {
        end_due(inquiries, cluster_now_ms(inquiries->cluster));
    }
}

void inquiries_end(struct inquiries *inquiries)
{
    end_due(inquiries, UINT64_MAX);
}

struct inquiries *inquiries_new(struct cluster *cluster, inquiry_answerer answer, void *arg)
{
    struct inquiries *inquiries =
        MUST_NEW(struct inquiries, .cluster = cluster, .answer = answer, .arg = arg);
    /* So that an answer to this server's last run is not taken for one to this. */
    inquiries->serial = (uint64_t)cluster_wall_clock_ms(cluster) << 16;
    cluster_listen_to_monitoring(cluster, on_message, inquiries);
    return inquiries;
}

void inquiries_free(struct inquiries *inquiries)
{
    inquiries_end(inquiries);
    cluster_listen_to_monitoring(inquiries->cluster, NULL, NULL);
    free(inquiries);
}
