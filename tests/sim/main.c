/* paddock-sim: runs seeds in a child process, so that a failed check, an ASSERT or a sanitizer's report is
 * put down to its seed and the other seeds still run. */
#include "plan.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, FAILURES_MAX = 20, SEED_SECONDS_MAX = 60 };

static const char usage[] =
    "Usage: paddock-sim --seeds FIRST[-LAST] [--trace] [--twice] [--focused | --following] [--until "
    "PROMISE]\n"
    "Runs Paddock's servers and clients over a simulated network, clocks and disks, with faults.\n\n"
    "  --seeds     the runs to make; a seed always gives the same run\n"
    "  --trace     print all that happens\n"
    "  --twice     run each seed again, and fail if the two runs differ\n"
    "  --focused   only every tenth seed, in which a single rare fault strikes\n"
    "  --following only the seeds that end in 5, in which the ensemble follows Apache\n"
    "  --until     succeed as soon as a seed breaks this promise, and fail if none does\n\n"
    "It gives up after 20 seeds have failed.\n";

struct options {
    uint64_t first, last;
    const char *until;
    bool trace, twice, focused, following;
};

/* In memory that is shared with the child. */
struct tally {
    uint64_t next_seed;
    struct outcomes outcomes;
};

static void run_seeds(const struct options *options, struct tally *tally)
{
    while (tally->next_seed <= options->last) {
        uint64_t seed = tally->next_seed++;
        if ((options->focused && seed % FOCUS_EVERY != 0) ||
            (options->following && seed % FOCUS_EVERY != FOLLOWS_AT)) {
            continue;
        }
        struct outcomes ignored = {0};
        /* An endless loop ends with SIGPROF. It counts CPU time, since the machine may be busy. */
        (void)setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = SEED_SECONDS_MAX}, NULL);
        uint64_t fingerprint = plan_run_seed(seed, options->trace, &tally->outcomes);
        if (options->twice && plan_run_seed(seed, false, &ignored) != fingerprint) {
            world_fail(&(struct world){.seed = seed, .broken_promise = tally->outcomes.broken_promise},
                       "exact replay", "its two runs differ");
        }
    }
}

/* Returns whether all the remaining seeds passed. */
static bool run_child(const struct options *options, struct tally *tally)
{
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        run_seeds(options, tally);
        exit(EXIT_SUCCESS);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child) {
        perror("paddock-sim");
        exit(EXIT_FAILURE);
    }
    if (WIFSIGNALED(status)) {
        printf("seed %" PRIu64 " ends with SIG%s\n", tally->next_seed - 1, sigabbrev_np(WTERMSIG(status)));
    }
    return status == 0;
}

static bool parse_number(const char *text, char **end, uint64_t *number)
{
    *number = strtoull(text, end, 10);
    return *text >= '0' && *text <= '9' && *number > 0 && *number < INT64_MAX;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {{"seeds", required_argument, NULL, 's'},
                                          {"until", required_argument, NULL, 'u'},
                                          {"trace", no_argument, NULL, 't'},
                                          {"twice", no_argument, NULL, '2'},
                                          {"focused", no_argument, NULL, 'f'},
                                          {"following", no_argument, NULL, 'a'},
                                          {0}};
    bool valid = true;
    for (int option; valid && (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        char *end = "";
        if (option == 's') {
            valid = parse_number(optarg, &end, &options->first);
            options->last = options->first;
            valid = valid && (*end != '-' || parse_number(end + 1, &end, &options->last));
        } else if (option == 'u') {
            options->until = optarg;
        }
        options->trace |= option == 't';
        options->twice |= option == '2';
        options->focused |= option == 'f';
        options->following |= option == 'a';
        valid = valid && option != '?' && *end == '\0';
    }
    return valid && optind == argc && options->first != 0 && options->first <= options->last;
}

static void print_counters(const struct tally *tally)
{
#define COUNTER_TEXT(name, text) text,
    static const char *const texts[] = {COUNTERS(COUNTER_TEXT)};
    for (size_t i = 0; i < COUNTER_KINDS; i++) {
        printf("%10" PRIu64 " %s\n", tally->outcomes.counters[i], texts[i]);
    }
}

int main(int argc, char **argv)
{
    struct options options = {0};
    if (!parse_options(argc, argv, &options)) {
        (void)fputs(usage, stderr);
        return EXIT_USAGE;
    }
    struct tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT(tally != MAP_FAILED);
    tally->next_seed = options.first;
    uint64_t failures = 0;
    while (tally->next_seed <= options.last && failures < FAILURES_MAX) {
        failures += !run_child(&options, tally);
        if (options.until && strcmp(options.until, tally->outcomes.broken_promise) == 0) {
            return EXIT_SUCCESS;
        }
    }
    struct rusage used;
    (void)getrusage(RUSAGE_CHILDREN, &used);
    print_counters(tally);
    printf("%" PRIu64 " seeds in %ld s of CPU time: %" PRIu64 " failed\n", tally->next_seed - options.first,
           used.ru_utime.tv_sec + used.ru_stime.tv_sec, failures);
    return failures == 0 && !options.until ? EXIT_SUCCESS : EXIT_FAILURE;
}
