/* Commands from a pipe or a file. It reads the descriptor itself, so that events show while it waits. */
#include "cmdline/text.h"
#include "shell/reply.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define LINE_BYTES_MAX (8 * MIB)

struct script {
    struct shell *shell;
    struct buf line; /* so far */
    bool failed;
};

/* What follows bytes that are not text cannot be trusted to be commands. */
static void give_up(struct script *script, const char *reason)
{
    (void)reply_refuse(&(struct call){.json = script->shell->json}, "Cannot read the commands: %s", reason);
    script->failed = script->shell->done = true;
}

static void run_line(struct script *script)
{
    struct slice line = buf_slice(&script->line);
    if (memchr(line.data, '\0', line.len)) {
        give_up(script, "there is a NUL byte; save the script as UTF-8, not UTF-16");
        return;
    }
    buf_put_u8(&script->line, '\0');
    line = text_without_mark(buf_slice(&script->line)); /* on any line: scripts get joined with cat */
    script->failed |= shell_run_line(script->shell, (const char *)line.data) != EXIT_SUCCESS;
    script->line.len = 0;
}

/* A CR ends a line as an LF does, and the empty line within a CRLF is skipped like any other. */
static void take(struct script *script, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count && !script->shell->done; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\r') {
            run_line(script);
        } else if (script->line.len == LINE_BYTES_MAX) {
            give_up(script, "a line is longer than 8 MiB");
        } else {
            buf_put_u8(&script->line, (uint8_t)bytes[i]);
        }
    }
}

static void read_more(struct script *script)
{
    char piece[16 * KIB];
    ssize_t count = read(STDIN_FILENO, piece, sizeof piece);
    if (count > 0) {
        take(script, piece, (size_t)count);
    } else if (count == 0) {
        run_line(script);
        script->shell->done = true;
    } else if (errno != EINTR && errno != EAGAIN) {
        give_up(script, strerror(errno));
    }
}

int shell_run_script(struct shell *shell)
{
    if (!shell_connect(shell)) {
        return EXIT_FAILURE;
    }
    struct script script = {.shell = shell};
    while (!shell->done) {
        struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {shell->events.ready_fd, POLLIN, 0}};
        (void)poll(sources, ARRAY_COUNT(sources), -1);
        events_show(&shell->events);
        if (sources[0].revents) {
            read_more(&script);
        }
    }
    buf_free(&script.line);
    return script.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
