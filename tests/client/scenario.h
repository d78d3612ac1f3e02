/* Scenarios use libpaddock's public interface on a real server. Each runs in a process of its own, with an
 * empty node as its chroot, and asks the test that started it for faults. */
#pragma once

#include <paddock/paddock.h>

#include <pthread.h>

struct scenario {
    const char *name;
    void (*run)(pdk_client *client);
};

/* Each ends with an empty one. */
extern const struct scenario operation_scenarios[], watch_scenarios[], fault_scenarios[], thread_scenarios[],
    login_scenarios[];

#define CHECK(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
#define GIVES(status, call) CHECK((call) == (status))
#define OK(call) GIVES(PDK_OK, call)
#define SAYS(text) CHECK(strstr(pdk_error(), text) != NULL)
/* A deadline that only a hang reaches. */
#define SOON pdk_after_ms(60000)

_Noreturn void fail_at(const char *file, int line, const char *what);

/* Has the test evaluate a Python expression, and waits for that. */
void ask(const char *expression);

/* The options for another client with the same chroot: through the test's proxy, or past it. */
pdk_options proxied_options(void);
pdk_options direct_options(void);
pdk_client *connect_with(pdk_options options);

void make(pdk_client *client, const char *path, unsigned flags);
void change(pdk_client *client, const char *path);
pdk_status run_op(pdk_client *client, pdk_op op);
/* The result of an op that must succeed. It is lent until the next call. */
const pdk_result *result_of(pdk_client *client, pdk_op op);
void add_watch(pdk_client *client, const char *path, pdk_watch_kind kind, pdk_watcher *watcher);

/* Notes what callbacks hear, as lines such as "changed /a", "suspended" or "NoNode". */
struct diary {
    pthread_mutex_t mutex;
    pthread_cond_t written;
    char **lines;
    size_t count, read;
    pdk_watcher *watcher;
};

struct diary *diary_watch(pdk_client *client);
/* The first state must be `state`, and is already read. */
struct diary *diary_listen(pdk_client *client, const char *state);
/* Frees the watcher too. Every line must have been read. */
void diary_free(struct diary *diary);
void diary_write(struct diary *diary, const char *line);
void diary_note_result(void *diary, const pdk_result *result);
/* Waits for the next line. */
const char *diary_next(struct diary *diary);
/* Waits until the diary has all that the server has sent so far. Returns whether every line has been read. */
bool diary_is_quiet(struct diary *diary, pdk_client *client);

#define HEARS(diary, line) CHECK(strcmp(diary_next(diary), line) == 0)
