#include "actor.h"

#include <stdatomic.h>

static atomic_long countdown = -1;

bool starve_after(long count)
{
    return atomic_exchange(&countdown, count) < 0;
}

/* Relaxed, or every allocation would order the threads and hide their races. */
static bool starves(void)
{
    return atomic_fetch_sub_explicit(&countdown, 1, memory_order_relaxed) == 0;
}

#define WRAP(name, parameters, arguments)                                                                    \
    void *__real_##name parameters;                                                                          \
    void *__wrap_##name parameters;                                                                          \
    void *__wrap_##name parameters                                                                           \
    {                                                                                                        \
        return starves() ? NULL : __real_##name arguments;                                                   \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(reallocarray, (void *memory, size_t count, size_t size), (memory, count, size))
WRAP(strdup, (const char *text), (text))
