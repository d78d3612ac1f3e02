/* The table has a fixed size, and a path has one set of a few places in it. A newcomer to a full set takes
 * the place of the least used, whose counts go on to the entry for "below its parent". So busy paths keep
 * their places, a flood of names that never repeat ends up under its parent, and no request is lost.
 *
 * That table is too large for the caches of a server that does a million requests a second. So as a period's
 * small requests mount up, only the last of each run of them is looked at, and counts for the whole run. The
 * runs' lengths are random, or they could fall into step with a client's pattern. */
#include "service/meter.h"

#include "base/random.h"
#include "base/table.h"
#include "state/multi.h"
#include "wire/path.h"

/* A full table's facts stay within INQUIRY_BYTES_MAX. */
enum { SETS = 128, WAYS = 8, PATH_BYTES_MAX = 200 };
enum { PERIOD_MS_MIN = 500, PATIENCE_MS = 5000, BYTES_LIKE_A_REQUEST = 1024 };
/* The longest run grows by one with every so many requests. One with over SMALL_BYTES_MAX is in no run. */
enum { RUN_GROWTH_REQUESTS = 4096, RUN_MAX = 128, SMALL_BYTES_MAX = 4096 };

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
    uint64_t run, run_left, small_requests, random;
    const struct cluster *cluster;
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

/* Each part has only its own bytes, since a viewer may be shown it and not the others. */
static void count_parts(struct meter *meter, const struct request *request, uint64_t times)
{
    struct reader in = reader_of(request->body);
    size_t left = in.left;
    for (struct wire_request part; multi_next_part(&in, request->opcode, &part); left = in.left) {
        size_t reply_bytes =
            request->opcode == WIRE_MULTI_READ
                ? state_read_size(cluster_state(meter->cluster), &(struct state_caller){0}, &part)
                : 0;
        count_path(meter, part.path, (struct usage){times, times * (left - in.left), times * reply_bytes});
    }
}

static void count_request(struct meter *meter, const struct request *request, size_t reply_bytes,
                          uint64_t times)
{
    const struct wire_operation *operation = wire_operation(request->opcode);
    if (request->opcode == WIRE_MULTI || request->opcode == WIRE_MULTI_READ) {
        count_parts(meter, request, times);
    } else if (operation && operation->fields[0] == 'p' && request->opcode != WIRE_MANAGE) {
        struct reader in = reader_of(request->body);
        size_t bytes = WIRE_LENGTH_BYTES + WIRE_REQUEST_HEADER_BYTES + request->body.len;
        count_path(meter, reader_sized(&in), (struct usage){times, times * bytes, times * reply_bytes});
    }
}

void meter_count(struct meter *meter, const struct request *request, size_t reply_bytes)
{
    if (request->body.len + reply_bytes > SMALL_BYTES_MAX) {
        count_request(meter, request, reply_bytes, 1);
    } else if (--meter->run_left == 0) {
        count_request(meter, request, reply_bytes, meter->run);
        meter->small_requests += meter->run;
        uint64_t longest = MIN(1 + meter->small_requests / RUN_GROWTH_REQUESTS, RUN_MAX);
        meter->run = meter->run_left = 1 + random_below(&meter->random, longest);
    }
}

static void begin_period(struct meter *meter, uint64_t now_ms)
{
    memset(meter->sets, 0, sizeof meter->sets);
    meter->below_root = (struct usage){0};
    meter->run = meter->run_left = 1;
    meter->small_requests = 0;
    meter->since_ms = now_ms;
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
    begin_period(meter, now_ms);
}

void meter_report(struct service_context *context, uint32_t interval_ms, struct buf *facts)
{
    if (context->meter == NULL) {
        context->meter = must_zalloc(sizeof *context->meter);
        context->meter->cluster = context->cluster;
        begin_period(context->meter, context->now_ms);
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
