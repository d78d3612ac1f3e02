/* Which watcher waits for what. The server knows one watch for each path and kind, and sends one event for
 * each change; this fans it out, and keeps the server's watches in line with ours. */
#pragma once

#include "client/core.h"

struct watch;

/* Takes the mutex itself. The watch is pending, so hears nothing. The caller confirms or discards it. */
pdk_status client_watch_new(struct client *client, pdk_watcher *watcher, pdk_watch_kind kind,
                            struct slice path, size_t prefix_len, struct watch **watch);
/* Its request is being sent. Returns whether that must ask the server for a watch. */
bool client_watch_prepare(struct client *client, struct watch *watch);
/* The server has set it, on a node that may be `missing`. Unless it is still `wanted`, that is undone. */
void client_watch_confirm(struct client *client, struct watch *watch, bool missing, bool wanted);
void client_watch_discard(struct client *client, struct watch *watch);

void client_watch_fire(struct client *client, pdk_event_type type, struct slice path, int64_t zxid);

/* These tell the watchers. The first returns whether there were any. */
bool client_watch_remove(struct client *client, struct slice path, pdk_watch_kind kind,
                         bool removed_on_server);
void client_watch_remove_all(struct client *client);
/* Once the threads have ended. */
void client_watch_free_watchers(struct client *client);

/* Writes the frames that set every watch again to the link's output. */
void client_watch_restore_all(struct client *client);
