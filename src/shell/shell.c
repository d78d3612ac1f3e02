#include "shell/shell.h"

#include "client/extend.h"
#include "cmdline/output.h"
#include "cmdline/system.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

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
    text_list_free(&shell->added_auth);
    shell->added_auth = (struct text_list){0};
}

void shell_free(struct shell *shell)
{
    shell_disconnect(shell);
    events_free(&shell->events);
    for (size_t i = 0; i < SHELL_LINES_KEPT; i++) {
        free(shell->lines[i]);
    }
    free(shell->server);
    buf_free(&shell->key);
}

bool shell_has_chroot(const struct shell *shell)
{
    const char *chroot = strchr(connect_servers(&shell->connect), '/');
    return chroot && chroot[1];
}

struct slice shell_own_path(const struct shell *shell, struct slice path)
{
    struct slice chroot = client_prefix(shell->session.client);
    struct slice rest = slice_starts_with(path, chroot) ? slice_from(path, chroot.len) : SLICE_NULL;
    return rest.data && rest.len == 0                    ? SLICE_LITERAL("/")
           : slice_starts_with(rest, SLICE_LITERAL("/")) ? rest
                                                         : SLICE_NULL;
}

bool shell_interrupted(const struct shell *shell)
{
    sigset_t pending;
    return shell->mode == SHELL_TERMINAL && sigpending(&pending) == 0 && sigismember(&pending, SIGINT) == 1;
}

/* A command that was typed leads the terminal's foreground group. One that a script runs does not. */
bool shell_may_ask(const struct shell *shell)
{
    return shell->mode == SHELL_TERMINAL || (shell->mode == SHELL_ONE_COMMAND && isatty(STDOUT_FILENO) &&
                                             isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpid());
}

bool shell_confirm(const char *question)
{
    (void)tcflush(STDIN_FILENO, TCIFLUSH); /* What was typed or pasted ahead is no answer. */
    output_printf(stderr, "%s [y/N] ", question);
    sigset_t interrupt = signal_set((const int[]){SIGINT, 0});
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {signalfd(-1, &interrupt, SFD_CLOEXEC), POLLIN, 0}};
    (void)poll(sources, ARRAY_COUNT(sources), -1);
    char line[4 * KIB] = ""; /* as much as a terminal gives */
    if (!sources[0].revents || read(STDIN_FILENO, line, sizeof line - 1) <= 0) {
        (void)fputc('\n', stderr);
    }
    (void)close(sources[1].fd);
    line[strcspn(line, "\r\n")] = '\0';
    return strcasecmp(line, "y") == 0 || strcasecmp(line, "yes") == 0;
}
