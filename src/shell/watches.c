/* The commands for watches that last, and for removing watches. */
#include "shell/reply.h"
#include "shell/verbs.h"

bool verb_add_watch(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_ADD_WATCH, call->operands[0]);
    const char *mode = call_flag(call, "m");
    op.watcher = call->shell->events.watcher;
    if (!mode || strcasecmp(mode, "PERSISTENT_RECURSIVE") == 0) {
        op.watch = PDK_WATCH_RECURSIVE;
    } else if (strcasecmp(mode, "PERSISTENT") == 0) {
        op.watch = PDK_WATCH_PERSISTENT;
    } else {
        return reply_refuse(call, "The mode is PERSISTENT or PERSISTENT_RECURSIVE, not \"%s\"", mode);
    }
    return call_do(call, &op);
}

bool verb_remove_watches(struct call *call)
{
    static const char *const flags[] = {[PDK_WATCH_ANY] = "a",
                                        [PDK_WATCH_DATA] = "d",
                                        [PDK_WATCH_CHILDREN] = "c",
                                        [PDK_WATCH_PERSISTENT] = "p",
                                        [PDK_WATCH_RECURSIVE] = "r"};
    pdk_op op = pdk_op_of(PDK_OP_REMOVE_WATCHES, call->operands[0]);
    op.flags = call_flag(call, "l") ? PDK_LOCAL : 0;
    size_t chosen_count = 0;
    for (size_t kind = 0; kind < ARRAY_COUNT(flags); kind++) {
        if (call_flag(call, flags[kind])) {
            op.watch = (pdk_watch_kind)kind;
            chosen_count++;
        }
    }
    return chosen_count > 1 ? reply_usage(call) : call_do(call, &op);
}

bool verb_print_watches(struct call *call)
{
    struct events *events = &call->shell->events;
    const char *choice = call->operands[0];
    if (!choice) {
        reply_text(call, "printwatches is %s\n", events->muted ? "off" : "on");
        reply_field(call, "printwatches", json_boolean(!events->muted));
        return true;
    }
    if (strcmp(choice, "on") != 0 && strcmp(choice, "off") != 0) {
        return reply_usage(call);
    }
    events->muted = strcmp(choice, "off") == 0;
    return true;
}
