#include "bench/report.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/sasl_login.h"

#include <math.h>
#include <stdlib.h>

enum {
    WORKLOADS_MAX = 64,
    CONNECTIONS_MAX = 100 * 1000,
    COUNT_MAX = 100 * 1000 * 1000,
    VALUE_BYTES_DEFAULT = 100,
    VALUE_BYTES_MAX = 1000 * 1000,
    RATE_MAX = 1000 * 1000,
    SECONDS_MAX = 24 * 3600,
    EXIT_SIGNAL_BASE = 128,
};

struct plan {
    struct connect_options connect;
    const struct workload *workloads[WORKLOADS_MAX];
    size_t workload_count;
    struct workload_size size; /* 0 where the workload decides */
    uint64_t value_bytes;
    bool flat, keep, pause, json;
};

/* An option whose value is kept as a whole number of 1/`scale`. */
struct quantity {
    const char *name;
    uint64_t *target;
    double least, most, scale;
    const char *text;
};

static void read_quantity(const struct quantity *quantity)
{
    char *end;
    double value = strtod(quantity->text, &end);
    bool whole = quantity->scale == 1;
    if (end == quantity->text || *end != '\0' || !(value >= quantity->least && value <= quantity->most) ||
        (whole && value != floor(value))) {
        exit(arguments_refuse("--%s takes a %snumber from %.9g to %.9g", quantity->name,
                              whole ? "whole " : "", quantity->least, quantity->most));
    }
    *quantity->target = (uint64_t)llround(value * quantity->scale);
}

static void add_workload(struct plan *plan, const char *name)
{
    if (plan->workload_count == WORKLOADS_MAX) {
        exit(arguments_refuse("at most %d workloads can be named", WORKLOADS_MAX));
    }
    for (const struct workload *workload = bench_workloads; workload->name; workload++) {
        if (strcmp(name, workload->name) == 0) {
            plan->workloads[plan->workload_count++] = workload;
            return;
        }
    }
    exit(arguments_refuse("there is no workload \"%s\"; --help lists them", name));
}

static void read_plan(struct plan *plan, int argc, char **argv)
{
    struct quantity quantities[] = {
        {"connections", &plan->size.connections, 1, CONNECTIONS_MAX, .scale = 1},
        {"depth", &plan->size.depth, 1, LOAD_DEPTH_MAX, .scale = 1},
        {"count", &plan->size.count, 1, COUNT_MAX, .scale = 1},
        {"seconds", &plan->size.duration_ms, 0.01, SECONDS_MAX, .scale = 1000},
        {"rate", &plan->size.rate, 1, RATE_MAX, .scale = 1},
        {"bytes", &plan->value_bytes, 0, VALUE_BYTES_MAX, .scale = 1},
    };
    enum { FLAGS = 4 };
    struct arguments_option options[FLAGS + ARRAY_COUNT(quantities) + 1] = {{"flat", .is_set = &plan->flat},
                                                                            {"keep", .is_set = &plan->keep},
                                                                            {"pause", .is_set = &plan->pause},
                                                                            {"json", .is_set = &plan->json}};
    for (size_t i = 0; i < ARRAY_COUNT(quantities); i++) {
        options[FLAGS + i] = (struct arguments_option){quantities[i].name, .value = &quantities[i].text};
    }
    struct arguments arguments = {.options = options};
    for (int at = 1; at < argc;) {
        if (arguments_option_name(argv[at])) {
            arguments_take_option(&arguments, argc, argv, &at);
        } else {
            add_workload(plan, argv[at++]);
        }
    }
    for (size_t i = 0; i < ARRAY_COUNT(quantities); i++) {
        if (quantities[i].text) {
            read_quantity(&quantities[i]);
        }
    }
    bool none_named = plan->workload_count == 0;
    for (size_t i = 0; none_named && i < BENCH_USUAL_WORKLOADS; i++) {
        plan->workloads[plan->workload_count++] = &bench_workloads[i];
    }
    plan->connect = arguments.connect;
}

static uint64_t choose(uint64_t given, uint64_t usual)
{
    return given != 0 && usual != 0 ? given : usual;
}

static void pause_if_asked(struct load *load, const struct plan *plan, const char *when)
{
    if (plan->pause && load->error.code == 0 && load->signal == 0) {
        output_printf(stderr, "paused %s %s; Enter goes on\n", when, load->title);
        load_pause(load);
    }
}

static void run_workload(struct bench *bench, const struct plan *plan, const struct workload *workload)
{
    struct load *load = &bench->load;
    bench->size = (struct workload_size){choose(plan->size.connections, workload->size.connections),
                                         choose(plan->size.depth, workload->size.depth),
                                         choose(plan->size.count, workload->size.count),
                                         choose(plan->size.duration_ms, workload->size.duration_ms),
                                         workload->size.write_percent,
                                         choose(plan->size.rate, workload->size.rate)};
    load->title = workload->name;
    if (workload->prepare) {
        bool has_own_timeout = workload->session_timeout_ms != 0 && plan->connect.session_timeout_ms == 0;
        load_connect(load, bench->size.connections + workload->has_extra_session, bench->size.depth,
                     has_own_timeout ? workload->session_timeout_ms : load->settings->session_timeout_ms,
                     NULL);
        workload->prepare(bench);
    }
    pause_if_asked(load, plan, "before");
    bench->result = (struct load_result){0};
    workload->measure(bench);
    if (load->error.code == 0 && (load->signal == 0 || bench->result.latency_us.count > 0)) {
        (plan->json ? bench_print_json : bench_print_row)(workload->name, &bench->size, &bench->result);
        (void)fflush(stdout);
    }
    pause_if_asked(load, plan, "after");
    load_disconnect(load);
}

/* Prints the failure, if there was one, and lets steps run again. */
static bool take_failure(struct load *load)
{
    bool failed = load->error.code != 0;
    if (failed) {
        output_complain("%s", load->error.text);
        load->error.code = 0;
    }
    return failed;
}

static int run_plan(struct bench *bench, const struct plan *plan)
{
    struct load *load = &bench->load;
    bench_make_root(bench);
    if (load->error.code == 0 && !plan->json) {
        bench_print_heading();
    }
    for (size_t i = 0;
         i < plan->workload_count && load->error.code == 0 && load->signal == 0 && !ferror(stdout); i++) {
        run_workload(bench, plan, plan->workloads[i]);
    }
    bool failed = take_failure(load);
    if (bench->has_root && !plan->keep) {
        bench_remove_all(bench);
        failed |= take_failure(load);
    }
    if (bench->has_root) {
        output_complain("the benchmark's nodes remain under %s", bench->root);
    }
    if (!output_flush() || failed) {
        return EXIT_FAILURE;
    }
    return load->signal ? EXIT_SIGNAL_BASE + load->signal : EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
    struct plan plan = {.value_bytes = VALUE_BYTES_DEFAULT};
    read_plan(&plan, argc, argv);
    if (plan.connect.auth || plan.connect.auth_file || plan.connect.read_only ||
        plan.connect.request_bytes_max) {
        return arguments_refuse(
            "of the connection options it takes only --server, the timeouts and those for SASL and TLS");
    }
    (void)signal(SIGPIPE, SIG_IGN); /* A reader that leaves must not prevent the clean-up. */
    pdk_options options = connect_library_options(&plan.connect);
    /* Requests go out as they are, without the library's step that inherits an ACL. */
    options.acl = &(pdk_acl){.perms = PDK_PERM_ALL, .scheme = "world", .id = "anyone"};
    options.acl_count = 1;
    struct settings settings = {0};
    struct bench bench = {.load = {&settings, .patience_ms = (uint64_t)connect_timeout_ms(&plan.connect)},
                          .folder_count = plan.flat ? 1 : BENCH_FOLDERS,
                          .value_bytes = plan.value_bytes};
    int status = EXIT_FAILURE;
    if (client_settings_read(&settings, &options, &bench.random) != PDK_OK) {
        status = arguments_refuse("%s", pdk_error());
    } else if (sasl_login_choose(&plan.connect, &settings.login)) {
        bench_open(&bench);
        status = run_plan(&bench, &plan);
        bench_close(&bench);
    }
    client_settings_free(&settings);
    return status;
}

const struct command command_bench = {
    .name = "bench",
    .summary = "measure any server that speaks ZooKeeper's protocol",
    .help =
        "usage: paddock bench [OPTION...] [WORKLOAD...]\n"
        "\n"
        "Runs each workload at full speed and prints its rate and latencies. A percentile is at most an\n"
        "eighth too high. It works under a new node /bench-XXXXXXXX and removes that at the end, also after\n"
        "Ctrl-C. Connections are dealt out over the servers, whose maxClientCnxns must allow that many.\n"
        "\n"
        "Workloads (the first seven if none is named):\n"
        "  read                      getData of random nodes; 64 connections, one request at a time\n"
        "  read-pipelined            the same; 16 connections with 64 requests in flight on each\n"
        "  write-alone               setData of random nodes; one connection, one request at a time\n"
        "  write                     the same; 64 connections\n"
        "  write-pipelined           the same; 16 connections with 64 requests in flight on each\n"
        "  mixed-pipelined           as read-pipelined, but one request in ten is a write\n"
        "  lock                      100 connections take turns at one lock, as Curator's mutex does\n"
        "  turn                      the same lock, taken by turns, which only Paddock has\n"
        "  read-steady, write-steady 2000 requests arrive a second, however long they take; 64 connections\n"
        "  fill                      creates 100000 nodes, which the workloads after it can use\n"
        "  watch                     sets 100000 watches, each on a path of its own\n"
        "  connect                   opens 1000 sessions\n"
        "  expire                    abandons 1000 sessions at once; times count from their timeout\n"
        "  wake                      one change wakes 1000 watching connections, again and again\n"
        "\n"
        "Options:\n"
        "  --connections N           in place of the workload's own number\n"
        "  --depth N                 requests in flight on a connection, to read, write, fill or watch\n"
        "  --seconds S               for each workload that has no end of its own; default 3\n"
        "  --count N                 nodes to fill, watches to set, or nodes to pick from (default 1000)\n"
        "  --rate N                  requests a second, for the steady workloads\n"
        "  --bytes N                 the size of a value; default 100\n"
        "  --flat                    put all nodes under one parent instead of 1000\n"
        "  --keep                    leave the nodes in place\n"
        "  --pause                   wait for Enter before and after measuring, with the sessions open\n"
        "  --json                    print one object a workload, with latencies in microseconds\n"
        "  --server HOSTS            host:port,...[/chroot]; or PADDOCK_SERVER; default localhost:2181\n"
        "  --session-timeout MS      the session timeout to ask for; default 30000, and 4000 for expire\n"
        "  --connect-timeout MS      how long to wait for any answer; default 10000\n" CONNECT_SASL_HELP
            CONNECT_TLS_HELP "\n"
        "Example: paddock bench --server zk1,zk2,zk3 --count 1000000 fill read-pipelined\n",
    .run = run,
};
