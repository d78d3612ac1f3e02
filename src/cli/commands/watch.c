/* Follows a node or a subtree. The cache's callback hands each change to the main thread, which has the
 * signals and the terminal, and waits until it is dealt with. Meanwhile the cache merges further changes. */
#include "cli/child/child.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/session.h"

#include <errno.h>
#include <paddock/cache.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEEP_WATCHING = -1 };

struct change {
    const char *event;
    const char *path;
    struct slice data;
};

struct watch {
    struct session session;
    bool json;
    char **program;
    int64_t start_zxid;
    struct change change;
    sem_t offered, taken;
    atomic_bool stopping;
};

static void on_change(void *arg, const pdk_node *before, const pdk_node *after)
{
    struct watch *watch = arg;
    if (watch->stopping) {
        return;
    }
    if (after) {
        const char *event = before                                  ? "changed"
                            : after->stat.czxid > watch->start_zxid ? "created"
                                                                    : "present";
        watch->change = (struct change){event, after->path, slice_of(after->data, after->data_len)};
    } else {
        watch->change = (struct change){"deleted", before->path, SLICE_NULL};
    }
    (void)sem_post(&watch->offered);
    (void)TEMP_FAILURE_RETRY(sem_wait(&watch->taken));
}

static void on_unreadable(void *arg, const char *path)
{
    (void)arg;
    output_complain("no permission to read %s; it and the nodes below it are left out", path);
}

static int print_change(const struct change *change, bool json)
{
    struct buf line = {0};
    if (json) {
        json_t *object =
            json_pack("{s:s, s:o}", "event", change->event, "path", output_json_text(change->path));
        output_json_set_data(object, change->data);
        output_put_json(&line, object);
    } else {
        buf_printf(&line, "%s\t%s\t", change->event, change->path);
        output_put_column(&line, change->data);
        buf_put_u8(&line, '\n');
    }
    output_write(stdout, buf_slice(&line));
    buf_free(&line);
    return output_flush() ? KEEP_WATCHING : EXIT_FAILURE;
}

static int run_program(char **program, char **environment, int input_fd)
{
    struct child child;
    int status = child_start(&child, &(struct guard_program){program, environment, input_fd, PDK_FOREVER});
    if (status != 0) {
        return status;
    }
    status = child_see_through(&child);
    if (child.stop_signal) {
        (void)raise(child.stop_signal); /* It was meant for us too, and strikes once the session is closed. */
    }
    if (child.stop_signal || child.interrupted) {
        return status;
    }
    if (status != 0) {
        output_complain("%s exited with status %d", program[0], status);
    }
    return KEEP_WATCHING;
}

/* The data comes as a file and not a pipe, so that the program is free to leave it unread. */
static int run_for_change(struct watch *watch)
{
    const struct change *change = &watch->change;
    int input_fd = memfd_create("node", MFD_CLOEXEC);
    int status = EXIT_OWN_FAILURE;
    if (input_fd < 0 || (change->data.len > 0 && pwrite(input_fd, change->data.data, change->data.len, 0) !=
                                                     (ssize_t)change->data.len)) {
        output_complain("cannot pass the data of %s to the command: %s", change->path, strerror(errno));
    } else {
        char *environment[] = {must_format("PADDOCK_EVENT=%s", change->event),
                               must_format("PADDOCK_PATH=%s", change->path), NULL};
        session_lend_signals(&watch->session);
        status = run_program(watch->program, environment, input_fd);
        session_reclaim_signals(&watch->session);
        free(environment[0]);
        free(environment[1]);
    }
    (void)close(input_fd);
    return status;
}

static int follow(struct watch *watch, const char *path, int depth)
{
    pdk_client *client = watch->session.client;
    pdk_op sync = pdk_op_of(PDK_OP_SYNC, "/");
    pdk_cache *cache = NULL;
    pdk_status status = pdk_call(client, &sync, session_deadline(&watch->session), NULL);
    if (status == PDK_OK || status == PDK_READ_ONLY) { /* A refusal carries the server's zxid too. */
        watch->start_zxid = pdk_last_zxid(client);
        status = pdk_cache_open_reporting(client, path, depth, on_change, on_unreadable, watch, PDK_FOREVER,
                                          &cache);
    }
    if (!session_check(status)) {
        return EXIT_FAILURE;
    }
    int exit_status = KEEP_WATCHING;
    while (exit_status == KEEP_WATCHING) {
        (void)TEMP_FAILURE_RETRY(sem_wait(&watch->offered));
        exit_status = watch->program ? run_for_change(watch) : print_change(&watch->change, watch->json);
        watch->stopping = exit_status != KEEP_WATCHING;
        (void)sem_post(&watch->taken);
    }
    pdk_cache_close(cache);
    return exit_status;
}

static int run(int argc, char **argv)
{
    struct watch watch = {.session.reports_contact = true};
    bool recursive = false;
    const struct arguments_option options[] = {
        {"R", .is_set = &recursive}, {"json", .is_set = &watch.json}, {0}};
    struct arguments arguments = {options, .operand_count = 1, .takes_program = ARGUMENTS_MAY_HAVE_PROGRAM};
    arguments_parse_or_exit(&arguments, argc, argv);
    if (watch.json && arguments.program) {
        return arguments_refuse("with a command there is nothing to print as JSON");
    }
    if (!session_open(&watch.session, &arguments.connect)) {
        return EXIT_FAILURE;
    }
    watch.program = arguments.program;
    (void)sem_init(&watch.offered, 0, 0);
    (void)sem_init(&watch.taken, 0, 0);
    int status = follow(&watch, arguments.operands[0], recursive ? PDK_DEPTH_ALL : PDK_DEPTH_NODE);
    session_close(&watch.session);
    (void)sem_destroy(&watch.offered);
    (void)sem_destroy(&watch.taken);
    return status;
}

const struct command command_watch = {
    .name = "watch",
    .summary = "print each change to a node or a subtree, or run a command for it",
    .help =
        "usage: paddock watch [-R] [--json] [OPTION...] PATH [-- COMMAND [ARGUMENT...]]\n"
        "\n"
        "Prints the event, the path and the data, with tabs between, for the node as it is (present) and\n"
        "then for each change (created, changed, deleted), until a signal. It catches up after a lost\n"
        "connection or session. Changes that come faster than they are taken are merged. Nodes that\n"
        "may not be read are named on stderr.\n"
        "\n"
        "With a COMMAND, it runs that instead, one at a time, with PADDOCK_EVENT and PADDOCK_PATH set and\n"
        "the data on stdin. No shell comes between.\n"
        "\n"
        "  -R                        also every node below PATH\n"
        "  --json                    print each event as one line of JSON\n"
        "\n" CONNECT_HELP "\n"
        "Example: paddock watch /config/nginx -- sh -c 'cat >site.conf && nginx -s reload'\n",
    .run = run,
};
