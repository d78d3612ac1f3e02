/* How much memory the tree may take, and giving back what it no longer does. */
#pragma once

#include "config/config.h"

/* Tunes the allocator, and returns the limit in bytes, or 0 for none. Call it before the data is loaded. */
uint64_t memory_prepare(const struct config *config);

/* A zeroed one is ready. */
struct memory_trimmer {
    uint64_t peak_bytes, trimmed_ms;
};
/* In each turn, with what the state takes. */
void memory_trim(struct memory_trimmer *trimmer, uint64_t used_bytes, uint64_t now_ms);
