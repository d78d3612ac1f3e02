/* Who may take a backup. It holds every node and every session's password, so no ACL setting opens it up.
 *
 * It needs no barrier: the connection's session was opened or resumed through the log, so this server has
 * applied every write that any server had acknowledged before the client connected. */
#include "cluster/backup.h"
#include "service/internal.h"

#include <openssl/crypto.h>

static const char *begin(struct connection *connection, struct slice key)
{
    struct service *service = connection->service;
    struct slice ours = service->options.backup_key;
    bool has_key = ours.len > 0 && key.len == ours.len && CRYPTO_memcmp(key.data, ours.data, key.len) == 0;
    backups_end(connection);
    if (!has_key && !(connection->schemes & 1U << SCHEME_SUPER)) {
        auth_note_failure(connection, "it asked for a backup, and is not the super user");
        return "a backup needs the super user's credentials, or --config on the server's own machine";
    }
    if (connection->read_only) {
        return "the server is cut off from its ensemble, so it may lack acknowledged writes";
    }
    connection->backup = backup_begin(service->cluster);
    if (connection->backup == NULL) {
        return "the server is sending too many backups already";
    }
    log_info("sending a backup to %s:%u", connection_address(connection), connection->port);
    return NULL;
}

void backups_answer(struct connection *connection, const struct wire_request *fields)
{
    struct buf *out = &connection->output;
    const char *refusal = fields->version == BACKUP_BEGIN ? begin(connection, fields->data) : NULL;
    size_t start = buf_begin_sized(out);
    enum backup_step step = BACKUP_FAILED;
    if (connection->backup) {
        step = backup_next(connection->service->cluster, connection->backup, out);
    } else {
        buf_put_u8(out, BACKUP_FAILED);
        buf_put_slice(out, slice_of_text(refusal ? refusal : "the connection was lost half-way"));
    }
    buf_end_sized(out, start);
    if (step == BACKUP_END || step == BACKUP_FAILED) {
        backups_end(connection);
    }
}

/* The key stands in for any identity, but only for the backup and the pings that keep it going. */
bool backups_excuse_auth(const struct connection *connection, const struct request *request)
{
    return request->opcode == WIRE_BACKUP || (request->opcode == WIRE_PING && connection->backup);
}

void backups_end(struct connection *connection)
{
    if (connection->backup) {
        backup_end(connection->service->cluster, connection->backup);
        connection->backup = NULL;
    }
}
