/* Locks, elections, registries and caches, laid out as Apache Curator lays them out. What they share:
 *
 * - Every function may be called from any thread, a callback included, unless it says otherwise.
 * - They ride out lost connections and lost sessions by themselves. They remove their nodes even if the call
 *   that should have done so ran out of time, which it reports as PDK_OUTCOME_UNKNOWN.
 * - Callbacks run on the client's callback thread. If it falls behind, changes are merged, and the last call
 *   tells how things stand. Once a handle is closed its callback is not running and never will again, so hold
 *   no lock that the callback takes while closing. The callback itself may close the handle.
 * - A handle that failed to open is NULL, and closing NULL does nothing. No other thread may be using a
 *   handle that is being closed. Close it before the client or namespace that it was made from; after
 *   pdk_shutdown is soon enough.
 * - Only the library makes the structs that it hands out, and later releases may add fields to them. A copy
 *   is one block with all that it points to: release it with free(). */
#pragma once

#include <paddock/cache.h>
#include <paddock/election.h>
#include <paddock/lock.h>
#include <paddock/registry.h>
