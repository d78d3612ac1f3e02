/* The commands about the shell itself. */
#include "shell/reply.h"
#include "shell/verbs.h"
#include "wire/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HISTORY_LINES_SHOWN = 11 };

bool verb_connect(struct call *call)
{
    struct shell *shell = call->shell;
    if (call->operands[0]) {
        free(shell->server);
        shell->connect.server = shell->server = must_strdup(call->operands[0]);
    }
    return shell_connect(shell);
}

bool verb_close(struct call *call)
{
    shell_disconnect(call->shell);
    return true;
}

bool verb_quit(struct call *call)
{
    call->shell->done = true;
    shell_disconnect(call->shell);
    return true;
}

bool verb_history(struct call *call)
{
    const struct shell *shell = call->shell;
    reply_item(call, "history", NULL);
    for (int64_t number = MAX(shell->line_count - HISTORY_LINES_SHOWN, 0); number < shell->line_count;
         number++) {
        const char *line = shell->lines[number % SHELL_LINES_KEPT];
        /* A script's output often goes to a log. */
        const char *shown = strcasestr(line, "addauth") ? "addauth (hidden)" : line;
        reply_text(call, "%" PRId64 " - %s\n", number, shown);
        reply_item(call, "history",
                   json_pack("{s:I, s:o}", "number", (json_int_t)number, "command", output_json_text(shown)));
    }
    return true;
}

bool verb_redo(struct call *call)
{
    struct shell *shell = call->shell;
    int64_t own_number = shell->line_count - 1;
    int64_t number = 0;
    if (!call_number(call, "The command's number", call->operands[0], INT32_MIN, INT32_MAX, &number)) {
        return false;
    }
    if (number < 0 || number >= own_number || own_number - number >= SHELL_LINES_KEPT) {
        return reply_refuse(call, "Command index out of range");
    }
    if (shell->redoing) {
        return reply_refuse(call, "No redoing redos");
    }
    shell->line_count = own_number; /* The command takes the place of this one in the history. */
    shell->redoing = true;
    int status = shell_run_line(shell, shell->lines[number % SHELL_LINES_KEPT]);
    shell->redoing = false;
    return status == EXIT_SUCCESS;
}

bool verb_version(struct call *call)
{
    reply_text(call, "ZooKeeper CLI version: " WIRE_ZOOKEEPER_VERSION "-paddock-" PADDOCK_VERSION "\n");
    reply_field(call, "paddock", json_string(PADDOCK_VERSION));
    reply_field(call, "zookeeper", json_string(WIRE_ZOOKEEPER_VERSION));
    return true;
}

bool verb_help(struct call *call)
{
    const char *name = call->operands[0];
    if (name && !verbs_find(name)) {
        return reply_refuse(call, "Command not found: %s", name);
    }
    for (const struct verb *verb = verbs; verb->name; verb++) {
        if (!name || strcmp(name, verb->name) == 0) {
            reply_text(call, "%s\n    %s\n", verb->usage, verb->summary);
            reply_item(call, "commands",
                       json_pack("{s:s, s:s, s:s}", "name", verb->name, "usage", verb->usage, "summary",
                                 verb->summary));
        }
    }
    return true;
}
