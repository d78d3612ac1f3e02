/* Who waits for the network, and runs it when there is news.
 *
 * Usually that is the network thread. But a caller that is about to block may stand in for it, as its *guest*
 * (extend.h). Then a request or a reply wakes one thread and not two, which is most of what a lock's
 * hand-over costs. The network thread still keeps time, so a guest that is held up cannot cost the session
 * its pings. */
#pragma once

#include "client/core.h"

/* After client_network_new. Sets `client->waiting`, or pdk_error(). */
pdk_status client_waiting_new(struct client *client);
/* The network thread's whole life. It returns once the client has stopped. */
void client_waiting_serve(struct client *client);
void client_waiting_free(struct client *client);
