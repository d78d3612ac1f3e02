#include "rush/crowd.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    FILES_PER_BUYER = 3, /* its connection, and a pair of sockets that a multi handle opens */
    SPARE_FILES = 64,
    EVENTS_PER_WAIT = 256,
    TICK_MS = 50, /* how often libcurl may look at its timeouts */
    PROGRESS_INTERVAL_MS = 1000,
};

struct crowd {
    const struct settings *settings;
    char *urls[URLS_MAX];
    int epoll_fd;
    struct buyer *buyers;
    int64_t started_ns, total, ended, orders;
    bool reported[ANSWER_KINDS];
};

/* Each has a multi handle of its own, since a shared one searches all connections for every request. */
struct buyer {
    struct crowd *crowd;
    CURLM *multi;
    CURL *request;
    size_t instance;
    struct attempt *attempt, *end; /* the one in progress, and past the last */
    int64_t timer_ns;              /* when libcurl wants to be called */
};

/* A URL without a path stands for the product's orders there. The caller frees the result with curl_free. */
static char *complete_url(const char *given, int64_t product, struct problem *problem)
{
    CURLU *url = must(curl_url());
    char *path = NULL;
    char *complete = NULL;
    CURLUcode code = curl_url_set(url, CURLUPART_URL, given, CURLU_GUESS_SCHEME);
    if (code == CURLUE_OK && curl_url_get(url, CURLUPART_PATH, &path, 0) == CURLUE_OK &&
        strcmp(path, "/") == 0) {
        char *orders = fill_in_id("/products/{id}/orders", product);
        code = curl_url_set(url, CURLUPART_PATH, orders, 0);
        free(orders);
    }
    if (code == CURLUE_OK) {
        code = curl_url_get(url, CURLUPART_URL, &complete, 0);
    }
    if (code != CURLUE_OK) {
        problem_set(problem, "an instance's URL must be like http://127.0.0.1:8090: %s",
                    curl_url_strerror(code));
    }
    curl_free(path);
    curl_url_cleanup(url);
    return complete;
}

static size_t discard(char *bytes, size_t size, size_t count, void *arg)
{
    (void)bytes, (void)arg;
    return size * count;
}

static CURL *new_request(const char *url, size_t user, int64_t timeout_ms)
{
    CURL *curl = must(curl_easy_init());
    char form[32];
    (void)snprintf(form, sizeof form, "userid=%zu", user);
    (void)curl_easy_setopt(curl, CURLOPT_URL, url);
    (void)curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    (void)curl_easy_setopt(curl, CURLOPT_PROXY, "");
    (void)curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, form);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    (void)curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    (void)curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    return curl;
}

static enum answer classify(CURLcode code, long status)
{
    if (code != CURLE_OK) {
        return code == CURLE_OPERATION_TIMEDOUT ? ANSWER_TIMEOUT : ANSWER_NONE;
    }
    switch (status) {
    case 200:
        return ANSWER_ORDER;
    case 409:
        return ANSWER_SOLD_OUT;
    case 502:
        return ANSWER_UNKNOWN;
    case 503:
        return ANSWER_UNAVAILABLE;
    default:
        return ANSWER_OTHER;
    }
}

/* An event carries the buyer's index and the socket. */
static int on_socket(CURL *request, curl_socket_t fd, int wanted, void *arg, void *socket_arg)
{
    (void)request, (void)socket_arg;
    const struct buyer *buyer = arg;
    int epoll_fd = buyer->crowd->epoll_fd;
    struct epoll_event event = {
        .events = (wanted & CURL_POLL_IN ? EPOLLIN : 0U) | (wanted & CURL_POLL_OUT ? EPOLLOUT : 0U),
        .data.u64 = (uint64_t)(buyer - buyer->crowd->buyers) << 32 | (uint32_t)fd,
    };
    if (wanted == CURL_POLL_REMOVE) {
        (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    } else if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        (void)epoll_ctl(epoll_fd, EPOLL_CTL_MOD, fd, &event); /* If this fails too, the request times out. */
    }
    return 0;
}

static int on_timer(CURLM *multi, long timeout_ms, void *arg)
{
    (void)multi;
    ((struct buyer *)arg)->timer_ns = timeout_ms < 0 ? INT64_MAX : monotonic_ns() + timeout_ms * NS_PER_MS;
    return 0;
}

static void record_answer(struct buyer *buyer, CURLcode code)
{
    struct crowd *crowd = buyer->crowd;
    long status = 0;
    (void)curl_easy_getinfo(buyer->request, CURLINFO_RESPONSE_CODE, &status);
    enum answer answer = classify(code, status);
    buyer->attempt->answer = answer;
    buyer->attempt->ended_ns = monotonic_ns() - crowd->started_ns;
    crowd->orders += answer == ANSWER_ORDER;
    crowd->ended++;
    if (answer == ANSWER_OTHER && !crowd->reported[answer]) {
        report("instance %zu answers with status %ld", buyer->instance + 1, status);
    } else if (code != CURLE_OK && !crowd->reported[answer]) {
        report("instance %zu: %s", buyer->instance + 1, curl_easy_strerror(code));
    }
    crowd->reported[answer] = true;
}

static void begin_attempt(struct buyer *buyer)
{
    buyer->attempt->sent_ns = monotonic_ns() - buyer->crowd->started_ns;
    if (curl_multi_add_handle(buyer->multi, buyer->request) != CURLM_OK) {
        out_of_memory();
    }
}

/* Lets libcurl work, and goes on to the buyer's next request whenever one ends. */
static void advance(struct buyer *buyer, curl_socket_t fd, int events)
{
    while (buyer->attempt < buyer->end) {
        int count;
        (void)curl_multi_socket_action(buyer->multi, fd, events, &count);
        const CURLMsg *done = curl_multi_info_read(buyer->multi, &count);
        if (!done) {
            return;
        }
        record_answer(buyer, done->data.result);
        (void)curl_multi_remove_handle(buyer->multi, buyer->request);
        if (++buyer->attempt < buyer->end) {
            begin_attempt(buyer);
        }
        fd = CURL_SOCKET_TIMEOUT;
        events = 0;
    }
}

static void advance_ready(struct crowd *crowd)
{
    struct epoll_event events[EVENTS_PER_WAIT];
    int count = epoll_wait(crowd->epoll_fd, events, EVENTS_PER_WAIT, TICK_MS);
    for (int i = 0; i < count; i++) {
        advance(&crowd->buyers[events[i].data.u64 >> 32], (curl_socket_t)(uint32_t)events[i].data.u64,
                (events[i].events & EPOLLIN ? CURL_CSELECT_IN : 0) |
                    (events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0));
    }
}

static void advance_due(struct crowd *crowd, int64_t now_ns)
{
    for (struct buyer *buyer = crowd->buyers; buyer < crowd->buyers + crowd->settings->buyers; buyer++) {
        if (buyer->timer_ns <= now_ns) {
            advance(buyer, CURL_SOCKET_TIMEOUT, 0);
        }
    }
}

static void show_progress(const struct crowd *crowd)
{
    (void)fprintf(stderr, "%" PRId64 " of %" PRId64 " requests, %" PRId64 " orders%c", crowd->ended,
                  crowd->total, crowd->orders,
                  crowd->ended < crowd->total && isatty(STDERR_FILENO) ? '\r' : '\n');
}

static void run_to_end(struct crowd *crowd)
{
    crowd->started_ns = monotonic_ns();
    for (int64_t i = 0; i < crowd->settings->buyers; i++) {
        begin_attempt(&crowd->buyers[i]);
        advance(&crowd->buyers[i], CURL_SOCKET_TIMEOUT, 0);
    }
    int64_t tick_ns = crowd->started_ns;
    int64_t progress_ns = crowd->started_ns;
    while (crowd->ended < crowd->total) {
        advance_ready(crowd);
        int64_t now_ns = monotonic_ns();
        if (now_ns - tick_ns >= TICK_MS * NS_PER_MS) {
            tick_ns = now_ns;
            advance_due(crowd, now_ns);
        }
        if (now_ns - progress_ns >= PROGRESS_INTERVAL_MS * NS_PER_MS && crowd->ended < crowd->total) {
            progress_ns = now_ns;
            show_progress(crowd);
        }
    }
    show_progress(crowd);
}

static void buyer_open(struct crowd *crowd, size_t index, size_t instance, struct attempt *attempts)
{
    const struct settings *settings = crowd->settings;
    struct buyer *buyer = &crowd->buyers[index];
    buyer->crowd = crowd;
    buyer->instance = instance;
    buyer->attempt = attempts + index * (size_t)settings->requests;
    buyer->end = buyer->attempt + settings->requests;
    buyer->request = new_request(crowd->urls[buyer->instance], index + 1, settings->timeout_ms);
    buyer->multi = must(curl_multi_init());
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_SOCKETDATA, buyer);
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_TIMERDATA, buyer);
}

static bool run_buyers(struct crowd *crowd, struct attempt *attempts, struct problem *problem)
{
    crowd->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (crowd->epoll_fd < 0) {
        return problem_set(problem, "epoll: %s", strerror(errno));
    }
    size_t count = (size_t)crowd->settings->buyers;
    crowd->buyers = must(calloc(count, sizeof *crowd->buyers));
    for (size_t i = 0, instance = 0; i < count; i++) {
        buyer_open(crowd, i, instance, attempts);
        instance = instance + 1 < crowd->settings->url_count ? instance + 1 : 0;
    }
    run_to_end(crowd);
    for (size_t i = 0; i < count; i++) {
        curl_easy_cleanup(crowd->buyers[i].request);
        (void)curl_multi_cleanup(crowd->buyers[i].multi);
    }
    free(crowd->buyers);
    (void)close(crowd->epoll_fd);
    return true;
}

bool crowd_run(const struct settings *settings, struct attempt *attempts, struct problem *problem)
{
    int64_t needed = settings->buyers * FILES_PER_BUYER + SPARE_FILES;
    int64_t allowed = raise_file_limit();
    if (allowed < needed) {
        return problem_set(problem,
                           "%" PRId64 " buyers need %" PRId64 " open files, and `ulimit -Hn` allows %" PRId64,
                           settings->buyers, needed, allowed);
    }
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK) {
        return problem_set(problem, "libcurl: %s", curl_easy_strerror(code));
    }
    struct crowd crowd = {.settings = settings, .total = settings->buyers * settings->requests};
    bool ran = true;
    for (size_t i = 0; ran && i < settings->url_count; i++) {
        crowd.urls[i] = complete_url(settings->urls[i], settings->product, problem);
        ran = crowd.urls[i] != NULL;
    }
    ran = ran && run_buyers(&crowd, attempts, problem);
    for (size_t i = 0; i < settings->url_count; i++) {
        curl_free(crowd.urls[i]);
    }
    curl_global_cleanup();
    return ran;
}
