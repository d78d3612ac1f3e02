/* The shell: a session, and the commands that work on it. All of it runs on the main thread, but for
 * events.c's callback and pipeline.c's. */
#pragma once

#include "cmdline/session.h"
#include "cmdline/text_list.h"
#include "shell/events.h"
#include "shell/words.h"

enum { SHELL_LINES_KEPT = 1000, EXIT_UNKNOWN_COMMAND = 127 };

enum shell_mode {
    SHELL_ONE_COMMAND,
    SHELL_SCRIPT, /* lines from a pipe or a file */
    SHELL_TERMINAL,
};

struct shell {
    enum shell_mode mode;
    bool json;
    struct connect_options connect;
    char *server;   /* the last one that `connect` named */
    struct buf key; /* the server's own, from --config; it stands in for the super user when managing */
    struct session session;
    struct text_list added_auth; /* in this session: a scheme, then its credentials, and so on */
    struct events events;
    bool done, redoing;
    /* For `history` and `redo`: line n, while it is kept, is at n % SHELL_LINES_KEPT. */
    char *lines[SHELL_LINES_KEPT];
    int64_t line_count;
};

/* Both give the exit status that the command would have on its own. */
int shell_run_words(struct shell *shell, const struct words *words);
int shell_run_line(struct shell *shell, const char *line);

/* Closes any session first. False, with the reason on stderr, if there is none afterwards. */
bool shell_connect(struct shell *shell);
void shell_disconnect(struct shell *shell);
void shell_free(struct shell *shell);

bool shell_has_chroot(const struct shell *shell);
/* A server's path without the session's chroot. Null if it lies outside. */
struct slice shell_own_path(const struct shell *shell, struct slice path);
/* Whether Ctrl-C was pressed during this command. Only at a terminal: elsewhere it ends the shell. */
bool shell_interrupted(const struct shell *shell);
/* Whether there is a person to ask. */
bool shell_may_ask(const struct shell *shell);
/* Asks, and is true for yes. */
bool shell_confirm(const char *question);

/* Each reads commands from stdin until `quit` or the end, and gives the exit status. */
int shell_run_script(struct shell *shell);
int shell_run_terminal(struct shell *shell);
