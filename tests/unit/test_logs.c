/* What a server's log does that no client can provoke. tests/e2e/test_logging.py has the rest. */
#include "base/log.h"
#include "server/logs.h"
#include "support/expect.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void flood_and_fail(const char *data_dir, int stderr_fd)
{
    struct config config = {.data_dir = data_dir, .log = {.level = "info", .format = "text"}};
    struct error err;
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)dup2(stderr_fd, STDERR_FILENO);
    (void)logs_open(&config, &err);
    while (logs_dropped() == 0) {
        log_info("%1000s", "an ordinary line");
    }
    ASSERT(logs_dropped() == 0);
    _exit(EXIT_SUCCESS);
}

static void a_failed_assertion_gets_past_a_full_queue_and_an_unread_pipe(void **unused)
{
    (void)unused;
    char folder[] = "/tmp/paddock-logs-XXXXXX";
    int ends[2];
    assert_non_null(mkdtemp(folder));
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        flood_and_fail(folder, ends[1]);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);

    char line[256] = "";
    char *path = must_format("%s/unwritten.log", folder);
    FILE *fallback = fopen(path, "r");
    assert_non_null(fallback);
    assert_non_null(fgets(line, sizeof line, fallback));
    assert_non_null(strstr(line, "cannot go on: logs_dropped() == 0\n"));
    assert_int_equal(fclose(fallback) | unlink(path) | rmdir(folder) | close(ends[0]) | close(ends[1]), 0);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_assertion_gets_past_a_full_queue_and_an_unread_pipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
