#include "store/sql.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUSY_PAUSE_MS = 10 };

struct connection {
    sqlite3 *db;
    sqlite3_stmt *statements[SQL_STATEMENT_COUNT];
};

static enum store_status status_of(struct store *store, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) {
        return STORE_OK;
    }
    struct connection *connection = store->connection;
    problem_set(store->problem, "SQLite %s: %s", store->address->database, sqlite3_errmsg(connection->db));
    if (code == SQLITE_CONSTRAINT || code == SQLITE_MISMATCH) {
        return STORE_REJECTED;
    }
    return code == SQLITE_IOERR ? STORE_UNKNOWN : STORE_FAILED;
}

static enum store_status execute(struct store *store, const char *sql)
{
    struct connection *connection = store->connection;
    return status_of(store, sqlite3_exec(connection->db, sql, NULL, NULL, NULL));
}

/* It locks the whole file, so plain reads will do. */
static enum store_status begin(struct store *store)
{
    return execute(store, "BEGIN IMMEDIATE");
}

static enum store_status end(struct store *store, bool commit)
{
    struct connection *connection = store->connection;
    if (!commit && sqlite3_get_autocommit(connection->db)) { /* A trigger or a constraint has rolled back. */
        return STORE_OK;
    }
    return execute(store, commit ? "COMMIT" : "ROLLBACK");
}

static int step(sqlite3_stmt *prepared, const struct sql_value *values, struct sql_row *row)
{
    for (int i = 0; i < sqlite3_bind_parameter_count(prepared); i++) {
        int code = values[i].text ? sqlite3_bind_text(prepared, i + 1, values[i].text, -1, SQLITE_STATIC)
                                  : sqlite3_bind_int64(prepared, i + 1, values[i].number);
        if (code != SQLITE_OK) {
            return code;
        }
    }
    int code = sqlite3_step(prepared);
    if (code == SQLITE_ROW && row) {
        row->found = true;
        for (int i = 0; i < sqlite3_column_count(prepared); i++) {
            const unsigned char *text = sqlite3_column_text(prepared, i);
            (void)snprintf(row->columns[i], sizeof row->columns[i], "%s", text ? (const char *)text : "");
        }
    }
    return code;
}

static enum store_status run(struct store *store, enum sql_statement statement,
                             const struct sql_value *values, struct sql_row *row)
{
    struct connection *connection = store->connection;
    sqlite3_stmt **prepared = &connection->statements[statement];
    int code = *prepared ? SQLITE_OK
                         : sqlite3_prepare_v2(connection->db, sql_text(store, statement), -1, prepared, NULL);
    enum store_status status = status_of(store, code == SQLITE_OK ? step(*prepared, values, row) : code);
    (void)sqlite3_reset(*prepared);
    return status;
}

/* With a write-ahead log, readers and the writer do not wait for each other. SQLite does not apply its busy
 * timeout to the switch, in which two instances that start together can collide. */
static int use_write_ahead_log(sqlite3 *db, int64_t timeout_ms)
{
    int64_t deadline_ns = monotonic_ns() + timeout_ms * NS_PER_MS;
    for (;;) {
        int code = sqlite3_exec(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL", NULL, NULL, NULL);
        if (code != SQLITE_BUSY || monotonic_ns() >= deadline_ns) {
            return code;
        }
        sleep_ms(BUSY_PAUSE_MS);
    }
}

static bool open_connection(struct store *store)
{
    struct connection *connection = store->connection = must(calloc(1, sizeof *connection));
    int code = sqlite3_open_v2(store->address->database, &connection->db,
                               SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    if (code != SQLITE_OK) {
        return status_of(store, code) == STORE_OK;
    }
    if (!*sqlite3_db_filename(connection->db, "main")) {
        return problem_set(store->problem,
                           "SQLite needs a file: connections cannot share a database in memory");
    }
    (void)sqlite3_busy_timeout(connection->db, (int)store->address->timeout_ms);
    return status_of(store, use_write_ahead_log(connection->db, store->address->timeout_ms)) == STORE_OK;
}

static void close_connection(void *opened)
{
    struct connection *connection = opened;
    for (size_t i = 0; i < SQL_STATEMENT_COUNT; i++) {
        (void)sqlite3_finalize(connection->statements[i]);
    }
    (void)sqlite3_close(connection->db);
    free(connection);
}

static const struct sql_dialect dialect = {
    .run = run,
    .execute = execute,
    .begin = begin,
    .end = end,
    .table_options = "WITHOUT ROWID",
    .exact_table_options = "WITHOUT ROWID",
    .own_text[SQL_WRITE_LEDGER] =
        "REPLACE INTO paddock_sale_ledger (pid, commits, orders, token) VALUES (?, ?, ?, ?)",
    .own_text[SQL_LOCK_PRODUCT] = "SELECT stock FROM product WHERE id = ?",
    .own_text[SQL_LOCK_TOKEN] = "SELECT token FROM paddock_sale_token WHERE pid = ?",
    .own_text[SQL_RAISE_TOKEN] = ("INSERT INTO paddock_sale_token (pid, token) VALUES (?, ?) "
                                  "ON CONFLICT (pid) DO UPDATE SET token = MAX(token, excluded.token)"),
};

const struct store_driver store_sqlite = {
    .scheme = "sqlite:",
    .usage = "sqlite:FILE",
    .open = open_connection,
    .close = close_connection,
    .calls = &sql_calls,
    .dialect = &dialect,
};
