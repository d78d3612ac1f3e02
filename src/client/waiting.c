#include "client/waiting.h"

#include "base/thread.h"
#include "client/network.h"
#include "client/status.h"
#include "client/task_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct waiting {
    int gate_fd; /* where the network thread waits: an epoll of the network's descriptor, or of nothing */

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
    *waiting = (struct waiting){epoll_create1(EPOLL_CLOEXEC), .running = PTHREAD_MUTEX_INITIALIZER};
    client->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (waiting->gate_fd < 0 || client->nudge_fd < 0 || set_gate(client, EPOLL_CTL_ADD, true) != 0) {
        return client_fail(PDK_NO_MEMORY, "start the event loop: %s", strerrordesc_np(errno));
    }
    return PDK_OK;
}

void client_waiting_free(struct client *client)
{
    (void)close(client->waiting->gate_fd);
    (void)close(client->nudge_fd);
    (void)pthread_mutex_destroy(&client->waiting->running);
    free(client->waiting);
}

void client_waiting_serve(struct client *client)
{
    struct waiting *waiting = client->waiting;
    for (;;) {
        (void)pthread_mutex_lock(&waiting->running);
        int64_t due_ms = waiting->due_ms = waiting->thread_due_ms =
            client_network_run(client->network, NETWORK_POLL_ALL);
        client_lock(client);
        if (client->has_guest) { /* Its socket may be gone, or more may be due. */
            client_guest_nudge(&client->root);
        }
        client_unlock(client);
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

/* With `running`. Runs the network if there may be input, or if tasks or requests wait. */
static enum attendance attend(struct client *client, enum network_input input)
{
    struct waiting *waiting = client->waiting;
    input = waiting->due_ms <= pdk_after_ms(0) ? NETWORK_POLL_ALL : input;
    client_lock(client);
    bool suits = suits_a_guest(client);
    bool has_work = input != NETWORK_NO_INPUT || client->queues[CLIENT_NETWORK_THREAD].awake;
    client_unlock(client);
    if (!suits || !has_work) {
        return suits ? GUEST_MAY_SLEEP : GUEST_MUST_LEAVE;
    }
    char error[CLIENT_ERROR_BYTES_MAX]; /* What fails in there is not the caller's failure. */
    size_t error_bytes = strlen(pdk_error()) + 1;
    memcpy(error, pdk_error(), error_bytes);
    client_guest.is_running = true;
    waiting->due_ms = client_network_run(client->network, input);
    client_guest.is_running = false;
    memcpy(client_error_text(), error, error_bytes);
    return GUEST_HAS_RUN;
}

static bool thread_oversleeps(const struct waiting *waiting)
{
    return waiting->due_ms < waiting->thread_due_ms;
}

/* Lets go of `running` meanwhile. Returns whether the link has news. */
static bool sleep_as_guest(struct client *client, pdk_deadline deadline)
{
    struct waiting *waiting = client->waiting;
    struct pollfd fds[] = {{client_network_link_fd(client->network), .events = POLLIN},
                           {client->nudge_fd, .events = POLLIN}};
    pdk_deadline until = thread_oversleeps(waiting) ? MIN(waiting->due_ms, deadline) : deadline;
    int wait_ms = ms_until(until);
    struct timespec wait = {wait_ms / 1000, wait_ms % 1000 * 1000000L};
    (void)pthread_mutex_unlock(&waiting->running);
    (void)ppoll(fds, ARRAY_COUNT(fds), until == PDK_FOREVER ? NULL : &wait, &client_guest.signals);
    if (fds[1].revents) {
        (void)eventfd_read(fds[1].fd, &(eventfd_t){0});
    }
    (void)pthread_mutex_lock(&waiting->running);
    return fds[0].revents != 0;
}

void client_guest_wait(pdk_deadline deadline)
{
    struct client *client = client_guest.client;
    (void)pthread_mutex_lock(&client->waiting->running);
    enum attendance attendance = attend(client, NETWORK_NO_INPUT);
    if (attendance == GUEST_MAY_SLEEP) {
        attendance =
            attend(client, sleep_as_guest(client, deadline) ? NETWORK_READ_SOCKET : NETWORK_NO_INPUT);
    }
    (void)pthread_mutex_unlock(&client->waiting->running);
    if (attendance == GUEST_MUST_LEAVE) {
        client_guest_end();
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
    (void)attend(client, NETWORK_NO_INPUT);
    bool oversleeps = thread_oversleeps(waiting);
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
