/* The only part of the client that does I/O. It never waits: waiting.h says who does, and who runs it. */
#pragma once

#include "client/core.h"

enum { NETWORK_STOPPED = -1 };

/* Sets `client->network`, or pdk_error(). */
pdk_status client_network_new(struct client *client);
/* How a run finds out what has come in. The first two cost less, and are for a link that is up. */
enum network_input { NETWORK_NO_INPUT, NETWORK_READ_SOCKET, NETWORK_POLL_ALL };

/* Without the mutex, and on one thread at a time. Does all that is due, and returns when more will be. Once
 * the client has stopped it returns NETWORK_STOPPED, and only client_network_free is left to do. */
int64_t client_network_run(struct network *network, enum network_input input);
/* It is readable while something has come up before that time. */
int client_network_fd(const struct network *network);
/* Between runs, while the link is up: the same for the server's bytes alone, until the next run. It is the
 * socket, unless output waits for that. */
int client_network_link_fd(const struct network *network);
void client_network_free(struct network *network);
