/* The thread that answers questions about the past, one at a time, and between them removes the history that
 * is too old or too much. Since it alone does both, no file goes while it is being read. */
#pragma once

#include "monitor/status.h"

struct history_thread;

/* NULL if the server keeps no history, which the other functions take too. The configuration must outlive it.
 * `tree_bytes_max` is the server's limit, or 0. */
struct history_thread *history_thread_start(const struct config *config, uint64_t tree_bytes_max);
/* Once the service is freed. False if the thread hangs in the kernel, and the process can only exit. */
bool history_thread_stop(struct history_thread *thread);

struct service_history history_thread_hooks(struct history_thread *thread);
void history_thread_measure(struct history_thread *thread, struct host_metrics *metrics);
