/* The hashes that the digest is made of. Snapshots record the digest, so these never change. */
#pragma once

#include "base/slice.h"

#include <endian.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static inline uint64_t hash_bytes(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.len, seed);
}

/* The same on either byte order. Overwrites `words`. */
static inline uint64_t hash_words(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        words[i] = htole64(words[i]);
    }
    return XXH3_64bits(words, count * sizeof *words);
}
