/* Keeps a connection open around the driver's calls. */
#include "store/driver.h"

#include <inttypes.h>
#include <stdlib.h>

static void disconnect(struct store *store)
{
    if (store->connection) {
        store->address->driver->close(store->connection);
        store->connection = NULL;
    }
}

static bool begin_call(struct store *store, struct problem *problem)
{
    store->problem = problem;
    return store->connection || store->address->driver->open(store);
}

/* After a failure the connection may be in mid-transaction or owe an answer, so it is never used again. */
static enum store_status end_call(struct store *store, enum store_status status)
{
    if (status == STORE_FAILED || status == STORE_UNKNOWN) {
        disconnect(store);
    }
    return status;
}

#define CALL(name, ...)                                                                                      \
    end_call(store,                                                                                          \
             begin_call(store, problem) ? store->address->driver->calls->name(__VA_ARGS__) : STORE_FAILED)

struct store *store_new(const struct store_address *address)
{
    struct store *store = must(calloc(1, sizeof *store));
    store->address = address;
    return store;
}

void store_free(struct store *store)
{
    disconnect(store);
    free(store);
}

enum store_status store_prepare(struct store *store, struct problem *problem)
{
    int64_t format = 0;
    enum store_status status = CALL(prepare, store, &format);
    if (status == STORE_OK && format != STORE_FORMAT) {
        problem_set(problem,
                    "the store has paddock-sale's format %" PRId64 ", and this release reads up to %d",
                    format, STORE_FORMAT);
        return STORE_FAILED;
    }
    return status;
}

enum store_status store_set_stock(struct store *store, const struct restock *restock, struct problem *problem)
{
    enum store_status status = CALL(set_stock, store, restock);
    if (status == STORE_NO_PRODUCT) {
        problem_set(problem, "a Redis key without {id} is the stock of one product only");
    }
    return status;
}

enum store_status store_read_product(struct store *store, int64_t id, struct product *product,
                                     struct problem *problem)
{
    bool was_open = store->connection != NULL;
    enum store_status status = CALL(read_product, store, id, product);
    if (was_open && !store->connection) { /* Perhaps the server only hung up on an idle connection. */
        status = CALL(read_product, store, id, product);
    }
    if (status == STORE_NO_PRODUCT) {
        problem_set(problem, "there is no product %" PRId64, id);
    }
    return status;
}

enum store_status store_read_ledger(struct store *store, int64_t id, struct ledger *ledger,
                                    struct problem *problem)
{
    *ledger = (struct ledger){0};
    enum store_status status = CALL(read_ledger, store, id, ledger);
    return status == STORE_NO_PRODUCT ? STORE_OK : status;
}

enum store_status store_count_orders(struct store *store, int64_t id, int64_t *count, struct problem *problem)
{
    return CALL(count_orders, store, id, count);
}

enum store_status store_find_order(struct store *store, int64_t id, struct purchase *purchase,
                                   struct problem *problem)
{
    return CALL(find_order, store, id, purchase);
}

enum store_status store_raise_token(struct store *store, int64_t id, int64_t token, int64_t *highest,
                                    struct problem *problem)
{
    return CALL(raise_token, store, id, token, highest);
}

enum store_status store_reset_tokens(struct store *store, struct problem *problem)
{
    return CALL(reset_tokens, store);
}

enum store_status store_sell(struct store *store, struct sale *sale, struct problem *problem)
{
    return CALL(sell, store, sale);
}
