#include "login/background.h"

#include "base/thread.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

/* Callers try again after a time limit, and each try would add a thread for as long as the KDC hangs. */
enum { ABANDONED_MAX = 128 };

static atomic_uint abandoned_count;

struct background {
    uv_async_t finished;
    void (*run)(void *data);
    void (*done)(void *arg);
    void *data, *arg;
    atomic_uint references; /* the thread and the handle */

    pthread_mutex_t mutex; /* guards the rest */
    bool returned;
    void (*discard)(void *data); /* set once it is abandoned */
};

static void release(struct background *call)
{
    if (atomic_fetch_sub(&call->references, 1) == 1) {
        (void)pthread_mutex_destroy(&call->mutex);
        free(call);
    }
}

static void on_closed(uv_handle_t *handle)
{
    release(handle->data);
}

static void *run_thread(void *arg)
{
    struct background *call = arg;
    (void)pthread_setname_np(pthread_self(), "paddock-login");
    call->run(call->data);

    (void)pthread_mutex_lock(&call->mutex);
    call->returned = true;
    void (*discard)(void *data) = call->discard;
    if (discard == NULL) {
        (void)uv_async_send(&call->finished);
    }
    (void)pthread_mutex_unlock(&call->mutex);
    if (discard) {
        discard(call->data);
        atomic_fetch_sub(&abandoned_count, 1);
    }
    release(call);
    return NULL;
}

static void on_finished(uv_async_t *handle)
{
    struct background *call = handle->data;
    (void)pthread_mutex_lock(&call->mutex); /* The thread has let go of the handle once we have this. */
    (void)pthread_mutex_unlock(&call->mutex);
    uv_close((uv_handle_t *)handle, on_closed);
    call->done(call->arg);
}

struct background *background_start(uv_loop_t *loop, void (*run)(void *data), void *data,
                                    void (*done)(void *arg), void *arg)
{
    struct background *call = atomic_load(&abandoned_count) < ABANDONED_MAX ? malloc(sizeof *call) : NULL;
    if (call == NULL) {
        return NULL;
    }
    *call = (struct background){.run = run,
                                .done = done,
                                .data = data,
                                .arg = arg,
                                .references = 2,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (uv_async_init(loop, &call->finished, on_finished) != 0) {
        free(call);
        return NULL;
    }
    call->finished.data = call;

    pthread_t thread;
    if (thread_start(&thread, run_thread, call) != 0) {
        call->references = 1;
        uv_close((uv_handle_t *)&call->finished, on_closed);
        return NULL;
    }
    (void)pthread_detach(thread);
    return call;
}

void background_abandon(struct background *call, void (*discard)(void *data))
{
    (void)pthread_mutex_lock(&call->mutex);
    bool returned = call->returned;
    call->discard = discard;
    atomic_fetch_add(&abandoned_count, !returned);
    (void)pthread_mutex_unlock(&call->mutex);
    if (returned) {
        discard(call->data);
    }
    uv_close((uv_handle_t *)&call->finished, on_closed);
}
