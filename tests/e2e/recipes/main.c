#include "actor.h"

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 32, CALLBACK_THREAD = 0 };

/* The driver waits for a thread's answer before it gives it the next line. */
struct worker {
    pthread_t thread;
    sem_t given;
    _Atomic(char *) line; /* NULL tells it to end */
    pdk_client *client;
};

/* Handles pass between threads through the driver. This shows ThreadSanitizer the order that that gives. */
static atomic_ulong answers;

static void run_line(struct worker *worker)
{
    char *line = worker->line, *rest = line, *values = NULL;
    size_t values_len;
    const char *thread = strsep(&rest, "\t");
    const char *name = strsep(&rest, "\t\n");
    struct call call = {.client = worker->client, .out = open_memstream(&values, &values_len)};
    for (size_t i = 0; i < ARGUMENTS_MAX; i++) {
        call.args[i] = strsep(&rest, "\t\n");
    }
    pdk_status status = run_command(name, &call);
    fclose(call.out);
    atomic_fetch_add_explicit(&answers, 1, memory_order_release);
    printf("%s\t%s%s%s\n", thread, status == PDK_OK ? "Ok" : pdk_status_name(status),
           status == PDK_OK ? "" : "\t", status == PDK_OK ? values : pdk_error());
    free(values);
    free(line);
}

static void *work(void *arg)
{
    struct worker *worker = arg;
    while (sem_wait(&worker->given) == 0 && worker->line) {
        run_line(worker);
    }
    return NULL;
}

static void work_in_callback(void *worker, const pdk_event *event)
{
    (void)event;
    run_line(worker);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        errx(2, "usage: recipes-actor SERVERS SESSION_MS");
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    pdk_options options = pdk_options_of(argv[1]);
    options.session_timeout_ms = (int32_t)strtol(argv[2], NULL, 10);
    static struct worker workers[THREADS];
    pdk_client *client;
    pdk_watcher *timer;
    if (pdk_open(&options, &client) != PDK_OK ||
        pdk_watcher_new(client, work_in_callback, &workers[CALLBACK_THREAD], &timer) != PDK_OK) {
        errx(1, "%s", pdk_error());
    }
    for (size_t i = 0; i < THREADS; i++) {
        workers[i].client = client;
        sem_init(&workers[i].given, 0, 0);
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }

    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0; line = NULL) {
        size_t thread = strtoul(line, NULL, 10) % THREADS;
        (void)atomic_load_explicit(&answers, memory_order_acquire);
        workers[thread].line = line;
        if (thread == CALLBACK_THREAD) {
            pdk_watcher_set_timer(timer, 0);
        } else {
            sem_post(&workers[thread].given);
        }
    }
    free(line);

    for (size_t i = 0; i < THREADS; i++) {
        workers[i].line = NULL;
        sem_post(&workers[i].given);
        pthread_join(workers[i].thread, NULL);
    }
    pdk_close(client);
    return 0;
}
