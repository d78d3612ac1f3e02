/* A command's session, which ends when the command does, so that its ephemeral nodes go at once.
 *
 * SIGHUP, SIGINT and SIGTERM are held while it is open. A thread waits for one, ends the session, and then
 * lets the signal end the process, whatever the main thread is blocked in. SIGPIPE is held until closing. */
#pragma once

#include "cmdline/connect.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <termios.h>

/* A zeroed one is closed. */
struct session {
    /* Set these before the open. */
    bool reports_contact;           /* says on stderr when contact is lost and regained */
    const struct termios *terminal; /* stdin's modes, to restore at a signal. SIGINT is then the owner's. */

    pdk_client *client; /* NULL while closed */
    int64_t request_timeout_ms;
    sigset_t fatal_signals;
    bool watching;
    pthread_t watchman;
    sem_t ended;
};

/* False, with the reason on stderr, if no server could be reached. */
bool session_open(struct session *session, const struct connect_options *options);
void session_close(struct session *session);

/* For a request made now. */
pdk_deadline session_deadline(const struct session *session);
/* Whether this thread's last call, which gave `status`, succeeded. If not, it says why on stderr, unless a
 * signal cut the call short. */
bool session_check(pdk_status status);

/* Between these two, the signals stay held and are the caller's to take. */
void session_lend_signals(struct session *session);
void session_reclaim_signals(struct session *session);
