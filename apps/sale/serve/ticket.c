#include "serve/ticket.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct outbox {
    pthread_mutex_t mutex;
    struct tickets tickets;
    int event_fd;
};

struct outbox *outbox_new(struct problem *problem)
{
    int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0) {
        problem_set(problem, "eventfd: %s", strerror(errno));
        return NULL;
    }
    struct outbox *outbox = must(malloc(sizeof *outbox));
    *outbox = (struct outbox){PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(outbox->tickets), event_fd};
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    (void)close(outbox->event_fd);
    free(outbox);
}

int outbox_fd(const struct outbox *outbox)
{
    return outbox->event_fd;
}

void outbox_post(struct outbox *outbox, struct tickets *tickets)
{
    if (!TAILQ_EMPTY(tickets)) {
        pthread_mutex_lock(&outbox->mutex);
        TAILQ_CONCAT(&outbox->tickets, tickets, link);
        pthread_mutex_unlock(&outbox->mutex);
        (void)eventfd_write(outbox->event_fd, 1);
    }
}

void outbox_refuse(struct outbox *outbox, struct tickets *tickets, enum outcome outcome, const char *cause)
{
    for (struct ticket *ticket = TAILQ_FIRST(tickets); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        ticket->outcome = ticket->purchase.in_doubt ? OUTCOME_UNKNOWN : outcome;
        problem_set(&ticket->cause, "%s", cause);
    }
    outbox_post(outbox, tickets);
}

void outbox_collect(struct outbox *outbox, struct tickets *tickets)
{
    (void)eventfd_read(outbox->event_fd, &(eventfd_t){0}); /* First, so that a later post is never missed. */
    pthread_mutex_lock(&outbox->mutex);
    TAILQ_CONCAT(tickets, &outbox->tickets, link);
    pthread_mutex_unlock(&outbox->mutex);
}
