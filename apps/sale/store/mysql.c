/* MariaDB and MySQL, both through MariaDB's client library. */
#include "store/sql.h"

#include <errmsg.h>
#include <mysql.h>
#include <mysqld_error.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    UPGRADE_TIMEOUT_MS = 3600 * 1000,
    MYSQL_CHECK_VIOLATED = 3819, /* MySQL's own number; MariaDB's has the SQLSTATE 23000 */
};

struct connection {
    MYSQL *mysql;
    MYSQL_STMT *statements[SQL_STATEMENT_COUNT];
};

/* True if a table, a constraint or a trigger refused a value. A trigger's SIGNAL may pick any SQLSTATE and
 * number, so a class counts unless the servers use it for faults of their own. */
static bool is_rejection(unsigned code, const char *sqlstate)
{
    static const char own_classes[] = "00 08 0A 0K 0Z 20 21 24 25 28 2F 35 3D 40 42 70 HY XA";
    const char class[] = {sqlstate[0], sqlstate[1], '\0'};
    return !strstr(own_classes, class) || code == ER_SIGNAL_EXCEPTION || code == MYSQL_CHECK_VIOLATED ||
           code == ER_TRUNCATED_WRONG_VALUE_FOR_FIELD || code == ER_NO_PARTITION_FOR_GIVEN_VALUE;
}

static enum store_status fail(struct store *store, unsigned code, const char *sqlstate, const char *message)
{
    problem_set(store->problem, "MySQL %s:%d: %s", store->address->host, store->address->port, message);
    return is_rejection(code, sqlstate) ? STORE_REJECTED : STORE_UNKNOWN;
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

/* A sale never pauses inside a transaction, so one that does belongs to a frozen or cut-off instance. The
 * server then hangs up, which frees the product's row. */
static enum store_status begin(struct store *store)
{
    enum store_status status = execute(store, "SET SESSION wait_timeout = 2");
    return status == STORE_OK ? execute(store, "START TRANSACTION") : status;
}

static enum store_status end(struct store *store, bool commit)
{
    enum store_status status = execute(store, commit ? "COMMIT" : "ROLLBACK");
    if (status == STORE_OK) { /* If this fails, so does the next call, which then reconnects. */
        (void)mysql_query(((struct connection *)store->connection)->mysql,
                          "SET SESSION wait_timeout = DEFAULT");
    }
    return status;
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
    MYSQL_BIND binds[SQL_ROW_COLUMNS_MAX];
    for (size_t i = 0; i < SQL_ROW_COLUMNS_MAX; i++) {
        binds[i] = (MYSQL_BIND){.buffer_type = MYSQL_TYPE_STRING,
                                .buffer = row->columns[i],
                                .buffer_length = sizeof row->columns[i] - 1};
    }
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
    if (ready && send_values(prepared, values) && (!row || receive_row(prepared, row))) {
        return STORE_OK;
    }
    enum store_status status =
        fail(store, mysql_stmt_errno(prepared), mysql_stmt_sqlstate(prepared), mysql_stmt_error(prepared));
    if (ready && mysql_stmt_errno(prepared) == CR_MALFORMED_PACKET) {
        return STORE_REJECTED; /* The library says so when a SIGNAL has one of its own numbers, such as 5001.
                                */
    }
    return ready ? status : STORE_FAILED;
}

/* Runs a query that gives a row, of one column, if something is amiss. */
static enum store_status find_fault(struct store *store, const char *sql)
{
    MYSQL *mysql = ((struct connection *)store->connection)->mysql;
    MYSQL_RES *result = mysql_query(mysql, sql) == 0 ? mysql_store_result(mysql) : NULL;
    if (!result) {
        return fail_connection(store, mysql);
    }
    MYSQL_ROW row = mysql_fetch_row(result);
    if (row) {
        (void)fail(store, 0, "HY000", row[0]);
    }
    mysql_free_result(result);
    return row ? STORE_FAILED : STORE_OK;
}

static enum store_status check_transactions(struct store *store)
{
    return find_fault(store,
                      "SELECT CONCAT('the table ', table_name, ' has no transactions: ALTER TABLE `', "
                      "table_name, '` ENGINE=InnoDB') "
                      "FROM information_schema.tables JOIN information_schema.engines USING (engine) "
                      "WHERE table_schema = DATABASE() AND transactions <> 'YES' "
                      "AND (table_name IN ('product', 'order') OR table_name LIKE 'paddock\\_sale\\_%')");
}

/* With a binary log, recovery from a crash rolls back a transaction that did not reach that log. */
static enum store_status check_durability(struct store *store)
{
    return find_fault(
        store, "SELECT CONCAT('it can forget an order in a crash. Set ', remedy, '" DURABILITY_HINT "') "
               "FROM (SELECT CONCAT_WS(' and ', "
               "IF(@@innodb_flush_log_at_trx_commit IN (0, 2), 'innodb_flush_log_at_trx_commit = 1', NULL), "
               "IF(@@log_bin AND @@sync_binlog <> 1, 'sync_binlog = 1', NULL)) AS remedy) AS settings "
               "WHERE remedy <> ''");
}

/* The server gives up on a row lock before we give up on the server. Strict mode refuses a value that would
 * otherwise be cut to fit. */
static bool set_up_session(struct store *store, unsigned timeout_s)
{
    char sql[512];
    (void)snprintf(sql, sizeof sql,
                   "SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', "
                   "innodb_lock_wait_timeout = %u, lock_wait_timeout = %u",
                   timeout_s, timeout_s);
    return execute(store, sql) == STORE_OK;
}

/* From version 3.4, a connector that is given no authorities also accepts a certificate that none has signed.
 * So it is given the system's, as OpenSSL would find them. */
static void trust_system(MYSQL *mysql)
{
    const char *file = getenv(X509_get_default_cert_file_env());
    const char *folder = getenv(X509_get_default_cert_dir_env());
    file = file ? file : X509_get_default_cert_file();
    if (access(file, R_OK) == 0) {
        (void)mysql_options(mysql, MYSQL_OPT_SSL_CA, file);
    }
    (void)mysql_options(mysql, MYSQL_OPT_SSL_CAPATH, folder ? folder : X509_get_default_cert_dir());
}

/* As the mysql command does, it takes the TLS that a server offers. Only a URL that asks for TLS insists on
 * it and checks the certificate, since the servers make their own, which no authority has signed. */
static void choose_tls(MYSQL *mysql, const struct store_address *address)
{
    bool required = address->tls_mode == TLS_REQUIRED;
    if (address->tls_mode == TLS_OFF || (address->socket && !required)) {
        return;
    }
    (void)mysql_ssl_set(mysql, address->tls_key ? address->tls_key : address->tls_cert, address->tls_cert,
                        address->tls_ca, NULL, NULL);
    if (required && address->tls_ca == NULL) {
        trust_system(mysql);
    }
    (void)mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &(my_bool){(my_bool)required});
}

static bool open_connection(struct store *store)
{
    const struct store_address *address = store->address;
    if (!address->database) {
        problem_set(store->problem, "the store URL names no database: write %s", address->driver->usage);
        return false;
    }
    struct connection *connection = store->connection = must(calloc(1, sizeof *connection));
    MYSQL *mysql = connection->mysql = must(mysql_init(NULL));
    unsigned timeout_s = (unsigned)((address->timeout_ms + 999) / 1000);
    unsigned silence_s = timeout_s + 1;
    /* Left to itself, the library takes "localhost" to mean its own default socket, whatever the port. */
    unsigned protocol = address->socket ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    (void)mysql_options(mysql, MYSQL_OPT_PROTOCOL, &protocol);
    (void)mysql_options(mysql, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_s);
    (void)mysql_options(mysql, MYSQL_OPT_READ_TIMEOUT, &silence_s);
    (void)mysql_options(mysql, MYSQL_OPT_WRITE_TIMEOUT, &silence_s);
    (void)mysql_options(mysql, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    (void)mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    choose_tls(mysql, address);
    if (!mysql_real_connect(mysql, address->socket ? "localhost" : address->host, address->user,
                            address->password, address->database, (unsigned)address->port, address->socket,
                            0)) {
        (void)fail_connection(store, mysql);
        return false;
    }
    return set_up_session(store, timeout_s) && (address->durability || check_durability(store) == STORE_OK);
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

/* Format 1 compared users as text, which ignores spaces at the end. The change copies the table, so it gets a
 * connection with more patience. */
static enum store_status upgrade(struct store *store)
{
    struct store_address address = *store->address;
    address.timeout_ms = UPGRADE_TIMEOUT_MS;
    struct store patient = {.address = &address, .problem = store->problem};
    bool done = open_connection(&patient) &&
                execute(&patient, "ALTER TABLE paddock_sale_key MODIFY userid VARBINARY(64) NOT NULL, "
                                  "MODIFY request_key VARBINARY(255) NOT NULL") == STORE_OK;
    if (patient.connection) {
        close_connection(patient.connection);
    }
    return done ? STORE_OK : STORE_FAILED;
}

static const struct sql_dialect dialect = {
    .run = run,
    .execute = execute,
    .check_transactions = check_transactions,
    .begin = begin,
    .end = end,
    .upgrade = upgrade,
    .table_options = "ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_bin",
    .exact_table_options = "ENGINE=InnoDB CHARSET=binary",
    .own_text[SQL_WRITE_LEDGER] =
        ("INSERT INTO paddock_sale_ledger (pid, commits, orders, token) VALUES (?, ?, ?, ?) "
         "ON DUPLICATE KEY UPDATE commits = VALUES(commits), orders = VALUES(orders), token = VALUES(token)"),
    .own_text[SQL_RAISE_TOKEN] = ("INSERT INTO paddock_sale_token (pid, token) VALUES (?, ?) "
                                  "ON DUPLICATE KEY UPDATE token = GREATEST(token, VALUES(token))"),
};

const struct store_driver store_mysql = {
    .scheme = "mysql:",
    .usage = "mysql://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE[?socket=FILE&tls-ca=FILE...]",
    .parameter = "socket",
    .port = 3306,
    .open = open_connection,
    .close = close_connection,
    .calls = &sql_calls,
    .dialect = &dialect,
};
