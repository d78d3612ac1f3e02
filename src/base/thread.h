/* Signals are for a program's own threads, so ours start with all of them blocked. */
#pragma once

#include <pthread.h>
#include <signal.h>

static inline void thread_block_signals(sigset_t *before)
{
    sigset_t all;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, before);
}

/* Returns as pthread_create does. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    sigset_t before;
    thread_block_signals(&before);
    int rc = pthread_create(thread, NULL, run, arg);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rc;
}
