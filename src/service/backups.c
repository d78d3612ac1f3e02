/* Who may take a backup. It holds every node and every session's password, so no ACL setting opens it up.
 *
 * It needs no ReadIndex: the connection's session was opened or resumed through the log, so this server has
 * applied every write that any server had acknowledged before the client connected. */
#include "service/backups.h"

/* Returns why not, or NULL. */
static const char *begin(struct endpoint *endpoint, const struct auth *auth, struct slice key,
                         struct backup_client *client)
{
    backups_end(client);
    if (!auth_key_fits(auth, key) && !auth_has(auth, SCHEME_SUPER)) {
        auth_note_failure(auth, "it asked for a backup, and is not the super user");
        return "a backup needs the super user's credentials, or --config on the server's own machine";
    }
    if (endpoint->read_only) {
        return "the server is cut off from its ensemble, so it may lack acknowledged writes";
    }
    client->running = backup_begin(cluster_backups(endpoint->context->cluster));
    if (client->running == NULL) {
        return "the server is sending too many backups already";
    }
    log_info("sending a backup to %s:%u", endpoint->view.address, endpoint->view.port);
    return NULL;
}

void backups_answer(struct endpoint *endpoint, const struct auth *auth, const struct wire_request *fields,
                    struct backup_client *client)
{
    const struct service_host *host = &endpoint->context->service_host;
    struct buf *out = &endpoint->output;
    const char *refusal =
        fields->version == BACKUP_BEGIN ? begin(endpoint, auth, fields->data, client) : NULL;
    struct slice content = SLICE_NULL;
    enum backup_step step = BACKUP_FAILED;
    if (client->running) {
        step = backup_next(client->running, &content);
        client->sent = step == BACKUP_END;
    } else if (client->sent && fields->version == BACKUP_SAVED) {
        client->sent = false;
        if (host->backup_saved) {
            host->backup_saved(host->arg);
        }
        step = BACKUP_END;
    } else {
        content = slice_of_text(refusal ? refusal : "the connection was lost half-way");
    }
    size_t start = buf_begin_sized(out);
    buf_put_u8(out, (uint8_t)step);
    buf_put_slice(out, content);
    buf_end_sized(out, start);
    if (step == BACKUP_END || step == BACKUP_FAILED) {
        backups_end(client);
    }
}

void backups_end(struct backup_client *client)
{
    if (client->running) {
        backup_end(client->running);
        client->running = NULL;
    }
}
