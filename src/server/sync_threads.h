/* Overlapping syncs of the log, for a slow disk. Only the log's thread calls these. */
#pragma once

#include "store/store.h"

#define PAUSE_UNTIL_WOKEN UINT64_MAX

/* `wake` is called, on another thread, whenever a sync has ended. */
struct sync_threads *sync_threads_new(struct store *store, void (*wake)(void *arg), void *arg);
/* Waits for the syncs that are out, and moves their jobs to `done`. */
void sync_threads_free(struct sync_threads *threads, struct list *done);

/* For every sync of the log, whoever ran it. It is how a disk is known to be slow. */
void sync_threads_note_time(struct sync_threads *threads, uint64_t took_us);
/* If the oldest sync has ended, moves its jobs to `done`. */
bool sync_threads_collect(struct sync_threads *threads, struct list *done, uint64_t *took_us);
/* May begin a sync, and says how long to pause before the next call. False if store_run is to be called. */
bool sync_threads_run(struct sync_threads *threads, struct list *queue, uint64_t *pause_us);
