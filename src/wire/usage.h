/* What clients ask of a server, counted. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

struct usage {
    uint64_t requests, bytes_in, bytes_out;
};

/* So much in so long. */
struct rate {
    struct usage usage;
    uint64_t ms;
};

enum figure { FIGURE_REQUESTS, FIGURE_BYTES_IN, FIGURE_BYTES_OUT, FIGURES };

static inline void usage_add(struct usage *sum, struct usage more)
{
    sum->requests += more.requests;
    sum->bytes_in += more.bytes_in;
    sum->bytes_out += more.bytes_out;
}

static inline struct usage usage_since(struct usage now, struct usage then)
{
    return (struct usage){now.requests - then.requests, now.bytes_in - then.bytes_in,
                          now.bytes_out - then.bytes_out};
}

static inline double rate_per_second(struct rate rate, enum figure figure)
{
    uint64_t counts[FIGURES] = {rate.usage.requests, rate.usage.bytes_in, rate.usage.bytes_out};
    return (double)counts[figure] * 1000 / (double)MAX(rate.ms, 1);
}

static inline void usage_put(struct buf *out, struct usage usage)
{
    buf_put_u64(out, usage.requests);
    buf_put_u64(out, usage.bytes_in);
    buf_put_u64(out, usage.bytes_out);
}

static inline struct usage usage_read(struct reader *in)
{
    struct usage usage = {.requests = reader_u64(in)};
    usage.bytes_in = reader_u64(in);
    usage.bytes_out = reader_u64(in);
    return usage;
}

static inline void rate_put(struct buf *out, struct rate rate)
{
    usage_put(out, rate.usage);
    buf_put_u64(out, rate.ms);
}

static inline struct rate rate_read(struct reader *in)
{
    struct usage usage = usage_read(in);
    return (struct rate){usage, reader_u64(in)};
}
