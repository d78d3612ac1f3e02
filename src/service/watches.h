/* The watches of this server's clients, and the events that they bring. */
#pragma once

#include "service/feeds.h"

struct watches *watches_new(struct service_context *context, struct feeds *feeds);
/* It must have no watchers. */
void watches_free(struct watches *watches);
/* Writes the change's events to the connections that watch it. */
void watches_notify(struct watches *watches, const struct state_change *change);
/* Only to those that watch that very path, which stands for no node. */
void watches_notify_path(struct watches *watches, const struct state_change *event);
/* As service_walk_watches. */
void watches_walk(struct watches *watches, bool by_path, struct watch_walk *walk);
void watches_each_on(const struct watches *watches, struct slice path, watch_visitor visit, void *arg);

/* One connection's watches. */

struct watcher *watcher_new(struct watches *watches, struct endpoint *endpoint);
/* Removes as many watches as the turn has work for. True once none is left, and it can be freed. */
bool watcher_remove_some(struct watcher *watcher);
void watcher_free(struct watcher *watcher);
void watcher_add(struct watcher *watcher, struct slice path, enum watch_kind kind);
/* Whether it has any of these kinds on the path. */
bool watcher_find(struct watcher *watcher, struct slice path, unsigned kinds, bool remove);
/* The watcher owns it. */
struct inbox *watcher_inbox(const struct watcher *watcher);
/* Straight into the output, as a part of the reply that follows. */
void watcher_send_event(struct watcher *watcher, int64_t zxid, enum wire_event type, struct slice path);
void watcher_each(const struct watcher *watcher, watch_visitor visit, void *arg);
