#include "rush/crowd.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STACK_BYTES = 256 * 1024,
    FILES_PER_BUYER = 3, /* its connection, and the pair of sockets by which libcurl can be woken */
    SPARE_FILES = 64,
    PROGRESS_INTERVAL_S = 1,
};

struct crowd {
    const struct settings *settings;
    char *urls[URLS_MAX];
    sem_t gate; /* the buyers wait here until all are ready */
    bool called_off;
    int64_t started_ns;
    atomic_size_t ended, orders;
    atomic_bool reported[ANSWER_KINDS];
};

struct buyer {
    struct crowd *crowd;
    struct attempt *attempts;
    size_t instance;
    CURL *curl;
    pthread_t thread;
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
        problem_set(problem, "an instance's URL must be like http://127.0.0.1:8080: %s",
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

static void attempt_once(struct buyer *buyer, struct attempt *attempt)
{
    struct crowd *crowd = buyer->crowd;
    attempt->sent_ns = monotonic_ns() - crowd->started_ns;
    CURLcode code = curl_easy_perform(buyer->curl);
    attempt->ended_ns = monotonic_ns() - crowd->started_ns;
    long status = 0;
    (void)curl_easy_getinfo(buyer->curl, CURLINFO_RESPONSE_CODE, &status);
    attempt->answer = classify(code, status);
    crowd->orders += attempt->answer == ANSWER_ORDER;
    crowd->ended++;
    if (attempt->answer >= ANSWER_OTHER && !atomic_exchange(&crowd->reported[attempt->answer], true)) {
        if (code == CURLE_OK) {
            report("instance %zu answers with status %ld", buyer->instance + 1, status);
        } else {
            report("instance %zu: %s", buyer->instance + 1, curl_easy_strerror(code));
        }
    }
}

static void *buy(void *arg)
{
    struct buyer *buyer = arg;
    while (sem_wait(&buyer->crowd->gate) != 0) {
    }
    for (int64_t i = 0; !buyer->crowd->called_off && i < buyer->crowd->settings->requests; i++) {
        attempt_once(buyer, &buyer->attempts[i]);
    }
    return NULL;
}

/* Returns how many it could start. */
static size_t start_buyers(struct crowd *crowd, struct buyer *buyers, struct attempt *attempts,
                           struct problem *problem)
{
    const struct settings *settings = crowd->settings;
    pthread_attr_t attributes;
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    size_t count = 0;
    for (; count < (size_t)settings->buyers; count++) {
        struct buyer *buyer = &buyers[count];
        buyer->crowd = crowd;
        buyer->attempts = &attempts[count * (size_t)settings->requests];
        buyer->instance = count % settings->url_count;
        buyer->curl = new_request(crowd->urls[buyer->instance], count + 1, settings->timeout_ms);
        int code = pthread_create(&buyer->thread, &attributes, buy, buyer);
        if (code != 0) {
            curl_easy_cleanup(buyer->curl);
            problem_set(problem, "start buyer %zu: %s", count + 1, strerror(code));
            crowd->called_off = true;
            break;
        }
    }
    (void)pthread_attr_destroy(&attributes);
    return count;
}

static void show_progress(struct crowd *crowd, char end)
{
    (void)fprintf(stderr, "%zu of %" PRId64 " requests, %zu orders%c", (size_t)crowd->ended,
                  crowd->settings->buyers * crowd->settings->requests, (size_t)crowd->orders, end);
}

static void wait_for_buyers(struct crowd *crowd, struct buyer *buyers, size_t count)
{
    char end = isatty(STDERR_FILENO) ? '\r' : '\n';
    struct timespec next;
    (void)clock_gettime(CLOCK_REALTIME, &next);
    next.tv_sec += PROGRESS_INTERVAL_S;
    for (size_t i = 0; i < count; i++) {
        while (pthread_timedjoin_np(buyers[i].thread, NULL, &next) != 0) {
            show_progress(crowd, end);
            next.tv_sec += PROGRESS_INTERVAL_S;
        }
    }
    show_progress(crowd, '\n');
}

static bool run_buyers(struct crowd *crowd, struct attempt *attempts, struct problem *problem)
{
    struct buyer *buyers = must(calloc((size_t)crowd->settings->buyers, sizeof *buyers));
    (void)sem_init(&crowd->gate, 0, 0);
    size_t count = start_buyers(crowd, buyers, attempts, problem);
    crowd->started_ns = monotonic_ns();
    for (size_t i = 0; i < count; i++) {
        (void)sem_post(&crowd->gate);
    }
    wait_for_buyers(crowd, buyers, count);
    for (size_t i = 0; i < count; i++) {
        curl_easy_cleanup(buyers[i].curl);
    }
    (void)sem_destroy(&crowd->gate);
    free(buyers);
    return !crowd->called_off;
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
    struct crowd crowd = {.settings = settings};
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
