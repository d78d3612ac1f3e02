#include "store/sql.h"

#include <mysql.h>
#include <mysqld_error.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A sale never pauses inside a transaction, so one that does belongs to a frozen or cut-off instance. */
enum { IDLE_TRANSACTION_S = 2 };

struct connection {
    MYSQL *mysql;
    MYSQL_STMT *statements[SQL_STATEMENT_COUNT];
};

static enum store_status fail(struct store *store, unsigned code, const char *sqlstate, const char *message)
{
    problem_set(store->problem, "MySQL %s:%d: %s", store->address->host, store->address->port, message);
    bool bad_value = strncmp(sqlstate, "22", 2) == 0 || strncmp(sqlstate, "23", 2) == 0 ||
                     code == WARN_DATA_TRUNCATED || code == ER_TRUNCATED_WRONG_VALUE_FOR_FIELD;
    return bad_value ? STORE_REJECTED : STORE_UNKNOWN;
}

static enum store_status fail_connection(struct store *store, MYSQL *mysql)
{
    return fail(store, mysql_errno(mysql), mysql_sqlstate(mysql), mysql_error(mysql));
}

static enum store_status execute(struct store *store, const char *sql)
{
    MYSQL *mysql = ((struct connection *)store->connection)->mysql;
    if (mysql_query(mysql, sql) != 0) {
        return fail_connection(store, mysql);
    }
    mysql_free_result(mysql_store_result(mysql));
    return STORE_OK;
}

static bool send_values(MYSQL_STMT *prepared, const struct sql_value *values)
{
    MYSQL_BIND binds[SQL_ORDERS_PER_INSERT * SQL_ORDER_COLUMNS];
    for (size_t i = 0; i < mysql_stmt_param_count(prepared); i++) {
        const char *text = values[i].text;
        binds[i] = (MYSQL_BIND){.buffer_type = text ? MYSQL_TYPE_STRING : MYSQL_TYPE_LONGLONG,
                                .buffer = text ? (void *)text : (void *)&values[i].number,
                                .buffer_length = text ? strlen(text) : 0};
    }
    return !mysql_stmt_bind_param(prepared, binds) && mysql_stmt_execute(prepared) == 0;
}

static bool receive_row(MYSQL_STMT *prepared, struct sql_row *row)
{
    if (mysql_stmt_field_count(prepared) == 0) {
        return true;
    }
    MYSQL_BIND binds[] = {
        {.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &row->number},
        {.buffer_type = MYSQL_TYPE_STRING, .buffer = row->text, .buffer_length = sizeof row->text - 1},
    };
    if (mysql_stmt_bind_result(prepared, binds) || mysql_stmt_store_result(prepared) != 0) {
        return false;
    }
    int fetched = mysql_stmt_fetch(prepared);
    row->found = fetched == 0 || fetched == MYSQL_DATA_TRUNCATED;
    return (row->found || fetched == MYSQL_NO_DATA) && !mysql_stmt_free_result(prepared);
}

static enum store_status run(struct store *store, enum sql_statement statement,
                             const struct sql_value *values, struct sql_row *row)
{
    struct connection *connection = store->connection;
    MYSQL_STMT *prepared = connection->statements[statement];
    bool ready = prepared != NULL;
    if (!ready) {
        prepared = connection->statements[statement] = must(mysql_stmt_init(connection->mysql));
        const char *sql = sql_text(store, statement);
        ready = mysql_stmt_prepare(prepared, sql, strlen(sql)) == 0;
    }
    if (ready && send_values(prepared, values) && receive_row(prepared, row)) {
        return STORE_OK;
    }
    enum store_status status =
        fail(store, mysql_stmt_errno(prepared), mysql_stmt_sqlstate(prepared), mysql_stmt_error(prepared));
    return ready ? status : STORE_FAILED;
}

static enum store_status check_transactions(struct store *store)
{
    static const char sql[] =
        "SELECT table_name, engine FROM information_schema.tables JOIN information_schema.engines USING "
        "(engine) "
        "WHERE table_schema = DATABASE() AND transactions <> 'YES' "
        "AND (table_name IN ('product', 'order') OR table_name LIKE 'paddock\\_sale\\_%')";
    MYSQL *mysql = ((struct connection *)store->connection)->mysql;
    MYSQL_RES *result = mysql_query(mysql, sql) == 0 ? mysql_store_result(mysql) : NULL;
    if (!result) {
        return fail_connection(store, mysql);
    }
    MYSQL_ROW row = mysql_fetch_row(result);
    if (row) {
        problem_set(store->problem,
                    "the table %s is %s, which has no transactions: ALTER TABLE `%s` ENGINE=InnoDB", row[0],
                    row[1], row[0]);
    }
    mysql_free_result(result);
    return row ? STORE_FAILED : STORE_OK;
}

/* The server gives up on a row lock before we give up on the server. MariaDB also ends a transaction whose
 * client has gone silent, so a frozen instance does not keep the product's row. Strict mode refuses a value
 * that would otherwise be cut to fit. */
static bool set_up_session(struct store *store, unsigned timeout_s)
{
    char sql[512];
    (void)snprintf(
        sql, sizeof sql,
        "SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', "
        "innodb_lock_wait_timeout = %u, lock_wait_timeout = %u /*M! , idle_transaction_timeout = %d */",
        timeout_s, timeout_s, IDLE_TRANSACTION_S);
    return execute(store, sql) == STORE_OK;
}

static bool open_connection(struct store *store)
{
    const struct store_address *address = store->address;
    if (!address->database) {
        return problem_set(store->problem, "the store URL names no database: write %s",
                           address->driver->usage);
    }
    struct connection *connection = store->connection = must(calloc(1, sizeof *connection));
    MYSQL *mysql = connection->mysql = must(mysql_init(NULL));
    unsigned timeout_s = (unsigned)((address->timeout_ms + 999) / 1000);
    unsigned silence_s = timeout_s + 1;
    /* Left to itself, the library takes "localhost" to mean its own default socket, whatever the port. */
    unsigned protocol = address->parameter ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    (void)mysql_options(mysql, MYSQL_OPT_PROTOCOL, &protocol);
    (void)mysql_options(mysql, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_s);
    (void)mysql_options(mysql, MYSQL_OPT_READ_TIMEOUT, &silence_s);
    (void)mysql_options(mysql, MYSQL_OPT_WRITE_TIMEOUT, &silence_s);
    (void)mysql_options(mysql, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    (void)mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (!mysql_real_connect(mysql, address->parameter ? "localhost" : address->host, address->user,
                            address->password, address->database, (unsigned)address->port, address->parameter,
                            0)) {
        (void)fail_connection(store, mysql);
        return false;
    }
    return set_up_session(store, timeout_s);
}

static void close_connection(void *opened)
{
    struct connection *connection = opened;
    mysql_close(connection->mysql); /* First, so that closing the statements sends nothing. */
    for (size_t i = 0; i < SQL_STATEMENT_COUNT; i++) {
        if (connection->statements[i]) {
            (void)mysql_stmt_close(connection->statements[i]);
        }
    }
    free(connection);
}

static const struct sql_dialect dialect = {
    .run = run,
    .execute = execute,
    .check_transactions = check_transactions,
    .begin = "START TRANSACTION",
    .table_options = "ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_bin", /* Keys may differ only in case. */
    .own_text[SQL_RAISE_TOKEN] = ("INSERT INTO paddock_sale_token (pid, token) VALUES (?, ?) "
                                  "ON DUPLICATE KEY UPDATE token = GREATEST(token, VALUES(token))"),
};

const struct store_driver store_mysql = {
    .scheme = "mysql:",
    .usage = "mysql://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE[?socket=FILE]",
    .parameter = "socket=",
    .port = 3306,
    .open = open_connection,
    .close = close_connection,
    .calls = &sql_calls,
    .dialect = &dialect,
};
