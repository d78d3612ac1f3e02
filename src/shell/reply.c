#include "shell/reply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

void reply_bytes(struct call *call, struct slice bytes)
{
    if (!call->json) {
        output_write(stdout, bytes);
    }
}

void reply_text(struct call *call, const char *format, ...)
{
    char *text;
    OUTPUT_FORMAT(text, format);
    reply_bytes(call, slice_of_text(text));
    free(text);
}

/* NULL without --json. Jansson releases a value that is put into NULL. */
static json_t *result_object(struct call *call)
{
    if (call->json && !call->object) {
        call->object = json_object();
    }
    return call->object;
}

void reply_field(struct call *call, const char *key, json_t *value)
{
    json_object_set_new(result_object(call), key, value);
}

void reply_item(struct call *call, const char *key, json_t *value)
{
    if (call->json && !json_object_get(call->object, key)) {
        reply_field(call, key, json_array());
    }
    json_array_append_new(json_object_get(call->object, key), value);
}

void reply_data(struct call *call, struct slice data)
{
    if (call->json) {
        output_json_set_data(result_object(call), data);
    }
}

struct reply_time reply_time(int64_t since_1970_ms)
{
    struct reply_time shown = {"?"};
    struct tm fields;
    if (localtime_r(&(time_t){since_1970_ms / 1000}, &fields)) {
        (void)strftime(shown.text, sizeof shown.text, "%a %b %d %H:%M:%S %Z %Y", &fields);
    }
    return shown;
}

void reply_stat(struct call *call, const pdk_stat *stat)
{
    const struct {
        const char *name;
        enum { ID, TIME, COUNT } form;
        int64_t value;
    } fields[] = {
        {"cZxid", ID, stat->czxid},
        {"ctime", TIME, stat->ctime_ms},
        {"mZxid", ID, stat->mzxid},
        {"mtime", TIME, stat->mtime_ms},
        {"pZxid", ID, stat->pzxid},
        {"cversion", COUNT, stat->cversion},
        {"dataVersion", COUNT, stat->version},
        {"aclVersion", COUNT, stat->aversion},
        {"ephemeralOwner", ID, stat->ephemeral_owner},
        {"dataLength", COUNT, stat->data_length},
        {"numChildren", COUNT, stat->child_count},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        const char *name = fields[i].name;
        int64_t value = fields[i].value;
        if (fields[i].form == ID) {
            reply_text(call, "%s = 0x%" PRIx64 "\n", name, (uint64_t)value);
        } else if (fields[i].form == TIME) {
            reply_text(call, "%s = %s\n", name, reply_time(value).text);
        } else {
            reply_text(call, "%s = %" PRId64 "\n", name, value);
        }
        json_object_set_new(object, name,
                            fields[i].form == ID ? output_json_hex(value) : json_integer(value));
    }
    reply_field(call, "stat", object);
}

void reply_path(struct call *call, const char *path)
{
    reply_text(call, "%s\n", path);
    reply_item(call, "paths", output_json_text(path));
}

void reply_names(struct call *call, const char *key, const char *const *names, size_t count)
{
    struct text_list sorted = text_list_sorted(names, count);
    struct buf line = {0};
    reply_item(call, key, NULL);
    for (size_t i = 0; i < count; i++) {
        buf_printf(&line, "%s%s", i > 0 ? ", " : "", sorted.all[i]);
        reply_item(call, key, output_json_text(sorted.all[i]));
    }
    reply_text(call, "[%.*s]\n", SLICE_ARGS(buf_slice(&line)));
    buf_free(&line);
    text_list_free(&sorted);
}

bool reply_finish(struct call *call)
{
    if (call->object) {
        output_print_json(stdout, call->object);
        call->object = NULL;
    }
    return output_flush();
}

/* Frees `message`. `error` is NULL for a remark. */
static void print_aside(const struct call *call, const char *error, char *message)
{
    if (call->json) {
        output_print_json(stderr,
                          json_pack("{s:s*, s:o}", "error", error, "message", output_json_text(message)));
    } else {
        output_printf(stderr, "%s\n", message);
    }
    free(message);
}

void reply_note(struct call *call, const char *format, ...)
{
    char *message;
    OUTPUT_FORMAT(message, format);
    print_aside(call, NULL, message);
}

bool reply_refuse(struct call *call, const char *format, ...)
{
    char *message;
    OUTPUT_FORMAT(message, format);
    print_aside(call, pdk_status_name(PDK_INVALID), message);
    return false;
}

bool reply_refuse_as(struct call *call, pdk_status status, const char *format, ...)
{
    char *message;
    OUTPUT_FORMAT(message, format);
    print_aside(call, pdk_status_name(status), message);
    return false;
}

bool reply_usage(struct call *call)
{
    return reply_refuse(call, "%s", call->verb->usage);
}

/* zkCli.sh's words, which scripts look for. For its ConnectionLoss, the library names the cause. */
static char *describe(pdk_status status, const char *path, const char *error)
{
    static const struct {
        pdk_status status;
        const char *text, *before_path;
    } texts[] = {
        {PDK_NO_NODE, "Node does not exist", ": "},
        {PDK_NODE_EXISTS, "Node already exists", ": "},
        {PDK_NOT_EMPTY, "Node not empty", ": "},
        {PDK_NO_CHILDREN_FOR_EPHEMERALS, "Ephemerals cannot have children", ": "},
        {PDK_READ_ONLY, "Not a read-only call", ": "},
        {PDK_BAD_VERSION, "version No is not valid", " : "},
        {PDK_NO_AUTH, "Insufficient permission", " : "},
        {PDK_INVALID_ACL, "Acl is not valid", " : "},
        {PDK_BAD_ARGUMENTS, "Arguments are not valid", " : "},
        {PDK_QUOTA_EXCEEDED, "Quota has exceeded", " : "},
        {PDK_UNIMPLEMENTED, "KeeperErrorCode = Unimplemented", " for "},
        {PDK_NO_WATCHER, "KeeperErrorCode = No such watcher", " for "},
        {PDK_SESSION_LOST, "KeeperErrorCode = Session expired", " for "},
        {PDK_AUTH_FAILED, "KeeperErrorCode = AuthFailed", " for "},
        {PDK_RECONFIG_DISABLED, "KeeperErrorCode = Reconfig is disabled", " for "},
    };
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        if (texts[i].status == status) {
            return must_format("%s%s%s", texts[i].text, path ? texts[i].before_path : "", path ? path : "");
        }
    }
    return must_strdup(error);
}

bool reply_fail_with(struct call *call, pdk_status status, const char *path, const char *error)
{
    if (status != PDK_CLOSED) { /* A signal is ending the shell. */
        print_aside(call, pdk_status_name(status), describe(status, path, error));
    }
    return false;
}

bool reply_fail(struct call *call, pdk_status status, const char *path)
{
    return reply_fail_with(call, status, path, pdk_error());
}
