/* The network thread's loop: the only part of the client that does I/O. */
#pragma once

#include "client/core.h"

/* Sets `client->network`, or pdk_error(). */
pdk_status client_network_new(struct client *client);
/* The thread's whole life. It returns once the client has stopped, leaving only client_network_free to do. */
void client_network_run(struct network *network);
void client_network_free(struct network *network);
