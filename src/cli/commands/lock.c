/* Runs a program under a lock.
 *
 * The servers keep a session for its timeout after they last heard from it, so the program must be gone by
 * then. All times count from when the last answered request was sent. That request is a sync, since a
 * follower that is cut off from its leader still answers pings. A follower of Apache ZooKeeper tells its
 * leader of it up to a quarter of the timeout later, or never, so the last quarter cannot be counted on. */
#include "cli/child/child.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/session.h"

#include <inttypes.h>
#include <math.h>
#include <paddock/lock.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_LOCK_LOST = 123, EXIT_LOCK_TAKEN = 124 };

/* In hundredths of the session timeout. */
enum { PROBE_EVERY = 5, TERM_AFTER = 50, KILL_AFTER = 70, EXPIRY_AFTER = 100 };

enum { WAIT_FOREVER = -1 };

struct holder {
    struct session session;
    pdk_grant *grant;
};

static bool parse_duration(const char *text, int64_t *duration_ms)
{
    static const struct {
        const char *suffix;
        double ms;
    } units[] = {{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}};
    char *suffix;
    double count = strtod(text, &suffix);
    for (size_t i = 0; i < ARRAY_COUNT(units); i++) {
        if (suffix != text && strcmp(suffix, units[i].suffix) == 0 && count >= 0 && count <= INT32_MAX) {
            *duration_ms = (int64_t)ceil(count * units[i].ms);
            return true;
        }
    }
    return false;
}

static void on_hold_changed(void *arg, int64_t token, pdk_hold hold)
{
    (void)arg;
    (void)token;
    (void)hold;
    child_wake();
}

static int64_t share_ms(const struct holder *holder, int hundredths)
{
    return (int64_t)pdk_session_timeout_ms(holder->session.client) * hundredths / 100;
}

/* When the servers will have been silent for that share of the timeout. Long past if the lock is lost. */
static pdk_deadline after_silence(const struct holder *holder, int hundredths)
{
    return pdk_grant_safe_until(holder->grant) - share_ms(holder, EXPIRY_AFTER - hundredths);
}

/* Waits for the program to end. False if the lock stopped being safe first. */
static bool supervise(struct holder *holder, struct child *child, pdk_deadline *kill_at)
{
    pdk_op probe = pdk_op_of(PDK_OP_SYNC, "/");
    pdk_deadline next_probe = pdk_after_ms(0);
    while (pdk_after_ms(0) < after_silence(holder, TERM_AFTER)) {
        if (child->ended) {
            return true;
        }
        *kill_at = MAX(*kill_at, after_silence(holder, KILL_AFTER));
        guard_kill_at(&child->guard, *kill_at);
        if (pdk_after_ms(0) >= next_probe) {
            next_probe = pdk_after_ms(share_ms(holder, PROBE_EVERY));
            (void)pdk_submit(holder->session.client, &probe, next_probe, NULL, NULL);
        }
        child_wait(child, MIN(next_probe, after_silence(holder, TERM_AFTER)));
        if (pdk_after_ms(0) >= *kill_at) {
            break; /* We were stopped, and the guard has acted, even if contact is back by now. */
        }
    }
    return false;
}

static int run_program(struct holder *holder, const char *path, char **program)
{
    /* A waiter's last request may be old, and its age would count against the program. */
    pdk_op probe = pdk_op_of(PDK_OP_SYNC, "/");
    pdk_status status = pdk_call(holder->session.client, &probe, session_deadline(&holder->session), NULL);
    session_lend_signals(&holder->session);
    if (status != PDK_OK || pdk_after_ms(0) >= after_silence(holder, TERM_AFTER)) {
        output_complain("lost contact with the servers on getting the lock %s; the command did not run",
                        path);
        return EXIT_OWN_FAILURE;
    }

    char *environment[] = {must_format("PADDOCK_FENCING_TOKEN=%" PRId64, pdk_grant_token(holder->grant)),
                           NULL};
    pdk_deadline kill_at = after_silence(holder, KILL_AFTER);
    struct child child;
    int failure = child_start(&child, &(struct guard_program){program, environment, STDIN_FILENO, kill_at});
    free(environment[0]);
    if (failure) {
        return failure;
    }
    bool held = supervise(holder, &child, &kill_at);
    bool gone = pdk_grant_hold(holder->grant) == PDK_HOLD_LOST;
    if (!child_stop(&child, MIN(kill_at, pdk_after_ms(share_ms(holder, KILL_AFTER - TERM_AFTER))))) {
        output_complain("the lock %s is not released until all that the command started has ended", path);
        child_outwait(&child);
        gone = pdk_grant_hold(holder->grant) == PDK_HOLD_LOST;
        held = held && !gone;
    }
    int exit_status = child_finish(&child);
    if (held) {
        return exit_status;
    }
    /* Only now, since a write to stderr can block. */
    output_complain("lost %s %s; the command was stopped",
                    gone ? "the lock" : "contact with the servers while holding", path);
    return EXIT_LOCK_LOST;
}

static int acquire(struct holder *holder, pdk_lock *lock, const char *path, bool shared, int64_t wait_ms)
{
    unsigned flags = (shared ? PDK_ACQUIRE_SHARED : 0U) | (wait_ms == 0 ? PDK_ACQUIRE_TRY : 0U);
    pdk_deadline deadline = wait_ms == WAIT_FOREVER ? PDK_FOREVER
                            : wait_ms == 0          ? session_deadline(&holder->session)
                                                    : pdk_after_ms(wait_ms);
    pdk_status status = pdk_lock_acquire(lock, flags, deadline, &holder->grant);
    if (status == PDK_TAKEN || (status == PDK_TIMEOUT && wait_ms > 0)) {
        output_complain("did not get the lock %s in time; `paddock shell locks %s` shows who has it", path,
                        path);
        return EXIT_LOCK_TAKEN;
    }
    return session_check(status) ? 0 : EXIT_OWN_FAILURE;
}

static int run_locked(struct holder *holder, const struct arguments *arguments, bool shared, int64_t wait_ms)
{
    const char *path = arguments->operands[0];
    pdk_lock_options options = pdk_lock_options_of(shared ? PDK_LOCK_READ_WRITE : PDK_LOCK_MUTEX, path);
    options.callback = on_hold_changed;
    pdk_lock *lock;
    if (!session_check(pdk_lock_open(holder->session.client, &options, &lock))) {
        return EXIT_OWN_FAILURE;
    }
    int exit_status = acquire(holder, lock, path, shared, wait_ms);
    if (exit_status == 0) {
        exit_status = run_program(holder, path, arguments->program);
    }
    pdk_lock_close(lock);
    return exit_status;
}

static int run(int argc, char **argv)
{
    bool shared = false;
    const char *timeout = NULL;
    const struct arguments_option options[] = {
        {"shared", .is_set = &shared}, {"timeout", .value = &timeout}, {0}};
    struct arguments arguments = {options, .operand_count = 1, .takes_program = ARGUMENTS_NEED_PROGRAM};
    arguments_parse_or_exit(&arguments, argc, argv);
    int64_t wait_ms = WAIT_FOREVER;
    if (timeout && !parse_duration(timeout, &wait_ms)) {
        return arguments_refuse("--timeout takes a time such as 30, 1.5s, 200ms, 5m or 1h");
    }
    struct holder holder = {0};
    if (!session_open(&holder.session, &arguments.connect)) {
        return EXIT_OWN_FAILURE;
    }
    int status = run_locked(&holder, &arguments, shared, wait_ms);
    session_close(&holder.session);
    return status;
}

const struct command command_lock = {
    .name = "lock",
    .summary = "run a command while holding a lock",
    .help = "usage: paddock lock [--timeout T] [--shared] [OPTION...] PATH -- COMMAND [ARGUMENT...]\n"
            "\n"
            "Waits its turn for the lock at PATH, runs COMMAND with PADDOCK_FENCING_TOKEN set, and releases\n"
            "the lock when COMMAND has ended and all that it started has been stopped. No shell comes\n"
            "between. Signals are passed on to COMMAND's process group. If the servers are silent for half\n"
            "the session timeout, or the lock is lost, COMMAND and its descendants get SIGTERM, and SIGKILL\n"
            "a fifth of the timeout later: before the session can expire.\n"
            "\n"
            "  --timeout T               give up after T: seconds, or with ms, s, m or h; 0 tries once\n"
            "  --shared                  run beside other --shared holders, but no exclusive one\n"
            "\n" CONNECT_HELP "\n"
            "Exit status: COMMAND's, or 128 plus the signal that ended it; 123 it was stopped as above;\n"
            "124 timed out; 125 no server, or another failure; 126 cannot be run; 127 not found.\n"
            "\n"
            "Example: paddock lock --timeout 10m /locks/backup -- pg_dump -f shop.sql shop\n",
    .run = run,
};
