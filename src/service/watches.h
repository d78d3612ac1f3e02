/* The watches of this server's clients, and the events that they bring. */
#pragma once

#include "service/endpoint.h"

struct watches *watches_new(struct service_context *context);
/* It must have no watchers. */
void watches_free(struct watches *watches);
/* Writes the change's events to the connections that watch it. */
void watches_notify(struct watches *watches, const struct state_change *change);
struct watch_summary watches_summary(const struct watches *watches);
void watches_each(const struct watches *watches, watch_visitor visit, void *arg);
void watches_each_on(const struct watches *watches, struct slice path, watch_visitor visit, void *arg);

/* One connection's watches. */

struct watcher *watcher_new(struct watches *watches, struct endpoint *endpoint);
void watcher_free(struct watcher *watcher);
void watcher_add(struct watcher *watcher, struct slice path, enum watch_kind kind);
/* Whether it has any of these kinds on the path. */
bool watcher_find(struct watcher *watcher, struct slice path, unsigned kinds, bool remove);
void watcher_send_event(struct watcher *watcher, int64_t zxid, enum wire_event type, struct slice path);
void watcher_each(const struct watcher *watcher, watch_visitor visit, void *arg);
