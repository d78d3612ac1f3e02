#include "config/record.h"

#include "net/secret_file.h"

int config_read_properties(const struct config_inputs *inputs, const char *path,
                           struct properties *properties, struct error *err)
{
    struct buf text = {0};
    int rc = inputs->read(inputs->arg, path, &text, err);
    rc = rc ? rc : properties_parse(properties, path, buf_slice(&text), err);
    buf_free(&text);
    return rc;
}

void config_note_origin(struct config *config, const void *field, const struct property *property)
{
    struct config_record *record = config->record;
    ASSERT(record->origin_count < CONFIG_ORIGINS_MAX);
    record->origins[record->origin_count++] = (struct config_origin){field, property};
}

const struct property *config_origin_of(const struct config *config, const void *field)
{
    for (size_t i = 0; i < config->record->origin_count; i++) {
        if (config->record->origins[i].field == field) {
            return config->record->origins[i].property;
        }
    }
    return NULL;
}

bool config_is_set(const struct config *config, const void *field)
{
    return config_origin_of(config, field) != NULL;
}

/* Items are ASCII words, so a no-break space parts them like any other. */
static bool is_in_item(char byte)
{
    return (unsigned char)byte > ' ' && (unsigned char)byte <= '~' && byte != ',';
}

struct slice config_list_next(const char **rest)
{
    const char *item = *rest ? *rest : "";
    while (*item && !is_in_item(*item)) {
        item++;
    }
    size_t length = 0;
    while (is_in_item(item[length])) {
        length++;
    }
    *rest = item + length;
    return slice_of(item, length);
}

bool config_list_has(const char *comma_list, struct slice item)
{
    for (struct slice next; (next = config_list_next(&comma_list)).len > 0;) {
        if (slice_equal(next, item)) {
            return true;
        }
    }
    return false;
}

bool config_allows_word(const struct config *config, struct slice word)
{
    return slice_is(word, "srvr") || (config->read_only_mode && slice_is(word, "isro")) ||
           config_list_has(config->allowed_words, word) ||
           config_list_has(config->allowed_words, SLICE_LITERAL("*"));
}

bool config_uses_tls(const struct config *config, enum tls_use use)
{
    const bool used[TLS_USES] = {
        [TLS_FOR_CLIENTS] =
            config->secure_client.port != 0 || (config->client_unified && config->client.port != 0),
        [TLS_FOR_PEERS] = !config->standalone && (config->quorum_uses_tls || config->quorum_unified),
        [TLS_FOR_ADMIN] = config->admin.enabled && (config->admin.force_https || config->admin.unified),
        [TLS_FOR_METRICS] = config->secure_metrics.port != 0,
    };
    return used[use];
}

int config_read_file(void *unused, const char *path, struct buf *text, struct error *err)
{
    (void)unused;
    return secret_file_append(path, text, err) ? error_wrap(err, "%s", path) : 0;
}
