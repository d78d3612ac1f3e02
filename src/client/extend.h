/* What recipes need of the client beyond its public interface.
 *
 * Urgent callbacks run on the network thread, one at a time and in wire order. They save a hand-off, and run
 * even while the callback thread is busy or is itself waiting for them. They must not block: they may take a
 * lock that nobody holds across a blocking call, signal, submit, post, set timers and free urgent watchers.
 * None runs inside a call to the library, but for a guest's. */
#pragma once

#include "base/list.h"
#include "base/slice.h"

#include <paddock/client.h>
#include <pthread.h>

/* For `paddock backup` alone: version, data -> data. */
#define CLIENT_OP_BACKUP ((pdk_op_kind)0x50444b01)
/* For the shell's `locks`: an `exists` with a question after it, as wire/facts.h has it. path, data -> stat,
 * data. A server that knows no such questions passes over it, and then the result's data is empty. */
#define CLIENT_OP_INSPECT ((pdk_op_kind)0x50444b02)
/* For the shell: a manage_request, as wire/manage.h has it. path, data -> data, which is the manage_reply, or
 * empty from a server that has none. */
#define CLIENT_OP_MANAGE ((pdk_op_kind)0x50444b13)
/* For the shell, as parts of a multi. The first: path, and the czxid as config_version. The second: path, and
 * the next sequence number as version. */
#define CLIENT_OP_CHECK_CZXID ((pdk_op_kind)0x50444b10)
#define CLIENT_OP_RAISE_COUNTER ((pdk_op_kind)0x50444b14)

/* For pdk_op.flags. */
enum {
    /* On a create, or a multi that starts with one: missing ancestors are made as containers, and later calls
     * may overtake it. */
    CLIENT_RECIPE = 1 << 29,
    /* The path starts with CLIENT_CLAIMS, and is outside any chroot or namespace. */
    CLIENT_ABSOLUTE = 1 << 30
};

#define CLIENT_CLAIMS "/zookeeper/claim-"

/* pdk_stat and struct wire_stat have the same fields. */
#define STAT_AS(type, stat)                                                                                  \
    ((type){.czxid = (stat).czxid,                                                                           \
            .mzxid = (stat).mzxid,                                                                           \
            .pzxid = (stat).pzxid,                                                                           \
            .ctime_ms = (stat).ctime_ms,                                                                     \
            .mtime_ms = (stat).mtime_ms,                                                                     \
            .version = (stat).version,                                                                       \
            .cversion = (stat).cversion,                                                                     \
            .aversion = (stat).aversion,                                                                     \
            .ephemeral_owner = (stat).ephemeral_owner,                                                       \
            .data_length = (stat).data_length,                                                               \
            .child_count = (stat).child_count})

struct login;

/* As pdk_open, with `login` in place of the options' SASL fields. It takes that over, even if it fails.
 * `manages` is as in a wire_handshake. */
pdk_status client_open_as(const pdk_options *options, struct login *login, bool manages, pdk_client **client);

/* The chroot and namespaces of a handle, lent while that lasts. */
struct slice client_prefix(const pdk_client *client);

/* Two thirds of the timeout after the last answered request was sent, which is at least half the server's
 * grace before pdk_session_alive_until. It is 0 where that is. */
pdk_deadline client_sure_until(pdk_client *client, int64_t session_id);

/* Whether a node that is made without an ACL inherits one, since the client's options give none. */
bool client_inherits(const pdk_client *handle);
/* Whether such a node, under a parent with this ACL, gets an exact copy. */
bool client_inherits_unchanged(pdk_client *handle, const pdk_acl *acl, size_t count);

/* Takes a part out of a blocking multi's result. */
void client_result_drop_part(pdk_result *result, size_t index);

/* Sets this thread's pdk_error() and returns `status`. The arguments may include pdk_error() itself. */
pdk_status client_fail(pdk_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* Checks a struct that starts with its size as the caller was compiled, against `known_bytes`, ours. A longer
 * one passes if it leaves the fields that we do not know at zero. `given` may be NULL. */
pdk_status client_check_size(const void *given, size_t known_bytes, const char *type);

/* The error starts with `what` and the path, which may be NULL, and says what is wrong with it. */
pdk_status client_check_path(const char *what, const char *path);

/* As pdk_listener_new and pdk_submit, with an urgent callback. */
pdk_status client_urgent_listener_new(pdk_client *client, pdk_event_cb callback, void *arg,
                                      pdk_watcher **watcher);
pdk_status client_urgent_submit(pdk_client *client, const pdk_op *op, pdk_deadline deadline,
                                pdk_result_cb callback, void *arg);

/* Put these around whatever may be a cancellation point. A thread that ended there would take a mutex with
 * it, or leave the network thread pointing into its stack. */
static inline int client_put_off_cancel(void)
{
    int before;
    (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

static inline void client_allow_cancel(int before)
{
    (void)pthread_setcancelstate(before, NULL);
}

/* pthread_cond_wait with a deadline, and no cancellation point. False once the deadline has passed. */
static inline bool client_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, pdk_deadline deadline)
{
    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};
    int cancel_state = client_put_off_cancel();
    int rc = pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
    client_allow_cancel(cancel_state);
    return rc == 0;
}

enum client_thread { CLIENT_NETWORK_THREAD, CLIENT_CALLBACK_THREAD };

struct client_task {
    struct list_link link; /* zero at first */
    void (*run)(struct client_task *task);
};

/* Runs the task soon, after all that is already due on that thread; if it is still waiting there, does
 * nothing. It cannot fail, and works after a shutdown too: pdk_close waits until both threads have nothing
 * left to do. `run` may free the task or post it again. */
void client_post(pdk_client *client, enum client_thread thread, struct client_task *task);
bool client_is_on(pdk_client *client, enum client_thread thread);

/* A thread that is about to send a request and block may be the network thread's guest, if the link is up and
 * there is no other; see waiting.h. Urgent callbacks and tasks then run on it, inside client_guest_wait and
 * client_guest_end, where it must hold no recipe's mutex. It must not block in any other way meanwhile. */
void client_guest_begin(pdk_client *handle);
bool client_is_guest(void);
/* Returns after any news, a nudge, the deadline, or for no reason. It may be a guest no longer. */
void client_guest_wait(pdk_deadline deadline);
/* From any thread. */
void client_guest_nudge(pdk_client *handle);
/* Does nothing on a thread that is no guest. */
void client_guest_end(void);
