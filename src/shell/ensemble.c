/* Reading and changing the members of the ensemble. */
#include "cmdline/text.h"
#include "shell/data.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "wire/members.h"

static bool reply_client_addresses(struct call *call)
{
    const pdk_result *config = call->result;
    struct members members = {0};
    struct error err;
    if (members_parse(slice_of(config->data, config->data_len), &members, &err) != 0) {
        return reply_refuse(call, "Cannot read the configuration: %s", err.text);
    }
    const char *key = config->data ? strstr(config->data, "version=") : NULL;
    const char *version = key ? key + strlen("version=") : "";
    struct buf list = {0};
    for (const struct member *member = members.all; member < members.all + members.count; member++) {
        if (member->client_port != 0) {
            buf_printf(&list, "%s", list.len ? "," : "");
            member_format_address(member->client_host, member->client_port, &list);
        }
    }
    reply_text(call, "%s %.*s\n", version, SLICE_ARGS(buf_slice(&list)));
    reply_field(call, "version", output_json_text(version));
    reply_field(call, "servers", output_json_slice(buf_slice(&list)));
    buf_free(&list);
    return true;
}

bool verb_config(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_GET_CONFIG, NULL);
    op.watcher = call_flag(call, "w") ? call->shell->events.watcher : NULL;
    if (!call_do(call, &op)) {
        return false;
    }
    bool ok = true;
    if (call_flag(call, "c")) {
        ok = reply_client_addresses(call);
    } else {
        data_print(call);
    }
    return call_end(call) && ok;
}

/* The values of a repeated flag with commas between, or NULL. */
static const char *join_values(struct call *call, const char *name)
{
    const char *joined = NULL;
    for (size_t i = 0; i < call->flag_count; i++) {
        if (slice_is(call->flags[i].name, name)) {
            const char *value = call->flags[i].value;
            joined =
                joined && *joined ? text_list_add(&call->kept, must_format("%s,%s", joined, value)) : value;
        }
    }
    return joined;
}

/* Makes the lines of a dynamic configuration file one list. */
static bool read_members(struct call *call, const char *name, pdk_op *op)
{
    struct buf *list = &call->data;
    struct buf file = {0};
    bool ok = data_read_file(call, name, DATA_FILE_BYTES_MAX, &file);
    buf_put_u8(&file, '\0');
    char *rest = (char *)text_without_mark(buf_slice(&file)).data;
    while (ok && rest) {
        char *line = strsep(&rest, "\r\n");
        line += strspn(line, " \t");
        if (*line && !strchr("#!", *line)) {
            buf_printf(list, "%s\n", line);
        }
    }
    buf_free(&file);

    struct members members = {0};
    struct error err;
    if (ok && members_parse(buf_slice(list), &members, &err) != 0) {
        return reply_refuse(call, "Error processing %s: %s", name, err.text);
    }
    if (!ok || members.count == 0) {
        return ok && reply_refuse(call, "Error processing %s: it names no server", name);
    }
    list->len = 0;
    members_format(&members, list);
    for (uint8_t *at = list->data; at < list->data + list->len; at++) {
        *at = *at == '\n' ? ',' : *at;
    }
    list->data[list->len - 1] = '\0';
    op->members = (const char *)list->data;
    return true;
}

static bool check_reconfig(struct call *call, pdk_op *op)
{
    bool from_file = call_flag(call, "file") != NULL;
    bool whole = from_file || op->members;
    bool by_steps = op->joining || op->leaving;
    if (!whole && !by_steps) {
        return reply_usage(call);
    }
    if (whole && by_steps) {
        return reply_refuse(call, "Can't use -file or -members together with -add or -remove");
    }
    if (from_file && op->members) {
        return reply_refuse(call, "Can't use -file and -members together");
    }
    const char *version = call_flag(call, "v");
    return !version || call_parse_number(version, 16, INT64_MIN, INT64_MAX, &op->config_version) ||
           reply_refuse(call, "-v must be followed by a long (configuration version)");
}

bool verb_reconfig(struct call *call)
{
    const char *file = call_flag(call, "file");
    pdk_op op = pdk_op_of(PDK_OP_RECONFIG, NULL);
    op.joining = join_values(call, "add");
    op.leaving = join_values(call, "remove");
    op.members = call_flag(call, "members");
    if (!check_reconfig(call, &op) || (file && !read_members(call, file, &op)) || !call_do(call, &op)) {
        return false;
    }
    reply_text(call, "Committed new configuration:\n");
    data_print(call);
    return call_end(call);
}
