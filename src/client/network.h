/* The only part of the client that does I/O. It never waits: waiting.h says who does, and who runs it. */
#pragma once

#include "client/core.h"

enum { NETWORK_STOPPED = -1 };

/* Sets `client->network`, or pdk_error(). */
pdk_status client_network_new(struct client *client);
/* Without the mutex, and on one thread at a time. Does all that is due, and returns when more will be. Once
 * the client has stopped it returns NETWORK_STOPPED, and only client_network_free is left to do. `only_send`
 * saves asking the system what has come in. */
int64_t client_network_run(struct network *network, bool only_send);
/* It is readable while something has come up before that time. */
int client_network_fd(const struct network *network);
void client_network_free(struct network *network);
