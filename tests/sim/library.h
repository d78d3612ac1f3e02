/* libpaddock's own client, without its threads, sockets, clock or randomness. This stands in for
 * src/client/network.c. It is a file apart, since the client's insides and the simulator share many names. */
#pragma once

#include "base/slice.h"

#include <paddock/client.h>

/* The clock and the random state that all clients use from now on. */
void library_use(const uint64_t *now_us, uint64_t *random);

pdk_client *library_open(size_t server_count, int32_t timeout_ms);
/* Ends it as a kill does. The callbacks that are due still run, to free what they hold. */
void library_kill(pdk_client *handle);

/* A turn must follow each of these, and each call of the library. */
void library_receive(pdk_client *handle, struct slice bytes);
void library_lose_connection(pdk_client *handle, const char *why);

struct library_wish {
    uint64_t connection; /* the number of the one that it wants, or 0 for none */
    size_t server;
    struct slice output; /* for that connection; lent until the next call */
    uint64_t due_us;     /* of the next turn; UINT64_MAX for never */
};

/* Runs all that is due, callbacks included. */
struct library_wish library_take_turn(pdk_client *handle);
