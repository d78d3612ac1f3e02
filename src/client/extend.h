/* What recipes need of the client beyond its public interface. */
#pragma once

#include "base/base.h"

#include <paddock/client.h>

/* Sets this thread's pdk_error() and returns `status`. The arguments may include pdk_error() itself. */
pdk_status client_fail(pdk_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* As pdk_watcher_new or pdk_listener_new, but the callback runs on the network thread. So it saves a
 * hand-off, and wakes a waiter even while the callback thread is busy or is itself that waiter. It may take a
 * lock that nobody holds across a blocking call, signal, submit and set timers. It must not block. */
pdk_status client_urgent_watcher_new(pdk_client *client, bool listens, pdk_event_cb callback, void *arg,
                                     pdk_watcher **watcher);
