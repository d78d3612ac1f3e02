/* The instance. One thread does all the HTTP and never blocks: a request that needs the store is suspended
 * and sent to a desk as a ticket. Look-ups have a desk of their own, so they never wait behind a lock. */
#include "commands.h"
#include "ensemble.h"
#include "serve/listener.h"
#include "serve/reply.h"
#include "serve/seller.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    SALES_WORKERS = 16, /* products that can be sold at once */
    LOOK_UP_WORKERS = 2,
    EXPIRE_INTERVAL_MS = 25,
    IDLE_TIMEOUT_S = 120,
    CONNECTION_BYTES = 16 * 1024, /* which bounds the headers */
    LINGER_MS = 2000,             /* at shutdown, for clients that are slow to send or read */
    SPARE_CONNECTIONS = 10000,    /* beyond the queue: idle ones, and those to be told that it is full */
    SPARE_FILES = 128,            /* for the store, the ensemble and the loop */
};

struct service {
    const struct settings *settings;
    pdk_client *client; /* NULL with --lock none */
    struct outbox *outbox;
    struct desk *sales, *look_ups;
    struct MHD_Daemon *daemon;
    struct metrics metrics;
    int signal_fd;
    size_t requests, tickets; /* those that are open, and those among them that are at a desk */
    int64_t connections, connections_max;
    bool run_again;
    int64_t next_expiry_ns, last_answer_ns;
    bool stopping;
};

static void refuse(struct request *request, const char *cause)
{
    request->ticket.outcome = OUTCOME_UNAVAILABLE;
    problem_set(&request->ticket.cause, "%s", cause);
}

/* The desk that the request must go to, or NULL if it can be answered as it is. */
static struct desk *desk_for(struct service *service, struct request *request, const char *method,
                             const char *path)
{
    if (!request_parse(request, method, path, service->settings)) {
        request->ticket.outcome = OUTCOME_BAD_INPUT;
    } else if (service->stopping) {
        refuse(request, "this instance is shutting down");
    } else if (request->action == ACTION_HEALTH && service->client &&
               !ensemble_is_connected(service->client)) {
        refuse(request, "there is no connection to the ensemble");
    } else if (request->action == ACTION_HEALTH || request->action == ACTION_LOOK_UP) {
        return service->look_ups;
    } else if (request->action == ACTION_BUY) {
        return service->sales;
    }
    return NULL;
}

static enum MHD_Result answer(struct service *service, const struct request *request)
{
    struct metrics *metrics = &service->metrics;
    if (request->action == ACTION_BUY) {
        metrics_count_purchase(metrics, request->ticket.outcome,
                               request->submitted ? monotonic_ns() - request->ticket.arrived_ns : 0);
    } else if (request->action == ACTION_METRICS) {
        metrics->waiting = desk_waiting(service->sales);
        metrics->connections = service->connections;
        metrics->connected = service->client && ensemble_is_connected(service->client);
    }
    /* At the limit, a connection that stayed open would keep out a buyer who waits to be accepted. */
    return reply_send(request, metrics,
                      service->stopping || service->connections >= service->connections_max);
}

static void take_body(struct request *request, const char *bytes, size_t length)
{
    if (request->body_bytes + length <= BODY_BYTES_MAX) {
        memcpy(request->body + request->body_bytes, bytes, length);
    }
    request->body_bytes += length;
}

static struct request *request_new(struct service *service, struct MHD_Connection *connection)
{
    struct request *request = must(calloc(1, sizeof *request));
    request->connection = connection;
    service->requests++;
    const char *announced =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    int64_t length;
    if (announced && parse_number(announced, BODY_BYTES_MAX + 1, INT64_MAX, &length)) {
        request->body_bytes = (size_t)length; /* It is refused without waiting for the body. */
    }
    return request;
}

/* Called for the headers, for each piece of the body, at its end, and again once the ticket is back. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes, size_t *length,
                                  void **state)
{
    (void)version;
    struct service *service = arg;
    struct request *request = *state;
    if (!request) {
        request = *state = request_new(service, connection);
        if (request->body_bytes == 0) {
            return MHD_YES;
        }
    } else if (*length > 0) {
        take_body(request, bytes, *length);
        *length = 0;
        return MHD_YES;
    }
    struct desk *desk = request->submitted ? NULL : desk_for(service, request, method, path);
    if (!desk) {
        return answer(service, request);
    }
    request->submitted = true;
    service->tickets++;
    MHD_suspend_connection(connection);
    desk_submit(desk, &request->ticket);
    return MHD_YES;
}

/* Never called while the connection is suspended, so no worker has the ticket. */
static void on_completed(void *arg, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    (void)connection, (void)code;
    struct service *service = arg;
    if (*state) {
        service->requests--;
        free(*state);
    }
}

/* At its limit the library stops accepting, and starts again only in the run after a connection has gone. */
static void on_connection(void *arg, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)connection, (void)state;
    struct service *service = arg;
    bool closed = event == MHD_CONNECTION_NOTIFY_CLOSED;
    service->connections += closed ? -1 : 1;
    service->run_again |= closed;
}

static void resume_answered(struct service *service)
{
    struct tickets answered = TAILQ_HEAD_INITIALIZER(answered);
    outbox_collect(service->outbox, &answered);
    for (struct ticket *ticket = TAILQ_FIRST(&answered); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        MHD_resume_connection(((struct request *)ticket)->connection);
        service->tickets--;
    }
    service->last_answer_ns = monotonic_ns();
}

static void begin_stopping(struct service *service)
{
    service->stopping = true;
    service->last_answer_ns = monotonic_ns();
    (void)close(MHD_quiesce_daemon(service->daemon));
}

static int poll_timeout_ms(struct service *service)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms = IDLE_TIMEOUT_S * 1000;
    (void)MHD_get_timeout(service->daemon, &timeout_ms);
    return (int)MIN(timeout_ms, service->requests > 0 ? EXPIRE_INTERVAL_MS : IDLE_TIMEOUT_S * 1000);
}

static void run_once(struct service *service)
{
    struct pollfd fds[] = {
        {.fd = service->stopping ? -1 : service->signal_fd, .events = POLLIN},
        {.fd = outbox_fd(service->outbox), .events = POLLIN},
        {.fd = MHD_get_daemon_info(service->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, .events = POLLIN},
    };
    (void)poll(fds, ARRAY_COUNT(fds), service->run_again ? 0 : poll_timeout_ms(service));
    service->run_again = false;
    if (fds[0].revents) {
        begin_stopping(service);
    }
    if (fds[1].revents) {
        resume_answered(service);
    }
    (void)MHD_run(service->daemon);
    int64_t now_ns = monotonic_ns();
    if (now_ns >= service->next_expiry_ns) {
        service->next_expiry_ns = now_ns + EXPIRE_INTERVAL_MS * NS_PER_MS;
        desk_expire(service->sales);
        desk_expire(service->look_ups);
    }
}

static bool is_finished(const struct service *service)
{
    return service->stopping && service->tickets == 0 &&
           (service->requests == 0 || monotonic_ns() - service->last_answer_ns > LINGER_MS * NS_PER_MS);
}

static bool serve_http(struct service *service, struct problem *problem)
{
    struct listener listener;
    if (!listener_open(&listener, service->settings->listen, problem)) {
        return false;
    }
    int64_t files = raise_file_limit();
    service->connections_max =
        MIN(service->settings->queue + SPARE_CONNECTIONS, MAX(files - SPARE_FILES, files / 2));
    /* clang-format off */
    service->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME,
                                       0, NULL, NULL, on_request, service,
                                       MHD_OPTION_LISTEN_SOCKET, listener.fd,
                                       MHD_OPTION_CONNECTION_LIMIT, (unsigned)service->connections_max,
                                       MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S,
                                       MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
                                       MHD_OPTION_NOTIFY_COMPLETED, on_completed, service,
                                       MHD_OPTION_NOTIFY_CONNECTION, on_connection, service,
                                       MHD_OPTION_END);
    /* clang-format on */
    if (!service->daemon) {
        return problem_set(problem, "start the HTTP server: %s", strerror(errno));
    }
    (void)printf("serving on %s\n", listener.url);
    (void)fflush(stdout);
    while (!is_finished(service)) {
        run_once(service);
    }
    MHD_stop_daemon(service->daemon);
    return true;
}

static bool serve_with_desks(struct service *service, struct problem *problem)
{
    struct desk_options options = {.serve = seller_look_up,
                                   .workers = LOOK_UP_WORKERS,
                                   .settings = service->settings,
                                   .client = service->client,
                                   .outbox = service->outbox};
    service->look_ups = desk_open(&options, problem);
    options.serve = seller_sell;
    options.workers = SALES_WORKERS;
    options.shares_lines = service->settings->lock == LOCK_NONE; /* A line would itself be a lock. */
    service->sales = desk_open(&options, problem);
    bool served = service->look_ups && service->sales && serve_http(service, problem);
    desk_close(service->sales);
    desk_close(service->look_ups);
    return served;
}

/* Before the workers start, so that they inherit the mask. */
static bool catch_signals(struct service *service, struct problem *problem)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    (void)pthread_sigmask(SIG_BLOCK, &signals, NULL);
    service->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return service->signal_fd >= 0 || problem_set(problem, "signalfd: %s", strerror(errno));
}

bool serve(const struct settings *settings, struct store *store, struct problem *problem)
{
    (void)store; /* Each worker has a connection of its own. */
    struct service service = {.settings = settings};
    if (settings->lock != LOCK_NONE) {
        service.client = ensemble_connect(settings, problem);
        if (!service.client) {
            return false;
        }
    }
    bool served = false;
    service.outbox = outbox_new(problem);
    if (service.outbox) {
        if (catch_signals(&service, problem)) {
            served = serve_with_desks(&service, problem);
            (void)close(service.signal_fd);
        }
        outbox_free(service.outbox);
    }
    pdk_close(service.client);
    return served;
}
