#include "monitor/command_reply.h"

#include "monitor/json.h"

void command_reply(struct http_request *request, unsigned status, const char *command, json_t *reply)
{
    json_t *usual = to_json("{so sn}", "command", to_json_text(slice_of_text(command)), "error");
    json_object_update_missing(reply, usual);
    json_decref(usual);
    http_reply_json(request, status, reply, JSON_INDENT(2));
}

void command_refuse(struct http_request *request, unsigned status, const char *command, const char *why)
{
    command_reply(request, status, command, to_json("{so}", "error", to_json_text(slice_of_text(why))));
}
