/* Reading a lock's nodes through a client, for contention_read. */
#pragma once

#include "wire/contention.h"

#include <paddock/client.h>

struct listing {
    pdk_client *client;
    pdk_deadline deadline;
    pdk_status status; /* why the source failed; still PDK_OK if memory ran out outside it */
};

struct node_source listing_source(struct listing *listing);
