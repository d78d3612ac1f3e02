#include "shell/shell.h"

#include "shell/reply.h"
#include "shell/verbs.h"

#include <stdlib.h>

bool shell_connect(struct shell *shell)
{
    shell_disconnect(shell);
    if (!session_open(&shell->session, &shell->connect)) {
        return false;
    }
    events_attach(&shell->events, shell->session.client);
    return true;
}

void shell_disconnect(struct shell *shell)
{
    session_close(&shell->session);
    shell->events.watcher = NULL; /* The close has freed it. */
}

void shell_free(struct shell *shell)
{
    shell_disconnect(shell);
    events_free(&shell->events);
    for (size_t i = 0; i < SHELL_LINES_KEPT; i++) {
        free(shell->lines[i]);
    }
    free(shell->server);
}

bool shell_has_chroot(const struct shell *shell)
{
    const char *chroot = strchr(connect_servers(&shell->connect), '/');
    return chroot && chroot[1];
}

bool shell_interrupted(const struct shell *shell)
{
    sigset_t pending;
    return shell->mode == SHELL_TERMINAL && sigpending(&pending) == 0 && sigismember(&pending, SIGINT) == 1;
}

static bool ensure_session(struct call *call)
{
    struct shell *shell = call->shell;
    if (shell->session.client || (call->verb->traits & VERB_OFFLINE)) {
        return true;
    }
    return shell->mode == SHELL_ONE_COMMAND ? shell_connect(shell) : reply_refuse(call, "Not connected");
}

int shell_run_words(struct shell *shell, const struct words *words)
{
    struct call call = {.shell = shell, .json = shell->json, .verb = verbs_find(words->all[0].text)};
    if (!call.verb) {
        (void)reply_refuse(&call, "Command not found: %s (help lists the commands)", words->all[0].text);
        return EXIT_UNKNOWN_COMMAND;
    }
    bool ok = call_parse(&call, words) && ensure_session(&call) && call.verb->run(&call);
    if (!reply_finish(&call)) {
        ok = false;
        shell->done = true;
    }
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
