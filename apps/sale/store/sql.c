/* The store as SQL, for SQLite, MariaDB and MySQL alike. `product` and `order` may be the user's own tables,
 * so all else is kept in tables named paddock_sale_*. */
#include "store/sql.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NUMBER(value)                                                                                        \
    {                                                                                                        \
        .number = (value)                                                                                    \
    }
#define TEXT(value)                                                                                          \
    {                                                                                                        \
        .text = (value)                                                                                      \
    }
#define VALUES(...) ((const struct sql_value[]){__VA_ARGS__})
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        enum store_status tried = (call);                                                                    \
        if (tried != STORE_OK) {                                                                             \
            return tried;                                                                                    \
        }                                                                                                    \
    } while (0)

#define TWICE(rows) rows ", " rows
#define INSERT_ORDERS "INSERT INTO `order` (id, pid, userid) VALUES "
_Static_assert(SQL_ORDERS_PER_INSERT == 32, "SQL_ADD_ORDERS doubles one row five times");

/* A dump of format 1 has no table of ledgers, so restoring it leaves that table as it was. Its rows then do
 * not count. */
#define IS_FORMAT_1 "((SELECT MAX(version) FROM paddock_sale_format) = 1)"

static const char *const common_text[SQL_STATEMENT_COUNT] = {
    [SQL_READ_FORMAT] = "SELECT MAX(version) FROM paddock_sale_format",
    [SQL_ADD_FORMAT] = "REPLACE INTO paddock_sale_format (version) VALUES (?)",
    [SQL_READ_PRODUCT] = "SELECT stock, SUBSTR(product_name, 1, 255) FROM product WHERE id = ?",
    [SQL_LOCK_PRODUCT] = "SELECT stock FROM product WHERE id = ? FOR UPDATE",
    [SQL_ADD_PRODUCT] = "INSERT INTO product (id, product_name, stock, version) VALUES (?, ?, ?, 0)",
    [SQL_SET_STOCK] = "UPDATE product SET stock = ?, version = COALESCE(version, 0) + 1 WHERE id = ?",
    [SQL_SET_NAME] = "UPDATE product SET product_name = ? WHERE id = ?",
    [SQL_READ_TOKEN] = "SELECT token FROM paddock_sale_token WHERE pid = ?",
    [SQL_LOCK_TOKEN] = "SELECT token FROM paddock_sale_token WHERE pid = ? FOR UPDATE",
    [SQL_RESET_TOKENS] = "DELETE FROM paddock_sale_token",
    [SQL_READ_LEDGER] =
        ("SELECT commits, orders, token FROM paddock_sale_ledger WHERE pid = ? AND NOT " IS_FORMAT_1),
    [SQL_DROP_STALE_LEDGERS] = ("DELETE FROM paddock_sale_ledger WHERE " IS_FORMAT_1),
    [SQL_COUNT_ORDERS] = "SELECT COUNT(*) FROM `order` WHERE pid = ?",
    [SQL_HAS_ORDER] = "SELECT 1 FROM `order` WHERE id = ?",
    [SQL_ADD_ORDER] = (INSERT_ORDERS "(?, ?, ?)"),
    [SQL_ADD_ORDERS] = (INSERT_ORDERS TWICE(TWICE(TWICE(TWICE(TWICE("(?, ?, ?)")))))),
    [SQL_FIND_KEY] = "SELECT order_id FROM paddock_sale_key WHERE pid = ? AND userid = ? AND request_key = ?",
    [SQL_ADD_KEY] = "INSERT INTO paddock_sale_key (pid, userid, request_key, order_id) VALUES (?, ?, ?, ?)",
};

struct table {
    const char *name, *columns, *definition;
    bool exact;
};

static const struct table format_table = {"paddock_sale_format", "version", "version INT PRIMARY KEY", false};

static const struct table tables[] = {
    {"product", "id, product_name, stock, version",
     "id BIGINT PRIMARY KEY, product_name VARCHAR(255) NOT NULL, stock BIGINT NOT NULL, "
     "version BIGINT NOT NULL DEFAULT 0",
     false},
    {"`order`", "id, pid, userid",
     "id CHAR(36) PRIMARY KEY, pid BIGINT NOT NULL, userid VARCHAR(64) NOT NULL", false},
    {"paddock_sale_token", "pid, token", "pid BIGINT PRIMARY KEY, token BIGINT NOT NULL", false},
    {"paddock_sale_ledger", "pid, commits, orders, token",
     "pid BIGINT PRIMARY KEY, commits BIGINT NOT NULL, orders BIGINT NOT NULL, token BIGINT NOT NULL", false},
    {"paddock_sale_key", "pid, userid, request_key, order_id",
     "pid BIGINT NOT NULL, userid VARCHAR(64) NOT NULL, request_key VARCHAR(255) NOT NULL, "
     "order_id CHAR(36) NOT NULL, PRIMARY KEY (pid, userid, request_key)",
     true},
};

static const struct sql_dialect *dialect_of(const struct store *store)
{
    return store->address->driver->dialect;
}

const char *sql_text(const struct store *store, enum sql_statement statement)
{
    const char *own = dialect_of(store)->own_text[statement];
    return own ? own : common_text[statement];
}

static enum store_status query(struct store *store, enum sql_statement statement,
                               const struct sql_value *values, struct sql_row *row)
{
    *row = (struct sql_row){0};
    return dialect_of(store)->run(store, statement, values, row) == STORE_OK ? STORE_OK : STORE_FAILED;
}

static int64_t number_in(const struct sql_row *row, size_t column)
{
    return strtoll(row->columns[column], NULL, 10);
}

static enum store_status query_number(struct store *store, enum sql_statement statement,
                                      const struct sql_value *values, int64_t *number)
{
    struct sql_row row;
    TRY(query(store, statement, values, &row));
    *number = number_in(&row, 0);
    return STORE_OK;
}

static enum store_status change(struct store *store, enum sql_statement statement,
                                const struct sql_value *values)
{
    return dialect_of(store)->run(store, statement, values, NULL);
}

static enum store_status execute(struct store *store, const char *sql)
{
    return dialect_of(store)->execute(store, sql);
}

static enum store_status begin(struct store *store)
{
    return dialect_of(store)->begin(store) == STORE_OK ? STORE_OK : STORE_FAILED;
}

/* Ends a transaction whose statements came to `status`. Only a COMMIT can leave the outcome unknown. */
static enum store_status finish(struct store *store, enum store_status status)
{
    if (status == STORE_OK) {
        status = dialect_of(store)->end(store, true);
        return status == STORE_REJECTED ? STORE_FAILED : status;
    }
    if (status == STORE_FAILED || status == STORE_UNKNOWN ||
        dialect_of(store)->end(store, false) != STORE_OK) {
        return STORE_FAILED;
    }
    return status;
}

/* Looks before it creates, so that a user who may only read and write can start on tables that exist. */
static enum store_status ensure_table(struct store *store, const struct table *table)
{
    char probe[256];
    (void)snprintf(probe, sizeof probe, "SELECT %s FROM %s LIMIT 0", table->columns, table->name);
    if (execute(store, probe) == STORE_OK) {
        return STORE_OK;
    }
    char create[512];
    (void)snprintf(create, sizeof create, "CREATE TABLE IF NOT EXISTS %s (%s) %s", table->name,
                   table->definition,
                   table->exact ? dialect_of(store)->exact_table_options : dialect_of(store)->table_options);
    if (execute(store, create) == STORE_OK && execute(store, probe) == STORE_OK) {
        return STORE_OK;
    }
    struct problem cause = *store->problem;
    problem_set(store->problem, "the sale needs the table %s (%s): %s", table->name, table->columns,
                cause.text);
    return STORE_FAILED;
}

/* The format is written last, so that the next start finishes an upgrade that was cut short. */
static enum store_status prepare(struct store *store, int64_t *format)
{
    TRY(ensure_table(store, &format_table));
    TRY(query_number(store, SQL_READ_FORMAT, NULL, format));
    if (*format > STORE_FORMAT) {
        return STORE_OK;
    }
    for (size_t i = 0; i < ARRAY_COUNT(tables); i++) {
        TRY(ensure_table(store, &tables[i]));
    }
    if (*format == 1) {
        TRY(change(store, SQL_DROP_STALE_LEDGERS, NULL));
    }
    if (*format == 1 && dialect_of(store)->upgrade) {
        TRY(dialect_of(store)->upgrade(store));
    }
    if (*format < STORE_FORMAT) {
        *format = STORE_FORMAT;
        TRY(change(store, SQL_ADD_FORMAT, VALUES(NUMBER(STORE_FORMAT))));
    }
    return dialect_of(store)->check_transactions ? dialect_of(store)->check_transactions(store) : STORE_OK;
}

static enum store_status read_ledger(struct store *store, int64_t id, struct ledger *ledger)
{
    struct sql_row row;
    TRY(query(store, SQL_READ_LEDGER, VALUES(NUMBER(id)), &row));
    *ledger = (struct ledger){number_in(&row, 0), number_in(&row, 1), number_in(&row, 2)};
    return STORE_OK;
}

/* Only with the product's row locked, which guards the ledger too. */
static enum store_status write_ledger(struct store *store, int64_t id, const struct ledger *ledger)
{
    return change(store, SQL_WRITE_LEDGER,
                  VALUES(NUMBER(id), NUMBER(ledger->commits), NUMBER(ledger->orders), NUMBER(ledger->token)));
}

static enum store_status write_product(struct store *store, int64_t id, int64_t stock, const char *name)
{
    struct sql_row row;
    TRY(query(store, SQL_LOCK_PRODUCT, VALUES(NUMBER(id)), &row));
    if (!row.found) {
        return change(store, SQL_ADD_PRODUCT, VALUES(NUMBER(id), TEXT(name ? name : ""), NUMBER(stock)));
    }
    TRY(change(store, SQL_SET_STOCK, VALUES(NUMBER(stock), NUMBER(id))));
    return name ? change(store, SQL_SET_NAME, VALUES(TEXT(name), NUMBER(id))) : STORE_OK;
}

static enum store_status set_stock(struct store *store, const struct restock *restock)
{
    TRY(begin(store));
    enum store_status status = write_product(store, restock->product, restock->stock, restock->name);
    if (status == STORE_OK && restock->ledger) {
        status = write_ledger(store, restock->product, restock->ledger);
    }
    return finish(store, status);
}

static enum store_status read_product(struct store *store, int64_t id, struct product *product)
{
    struct sql_row row;
    TRY(query(store, SQL_READ_PRODUCT, VALUES(NUMBER(id)), &row));
    product->stock = number_in(&row, 0);
    memcpy(product->name, row.columns[1], sizeof product->name);
    return row.found ? STORE_OK : STORE_NO_PRODUCT;
}

static enum store_status count_orders(struct store *store, int64_t id, int64_t *count)
{
    return query_number(store, SQL_COUNT_ORDERS, VALUES(NUMBER(id)), count);
}

static enum store_status find_order(struct store *store, int64_t id, struct purchase *purchase)
{
    struct sql_row row;
    TRY(query(store, SQL_FIND_KEY, VALUES(NUMBER(id), TEXT(purchase->user), TEXT(purchase->key)), &row));
    (void)snprintf(purchase->order_id, sizeof purchase->order_id, "%.*s", ORDER_ID_BYTES, row.columns[0]);
    return STORE_OK;
}

static enum store_status raise_token(struct store *store, int64_t id, int64_t token, int64_t *highest)
{
    TRY(change(store, SQL_RAISE_TOKEN, VALUES(NUMBER(id), NUMBER(token))));
    return query_number(store, SQL_READ_TOKEN, VALUES(NUMBER(id)), highest);
}

static enum store_status reset_tokens(struct store *store)
{
    return change(store, SQL_RESET_TOKENS, NULL);
}

/* The reads lock their rows until the commit, so that nothing checked can change under the sale. */
static enum store_status check_token_and_stock(struct store *store, struct sale *sale)
{
    struct sql_row row;
    if (sale->token != 0) {
        TRY(query(store, SQL_LOCK_TOKEN, VALUES(NUMBER(sale->product)), &row));
        if (number_in(&row, 0) != sale->token) {
            return STORE_FENCED;
        }
    }
    TRY(query(store, SQL_LOCK_PRODUCT, VALUES(NUMBER(sale->product)), &row));
    if (!row.found) {
        return STORE_NO_PRODUCT;
    }
    if (sale->token == 0) {
        return STORE_OK;
    }
    sale->stock = number_in(&row, 0);
    struct ledger ledger;
    TRY(read_ledger(store, sale->product, &ledger));
    return ledger_equals(&ledger, &sale->ledger) ? STORE_OK : STORE_FENCED;
}

static enum store_status find_earlier_order(struct store *store, int64_t id, struct purchase *purchase)
{
    purchase->order_id[0] = '\0';
    if (*purchase->key) {
        return find_order(store, id, purchase);
    }
    if (purchase->in_doubt) {
        struct sql_row row;
        TRY(query(store, SQL_HAS_ORDER, VALUES(TEXT(purchase->new_order_id)), &row));
        if (row.found) {
            memcpy(purchase->order_id, purchase->new_order_id, sizeof purchase->order_id);
        }
    }
    return STORE_OK;
}

/* Orders that wait to share one INSERT, since a round trip costs more than a row. */
struct new_orders {
    struct sql_value values[SQL_ORDERS_PER_INSERT * SQL_ORDER_COLUMNS];
    size_t count;
};

static enum store_status insert_orders(struct store *store, struct new_orders *orders)
{
    size_t count = orders->count;
    orders->count = 0;
    if (count == SQL_ORDERS_PER_INSERT) {
        return change(store, SQL_ADD_ORDERS, orders->values);
    }
    for (size_t i = 0; i < count; i++) {
        TRY(change(store, SQL_ADD_ORDER, &orders->values[i * SQL_ORDER_COLUMNS]));
    }
    return STORE_OK;
}

static enum store_status add_order(struct store *store, int64_t id, struct purchase *purchase,
                                   struct new_orders *orders)
{
    memcpy(purchase->order_id, purchase->new_order_id, sizeof purchase->order_id);
    if (*purchase->key) { /* At once, for the same key may come again in this batch. */
        TRY(change(store, SQL_ADD_KEY,
                   VALUES(NUMBER(id), TEXT(purchase->user), TEXT(purchase->key), TEXT(purchase->order_id))));
    }
    const struct sql_value row[SQL_ORDER_COLUMNS] = {TEXT(purchase->order_id), NUMBER(id),
                                                     TEXT(purchase->user)};
    memcpy(&orders->values[orders->count++ * SQL_ORDER_COLUMNS], row, sizeof row);
    return orders->count == SQL_ORDERS_PER_INSERT ? insert_orders(store, orders) : STORE_OK;
}

static enum store_status write_totals(struct store *store, struct sale *sale, int64_t sold)
{
    TRY(change(store, SQL_SET_STOCK, VALUES(NUMBER(sale->stock), NUMBER(sale->product))));
    if (sale->token == 0) {
        return STORE_OK;
    }
    sale->ledger = (struct ledger){sale->ledger.commits + 1, sale->ledger.orders + sold, sale->token};
    return write_ledger(store, sale->product, &sale->ledger);
}

static enum store_status write_sale(struct store *store, struct sale *sale)
{
    TRY(check_token_and_stock(store, sale));
    int64_t stock_before = sale->stock;
    struct new_orders orders = {0};
    for (size_t i = 0; i < sale->count; i++) {
        struct purchase *purchase = sale->purchases[i];
        TRY(find_earlier_order(store, sale->product, purchase));
        if (!*purchase->order_id && sale->stock > 0 && !sale->sold_out) {
            sale->stock--;
            TRY(add_order(store, sale->product, purchase, &orders));
        }
    }
    TRY(insert_orders(store, &orders));
    if (sale->stock != stock_before && write_totals(store, sale, stock_before - sale->stock) != STORE_OK) {
        return STORE_FAILED; /* Even if it was rejected: no buyer is to blame. */
    }
    return STORE_OK;
}

static enum store_status sell(struct store *store, struct sale *sale)
{
    TRY(begin(store));
    return finish(store, write_sale(store, sale));
}

const struct store_calls sql_calls = {
    prepare, set_stock, read_product, read_ledger, count_orders, find_order, raise_token, reset_tokens, sell,
};
