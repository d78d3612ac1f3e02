/* What an operator runs after a store has gone back in time. */
#include "commands.h"
#include "ensemble.h"
#include "mark.h"

#include <inttypes.h>
#include <stdio.h>

struct recovery {
    const struct settings *settings;
    struct store *store;
    pdk_client *client;
    int64_t zxid;
};

static pdk_deadline deadline_of(const struct recovery *recovery)
{
    return pdk_after_ms(recovery->settings->connect_timeout_ms);
}

/* Runs `command` on a server that has caught up, so that no mark is read stale. */
static bool run(bool (*command)(const struct recovery *, struct problem *), const struct settings *settings,
                struct store *store, struct problem *problem)
{
    struct recovery recovery = {settings, store, ensemble_connect(settings, problem), 0};
    bool done = recovery.client &&
                ensemble_read_zxid(recovery.client, deadline_of(&recovery), &recovery.zxid, problem) &&
                command(&recovery, problem);
    pdk_close(recovery.client);
    return done;
}

static bool read_both(const struct recovery *recovery, int64_t product, struct mark *mark,
                      struct ledger *ledger, struct problem *problem)
{
    return mark_read(recovery->client, product, deadline_of(recovery), mark, problem) &&
           store_read_ledger(recovery->store, product, ledger, problem) == STORE_OK;
}

static bool check_product(const struct recovery *recovery, int64_t product, size_t *stopped,
                          struct problem *problem)
{
    struct mark mark;
    struct ledger ledger;
    if (!read_both(recovery, product, &mark, &ledger, problem)) {
        return false;
    }
    bool covered = mark_is_covered(&mark, &ledger, problem);
    (void)printf("product %" PRId64 ": %s\n", product,
                 covered ? "the store has every confirmed order" : problem->text);
    *stopped += !covered;
    return true;
}

static bool check_products(const struct recovery *recovery, struct problem *problem)
{
    pdk_result *products;
    pdk_status status = pdk_children(recovery->client, ENSEMBLE_ROOT, NULL, deadline_of(recovery), &products);
    if (status == PDK_NO_NODE) {
        (void)puts("the ensemble has no mark of any product");
        return true;
    }
    bool checked = status == PDK_OK || problem_set(problem, "%s", pdk_error());
    size_t stopped = 0;
    for (size_t i = 0; checked && i < products->name_count; i++) {
        int64_t product;
        checked = !parse_number(products->names[i], 0, INT64_MAX, &product) ||
                  check_product(recovery, product, &stopped, problem);
    }
    pdk_result_free(products);
    return checked && (stopped == 0 || problem_set(problem, "stopped products: %zu", stopped));
}

/* The new ledger is ahead of the mark, so sellers take it, and would stop if the old store came back. */
static bool resume_product(const struct recovery *recovery, struct problem *problem)
{
    const struct settings *settings = recovery->settings;
    struct mark mark;
    struct ledger ledger;
    if (!read_both(recovery, settings->product, &mark, &ledger, problem)) {
        return false;
    }
    if (mark_is_covered(&mark, &ledger, problem)) {
        return problem_set(problem, "product %" PRId64 " is not stopped, so its stock was left as it is",
                           settings->product);
    }
    ledger = (struct ledger){mark.ledger.commits + 1, ledger.orders, recovery->zxid};
    struct restock restock = {settings->product, settings->count, .ledger = &ledger};
    if (store_set_stock(recovery->store, &restock, problem) != STORE_OK ||
        !mark_advance(recovery->client, &mark, &ledger, deadline_of(recovery), problem)) {
        return false;
    }
    (void)printf("product %" PRId64 " is on sale again, with a stock of %" PRId64 "\n", settings->product,
                 settings->count);
    return true;
}

bool check(const struct settings *settings, struct store *store, struct problem *problem)
{
    return run(check_products, settings, store, problem);
}

bool resume(const struct settings *settings, struct store *store, struct problem *problem)
{
    return run(resume_product, settings, store, problem);
}
