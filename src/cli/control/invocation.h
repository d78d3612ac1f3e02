/* Finding zoo.cfg as zkServer.sh does, for the commands that act on a server of this machine. */
#pragma once

#include "config/config.h"
#include "config/scripts.h"

/* For a command's help text. */
#define INVOCATION_HELP                                                                                      \
    "FILE is a path, or a name in the configuration folder. With no FILE and no such folder,\n"              \
    "this means the server that `paddock server` runs without a file.\n"                                     \
    "\n"                                                                                                     \
    "Environment:\n"                                                                                         \
    "  ZOOCFGDIR        the configuration folder, unless --config names it\n"                                \
    "  ZOOCFG           FILE, if none is given; default zoo.cfg in that folder\n"                            \
    "  JVMFLAGS         -D flags for settings that the file leaves out; so do SERVER_JVMFLAGS,\n"            \
    "                   JAVA_OPTS, KAFKA_OPTS, JAVA_TOOL_OPTIONS and others: see paddock-zoo.cfg(5)\n"       \
    "  ZOOPIDFILE       the pid file; default zookeeper_server.pid in dataDir\n"                             \
    "  ZOO_LOG_DIR      where a started server logs; default logs in dataDir\n"                              \
    "\n"                                                                                                     \
    "zookeeper-env.sh and java.env are run first, from the configuration folder or else from\n"              \
    "FILE's, and may set these.\n"
#define INVOCATION_OPTION_HELP "  --config DIR     the configuration folder\n"

struct invocation {
    char *config_path;  /* NULL for no file */
    const char *option; /* which of the command's own options was given, or NULL */
    struct scripts scripts;
    struct config *config; /* once it is loaded */
};

/* Reads "[--config DIR] [OPTION] [FILE]" and runs the environment scripts. `options` is a comma list. After
 * printing a mistake, it ends the process. */
struct invocation invocation_parse_or_exit(int argc, char **argv, const char *options);
void invocation_free(struct invocation *invocation);

/* Says on stderr which file is used, as zkServer.sh does. */
void invocation_announce(const struct invocation *invocation);
/* config_load, with its warnings on stderr as plain lines, or not at all. The invocation owns it. */
struct config *invocation_load_config(struct invocation *invocation, bool show_warnings, struct error *err);

/* Prints "paddock: " and the error on stderr, after all that stdout holds, and returns `status`. */
int report_failure(const struct error *err, int status);
/* This program's own file, for the caller to free. */
char *own_program(void);
