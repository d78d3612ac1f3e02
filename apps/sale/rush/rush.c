/* A rush: read the books, let the buyers loose, read the books again, and compare them with the answers. */
#include "commands.h"
#include "rush/crowd.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { BOOK_READS_MAX = 20 };

static const struct {
    const char *key, *label;
} answer_names[ANSWER_KINDS] = {
    [ANSWER_ORDER] = {"orders", "orders (200)"},
    [ANSWER_SOLD_OUT] = {"sold_out", "sold out (409)"},
    [ANSWER_UNAVAILABLE] = {"unavailable", "unavailable (503)"},
    [ANSWER_UNKNOWN] = {"unknown", "unknown (502)"},
    [ANSWER_OTHER] = {"other", "other statuses"},
    [ANSWER_TIMEOUT] = {"timeouts", "timeouts"},
    [ANSWER_NONE] = {"unanswered", "failed connections"},
};

struct books {
    int64_t stock, orders;
};

struct summary {
    int64_t answers[ANSWER_KINDS];
    double seconds, orders_per_second, requests_per_second;
    double median_ms, p99_ms, max_ms;
    bool sold_after_refusal; /* a request that was sent after a 409 had come back got an order */
    int64_t stock_at_start, stock_left, orders_stored;
};

/* An order that a buyer gave up on may still land, so the stock must match before and after the count. */
static bool read_books(struct store *store, int64_t id, struct books *books, struct problem *problem)
{
    for (int i = 0; i < BOOK_READS_MAX; i++) {
        struct product before;
        struct product after;
        if (store_read_product(store, id, &before, problem) != STORE_OK ||
            store_count_orders(store, id, &books->orders, problem) != STORE_OK ||
            store_read_product(store, id, &after, problem) != STORE_OK) {
            return false;
        }
        books->stock = after.stock;
        if (before.stock == after.stock) {
            return true;
        }
    }
    return problem_set(problem, "no audit is possible while someone else buys product %" PRId64, id);
}

static double latency_ms(const struct attempt *attempt)
{
    return (double)(attempt->ended_ns - attempt->sent_ns) / (double)NS_PER_MS;
}

static int compare_latency(const void *left, const void *right)
{
    return (latency_ms(left) > latency_ms(right)) - (latency_ms(left) < latency_ms(right));
}

static double per_second(int64_t count, int64_t ns)
{
    return ns > 0 ? (double)count * 1e9 / (double)ns : 0;
}

/* Sorts `attempts`. */
static struct summary summarize(struct attempt *attempts, size_t count)
{
    struct summary summary = {0};
    int64_t end_ns = 0;
    int64_t last_order_ns = 0;
    int64_t last_order_sent_ns = 0;
    int64_t first_refusal_ns = INT64_MAX;
    for (const struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        summary.answers[attempt->answer]++;
        end_ns = MAX(end_ns, attempt->ended_ns);
        if (attempt->answer == ANSWER_ORDER) {
            last_order_ns = MAX(last_order_ns, attempt->ended_ns);
            last_order_sent_ns = MAX(last_order_sent_ns, attempt->sent_ns);
        } else if (attempt->answer == ANSWER_SOLD_OUT) {
            first_refusal_ns = MIN(first_refusal_ns, attempt->ended_ns);
        }
    }
    summary.sold_after_refusal = last_order_sent_ns > first_refusal_ns;
    summary.seconds = (double)end_ns / 1e9;
    summary.orders_per_second = per_second(summary.answers[ANSWER_ORDER], last_order_ns);
    summary.requests_per_second = per_second((int64_t)count, end_ns);
    qsort(attempts, count, sizeof *attempts, compare_latency);
    summary.median_ms = latency_ms(&attempts[count / 2]);
    summary.p99_ms = latency_ms(&attempts[count * 99 / 100]);
    summary.max_ms = latency_ms(&attempts[count - 1]);
    return summary;
}

static bool audit(const struct summary *summary, struct problem *fault)
{
    const int64_t *answers = summary->answers;
    int64_t surplus = summary->orders_stored + summary->stock_left - summary->stock_at_start;
    int64_t untold = summary->orders_stored - answers[ANSWER_ORDER];
    int64_t in_doubt =
        answers[ANSWER_UNKNOWN] + answers[ANSWER_OTHER] + answers[ANSWER_TIMEOUT] + answers[ANSWER_NONE];
    if (surplus != 0) {
        return problem_set(
            fault, surplus > 0 ? "oversold by %" PRId64 : "%" PRId64 " left the stock without an order",
            imaxabs(surplus));
    }
    if (untold < 0) {
        return problem_set(fault, "%" PRId64 " confirmed orders are not in the store", -untold);
    }
    if (untold > in_doubt) {
        return problem_set(fault, "%" PRId64 " stored orders belong to no confirmed or unanswered request",
                           untold - in_doubt);
    }
    if (summary->sold_after_refusal || (answers[ANSWER_SOLD_OUT] > 0 && summary->stock_left > 0)) {
        return problem_set(fault, "a buyer was refused as sold out while stock remained");
    }
    return answers[ANSWER_ORDER] + answers[ANSWER_SOLD_OUT] > 0 || problem_set(fault, "no buyer was served");
}

static void print_text(const struct summary *summary, const char *fault)
{
    for (size_t i = 0; i < ANSWER_KINDS; i++) {
        (void)printf("%-20s%" PRId64 "\n", answer_names[i].label, summary->answers[i]);
    }
    (void)printf("%-20s%.0f orders/s, %.0f requests/s over %.2f s\n", "rate", summary->orders_per_second,
                 summary->requests_per_second, summary->seconds);
    (void)printf("%-20smedian %.1f ms, 99%% %.1f ms, longest %.1f ms\n", "latency", summary->median_ms,
                 summary->p99_ms, summary->max_ms);
    (void)printf("%-20s%" PRId64 " orders + %" PRId64 " left = %" PRId64
                 "; the stock at the start was %" PRId64 ": %s%s\n",
                 "audit", summary->orders_stored, summary->stock_left,
                 summary->orders_stored + summary->stock_left, summary->stock_at_start,
                 fault ? "FAILED, " : "", fault ? fault : "the books balance");
}

static void print_json(const struct summary *summary, const char *fault)
{
    json_t *object = must(json_object());
    for (size_t i = 0; i < ANSWER_KINDS; i++) {
        (void)json_object_set_new(object, answer_names[i].key, json_integer(summary->answers[i]));
    }
    (void)json_object_update_new(
        object, json_pack("{sf sf sf s{sf sf sf} s{sI sI sI ss?}}", "seconds", summary->seconds,
                          "orders_per_second", summary->orders_per_second, "requests_per_second",
                          summary->requests_per_second, "latency_ms", "median", summary->median_ms, "p99",
                          summary->p99_ms, "max", summary->max_ms, "audit", "stock_at_start",
                          (json_int_t)summary->stock_at_start, "orders", (json_int_t)summary->orders_stored,
                          "stock_left", (json_int_t)summary->stock_left, "fault", fault));
    (void)json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    (void)putchar('\n');
    json_decref(object);
}

bool rush(const struct settings *settings, struct store *store, struct problem *problem)
{
    size_t count = (size_t)(settings->buyers * settings->requests);
    struct attempt *attempts = must(calloc(count, sizeof *attempts));
    struct books before;
    struct books after;
    bool passed = read_books(store, settings->product, &before, problem) &&
                  crowd_run(settings, attempts, problem) &&
                  read_books(store, settings->product, &after, problem);
    if (passed) {
        struct summary summary = summarize(attempts, count);
        summary.stock_at_start = before.stock;
        summary.stock_left = after.stock;
        summary.orders_stored = after.orders - before.orders;
        passed = audit(&summary, problem);
        (settings->json ? print_json : print_text)(&summary, passed ? NULL : problem->text);
    }
    free(attempts);
    return passed;
}
