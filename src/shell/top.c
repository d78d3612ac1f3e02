/* Who asks how much, and for what. The rates by client are the difference between two listings of sessions.
 * Those by path are counted by the servers, from one request for them to the next. */
#include "shell/columns.h"
#include "shell/manage.h"
#include "shell/past.h"
#include "shell/reply.h"
#include "shell/verbs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROWS_DEFAULT = 10 };

struct top {
    struct call *call;
    int64_t interval_s, depth, limit;
    size_t by;
    char *path; /* as the servers spell it */
    struct session_list before;
};

static int compare_rates(const void *left, const void *right, void *by)
{
    const struct session_row *a = left, *b = right;
    double mine = rate_per_second(a->recent, (enum figure)(*(size_t *)by));
    double theirs = rate_per_second(b->recent, (enum figure)(*(size_t *)by));
    return mine < theirs ? 1 : mine > theirs ? -1 : (a->id > b->id) - (a->id < b->id);
}

static void show_clients(struct top *top, struct session_list *list)
{
    struct call *call = top->call;
    struct columns table = columns_begin("rrrlrll", "REQ/S\tIN/S\tOUT/S\tSESSION\tSERVER\tADDRESS\tUSER");
    qsort_r(list->rows, list->count, sizeof *list->rows, compare_rates, &top->by);
    reply_item(call, "clients", NULL);
    int64_t shown = 0;
    for (const struct session_row *row = list->rows; row < list->rows + list->count; row++) {
        struct usage usage = row->recent.usage;
        if (usage.requests + usage.bytes_in + usage.bytes_out == 0 || ++shown > top->limit) {
            continue;
        }
        reply_item(call, "clients", manage_describe_session(row));
        manage_add_rates(&table, row);
        columns_add(&table, "0x%" PRIx64, (uint64_t)row->id);
        columns_add(&table, "%" PRIu64, row->server_id);
        columns_add(&table, "%.*s", SLICE_ARGS(row->address));
        columns_add(&table, "%s", manage_users(call, row));
    }
    columns_print(&table, call);
}

static json_t *describe_rates(const double per_second[FIGURES])
{
    return json_pack("{s:f, s:f, s:f}", "requests", per_second[FIGURE_REQUESTS], "bytesIn",
                     per_second[FIGURE_BYTES_IN], "bytesOut", per_second[FIGURE_BYTES_OUT]);
}

static void show_paths(struct top *top, const struct manage_reply *reply)
{
    struct call *call = top->call;
    struct columns table = columns_begin("rrrl", "REQ/S\tIN/S\tOUT/S\tPATH");
    size_t count;
    struct path_rate *rates =
        path_rates_of(reply, slice_of_text(top->path), (size_t)top->depth, (enum figure)top->by, &count);
    double total[FIGURES] = {0};
    reply_item(call, "paths", NULL);
    for (size_t i = 0; i < count; i++) {
        for (enum figure figure = 0; figure < FIGURES; figure++) {
            total[figure] += rates[i].per_second[figure];
        }
    }
    for (const struct path_rate *rate = rates; rate < rates + MIN(count, (size_t)top->limit); rate++) {
        struct slice path = shell_own_path(call->shell, rate->path);
        json_t *item = json_pack("{s:o, s:b}", "path", output_json_slice(path), "below", rate->is_below);
        json_object_update_new(item, describe_rates(rate->per_second));
        reply_item(call, "paths", item);
        for (enum figure figure = 0; figure < FIGURES; figure++) {
            columns_add_rate(&table, rate->per_second[figure]);
        }
        columns_add(&table, "%.*s%s", SLICE_ARGS(path), !rate->is_below ? "" : path.len > 1 ? "/*" : "*");
    }
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        columns_add_rate(&table, total[figure]);
    }
    columns_add(&table, "total");
    reply_field(call, "total", describe_rates(total));
    columns_print(&table, call);
    free(rates);
}

/* The first sample is only something to count from. */
static bool take_sample(struct top *top, bool is_shown, bool clears)
{
    struct call *call = top->call;
    uint32_t interval_ms = (uint32_t)top->interval_s * 1000;
    struct session_list list = {0};
    struct manage_reply paths;
    json_t *missing = json_array();
    bool ok = manage_list_sessions(call, true, &list, missing) &&
              manage_ask(call, (struct manage_request){MANAGE_PATHS, .amount = interval_ms}, &paths);
    if (ok && is_shown) {
        (void)fputs(clears ? "\033[H\033[J" : "", stdout);
        manage_note_missing(&paths, missing);
        session_list_since(&list, &top->before, interval_ms);
        show_clients(top, &list);
        reply_text(call, "\n");
        show_paths(top, &paths);
        manage_reply_gaps(call, list.hidden, json_incref(missing));
        ok = reply_finish(call);
    }
    json_decref(missing);
    session_list_free(&top->before);
    top->before = list;
    text_list_free(&call->kept); /* It may run for days. */
    call->kept = (struct text_list){0};
    return ok;
}

bool verb_top(struct call *call)
{
    bool refreshes = !call->json && isatty(STDOUT_FILENO) && shell_may_ask(call->shell);
    int64_t samples = !refreshes;
    struct top top = {call, .interval_s = 1, .depth = INT32_MAX, .limit = ROWS_DEFAULT};
    if (!call_number(call, "The count", call_flag(call, "n"), 0, INT32_MAX, &samples) ||
        !call_number(call, "The interval", call_flag(call, "i"), 1, MANAGE_INTERVAL_MS_MAX / 1000,
                     &top.interval_s) ||
        !call_number(call, "The depth", call_flag(call, "d"), 0, INT32_MAX, &top.depth) ||
        !call_number(call, "The limit", call_flag(call, "limit"), 1, INT32_MAX, &top.limit) ||
        !call_choice(call, "sort", &top.by)) {
        return false;
    }
    struct slice path =
        past_whole_path(call, call->shell->session.client, call->operands[0] ? call->operands[0] : "/");
    top.path = must_format("%.*s", SLICE_ARGS(path));
    bool clears = refreshes && samples != 1;
    bool ok = take_sample(&top, false, false);
    for (int64_t shown = 0;
         ok && (samples == 0 || shown < samples) && manage_pause(call, top.interval_s * 1000); shown++) {
        reply_text(call, "%s", shown > 0 && !clears ? "\n" : "");
        ok = take_sample(&top, true, clears);
    }
    session_list_free(&top.before);
    free(top.path);
    return ok;
}
