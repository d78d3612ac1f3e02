/* Watch and connection events. The client's callback thread queues them, and the main thread prints them to
 * stderr between commands or while it waits for input, so that they never land inside other output. */
#pragma once

#include "base/buf.h"

#include <paddock/client.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

struct events {
    bool json;
    bool shows_routine; /* the start and the end of a session too */
    atomic_bool muted;
    pdk_watcher *watcher; /* for every watch that a command sets; NULL without a session */
    int ready_fd;         /* readable while some wait to be shown */
    sem_t settled;

    pthread_mutex_t mutex; /* guards the rest */
    struct buf queued;
    size_t dropped_count;
};

void events_init(struct events *events, bool json, bool shows_routine);
void events_free(struct events *events);
void events_attach(struct events *events, pdk_client *client);

/* Waits until all that came before the last reply is queued. */
void events_settle(struct events *events);
void events_show(struct events *events);
