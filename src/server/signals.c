/* The loop reads blocked signals from a descriptor. libuv's own handles would put the default action back
 * when they close, and a signal could then kill a server that is stopping in good order. */
#include "server/signals.h"

#include "server/logs.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* Scripts send SIGQUIT for a JVM's thread dump, and SIGUSR1 or SIGUSR2 after they rotate logs. Without
 * SIGPIPE and SIGXFSZ, the write that would raise them fails with an error. */
static const int ignored[] = {SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};

/* Loading is safe against a crash at any point, so the process can simply exit. This needs a handler,
 * since the default action does nothing to process 1 of a container. */
static void leave(int number)
{
    (void)number;
    logs_note_early_stop(); /* NOLINT(bugprone-signal-handler): it calls only poll, strlen and write */
    _exit(EXIT_SUCCESS);
}

void signals_take(void)
{
    for (size_t i = 0; i < ARRAY_COUNT(ignored); i++) {
        (void)signal(ignored[i], SIG_IGN);
    }
    (void)signal(SIGTERM, leave);
    (void)signal(SIGINT, leave);
    sigset_t put_off;
    (void)sigemptyset(&put_off);
    (void)sigaddset(&put_off, SIGHUP);
    (void)pthread_sigmask(SIG_SETMASK, &put_off, NULL);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct signals *signals = poll->data;
    struct signalfd_siginfo next;
    if (read(signals->fd, &next, sizeof next) == (ssize_t)sizeof next) {
        signals->heard(signals->arg, (int)next.ssi_signo);
    }
}

void signals_watch(struct signals *signals, uv_loop_t *loop, void (*heard)(void *arg, int number), void *arg)
{
    sigset_t watched;
    (void)sigemptyset(&watched);
    (void)sigaddset(&watched, SIGHUP);
    (void)sigaddset(&watched, SIGTERM);
    (void)sigaddset(&watched, SIGINT);
    (void)pthread_sigmask(SIG_BLOCK, &watched, NULL);
    *signals = (struct signals){heard, arg, .fd = signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (signals->fd < 0 || uv_poll_init(loop, &signals->poll, signals->fd) != 0) {
        panic(__FILE__, __LINE__, "signals cannot be watched");
    }
    signals->poll.data = signals;
    (void)uv_poll_start(&signals->poll, UV_READABLE, on_readable);
}

void signals_close(struct signals *signals)
{
    uv_close((uv_handle_t *)&signals->poll, NULL);
    (void)close(signals->fd);
}
