#include "wire/facts.h"

#include <stdlib.h>

void subject_put(struct buf *subjects, struct subject subject)
{
    buf_put_i64(subjects, subject.session_id);
    buf_put_sized(subjects, subject.path);
}

struct subject subject_read(struct reader *subjects)
{
    struct subject subject;
    subject.session_id = reader_i64(subjects);
    subject.path = reader_sized(subjects);
    return subject;
}

void question_put(struct buf *out, const struct question *question)
{
    buf_put_sized(out, question->subjects);
    buf_put_u8(out, question->wants_watches);
    buf_put_u8(out, (uint8_t)question->topic);
    buf_put_u64(out, question->server_id);
    buf_put_u32(out, question->amount);
}

bool question_decode(struct slice bytes, struct question *question)
{
    struct reader in = reader_of(bytes);
    question->subjects = reader_sized(&in);
    question->wants_watches = reader_bool(&in);
    question->topic = reader_u8(&in);
    question->server_id = reader_u64(&in);
    question->amount = reader_u32(&in);
    struct reader subjects = reader_of(question->subjects);
    while (subjects.left > 0) {
        (void)subject_read(&subjects);
    }
    return !in.failed && !subjects.failed;
}

void fact_put(struct buf *facts, const struct fact *fact)
{
    size_t start = buf_begin_sized(facts);
    buf_put_u8(facts, (uint8_t)fact->kind);
    buf_put_u64(facts, fact->key);
    buf_put_sized(facts, fact->text);
    if (fact->kind == FACT_CONNECTION) {
        buf_put_u64(facts, fact->connection.age_ms);
        buf_put_u64(facts, fact->connection.silent_ms);
        buf_put_u64(facts, fact->connection.watches);
        buf_put_u64(facts, fact->connection.requests);
        buf_put_u32(facts, fact->connection.resume_count);
        buf_put_i32(facts, fact->connection.timeout_ms);
        buf_put_i32(facts, fact->connection.last_opcode);
    } else if (fact->kind == FACT_CLIENT) {
        usage_put(facts, fact->client.total);
        rate_put(facts, fact->client.recent);
        buf_put_u8(facts, fact->client.is_public);
    } else if (fact->kind == FACT_PATH) {
        rate_put(facts, fact->rate);
    } else if (fact->kind == FACT_GRANT) {
        buf_put_i64(facts, fact->grant.asked_ms);
        buf_put_i64(facts, fact->grant.granted_ms);
    } else {
        buf_put_u64(facts, fact->count); /* The one number that each other kind has. */
    }
    buf_end_sized(facts, start);
}

static struct fact fact_read(struct reader *facts)
{
    struct reader in = reader_of(reader_sized(facts));
    struct fact fact = {.kind = reader_u8(&in)};
    fact.key = reader_u64(&in);
    fact.text = reader_sized(&in);
    if (fact.kind == FACT_CONNECTION) {
        fact.connection.age_ms = reader_u64(&in);
        fact.connection.silent_ms = reader_u64(&in);
        fact.connection.watches = reader_u64(&in);
        fact.connection.requests = reader_u64(&in);
        fact.connection.resume_count = reader_u32(&in);
        fact.connection.timeout_ms = reader_i32(&in);
        fact.connection.last_opcode = reader_i32(&in);
    } else if (fact.kind == FACT_CLIENT) {
        fact.client.total = usage_read(&in);
        fact.client.recent = rate_read(&in);
        fact.client.is_public = reader_bool(&in);
    } else if (fact.kind == FACT_PATH) {
        fact.rate = rate_read(&in);
    } else if (fact.kind == FACT_GRANT) {
        fact.grant.asked_ms = reader_i64(&in);
        fact.grant.granted_ms = reader_i64(&in);
    } else {
        fact.count = reader_u64(&in);
    }
    if (in.failed) {
        reader_fail(facts);
    }
    return fact;
}

bool facts_are_valid(struct slice facts)
{
    struct reader in = reader_of(facts);
    while (in.left > 0) {
        (void)fact_read(&in);
    }
    return !in.failed;
}

void member_facts_put(struct buf *out, const struct member_facts *member)
{
    buf_put_u64(out, member->server_id);
    buf_put_u8(out, member->whole);
    buf_put_sized(out, member->facts);
}

static int compare_facts(const void *left, const void *right)
{
    const struct fact *a = left, *b = right;
    return a->kind != b->kind ? (a->kind > b->kind) - (a->kind < b->kind)
                              : (a->key > b->key) - (a->key < b->key);
}

bool findings_decode(struct slice bytes, struct findings *findings)
{
    struct buf facts = {0}, missing = {0};
    (void)buf_grow(&facts, sizeof(struct fact)); /* So that even an empty array has an address. */
    struct reader in = reader_of(bytes);
    while (in.left > 0) {
        uint64_t server_id = reader_u64(&in);
        if (!reader_bool(&in)) {
            buf_put(&missing, &server_id, sizeof server_id);
        }
        struct reader part = reader_of(reader_sized(&in));
        while (part.left > 0) {
            struct fact fact = fact_read(&part);
            fact.server_id = server_id;
            buf_put(&facts, &fact, sizeof fact);
        }
        if (part.failed) {
            reader_fail(&in);
        }
    }
    *findings = (struct findings){(struct fact *)(void *)facts.data, facts.len / sizeof(struct fact),
                                  (uint64_t *)(void *)missing.data, missing.len / sizeof(uint64_t)};
    qsort(findings->facts, findings->count, sizeof(struct fact), compare_facts);
    return !in.failed;
}

void findings_free(struct findings *findings)
{
    free(findings->facts);
    free(findings->missing);
}

/* The first fact that does not sort before this kind and key. */
static const struct fact *first_from(const struct findings *findings, enum fact_kind kind, uint64_t key)
{
    struct fact sought = {.kind = kind, .key = key};
    size_t low = 0, high = findings->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_facts(&findings->facts[middle], &sought) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return findings->facts + low;
}

struct fact_range findings_about(const struct findings *findings, enum fact_kind kind, uint64_t key)
{
    return (struct fact_range){first_from(findings, kind, key), key == UINT64_MAX
                                                                    ? first_from(findings, kind + 1, 0)
                                                                    : first_from(findings, kind, key + 1)};
}

uint64_t findings_sum(const struct findings *findings, enum fact_kind kind, uint64_t key)
{
    uint64_t sum = 0;
    struct fact_range counts = findings_about(findings, kind, key);
    for (const struct fact *fact = counts.first; fact < counts.end; fact++) {
        sum += fact->count;
    }
    return sum;
}

struct grant findings_grant(const struct findings *findings, uint64_t subject, struct grant otherwise)
{
    /* A member that lags has not seen the last of those ahead go. */
    struct grant latest = {0};
    struct fact_range grants = findings_about(findings, FACT_GRANT, subject);
    for (const struct fact *fact = grants.first; fact < grants.end; fact++) {
        latest = fact->grant.granted_ms > latest.granted_ms ? fact->grant : latest;
    }
    return (struct grant){otherwise.asked_ms ? otherwise.asked_ms : latest.asked_ms,
                          otherwise.granted_ms ? otherwise.granted_ms : latest.granted_ms};
}

struct whereabouts findings_whereabouts(const struct findings *findings, int64_t session_id)
{
    struct fact_range expiries = findings_about(findings, FACT_EXPIRY, (uint64_t)session_id);
    struct whereabouts found = {findings->missing_count > 0 ? PRESENCE_UNKNOWN : PRESENCE_DISCONNECTED,
                                .expiry = expiries.first < expiries.end ? expiries.first : NULL};
    /* A member that lags may not know yet that the client has left it for another. */
    struct fact_range connections = findings_about(findings, FACT_CONNECTION, (uint64_t)session_id);
    for (const struct fact *fact = connections.first; fact < connections.end; fact++) {
        if (!found.connection || fact->connection.resume_count > found.connection->connection.resume_count) {
            found.connection = fact;
            /* Clients ping after a third of the timeout, and give a server up after two thirds. */
            bool silent = fact->connection.silent_ms > (uint64_t)fact->connection.timeout_ms * 2 / 3;
            found.presence = silent ? PRESENCE_SILENT : PRESENCE_CONNECTED;
        }
    }
    return found;
}

const char *presence_name(enum presence presence)
{
    static const char *const names[] = {[PRESENCE_UNKNOWN] = "unknown",
                                        [PRESENCE_CONNECTED] = "connected",
                                        [PRESENCE_SILENT] = "silent",
                                        [PRESENCE_DISCONNECTED] = "disconnected"};
    return names[presence];
}
