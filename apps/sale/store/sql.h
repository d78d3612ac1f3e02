/* What the store logic in sql.c needs of a database. */
#pragma once

#include "store/driver.h"

enum { SQL_ORDERS_PER_INSERT = 32, SQL_ORDER_COLUMNS = 3, SQL_ROW_COLUMNS_MAX = 3 };

/* Statements are numbered so that a connection prepares each only once. */
enum sql_statement {
    SQL_READ_FORMAT,
    SQL_ADD_FORMAT,
    SQL_READ_PRODUCT,
    SQL_LOCK_PRODUCT,
    SQL_ADD_PRODUCT,
    SQL_SET_STOCK,
    SQL_SET_NAME,
    SQL_READ_TOKEN,
    SQL_LOCK_TOKEN,
    SQL_RAISE_TOKEN,
    SQL_RESET_TOKENS,
    SQL_READ_LEDGER,
    SQL_WRITE_LEDGER,
    SQL_DROP_STALE_LEDGERS,
    SQL_COUNT_ORDERS,
    SQL_HAS_ORDER,
    SQL_ADD_ORDER,
    SQL_ADD_ORDERS,
    SQL_FIND_KEY,
    SQL_ADD_KEY,
    SQL_STATEMENT_COUNT
};

/* A number, unless `text` is set. */
struct sql_value {
    const char *text;
    int64_t number;
};

/* Every query gives one row at most, as texts. NULL reads as "". */
struct sql_row {
    bool found;
    char columns[SQL_ROW_COLUMNS_MAX][NAME_BYTES_MAX + 1];
};

/* `run` and `execute` give STORE_REJECTED for a value that a table refuses, STORE_UNKNOWN if the statement
 * may have taken effect, and otherwise STORE_FAILED. */
struct sql_dialect {
    /* There is a value for each placeholder. `row` comes zeroed, and is NULL for a write. */
    enum store_status (*run)(struct store *store, enum sql_statement statement,
                             const struct sql_value *values, struct sql_row *row);
    /* For fixed text, which holds no value from outside. */
    enum store_status (*execute)(struct store *store, const char *sql);
    /* Starts a transaction that writes, and ends it. */
    enum store_status (*begin)(struct store *store);
    enum store_status (*end)(struct store *store, bool commit);
    /* Changes the tables of format 1. It may run twice. NULL where they need no change. */
    enum store_status (*upgrade)(struct store *store);
    /* Fails if a table cannot roll back. NULL where all can. */
    enum store_status (*check_transactions)(struct store *store);
    const char *table_options;                 /* ends a CREATE TABLE */
    const char *exact_table_options;           /* the same, where texts are equal only if their bytes are */
    const char *own_text[SQL_STATEMENT_COUNT]; /* where it differs from the common text */
};

const char *sql_text(const struct store *store, enum sql_statement statement);

extern const struct store_calls sql_calls;
