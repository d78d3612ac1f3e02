#include "config/former_lines.h"

#include "config/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

char *former_lines_path(const struct config *config)
{
    return must_format("%s/paddock/server-lines", config->data_dir);
}

static bool format_place(const struct config *config, struct buf *out)
{
    char host[MEMBER_HOST_BYTES] = "";
    char *folder = realpath(config->data_dir, NULL);
    if (folder == NULL) {
        return false;
    }
    (void)gethostname(host, sizeof host - 1);
    config_format_line("host", host, out);
    config_format_line("dataDir", folder, out);
    free(folder);
    return true;
}

void former_lines_format(const struct config *config, struct buf *out)
{
    if (format_place(config, out)) {
        buf_printf(out, "myid=%" PRIu64 "\n", config->myid);
        buf_printf(out, "%s%s", config->quorum_uses_tls ? "sslQuorum=true\n" : "",
                   config->quorum_sasl.server_required ? "quorum.auth.serverRequireSasl=true\n" : "");
        members_format(&config->members, out);
    }
}

bool former_lines_read(struct config *config, const struct config_inputs *inputs, uint64_t *id)
{
    char *path = former_lines_path(config);
    struct properties *lines = &config->record->former;
    struct buf place = {0};
    struct buf text = {0};
    struct error ignored;
    bool is_ours = format_place(config, &place) && inputs->read(inputs->arg, path, &text, &ignored) == 0 &&
                   slice_starts_with(buf_slice(&text), buf_slice(&place)) &&
                   properties_parse(lines, path, buf_slice(&text), &ignored) == 0;
    const struct property *myid = is_ours ? properties_find(lines, "myid") : NULL;
    buf_free(&text);
    buf_free(&place);
    free(path);
    return myid && member_parse_id(slice_of_text(myid->value), id, &ignored) == 0;
}
