/* usage: client-scenarios NAME PROXIED_CONNECT_STRING DIRECT_CONNECT_STRING */
#include "scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char *proxied, *direct;
static pdk_result *lent_result;

void fail_at(const char *file, int line, const char *what)
{
    (void)fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, what, pdk_error());
    _Exit(EXIT_FAILURE);
}

void ask(const char *expression)
{
    CHECK(puts(expression) >= 0 && fflush(stdout) == 0 && getchar() == '\n');
}

pdk_options proxied_options(void)
{
    return pdk_options_of(proxied);
}

pdk_options direct_options(void)
{
    return pdk_options_of(direct);
}

pdk_client *connect_with(pdk_options options)
{
    pdk_client *client;
    OK(pdk_open(&options, &client));
    OK(pdk_wait_connected(client, SOON));
    return client;
}

void make(pdk_client *client, const char *path, unsigned flags)
{
    OK(pdk_create(client, path, "", 0, flags, SOON, NULL));
}

void change(pdk_client *client, const char *path)
{
    OK(pdk_set(client, path, "new", 3, PDK_ANY_VERSION, SOON, NULL));
}

pdk_status run_op(pdk_client *client, pdk_op op)
{
    return pdk_call(client, &op, SOON, NULL);
}

const pdk_result *result_of(pdk_client *client, pdk_op op)
{
    pdk_result_free(lent_result);
    OK(pdk_call(client, &op, SOON, &lent_result));
    return lent_result;
}

void add_watch(pdk_client *client, const char *path, pdk_watch_kind kind, pdk_watcher *watcher)
{
    pdk_op op = pdk_op_of(PDK_OP_ADD_WATCH, path);
    op.watch = kind;
    op.watcher = watcher;
    OK(run_op(client, op));
}

void diary_write(struct diary *diary, const char *line)
{
    pthread_mutex_lock(&diary->mutex);
    diary->lines = reallocarray(diary->lines, diary->count + 1, sizeof *diary->lines);
    CHECK(diary->lines != NULL);
    diary->lines[diary->count++] = strdup(line);
    pthread_cond_broadcast(&diary->written);
    pthread_mutex_unlock(&diary->mutex);
}

static void note_event(void *diary, const pdk_event *event)
{
    static const char *const verbs[] = {
        [PDK_EVENT_CREATED] = "created",       [PDK_EVENT_DELETED] = "deleted",
        [PDK_EVENT_DATA_CHANGED] = "changed",  [PDK_EVENT_CHILDREN_CHANGED] = "children",
        [PDK_EVENT_WATCH_REMOVED] = "removed", [PDK_EVENT_TIMER] = "timer"};
    char line[512];
    const char *verb = event->type == PDK_EVENT_STATE ? pdk_state_name(event->state) : verbs[event->type];
    (void)snprintf(line, sizeof line, "%s%s%s", verb, event->path ? " " : "", event->path ? event->path : "");
    diary_write(diary, line);
}

void diary_note_result(void *diary, const pdk_result *result)
{
    diary_write(diary, pdk_status_name(result->status));
}

static struct diary *diary_new(void)
{
    struct diary *diary = malloc(sizeof *diary);
    CHECK(diary != NULL);
    *diary = (struct diary){.mutex = PTHREAD_MUTEX_INITIALIZER, .written = PTHREAD_COND_INITIALIZER};
    return diary;
}

struct diary *diary_watch(pdk_client *client)
{
    struct diary *diary = diary_new();
    OK(pdk_watcher_new(client, note_event, diary, &diary->watcher));
    return diary;
}

struct diary *diary_listen(pdk_client *client, const char *state)
{
    struct diary *diary = diary_new();
    OK(pdk_listener_new(client, note_event, diary, &diary->watcher));
    HEARS(diary, state);
    return diary;
}

void diary_free(struct diary *diary)
{
    pdk_watcher_free(diary->watcher);
    pthread_mutex_lock(&diary->mutex);
    CHECK(diary->read == diary->count);
    pthread_mutex_unlock(&diary->mutex);
    for (size_t i = 0; i < diary->count; i++) {
        free(diary->lines[i]);
    }
    free(diary->lines);
    free(diary);
}

const char *diary_next(struct diary *diary)
{
    struct timespec limit = {.tv_sec = time(NULL) + 60};
    pthread_mutex_lock(&diary->mutex);
    while (diary->read == diary->count) {
        CHECK(pthread_cond_timedwait(&diary->written, &diary->mutex, &limit) == 0);
    }
    const char *line = diary->lines[diary->read++];
    pthread_mutex_unlock(&diary->mutex);
    (void)fprintf(stderr, "heard: %s\n", line);
    return line;
}

bool diary_is_quiet(struct diary *diary, pdk_client *client)
{
    pdk_op sync = pdk_op_of(PDK_OP_SYNC, "/");
    OK(pdk_submit(client, &sync, SOON, diary_note_result, diary));
    return strcmp(diary_next(diary), "Ok") == 0;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    proxied = argv[2];
    direct = argv[3];
    const struct scenario *const groups[] = {operation_scenarios, watch_scenarios, fault_scenarios,
                                             thread_scenarios,    login_scenarios, NULL};
    for (size_t i = 0; groups[i]; i++) {
        for (const struct scenario *scenario = groups[i]; scenario->name; scenario++) {
            if (strcmp(scenario->name, argv[1]) == 0) {
                pdk_client *client = connect_with(proxied_options());
                scenario->run(client);
                pdk_close(client);
                pdk_result_free(lent_result);
                return EXIT_SUCCESS;
            }
        }
    }
    fail_at(__FILE__, __LINE__, "there is no such scenario");
}
