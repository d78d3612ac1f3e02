/* The table of commands, and running a line: look its verb up, parse its words, connect if need be, run. */
#include "shell/verbs.h"

#include "shell/reply.h"

#include <stdlib.h>

static bool verb_redo(struct call *call)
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

static bool verb_help(struct call *call)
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

#define LOAD_USAGE "[-n] [-p] [-y] [--overwrite | --keep] [--prune] [--no-acl]"
#define LOAD_FLAGS "n dry-run p y overwrite keep prune no-acl no-counters"
#define AT_USAGE "[-at|-before moment]"
#define AT_FLAGS " at: before:"

/* clang-format off */
const struct verb verbs[] = {
    {"ls", "ls [-s] [-w] [-R] [-after name] [-limit count] " AT_USAGE " path",
     "List the children. -s adds the Stat, -w watches once, -R lists every path below.",
     "s w R after: limit:" AT_FLAGS, 1, 2, VERB_PATH, verb_ls},
    {"tree", "tree [-d depth] [path]",
     "Draw the nodes below a path, to at most that depth.",
     "d:", 0, 1, VERB_PATH, verb_tree},
    {"get", "get [-s] [-w] [-b|-x|-n] " AT_USAGE " path",
     "Print the data: -b in base64, -x as a hex dump, -n with no newline. -s and -w as for ls.",
     "s w b x n" AT_FLAGS, 1, 2, VERB_PATH, verb_get},
    {"stat", "stat [-w] " AT_USAGE " path",
     "Print the Stat. -w watches once, even a node that is not there yet.",
     "w" AT_FLAGS, 1, 2, VERB_PATH, verb_stat},
    {"create", "create [-s] [-e] [-c] [-t ttl] [-p] [-b] path [data | -f file] [acl]",
     "Make a node: -s sequential, -e ephemeral, -c container, -t living ttl ms, -p with parents.",
     "s e c t: p b f:", 1, 3, 0, verb_create},
    {"set", "set [-s] [-v version] [-b] path {data | -f file}",
     "Replace the data. Here and in create, -b takes base64 and -f - reads stdin.",
     "s v: b f:", 1, 3, VERB_PATH, verb_set},
    {"delete", "delete [-v version] path",
     "Delete a node that has no children.",
     "v:", 1, 2, VERB_PATH, verb_delete},
    {"deleteall", "deleteall [-y] path [--atomic | -b batch size]",
     "Delete a node and all below it, in one write where that can be done. -y asks nothing.",
     "y atomic b:", 1, 1, VERB_PATH, verb_deleteall},
    {"find", "find [path] [-name glob] [-data regex] [-acl regex] [-type kind] [-owner session] "
             "[-size bytes] [-newer age] [-older age] [-maxdepth depth]",
     "List the paths of the nodes that match all of these. An age is as in 90s, 15m, 12h or 30d.",
     "name: data: acl: type: owner: size: newer: older: maxdepth:", 0, 1, VERB_OFFLINE, verb_find},
    {"dump", "dump path [-o file] [--no-acl] [--no-counters | --all-counters] " AT_USAGE,
     "Print a subtree as text that can be edited, kept in git, and loaded.",
     "o: no-acl no-counters all-counters" AT_FLAGS, 1, 1, VERB_OFFLINE, verb_dump},
    {"load", "load file [path] " LOAD_USAGE " [--no-counters]",
     "Make the nodes of a dump, at its own path or at another. -n only shows the changes.",
     LOAD_FLAGS, 1, 2, VERB_OFFLINE, verb_load},
    {"cp", "cp from to " LOAD_USAGE " [--no-counters | --all-counters] " AT_USAGE,
     "Copy a subtree. Here and in the others, host:port/path is one on another ensemble.",
     LOAD_FLAGS " all-counters" AT_FLAGS, 2, 2, VERB_OFFLINE, verb_cp},
    {"diff", "diff {path [other] | [path] -f file} [--no-acl] " AT_USAGE,
     "Show what would turn one subtree into another, or into a dump. It fails if they differ.",
     "f: no-acl" AT_FLAGS, 0, 2, VERB_OFFLINE, verb_diff},
    {"history", "history [path] [-R] [-since moment] [-until moment] [-limit count] [-l]",
     "List who changed a node, or with -R a subtree; with no path, the last eleven commands.",
     "R since: until: limit: l", 0, 1, VERB_PATH | VERB_OFFLINE | VERB_MANAGES, verb_history},
    {"undo", "undo path {-at|-before moment | -f backup} [-n | -y | -confirm code] [--overwrite | --keep] "
             "[--prune] [-p]",
     "Put a subtree back as it was. A moment is a zxid, an age or a time: 0x100000a1c, 10m, 14:05.",
     "f: n dry-run y confirm: overwrite keep prune p" AT_FLAGS, 1, 1, VERB_PATH, verb_undo},
    {"du", "du [path] [-d depth] [-sort bytes|nodes|path] [-limit count]",
     "Sum the data and the nodes of a subtree, and of those within it to that depth, which is 1.",
     "d: sort: limit:", 0, 1, VERB_PATH, verb_du},
    {"getAllChildrenNumber", "getAllChildrenNumber path",
     "Count all the nodes below a path.",
     "", 1, 1, VERB_PATH, verb_count_descendants},
    {"getEphemerals", "getEphemerals [path]",
     "List this session's ephemeral nodes.",
     "", 0, 1, VERB_PATH, verb_get_ephemerals},
    {"sync", "sync path",
     "Wait until this server has caught up with the leader.",
     "", 1, 1, VERB_PATH, verb_sync},
    {"locks", "locks [path]",
     "Show who holds and who waits for each lock or election at or below a path.",
     "", 0, 1, VERB_PATH, verb_locks},
    {"addWatch", "addWatch [-m mode] path",
     "Watch until removed. The mode is PERSISTENT_RECURSIVE (the default) or PERSISTENT.",
     "m:", 1, 1, VERB_PATH, verb_add_watch},
    {"removewatches", "removewatches path [-c|-d|-p|-r|-a] [-l]",
     "Remove child, data, persistent, recursive or all watches; -l without asking the server.",
     "c d p r a l", 1, 1, VERB_PATH, verb_remove_watches},
    {"printwatches", "printwatches [on|off]",
     "Show or hide events.",
     "", 0, 1, VERB_OFFLINE, verb_print_watches},
    {"getAcl", "getAcl [-s] " AT_USAGE " path",
     "Print who may do what.",
     "s" AT_FLAGS, 1, 1, VERB_PATH, verb_get_acl},
    {"setAcl", "setAcl [-s] [-v version] [-R] path acl",
     "Replace the ACL, which is scheme:id:perms[,...] with perms from cdrwa. -R also all below.",
     "s v: R", 2, 3, VERB_PATH, verb_set_acl},
    {"addauth", "addauth scheme auth",
     "Add an identity, as in: addauth digest user:password",
     "", 1, 2, 0, verb_add_auth},
    {"whoami", "whoami",
     "List this connection's identities.",
     "", 0, 0, 0, verb_who_am_i},
    {"setquota", "setquota -n|-b|-N|-B val path",
     "Limit the nodes (-n) or bytes (-b) at and below a path. -N and -B are hard limits.",
     "n: b: N: B:", 1, 1, VERB_PATH, verb_set_quota},
    {"listquota", "listquota path",
     "Print a quota and its use.",
     "", 1, 1, VERB_PATH, verb_list_quota},
    {"delquota", "delquota [-n|-b|-N|-B] path",
     "Remove one limit, or the whole quota.",
     "n b N B", 1, 1, VERB_PATH, verb_delete_quota},
    {"config", "config [-c] [-w] [-s]",
     "Print the ensemble's members; -c only the version and the client addresses.",
     "c w s", 0, 0, 0, verb_config},
    {"reconfig", "reconfig [-s] [-v version] {-file path | -members list | [-add list] [-remove ids]}",
     "Change the members, each written server.N=host:port:port[:role];[host:]port.",
     "s v: file: members: add+ remove+", 0, 0, 0, verb_reconfig},
    {"sessions", "sessions [text] [-on id] [-l | --no-locks] [-limit count] "
                 "[-sort id|server|address|user|timeout|holds|waits|ephemerals|watches|requests|in|out]",
     "List the sessions, or those whose id, address or user holds the text. -l names their locks.",
     "on: l no-locks limit: sort:", 0, 1, VERB_MANAGES, verb_sessions},
    {"top", "top [path] [-n count] [-i seconds] [-d depth] [-sort requests|in|out] [-limit count]",
     "Show requests and bytes a second, by client and by path. At a terminal, until Ctrl-C.",
     "n: i: d: sort: limit:", 0, 1, VERB_PATH | VERB_MANAGES, verb_top},
    {"evict", "evict session [--no-wait]",
     "Cut a session's client off, and wait until the session has expired and its locks are free.",
     "no-wait", 1, 1, VERB_MANAGES, verb_evict},
    {"leader", "leader [id]",
     "Say which server leads, or make that one lead.",
     "", 0, 1, VERB_MANAGES, verb_leader},
    {"drain", "drain id [-rate count] [--no-wait]",
     "Move a server's leadership and clients to the others, 500 clients a second or that many.",
     "rate: no-wait", 1, 1, VERB_MANAGES, verb_drain},
    {"undrain", "undrain id",
     "Let a drained server take clients again, as a restart does.",
     "", 1, 1, VERB_MANAGES, verb_undrain},
    {"connect", "connect [host:port]",
     "End the session and open a new one.",
     "", 0, 1, VERB_OFFLINE, verb_connect},
    {"close", "close", "End the session.", "", 0, 0, 0, verb_close},
    {"redo", "redo cmdno", "Run a command that history lists again.", "", 1, 1, VERB_OFFLINE, verb_redo},
    {"version", "version", "Print this shell's version.", "", 0, 0, VERB_OFFLINE, verb_version},
    {"help", "help [command]", "List the commands, or explain one.", "", 0, 1, VERB_OFFLINE, verb_help},
    {"quit", "quit", "End the session and leave.", "", 0, 0, VERB_OFFLINE, verb_quit},
    {"exit", "exit", "The same as quit.", "", 0, 0, VERB_OFFLINE, verb_quit},
    {"ls2", "ls2 path [watch]", "The same as ls -s.", "", 1, 2, VERB_PATH, verb_ls2},
    {"rmr", "rmr [-y] path", "The same as deleteall.", "y", 1, 1, VERB_PATH, verb_deleteall},
    {0},
};
/* clang-format on */

const struct verb *verbs_find(const char *name)
{
    for (const struct verb *verb = verbs; verb->name; verb++) {
        if (strcmp(verb->name, name) == 0) {
            return verb;
        }
    }
    return NULL;
}

int shell_run_words(struct shell *shell, const struct words *words)
{
    struct call call = {.shell = shell, .json = shell->json, .verb = verbs_find(words->all[0].text)};
    if (!call.verb) {
        (void)reply_refuse(&call, "Command not found: %s (help lists the commands)", words->all[0].text);
        return EXIT_UNKNOWN_COMMAND;
    }
    bool ok = call_parse(&call, words) && ((call.verb->traits & VERB_OFFLINE) || call_connect(&call)) &&
              call.verb->run(&call);
    if (!reply_finish(&call)) {
        ok = false;
        shell->done = true;
    }
    pdk_result_free(call.result);
    buf_free(&call.data);
    buf_free(&call.acl);
    text_list_free(&call.kept);
    events_settle(&shell->events);
    events_show(&shell->events);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void remember(struct shell *shell, const char *line)
{
    char **slot = &shell->lines[shell->line_count++ % SHELL_LINES_KEPT];
    free(*slot);
    *slot = must_strdup(line);
}

int shell_run_line(struct shell *shell, const char *line)
{
    line += strspn(line, " \t");
    if (*line == '#') {
        return EXIT_SUCCESS;
    }
    char *cut = must_strdup(line);
    struct words words;
    const char *mistake = words_split(cut, &words);
    int status = EXIT_SUCCESS;
    if (mistake) {
        remember(shell, line);
        (void)reply_refuse(&(struct call){.json = shell->json}, "%s", mistake);
        status = EXIT_FAILURE;
    } else if (words.count > 0) {
        remember(shell, line);
        status = shell_run_words(shell, &words);
    }
    free(cut);
    return status;
}
