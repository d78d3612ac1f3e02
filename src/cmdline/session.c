#include "cmdline/session.h"

#include "base/thread.h"
#include "cmdline/output.h"
#include "cmdline/system.h"

#include <unistd.h>

enum { GOODBYE_SECONDS_MAX = 2 };

/* Tells the thread that waits for signals to end. It does nothing by default, so it is free to use. */
#define DISMISSAL SIGURG

static void on_state(void *arg, const pdk_event *event)
{
    struct session *session = arg;
    if (event->state == PDK_STATE_CLOSED) {
        (void)sem_post(&session->ended);
    } else if (session->reports_contact && event->state != PDK_STATE_CONNECTED) {
        output_complain("the session is %s", pdk_state_name(event->state));
    }
}

static void *watch_signals(void *arg)
{
    struct session *session = arg;
    sigset_t awaited = session->fatal_signals;
    (void)sigaddset(&awaited, DISMISSAL);
    siginfo_t info;
    while (sigwaitinfo(&awaited, &info) < 0 || (info.si_signo == DISMISSAL && info.si_pid != getpid())) {
    }
    if (info.si_signo != DISMISSAL) {
        /* It stays pending, and strikes when a thread stops holding it. */
        (void)kill(getpid(), info.si_signo);
        pdk_shutdown(session->client);
        struct timespec limit;
        (void)clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += GOODBYE_SECONDS_MAX;
        (void)sem_timedwait(&session->ended, &limit);
        if (session->terminal) {
            (void)tcsetattr(STDIN_FILENO, TCSANOW, session->terminal);
        }
        (void)pthread_sigmask(SIG_UNBLOCK, &session->fatal_signals, NULL);
    }
    return NULL;
}

void session_reclaim_signals(struct session *session)
{
    /* The thread starts with every signal held, or it would take those that others wait for. */
    session->watching = thread_start(&session->watchman, watch_signals, session) == 0;
    ASSERT(session->watching);
}

void session_lend_signals(struct session *session)
{
    if (session->watching) {
        (void)pthread_kill(session->watchman, DISMISSAL);
        (void)pthread_join(session->watchman, NULL);
        session->watching = false;
    }
}

static void hold_signals(const struct session *session, int how)
{
    sigset_t held = session->fatal_signals;
    (void)sigaddset(&held, SIGPIPE);
    (void)pthread_sigmask(how, &held, NULL);
}

bool session_open(struct session *session, const struct connect_options *options)
{
    session->client = connect_client(options);
    if (!session->client) {
        return false;
    }
    session->request_timeout_ms = connect_timeout_ms(options);
    (void)sem_init(&session->ended, 0, 0);
    pdk_watcher *listener;
    pdk_status status = pdk_listener_new(session->client, on_state, session, &listener);
    ASSERT(status == PDK_OK);

    (void)sigemptyset(&session->fatal_signals);
    signal_add_unless_ignored(&session->fatal_signals, SIGHUP);
    signal_add_unless_ignored(&session->fatal_signals, SIGTERM);
    if (!session->terminal) {
        signal_add_unless_ignored(&session->fatal_signals, SIGINT);
    }
    hold_signals(session, SIG_BLOCK);
    session_reclaim_signals(session);
    return true;
}

void session_close(struct session *session)
{
    if (session->client) {
        session_lend_signals(session);
        pdk_close(session->client);
        session->client = NULL;
        (void)sem_destroy(&session->ended);
        hold_signals(session, SIG_UNBLOCK);
    }
}

pdk_deadline session_deadline(const struct session *session)
{
    return pdk_after_ms(session->request_timeout_ms);
}

bool session_check(pdk_status status)
{
    if (status != PDK_OK && status != PDK_CLOSED) {
        output_complain("%s", pdk_error());
    }
    return status == PDK_OK;
}
