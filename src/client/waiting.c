#include "client/waiting.h"

#include "base/thread.h"
#include "client/network.h"
#include "client/status.h"
#include "client/task_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct waiting {
    int gate_fd;  /* where the network thread waits: an epoll of the network's descriptor, or of nothing */
    int nudge_fd; /* ends the guest's wait */

    pthread_mutex_t running; /* held while the network runs, and taken before any other mutex */
    int64_t due_ms;          /* as the last run said */
    int64_t thread_due_ms;   /* as the network thread's last run said */
};

static int ms_until(int64_t when_ms)
{
    int64_t left_ms = when_ms - pdk_after_ms(0);
    return (int)MIN(MAX(left_ms, 0), INT_MAX);
}

static int set_gate(const struct client *client, int operation, bool open)
{
    return epoll_ctl(client->waiting->gate_fd, operation, client_network_fd(client->network),
                     &(struct epoll_event){.events = open ? EPOLLIN : 0});
}

pdk_status client_waiting_new(struct client *client)
{
    struct waiting *waiting = client->waiting = malloc(sizeof *waiting);
    if (waiting == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    *waiting = (struct waiting){epoll_create1(EPOLL_CLOEXEC), eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .running = PTHREAD_MUTEX_INITIALIZER};
    if (waiting->gate_fd < 0 || waiting->nudge_fd < 0 || set_gate(client, EPOLL_CTL_ADD, true) != 0) {
        return client_fail(PDK_NO_MEMORY, "start the event loop: %s", strerrordesc_np(errno));
    }
    return PDK_OK;
}

void client_waiting_free(struct waiting *waiting)
{
    (void)close(waiting->gate_fd);
    (void)close(waiting->nudge_fd);
    (void)pthread_mutex_destroy(&waiting->running);
    free(waiting);
}

void client_waiting_serve(struct client *client)
{
    struct waiting *waiting = client->waiting;
    for (;;) {
        (void)pthread_mutex_lock(&waiting->running);
        int64_t due_ms = waiting->due_ms = waiting->thread_due_ms =
            client_network_run(client->network, false);
        (void)pthread_mutex_unlock(&waiting->running);
        if (due_ms == NETWORK_STOPPED) {
            return;
        }
        (void)epoll_wait(waiting->gate_fd, &(struct epoll_event){0}, 1, ms_until(due_ms));
    }
}

/* The guest. */

/* Handshakes and logins stay on the network thread, since a guest's stack may be small. */
static bool suits_a_guest(const struct client *client)
{
    return client->link.phase == LINK_UP && !client->link.read_only && !client->close_by_ms;
}

void client_guest_begin(pdk_client *handle)
{
    struct client *client = handle->client;
    client_lock(client);
    if (client->waiting && !client->has_guest && suits_a_guest(client) &&
        set_gate(client, EPOLL_CTL_MOD, false) == 0) {
        client->has_guest = true;
        client_guest = (struct guest){client, .cancel_state = client_put_off_cancel()};
        /* A handler that blocked while we ran the network would hold up the pings. */
        thread_block_signals(&client_guest.signals);
    }
    client_unlock(client);
}

bool client_is_guest(void)
{
    return client_guest.client != NULL;
}

enum attendance { GUEST_MUST_LEAVE, GUEST_HAS_RUN, GUEST_MAY_SLEEP };

/* With `running`. Runs the network if `has_news`, or if tasks or requests wait. */
static enum attendance attend(struct client *client, bool has_news)
{
    client_lock(client);
    bool suits = suits_a_guest(client);
    bool has_work = has_news || client->queues[CLIENT_NETWORK_THREAD].awake;
    client_unlock(client);
    if (!suits || !has_work) {
        return suits ? GUEST_MAY_SLEEP : GUEST_MUST_LEAVE;
    }
    char error[CLIENT_ERROR_BYTES_MAX]; /* What fails in there is not the caller's failure. */
    (void)snprintf(error, sizeof error, "%s", pdk_error());
    client_guest.is_running = true;
    client->waiting->due_ms = client_network_run(client->network, !has_news);
    client_guest.is_running = false;
    (void)client_fail(PDK_OK, "%s", error);
    return GUEST_HAS_RUN;
}

void client_guest_wait(pdk_deadline deadline)
{
    struct client *client = client_guest.client;
    struct waiting *waiting = client->waiting;
    (void)pthread_mutex_lock(&waiting->running);
    enum attendance attendance = attend(client, false);
    if (attendance == GUEST_MAY_SLEEP) {
        struct pollfd fds[] = {{client_network_fd(client->network), .events = POLLIN},
                               {waiting->nudge_fd, .events = POLLIN}};
        int wait_ms = ms_until(MIN(waiting->due_ms, deadline));
        (void)pthread_mutex_unlock(&waiting->running);
        (void)ppoll(fds, ARRAY_COUNT(fds), &(struct timespec){wait_ms / 1000, wait_ms % 1000 * 1000000L},
                    &client_guest.signals);
        if (fds[1].revents) {
            (void)eventfd_read(fds[1].fd, &(eventfd_t){0});
        }
        (void)pthread_mutex_lock(&waiting->running);
        (void)attend(client, true);
    }
    (void)pthread_mutex_unlock(&waiting->running);
    if (attendance == GUEST_MUST_LEAVE) {
        client_guest_end();
    }
}

void client_guest_nudge(pdk_client *handle)
{
    if (client_guest.client != handle->client) {
        int cancel_state = client_put_off_cancel();
        (void)eventfd_write(handle->client->waiting->nudge_fd, 1);
        client_allow_cancel(cancel_state);
    }
}

void client_guest_end(void)
{
    struct client *client = client_guest.client;
    if (client == NULL) {
        return;
    }
    struct waiting *waiting = client->waiting;
    (void)pthread_mutex_lock(&waiting->running);
    (void)attend(client, false);
    bool oversleeps = waiting->due_ms < waiting->thread_due_ms;
    (void)pthread_mutex_unlock(&waiting->running);
    struct guest was = client_guest;
    client_guest = (struct guest){0};

    client_lock(client);
    client->has_guest = false;
    (void)set_gate(client, EPOLL_CTL_MOD, true);
    struct task_queue *queue = &client->queues[CLIENT_NETWORK_THREAD];
    if (oversleeps || queue->awake || client->released) {
        queue->awake = false;
        client_queue_wake(client, CLIENT_NETWORK_THREAD);
    }
    client_unlock(client);
    (void)pthread_sigmask(SIG_SETMASK, &was.signals, NULL);
    client_allow_cancel(was.cancel_state);
}
