#include "serve/desk.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { RETRY_PAUSE_MS = 100, REPORT_INTERVAL_MS = 5000, REPORTS_PER_INTERVAL = 10 };

/* It exists while it has a ticket or a worker. */
struct line {
    int64_t product;
    struct tickets tickets;
    size_t workers;
    bool ready; /* in the desk's list of those that want a worker */
    bool on_sale;
    TAILQ_ENTRY(line) all_link, ready_link;
};

struct desk {
    struct desk_options options;
    pthread_t *threads;
    size_t thread_count;

    pthread_mutex_t mutex; /* for all below, and the lines */
    pthread_cond_t has_work;
    void *by_product; /* a tsearch tree */
    TAILQ_HEAD(, line) all, ready;
    int64_t waiting;
    int64_t next_interval_ns;
    struct problem reported[REPORTS_PER_INTERVAL]; /* in this interval */
    size_t report_count;
    bool closing;
};

static int compare_lines(const void *left, const void *right)
{
    int64_t a = ((const struct line *)left)->product;
    int64_t b = ((const struct line *)right)->product;
    return (a > b) - (a < b);
}

static struct line *line_for(struct desk *desk, int64_t product)
{
    struct line **found = tfind(&(struct line){.product = product}, &desk->by_product, compare_lines);
    if (found) {
        return *found;
    }
    struct line *line = must(calloc(1, sizeof *line));
    line->product = product;
    TAILQ_INIT(&line->tickets);
    TAILQ_INSERT_TAIL(&desk->all, line, all_link);
    (void)must(tsearch(line, &desk->by_product, compare_lines));
    return line;
}

/* After any change to a line: offers it to the workers, withdraws it, or frees it. */
static void line_settle(struct desk *desk, struct line *line)
{
    bool empty = TAILQ_EMPTY(&line->tickets);
    bool ready = !empty && (line->workers == 0 || desk->options.shares_lines);
    if (ready && !line->ready) {
        TAILQ_INSERT_TAIL(&desk->ready, line, ready_link);
        pthread_cond_signal(&desk->has_work);
    } else if (!ready && line->ready) {
        TAILQ_REMOVE(&desk->ready, line, ready_link);
    }
    line->ready = ready;
    if (empty && line->workers == 0) {
        (void)tdelete(line, &desk->by_product, compare_lines);
        TAILQ_REMOVE(&desk->all, line, all_link);
        free(line);
    }
}

static int64_t deadline_ns_of(const struct desk *desk, const struct ticket *ticket)
{
    return ticket->arrived_ns + desk->options.settings->wait_ms * NS_PER_MS;
}

static void line_expire(struct desk *desk, struct line *line, int64_t now_ns)
{
    struct tickets late = TAILQ_HEAD_INITIALIZER(late);
    for (struct ticket *ticket = TAILQ_FIRST(&line->tickets), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (deadline_ns_of(desk, ticket) <= now_ns) {
            ticket_move(&line->tickets, ticket, &late);
            desk->waiting--;
        }
    }
    if (!TAILQ_EMPTY(&late)) {
        struct problem cause;
        problem_set(&cause, "the wait of %" PRId64 " ms ran out", desk->options.settings->wait_ms);
        outbox_refuse(desk->options.outbox, &late, OUTCOME_UNAVAILABLE, cause.text);
    }
}

void desk_expire(struct desk *desk)
{
    int64_t now_ns = monotonic_ns();
    pthread_mutex_lock(&desk->mutex);
    for (struct line *line = TAILQ_FIRST(&desk->all), *next; line; line = next) {
        next = TAILQ_NEXT(line, all_link);
        line_expire(desk, line, now_ns);
        line_settle(desk, line);
    }
    pthread_mutex_unlock(&desk->mutex);
}

void desk_submit(struct desk *desk, struct ticket *ticket)
{
    struct tickets surplus = TAILQ_HEAD_INITIALIZER(surplus);
    pthread_mutex_lock(&desk->mutex);
    ticket->arrived_ns = monotonic_ns();
    if (desk->waiting < desk->options.settings->queue) {
        struct line *line = line_for(desk, ticket->product);
        TAILQ_INSERT_TAIL(&line->tickets, ticket, link);
        desk->waiting++;
        line_settle(desk, line);
    } else {
        TAILQ_INSERT_TAIL(&surplus, ticket, link);
    }
    pthread_mutex_unlock(&desk->mutex);
    outbox_refuse(desk->options.outbox, &surplus, OUTCOME_UNAVAILABLE, "the queue is full");
}

int64_t desk_waiting(struct desk *desk)
{
    pthread_mutex_lock(&desk->mutex);
    int64_t waiting = desk->waiting;
    pthread_mutex_unlock(&desk->mutex);
    return waiting;
}

static bool is_selected(const struct turn *turn, enum selection selection, const struct ticket *ticket)
{
    return selection == SELECT_BATCH ? ticket->lock == turn->lock
                                     : ticket->arrived_ns <= turn->started_ns && !ticket->purchase.in_doubt;
}

size_t turn_take(struct turn *turn, enum selection selection, struct tickets *taken)
{
    struct desk *desk = turn->desk;
    int64_t most = selection == SELECT_BATCH ? desk->options.settings->batch : INT64_MAX;
    int64_t count = 0;
    pthread_mutex_lock(&desk->mutex);
    for (struct ticket *ticket = TAILQ_FIRST(&turn->line->tickets), *next; ticket && count < most;
         ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (is_selected(turn, selection, ticket)) {
            ticket_move(&turn->line->tickets, ticket, taken);
            count++;
        }
    }
    desk->waiting -= count;
    line_settle(desk, turn->line);
    pthread_mutex_unlock(&desk->mutex);
    return (size_t)count;
}

void turn_put_back(struct turn *turn, struct tickets *tickets)
{
    struct desk *desk = turn->desk;
    pthread_mutex_lock(&desk->mutex);
    while (!TAILQ_EMPTY(tickets)) {
        struct ticket *last = TAILQ_LAST(tickets, tickets);
        TAILQ_REMOVE(tickets, last, link);
        TAILQ_INSERT_HEAD(&turn->line->tickets, last, link);
        desk->waiting++;
    }
    line_settle(desk, turn->line);
    pthread_mutex_unlock(&desk->mutex);
}

pdk_deadline turn_deadline(struct turn *turn)
{
    pthread_mutex_lock(&turn->desk->mutex);
    const struct ticket *last = TAILQ_LAST(&turn->line->tickets, tickets);
    int64_t deadline_ns = last ? deadline_ns_of(turn->desk, last) : 0;
    pthread_mutex_unlock(&turn->desk->mutex);
    return deadline_ns / NS_PER_MS;
}

/* Waits for a line that wants a worker. False once the desk closes. */
static bool begin_turn(struct desk *desk, struct store *store, struct turn *turn)
{
    pthread_mutex_lock(&desk->mutex);
    while (TAILQ_EMPTY(&desk->ready) && !desk->closing) {
        pthread_cond_wait(&desk->has_work, &desk->mutex);
    }
    struct line *line = TAILQ_FIRST(&desk->ready);
    if (line) {
        TAILQ_REMOVE(&desk->ready, line, ready_link);
        line->ready = false;
        line->workers++;
        const struct ticket *first = TAILQ_FIRST(&line->tickets);
        *turn = (struct turn){.options = &desk->options,
                              .store = store,
                              .product = line->product,
                              .started_ns = monotonic_ns(),
                              .lock = first->lock,
                              .in_doubt = first->purchase.in_doubt,
                              .on_sale = line->on_sale,
                              .desk = desk,
                              .line = line};
    }
    pthread_mutex_unlock(&desk->mutex);
    return line != NULL;
}

void turn_report(struct turn *turn, const struct problem *problem)
{
    struct desk *desk = turn->desk;
    struct problem line;
    problem_set(&line, "product %" PRId64 ": %s", turn->product, problem->text);
    int64_t now_ns = monotonic_ns();
    pthread_mutex_lock(&desk->mutex);
    if (now_ns >= desk->next_interval_ns) {
        desk->next_interval_ns = now_ns + (int64_t)REPORT_INTERVAL_MS * NS_PER_MS;
        desk->report_count = 0;
    }
    bool due = desk->report_count < REPORTS_PER_INTERVAL;
    for (size_t i = 0; due && i < desk->report_count; i++) {
        due = strcmp(desk->reported[i].text, line.text) != 0;
    }
    if (due) {
        desk->reported[desk->report_count++] = line;
    }
    pthread_mutex_unlock(&desk->mutex);
    if (due) {
        report("%s", line.text);
    }
}

static void end_turn(struct turn *turn, bool served)
{
    struct line *line = turn->line;
    pthread_mutex_lock(&turn->desk->mutex);
    line->on_sale = served && turn->on_sale;
    line->workers--;
    line_settle(turn->desk, line);
    pthread_mutex_unlock(&turn->desk->mutex);
}

static void *work(void *arg)
{
    struct desk *desk = arg;
    struct store *store = store_new(&desk->options.settings->store);
    for (struct turn turn; begin_turn(desk, store, &turn);) {
        struct problem problem;
        bool served = desk->options.serve(&turn, &problem);
        if (!served) {
            turn_report(&turn, &problem);
            sleep_ms(RETRY_PAUSE_MS); /* Longer than between two desk_expire calls, so retries do end. */
        }
        end_turn(&turn, served);
    }
    store_free(store);
    return NULL;
}

struct desk *desk_open(const struct desk_options *options, struct problem *problem)
{
    struct desk *desk = must(malloc(sizeof *desk));
    *desk = (struct desk){.options = *options,
                          .threads = must(calloc(options->workers, sizeof(pthread_t))),
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .has_work = PTHREAD_COND_INITIALIZER,
                          .all = TAILQ_HEAD_INITIALIZER(desk->all),
                          .ready = TAILQ_HEAD_INITIALIZER(desk->ready)};
    for (; desk->thread_count < options->workers; desk->thread_count++) {
        int code = pthread_create(&desk->threads[desk->thread_count], NULL, work, desk);
        if (code != 0) {
            problem_set(problem, "start a worker: %s", strerror(code));
            desk_close(desk);
            return NULL;
        }
    }
    return desk;
}

void desk_close(struct desk *desk)
{
    if (!desk) {
        return;
    }
    pthread_mutex_lock(&desk->mutex);
    desk->closing = true;
    pthread_cond_broadcast(&desk->has_work);
    pthread_mutex_unlock(&desk->mutex);
    for (size_t i = 0; i < desk->thread_count; i++) {
        pthread_join(desk->threads[i], NULL);
    }
    free(desk->threads);
    free(desk);
}
