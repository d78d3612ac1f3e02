/* Watchers, and getting events to them. watch.c decides who gets which. */
#pragma once

#include "client/core.h"

/* An event on its way. It holds a reference to its watcher. */
struct delivery {
    struct client_task task;
    pdk_watcher *watcher;
    pdk_event event;
    void *block;  /* to free afterwards; NULL if it is part of the watcher */
    size_t bytes; /* that count against the bound */
};

struct pdk_watcher {
    struct client *client;
    struct list_link link; /* in `watchers` or `listeners` */
    pdk_event_cb callback;
    void *arg;
    enum client_thread thread;
    bool listens, running, freed;
    size_t references;
    struct list watches;
    uint64_t event_number; /* of the last change that it was told of */
    struct alarm alarm;
    struct delivery timer, spare;
};

void client_watcher_unref(pdk_watcher *watcher);

/* Posts a delivery that already has its watcher, with a reference, and its block. */
void client_watcher_deliver(struct client *client, struct delivery *delivery, pdk_event event);
/* Posts a copy of the event and its path, which may be null. False if there is no room for more. */
bool client_watcher_deliver_copy(pdk_watcher *watcher, pdk_event event, struct slice path);

/* Tells the listeners of the client's state. */
void client_watcher_report_state(struct client *client);
