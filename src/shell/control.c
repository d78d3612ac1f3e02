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
        buf_free(&shell->key); /* It is for no other server's eyes. */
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
    if (call->operands[0] || call->flag_count > 0) {
        return call->operands[0] ? verb_node_history(call) : reply_usage(call);
    }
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

bool verb_version(struct call *call)
{
    reply_text(call, "ZooKeeper CLI version: " WIRE_ZOOKEEPER_VERSION "-paddock-" PADDOCK_VERSION "\n");
    reply_field(call, "paddock", json_string(PADDOCK_VERSION));
    reply_field(call, "zookeeper", json_string(WIRE_ZOOKEEPER_VERSION));
    return true;
}
