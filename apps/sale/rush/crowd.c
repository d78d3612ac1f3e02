#include "rush/crowd.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

enum {
    FILES_PER_BUYER = 3, /* its connection, and a pair of sockets that a multi handle opens */
    SPARE_FILES = 64,
    PROGRESS_INTERVAL_MS = 1000,
};

struct crowd {
    const struct settings *settings;
    char *urls[URLS_MAX];
    uv_loop_t loop;
    uv_timer_t progress;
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
    uv_timer_t timer;              /* for when libcurl wants to be called */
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

static void record_answer(struct buyer *buyer, CURLcode code)
{
    struct crowd *crowd = buyer->crowd;
    long status = 0;
    (void)curl_easy_getinfo(buyer->request, CURLINFO_RESPONSE_CODE, &status);
    enum answer answer = classify(code, status);
    buyer->attempt->answer = answer;
    buyer->attempt->ended_ns = monotonic_ns() - crowd->started_ns;
    crowd->orders += answer == ANSWER_ORDER;
    if (++crowd->ended == crowd->total) {
        uv_stop(&crowd->loop);
    }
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

/* After an error, reading or writing tells libcurl the cause. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
    uv_os_fd_t fd = CURL_SOCKET_BAD;
    (void)uv_fileno((uv_handle_t *)poll, &fd);
    advance(poll->data, fd,
            (status < 0 || (events & UV_READABLE) ? CURL_CSELECT_IN : 0) |
                (status < 0 || (events & UV_WRITABLE) ? CURL_CSELECT_OUT : 0));
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static int on_socket(CURL *request, curl_socket_t fd, int wanted, void *arg, void *socket_arg)
{
    (void)request;
    struct buyer *buyer = arg;
    uv_poll_t *poll = socket_arg;
    if (wanted == CURL_POLL_REMOVE) {
        if (poll) {
            uv_close((uv_handle_t *)poll, free_handle);
        }
        return 0;
    }
    if (!poll) {
        poll = must(malloc(sizeof *poll));
        if (uv_poll_init_socket(&buyer->crowd->loop, poll, fd) != 0) {
            free(poll);
            return 0; /* The request times out. */
        }
        poll->data = buyer;
        (void)curl_multi_assign(buyer->multi, fd, poll);
    }
    (void)uv_poll_start(
        poll, (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0),
        on_ready);
    return 0;
}

static void on_due(uv_timer_t *timer)
{
    advance(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

/* Never 0 ms, with which libuv may run timers again before it looks at any socket. */
static int on_timer(CURLM *multi, long timeout_ms, void *arg)
{
    (void)multi;
    uv_timer_t *timer = &((struct buyer *)arg)->timer;
    (void)(timeout_ms < 0 ? uv_timer_stop(timer)
                          : uv_timer_start(timer, on_due, (uint64_t)timeout_ms + 1, 0));
    return 0;
}

static void show_progress(uv_timer_t *timer)
{
    const struct crowd *crowd = timer->data;
    (void)fprintf(stderr, "%" PRId64 " of %" PRId64 " requests, %" PRId64 " orders%c", crowd->ended,
                  crowd->total, crowd->orders,
                  crowd->ended < crowd->total && isatty(STDERR_FILENO) ? '\r' : '\n');
}

static void run_to_end(struct crowd *crowd)
{
    (void)uv_timer_init(&crowd->loop, &crowd->progress);
    crowd->progress.data = crowd;
    uv_update_time(&crowd->loop);
    (void)uv_timer_start(&crowd->progress, show_progress, PROGRESS_INTERVAL_MS, PROGRESS_INTERVAL_MS);
    crowd->started_ns = monotonic_ns();
    for (int64_t i = 0; i < crowd->settings->buyers; i++) {
        begin_attempt(&crowd->buyers[i]);
        advance(&crowd->buyers[i], CURL_SOCKET_TIMEOUT, 0);
    }
    (void)uv_run(&crowd->loop, UV_RUN_DEFAULT);
    show_progress(&crowd->progress);
    uv_close((uv_handle_t *)&crowd->progress, NULL);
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
    (void)uv_timer_init(&crowd->loop, &buyer->timer);
    buyer->timer.data = buyer;
    buyer->multi = must(curl_multi_init());
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_SOCKETDATA, buyer);
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    (void)curl_multi_setopt(buyer->multi, CURLMOPT_TIMERDATA, buyer);
}

static bool run_buyers(struct crowd *crowd, struct attempt *attempts, struct problem *problem)
{
    int code = uv_loop_init(&crowd->loop);
    if (code != 0) {
        return problem_set(problem, "libuv: %s", uv_strerror(code));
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
        uv_close((uv_handle_t *)&crowd->buyers[i].timer, NULL);
    }
    (void)uv_run(&crowd->loop, UV_RUN_DEFAULT);
    (void)uv_loop_close(&crowd->loop);
    free(crowd->buyers);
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
