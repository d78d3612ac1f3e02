#include "shell/shell.h"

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
