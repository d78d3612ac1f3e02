/* The table has a fixed size, and a path has one set of a few places in it. A newcomer to a full set takes
 * the place of the least used, whose counts go on to the entry for "below its parent". So busy paths keep
 * their places, a flood of names that never repeat ends up under its parent, and no request is lost. */
#include "service/meter.h"

#include "base/table.h"
#include "state/multi.h"
#include "wire/path.h"

/* A full table's facts stay within INQUIRY_BYTES_MAX. */
enum { SETS = 128, WAYS = 8, PATH_BYTES_MAX = 200 };
enum { PERIOD_MS_MIN = 500, PATIENCE_MS = 5000, BYTES_LIKE_A_REQUEST = 1024 };

struct counted {
    struct usage usage; /* with no requests, the place is free */
    bool is_below;
    uint8_t path_bytes, path[PATH_BYTES_MAX];
};

struct set {
    uint64_t hashes[WAYS]; /* apart, so that a search reads little */
    struct counted ways[WAYS];
};

struct meter {
    struct set sets[SETS];
    struct usage below_root;
    uint64_t since_ms, until_ms;
    struct buf facts; /* of the last period */
};

static uint64_t weight(const struct counted *counted)
{
    const struct usage *usage = &counted->usage;
    return usage->requests + (usage->bytes_in + usage->bytes_out) / BYTES_LIKE_A_REQUEST;
}

/* Its own place, or else the least used of its set. */
static size_t way_of(const struct set *set, uint64_t hash)
{
    for (size_t way = 0; way < WAYS; way++) {
        if (set->hashes[way] == hash) {
            return way;
        }
    }
    size_t least = 0;
    for (size_t way = 1; way < WAYS; way++) {
        least = weight(&set->ways[way]) < weight(&set->ways[least]) ? way : least;
    }
    return least;
}

static void count_path(struct meter *meter, struct slice path, struct usage usage)
{
    bool is_below = path.len > PATH_BYTES_MAX;
    path = is_below ? wire_path_parent(slice_of(path.data, PATH_BYTES_MAX)) : path;
    if (!slice_starts_with(path, SLICE_LITERAL("/"))) {
        return;
    }
    struct counted displaced;
    while (path.len > 1 || !is_below) {
        uint64_t hash = table_hash_bytes(path) + is_below; /* A clash would only mix two paths' counts. */
        struct set *set = &meter->sets[hash % SETS];
        size_t way = way_of(set, hash);
        struct counted *place = &set->ways[way];
        if (set->hashes[way] == hash) {
            usage_add(&place->usage, usage);
            return;
        }
        struct counted newcomer = {usage, is_below, .path_bytes = (uint8_t)path.len};
        memcpy(newcomer.path, path.data, path.len);
        displaced = *place;
        *place = newcomer;
        set->hashes[way] = hash;
        if (displaced.usage.requests == 0) {
            return;
        }
        path = wire_path_parent(slice_of(displaced.path, displaced.path_bytes));
        usage = displaced.usage;
        is_below = true;
    }
    usage_add(&meter->below_root, usage);
}

void meter_count(struct meter *meter, const struct request *request, size_t reply_bytes)
{
    const struct wire_operation *operation = wire_operation(request->opcode);
    struct usage usage = {1, WIRE_LENGTH_BYTES + WIRE_REQUEST_HEADER_BYTES + request->body.len, reply_bytes};
    struct reader in = reader_of(request->body);
    if (request->opcode == WIRE_MULTI || request->opcode == WIRE_MULTI_READ) {
        struct wire_request part;
        size_t parts = 0;
        for (struct reader ahead = in; multi_next_part(&ahead, request->opcode, &part);) {
            parts++;
        }
        while (parts > 0 && multi_next_part(&in, request->opcode, &part)) {
            count_path(meter, part.path, (struct usage){1, usage.bytes_in / parts, usage.bytes_out / parts});
        }
    } else if (operation && operation->fields[0] == 'p' && request->opcode != WIRE_MANAGE) {
        count_path(meter, reader_sized(&in), usage);
    }
}

static void put_path(struct meter *meter, struct slice path, bool is_below, struct rate rate)
{
    if (rate.usage.requests > 0) {
        fact_put(&meter->facts, &(struct fact){FACT_PATH, is_below, .text = path, .rate = rate});
    }
}

static void end_period(struct meter *meter, uint64_t now_ms)
{
    uint64_t ms = now_ms - meter->since_ms;
    meter->facts.len = 0;
    for (size_t i = 0; i < SETS * WAYS; i++) {
        const struct counted *counted = &meter->sets[i / WAYS].ways[i % WAYS];
        put_path(meter, slice_of(counted->path, counted->path_bytes), counted->is_below,
                 (struct rate){counted->usage, ms});
    }
    put_path(meter, SLICE_LITERAL("/"), true, (struct rate){meter->below_root, ms});
    memset(meter->sets, 0, sizeof meter->sets);
    meter->below_root = (struct usage){0};
    meter->since_ms = now_ms;
}

void meter_report(struct service_context *context, uint32_t interval_ms, struct buf *facts)
{
    if (context->meter == NULL) {
        context->meter = must_zalloc(sizeof *context->meter);
        context->meter->since_ms = context->now_ms;
    }
    struct meter *meter = context->meter;
    uint64_t until_ms = context->now_ms + MIN(interval_ms, MANAGE_INTERVAL_MS_MAX) + PATIENCE_MS;
    meter->until_ms = MAX(meter->until_ms, until_ms);
    if (context->now_ms - meter->since_ms >= PERIOD_MS_MIN) {
        end_period(meter, context->now_ms);
    }
    buf_put_slice(facts, buf_slice(&meter->facts));
}

void meter_expire(struct service_context *context)
{
    if (context->meter && context->now_ms >= context->meter->until_ms) {
        meter_stop(context);
    }
}

void meter_stop(struct service_context *context)
{
    if (context->meter) {
        buf_free(&context->meter->facts);
    }
    free(context->meter);
    context->meter = NULL;
}
