/* The store in Redis. Its logic is in redis.lua; this file carries arguments there and results back. */
#include "store/driver.h"
#include "store/redis_link.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_STOCK_KEY "product:{id}:stock"

extern const char embedded_redis_lua[];

/* A number as an argument. */
struct digits {
    char text[24];
};

/* One run of the script. */
struct call {
    const char *name;
    int64_t product;
    const char **arguments;
    size_t argument_count;
    size_t result_count;
    redisReply *reply; /* the caller frees it; after STORE_OK, result() reads it */
};

static struct digits digits_of(int64_t number, int width)
{
    struct digits digits;
    (void)snprintf(digits.text, sizeof digits.text, "%0*" PRId64, width, number);
    return digits;
}

static struct digits digits_of_token(int64_t token)
{
    return digits_of(token, 19);
}

/* "COMMITS ORDERS TOKEN" */
struct ledger_text {
    char text[3 * sizeof(struct digits)];
};

static struct ledger_text text_of_ledger(const struct ledger *ledger)
{
    struct ledger_text written;
    (void)snprintf(written.text, sizeof written.text, "%" PRId64 " %" PRId64 " %s", ledger->commits,
                   ledger->orders, digits_of_token(ledger->token).text);
    return written;
}

static struct ledger ledger_of_text(const char *text)
{
    struct ledger ledger;
    char *rest;
    ledger.commits = strtoll(text, &rest, 10);
    ledger.orders = strtoll(rest, &rest, 10);
    ledger.token = strtoll(rest, NULL, 10);
    return ledger;
}

static bool fail(struct store *store, const char *cause)
{
    return problem_set(store->problem, "Redis %s:%d: %s", store->address->host, store->address->port, cause);
}

/* The reply for the caller to free, or NULL for an error. */
static redisReply *command(struct store *store, const char **words, size_t count)
{
    struct problem cause;
    redisReply *reply = redis_link_ask(store->connection, words, count, &cause);
    if (reply && reply->type != REDIS_REPLY_ERROR) {
        return reply;
    }
    fail(store, reply ? reply->str : cause.text);
    freeReplyObject(reply);
    return NULL;
}

static char *joined(const char *prefix, const char *key)
{
    char *text;
    return must(asprintf(&text, "%s%s", prefix, key) < 0 ? NULL : text);
}

static void evaluate(struct store *store, struct call *call, const char *stock_key)
{
    char *orders = joined("paddock-sale:orders:", stock_key);
    char *request_keys = joined("paddock-sale:keys:", stock_key);
    const char *head[] = {"EVAL",
                          embedded_redis_lua,
                          "7",
                          stock_key,
                          orders,
                          request_keys,
                          "paddock-sale:names",
                          "paddock-sale:tokens",
                          "paddock-sale:format",
                          "paddock-sale:ledgers",
                          call->name};
    size_t count = ARRAY_COUNT(head) + call->argument_count;
    const char **words = must(calloc(count, sizeof *words));
    for (size_t i = 0; i < count; i++) {
        words[i] = i < ARRAY_COUNT(head) ? head[i] : call->arguments[i - ARRAY_COUNT(head)];
    }
    call->reply = command(store, words, count);
    free(words);
    free(request_keys);
    free(orders);
}

/* Element `at` of the script's answer, or "" if it has no such string. */
static const char *element(const redisReply *reply, size_t at)
{
    return at < reply->elements && reply->element[at]->str ? reply->element[at]->str : "";
}

static const char *result(const struct call *call, size_t at)
{
    return element(call->reply, at + 1);
}

static enum store_status status_of(struct store *store, const struct call *call, const char *stock_key)
{
    const char *verdict = element(call->reply, 0);
    if (strcmp(verdict, "ok") == 0 && call->reply->elements == call->result_count + 1) {
        return STORE_OK;
    }
    if (strcmp(verdict, "no product") == 0) {
        return STORE_NO_PRODUCT;
    }
    if (strcmp(verdict, "fenced") == 0) {
        return STORE_FENCED;
    }
    if (strcmp(verdict, "not an integer") == 0) {
        problem_set(store->problem, "the Redis key %s does not hold a plain integer", stock_key);
        return STORE_FAILED;
    }
    fail(store, "the answer is not the script's");
    return STORE_UNKNOWN;
}

static enum store_status run(struct store *store, struct call *call)
{
    const char *pattern = store->address->key ? store->address->key : DEFAULT_STOCK_KEY;
    if (!strstr(pattern, "{id}") && call->product != store->address->default_product) {
        return STORE_NO_PRODUCT;
    }
    char *stock_key = fill_in_id(pattern, call->product);
    evaluate(store, call, stock_key);
    enum store_status status = call->reply ? status_of(store, call, stock_key) : STORE_UNKNOWN;
    free(stock_key);
    return status;
}

/* Runs a call whose first result goes to `number` and whose last goes to `text`, where those are not NULL. */
static enum store_status ask(struct store *store, struct call call, int64_t *number, char *text,
                             size_t text_size)
{
    call.result_count = (size_t)(number != NULL) + (size_t)(text != NULL);
    enum store_status status = run(store, &call);
    if (status == STORE_OK && number) {
        *number = strtoll(result(&call, 0), NULL, 10);
    }
    if (status == STORE_OK && text) {
        (void)snprintf(text, text_size, "%s", result(&call, call.result_count - 1));
    }
    freeReplyObject(call.reply);
    return status;
}

static struct call call_of(const char *name, int64_t product, const char **arguments, size_t argument_count)
{
    return (struct call){
        .name = name, .product = product, .arguments = arguments, .argument_count = argument_count};
}

static enum store_status prepare(struct store *store, int64_t *format)
{
    struct digits version = digits_of(STORE_FORMAT, 1);
    const char *arguments[] = {version.text};
    return ask(store, call_of("prepare", store->address->default_product, arguments, 1), format, NULL, 0);
}

static enum store_status set_stock(struct store *store, const struct restock *restock)
{
    struct digits count = digits_of(restock->stock, 1);
    struct ledger_text ledger = restock->ledger ? text_of_ledger(restock->ledger) : (struct ledger_text){""};
    const char *arguments[] = {count.text, ledger.text, restock->name};
    return ask(store, call_of("set_stock", restock->product, arguments, restock->name ? 3 : 2), NULL, NULL,
               0);
}

static enum store_status read_ledger(struct store *store, int64_t id, struct ledger *ledger)
{
    struct ledger_text stored = {""};
    enum store_status status =
        ask(store, call_of("read_ledger", id, NULL, 0), NULL, stored.text, sizeof stored.text);
    *ledger = ledger_of_text(stored.text);
    return status;
}

static enum store_status read_product(struct store *store, int64_t id, struct product *product)
{
    return ask(store, call_of("read_product", id, NULL, 0), &product->stock, product->name,
               sizeof product->name);
}

static enum store_status count_orders(struct store *store, int64_t id, int64_t *count)
{
    return ask(store, call_of("count_orders", id, NULL, 0), count, NULL, 0);
}

static enum store_status find_order(struct store *store, int64_t id, struct purchase *purchase)
{
    const char *arguments[] = {purchase->user, purchase->key};
    return ask(store, call_of("find_order", id, arguments, 2), NULL, purchase->order_id,
               sizeof purchase->order_id);
}

static enum store_status raise_token(struct store *store, int64_t id, int64_t token, int64_t *highest)
{
    struct digits padded = digits_of_token(token);
    const char *arguments[] = {padded.text};
    return ask(store, call_of("raise_token", id, arguments, 1), highest, NULL, 0);
}

static enum store_status reset_tokens(struct store *store)
{
    return ask(store, call_of("reset_tokens", store->address->default_product, NULL, 0), NULL, NULL, 0);
}

static enum store_status sell(struct store *store, struct sale *sale)
{
    struct digits token = digits_of_token(sale->token);
    struct digits trusted_stock = digits_of(sale->stock, 1);
    struct ledger_text ledger = text_of_ledger(&sale->ledger);
    const char **arguments = must(calloc(4 + 3 * sale->count, sizeof *arguments));
    size_t count = 0;
    arguments[count++] = token.text;
    arguments[count++] = trusted_stock.text;
    arguments[count++] = ledger.text;
    arguments[count++] = sale->sold_out ? "sold out" : "";
    for (size_t i = 0; i < sale->count; i++) {
        arguments[count++] = sale->purchases[i]->new_order_id;
        arguments[count++] = sale->purchases[i]->user;
        arguments[count++] = sale->purchases[i]->key;
    }
    struct call call = call_of("sell", sale->product, arguments, count);
    call.result_count = 2 + sale->count;
    enum store_status status = run(store, &call);
    if (status == STORE_OK) {
        sale->stock = strtoll(result(&call, 0), NULL, 10);
        sale->ledger = ledger_of_text(result(&call, 1));
        for (size_t i = 0; i < sale->count; i++) {
            (void)snprintf(sale->purchases[i]->order_id, ORDER_ID_BYTES + 1, "%s", result(&call, 2 + i));
        }
    }
    freeReplyObject(call.reply);
    free(arguments);
    return status;
}

static bool succeeds(struct store *store, const char **words, size_t count)
{
    redisReply *reply = command(store, words, count);
    bool succeeded = reply != NULL;
    freeReplyObject(reply);
    return succeeded;
}

static bool log_in(struct store *store)
{
    const char *user = store->address->user;
    const char *password = store->address->password;
    if (user && password) {
        return succeeds(store, (const char *[]){"AUTH", user, password}, 3);
    }
    /* As with redis-cli, a lone word before the @ is the password. */
    return (!user && !password) || succeeds(store, (const char *[]){"AUTH", user ? user : password}, 2);
}

/* Whether a setting's value starts with `prefix`. After a failure, `*known` is false. */
static bool setting_is(struct store *store, const char *name, const char *prefix, bool *known)
{
    redisReply *reply = *known ? command(store, (const char *[]){"CONFIG", "GET", name}, 3) : NULL;
    *known = reply != NULL;
    bool matches = reply && strncmp(element(reply, 1), prefix, strlen(prefix)) == 0;
    freeReplyObject(reply);
    return matches;
}

/* On every connection, since a server may come back with other settings. */
static bool check_durability(struct store *store)
{
    bool known = true;
    bool logs = setting_is(store, "appendonly", "yes", &known);
    bool syncs = setting_is(store, "appendfsync", "always", &known);
    bool pauses = setting_is(store, "no-appendfsync-on-rewrite", "yes", &known);
    bool evicts = setting_is(store, "maxmemory-policy", "allkeys", &known) &&
                  !setting_is(store, "maxmemory", "0", &known);
    struct problem cause;
    if (!known) {
        cause = *store->problem;
        return problem_set(store->problem,
                           "%s. Without CONFIG GET there is no telling whether it can forget an order. Allow "
                           "that command" DURABILITY_HINT,
                           cause.text);
    }
    if (logs && syncs && !pauses && !evicts) {
        return true;
    }
    problem_set(&cause, "it can forget an order. Set%s%s%s%s in redis.conf" DURABILITY_HINT,
                logs ? "" : " `appendonly yes`", syncs ? "" : " `appendfsync always`",
                pauses ? " `no-appendfsync-on-rewrite no`" : "",
                evicts ? " `maxmemory-policy noeviction`" : "");
    return fail(store, cause.text);
}

static bool open_connection(struct store *store)
{
    const struct store_address *address = store->address;
    struct problem cause;
    store->connection = redis_link_open(address, &cause);
    if (!store->connection) {
        return fail(store, cause.text);
    }
    /* The empty script keeps a missing password or TLS from being taken for a ban on CONFIG. */
    return log_in(store) && succeeds(store, (const char *[]){"EVAL", "", "0"}, 3) &&
           (!address->database || succeeds(store, (const char *[]){"SELECT", address->database}, 2)) &&
           (address->durability || check_durability(store));
}

static void close_connection(void *connection)
{
    redis_link_close(connection);
}

static const struct store_calls calls = {
    prepare, set_stock, read_product, read_ledger, count_orders, find_order, raise_token, reset_tokens, sell,
};

const struct store_driver store_redis = {
    .scheme = "redis:",
    .usage = "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?key=KEY&tls-ca=FILE...]",
    .parameter = "key",
    .port = 6379,
    .open = open_connection,
    .close = close_connection,
    .calls = &calls,
};
