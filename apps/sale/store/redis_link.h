/* A blocking connection to Redis, plain or under TLS, which Debian 12's hiredis does not speak. */
#pragma once

#include "store/store.h"

#include <hiredis.h>

/* For the caller to close, or NULL. Here and below, `problem` gets the cause without the server's name. */
struct redis_link *redis_link_open(const struct store_address *address, struct problem *problem);
void redis_link_close(struct redis_link *link);

/* The reply, perhaps an error reply, for the caller to free. After NULL the link is of no more use. */
redisReply *redis_link_ask(struct redis_link *link, const char **words, size_t count,
                           struct problem *problem);
