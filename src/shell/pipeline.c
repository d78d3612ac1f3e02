#include "shell/pipeline.h"

#include "wire/protocol.h"

#include <pthread.h>
#include <stdlib.h>

struct pipeline {
    pipeline_taker take;
    void *arg;
    pthread_mutex_t mutex;
    pthread_cond_t finished;
    size_t awaited;
};

struct slot {
    struct pipeline *pipeline;
    size_t index;
};

/* On the callback thread, unless the request was refused at once. */
static void on_result(void *arg, const pdk_result *result)
{
    const struct slot *slot = arg;
    struct pipeline *pipeline = slot->pipeline;
    (void)pthread_mutex_lock(&pipeline->mutex);
    pipeline->take(pipeline->arg, slot->index, result);
    if (--pipeline->awaited == 0) {
        (void)pthread_cond_signal(&pipeline->finished);
    }
    (void)pthread_mutex_unlock(&pipeline->mutex);
}

void pipeline_run(pdk_client *client, const pdk_op *ops, size_t count, pdk_deadline deadline,
                  pipeline_taker take, void *arg)
{
    struct pipeline pipeline = {take, arg, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count};
    struct slot *slots = must_alloc((count + 1) * sizeof *slots);
    for (size_t i = 0; i < count; i++) {
        slots[i] = (struct slot){&pipeline, i};
        pdk_status status = pdk_submit(client, &ops[i], deadline, on_result, &slots[i]);
        if (status != PDK_OK) {
            on_result(&slots[i], &(pdk_result){.status = status, .error = pdk_error()});
        }
    }
    (void)pthread_mutex_lock(&pipeline.mutex);
    while (pipeline.awaited > 0) {
        (void)pthread_cond_wait(&pipeline.finished, &pipeline.mutex);
    }
    (void)pthread_mutex_unlock(&pipeline.mutex);
    (void)pthread_cond_destroy(&pipeline.finished);
    (void)pthread_mutex_destroy(&pipeline.mutex);
    free(slots);
}

pdk_op pipeline_page(const char *path)
{
    pdk_op page = pdk_op_of(PDK_OP_CHILDREN_PAGE, path);
    page.limit = WIRE_PAGE_NAMES_MAX;
    return page;
}

pdk_status pipeline_list(pdk_client *client, pdk_op page, int64_t timeout_ms, size_t wanted,
                         struct text_list *names, pdk_result **last)
{
    do {
        page.after = names->count > 0 ? names->all[names->count - 1] : page.after;
        page.limit = MIN(page.limit, wanted - names->count);
        pdk_result_free(*last);
        pdk_status status = pdk_call(client, &page, pdk_after_ms(timeout_ms), last);
        if (status != PDK_OK) {
            return status;
        }
        for (size_t i = 0; i < (*last)->name_count; i++) {
            text_list_add(names, must_strdup((*last)->names[i]));
        }
        page.watcher = NULL; /* The first page's watch covers the rest. */
    } while ((*last)->has_more && names->count < wanted);
    return PDK_OK;
}
