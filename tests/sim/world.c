#include "world.h"

#include "base/random.h"
#include "base/table.h"
#include "server.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct appointment {
    uint64_t at_us, order, life;
    struct event event;
    uint8_t bytes[];
};

/* A binary heap, with the earliest at position 1. */
struct agenda {
    struct appointment **heap;
    size_t count, capacity;
    uint64_t last_order;
};

static bool is_before(const struct appointment *a, const struct appointment *b)
{
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->order < b->order;
}

static void push(struct agenda *agenda, struct appointment *appointment, uint64_t at_us)
{
    if (++agenda->count >= agenda->capacity) {
        agenda->capacity = MAX(2 * agenda->capacity, 256);
        agenda->heap = must_realloc(agenda->heap, agenda->capacity * sizeof(struct appointment *));
    }
    appointment->at_us = at_us;
    appointment->order = ++agenda->last_order;
    size_t at = agenda->count;
    for (; at > 1 && is_before(appointment, agenda->heap[at / 2]); at /= 2) {
        agenda->heap[at] = agenda->heap[at / 2];
    }
    agenda->heap[at] = appointment;
}

static struct appointment *pop(struct agenda *agenda)
{
    ASSERT(agenda->count > 0);
    struct appointment *first = agenda->heap[1];
    struct appointment *last = agenda->heap[agenda->count--];
    size_t at = 1;
    for (size_t child; (child = 2 * at) <= agenda->count; at = child) {
        child += child < agenda->count && is_before(agenda->heap[child + 1], agenda->heap[child]);
        if (is_before(last, agenda->heap[child])) {
            break;
        }
        agenda->heap[at] = agenda->heap[child];
    }
    agenda->heap[at] = last;
    return first;
}

void world_at(struct world *world, uint64_t at_us, struct event event)
{
    struct appointment *appointment = must_alloc(sizeof *appointment + event.bytes.len);
    if (event.bytes.len > 0) {
        event.bytes.data = memcpy(appointment->bytes, event.bytes.data, event.bytes.len);
    }
    appointment->event = event;
    appointment->life = event.process ? event.process->life : 0;
    world->agenda = world->agenda ? world->agenda : must_zalloc(sizeof *world->agenda);
    push(world->agenda, appointment, MAX(at_us, world->now_us));
}

void world_after(struct world *world, uint64_t delay_us, struct event event)
{
    world_at(world, world->now_us + delay_us, event);
}

void world_run(struct world *world)
{
    struct agenda *agenda = world->agenda;
    while (agenda->count > 0) {
        struct appointment *next = pop(agenda);
        const struct server *process = next->event.process;
        if (!world->over && (process == NULL || process->life == next->life)) {
            world->now_us = next->at_us;
            if (process && server_is_paused(process)) {
                push(agenda, next, process->paused_until_us);
                continue;
            }
            world->speaker = process;
            next->event.happen(world, &next->event);
        }
        free(next);
    }
    free(agenda->heap);
    free(agenda);
    world->agenda = NULL;
}

uint64_t world_between(struct world *world, uint64_t low, uint64_t high)
{
    return low + random_below(&world->random, high - low + 1);
}

uint64_t world_spread(struct world *world, uint64_t low, uint64_t high)
{
    uint64_t doublings = 63 - (uint64_t)__builtin_clzll(high / low);
    uint64_t floor = low << world_between(world, 0, doublings);
    return world_between(world, floor, MIN(2 * floor, high));
}

bool world_one_in(struct world *world, uint64_t count)
{
    return random_below(&world->random, count) == 0;
}

void world_absorb(struct world *world, struct slice bytes)
{
    world->fingerprint = (world->fingerprint + world->now_us) * 31 + table_hash_bytes(bytes);
}

static PRINTF_LIKE(1, 0) void print_line(const char *format, va_list arguments)
{
    vprintf(format, arguments);
    putchar('\n');
    (void)fflush(stdout);
}

void world_trace(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%10.6f ", (double)world->now_us / SECOND);
    print_line(format, arguments);
    va_end(arguments);
}

void world_fail(const struct world *world, const char *promise, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 " breaks \"%s\" at %.6f s: ", world->seed, promise,
           (double)world->now_us / SECOND);
    print_line(format, arguments);
    va_end(arguments);
    (void)snprintf(world->broken_promise, PROMISE_BYTES_MAX, "%s", promise);
    _exit(EXIT_FAILURE);
}
