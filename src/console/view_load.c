#include "console/view_load.h"

#include "console/holdings.h"
#include "monitor/json.h"

#include <stdlib.h>

enum { SESSIONS_MAX = 200, PATHS_MAX = 20, CHILDREN_MAX = 50 };

static const char *const figure_names[FIGURES] = {"requests", "bytesIn", "bytesOut"};

/* A figure below 0 is hidden from the viewer. */
static json_t *describe_rates(const double per_second[FIGURES])
{
    json_t *rates = json_object();
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        json_object_set_new(rates, figure_names[figure],
                            per_second[figure] < 0 ? json_null() : json_real(per_second[figure]));
    }
    return rates;
}

/* Sessions. */

struct ranked {
    double rank;
    const struct session_row *row;
};

static double rank_of(const struct session_row *row, struct slice sort)
{
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        if (slice_is(sort, figure_names[figure])) {
            return rate_per_second(row->recent, figure);
        }
    }
    return (double)(slice_is(sort, "ephemerals") ? row->ephemerals
                    : slice_is(sort, "watches")  ? row->watches
                                                 : 0);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    uint64_t a_id = (uint64_t)a->row->id, b_id = (uint64_t)b->row->id;
    return a->rank > b->rank ? -1 : a->rank < b->rank ? 1 : (a_id > b_id) - (a_id < b_id);
}

static json_t *describe_connection(const struct viewer *viewer, const struct session_row *row)
{
    double per_second[FIGURES];
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        per_second[figure] = session_row_hides(row, figure) ? -1 : rate_per_second(row->recent, figure);
    }
    /* clang-format off */
    return to_json("{so so? so so so}",
                   "address", to_json_text(row->address),
                   "server", viewer->monitor->config->standalone ? NULL : to_json_server_id(row->server_id),
                   "users", view_users(row->users),
                   "watches", to_json_count(row->watches),
                   "rates", describe_rates(per_second));
    /* clang-format on */
}

static json_t *describe_session(struct holdings *holdings, const struct session_row *row)
{
    const struct viewer *viewer = holdings->source.viewer;
    for (struct reader in = reader_of(row->lock_nodes); in.left > 0;) {
        holdings_try(holdings, reader_sized(&in));
    }
    /* clang-format off */
    return to_json("{so si so sb so sb s{ss sb so* so*}}",
                   "id", to_json_hex(row->id),
                   "timeoutMs", row->timeout_ms,
                   "ephemerals", to_json_count(row->ephemerals),
                   "own", row->id == viewer->caller->session_id,
                   "locks", holdings_of(holdings, row->id),
                   "partial", row->is_partial || holdings->source.passed_over,
                   "client",
                       "state", presence_name(row->presence),
                       "evicted", row->is_evicted,
                       "connection", row->address.data ? describe_connection(viewer, row) : NULL,
                       "expiresInMs", row->expires_in_ms ? to_json_count(row->expires_in_ms) : NULL);
    /* clang-format on */
}

json_t *view_sessions(const struct viewer *viewer, const json_t *arguments, const struct session_list *list)
{
    struct buf text = {0};
    buf_put_slice(&text, slice_trim(from_json_text(arguments, "text")));
    buf_put_u8(&text, '\0');
    struct slice sort = from_json_text(arguments, "sort");
    struct ranked *matches = must_alloc((list->count + 1) * sizeof *matches);
    size_t count = 0;
    for (const struct session_row *row = list->rows; row < list->rows + list->count; row++) {
        if (text.len == 1 || session_row_matches(row, (const char *)text.data)) {
            matches[count++] = (struct ranked){rank_of(row, sort), row};
        }
    }
    qsort(matches, count, sizeof *matches, compare_ranks);
    struct holdings holdings;
    holdings_begin(&holdings, viewer, SLICE_LITERAL("/"));
    json_t *sessions = json_array();
    for (size_t i = 0; i < MIN(count, SESSIONS_MAX); i++) {
        json_array_append_new(sessions, describe_session(&holdings, matches[i].row));
    }
    holdings_end(&holdings);
    free(matches);
    buf_free(&text);
    return to_json("{so so}", "sessions", sessions, "total", to_json_count(count));
}

/* Paths. */

json_t *view_paths(const struct manage_reply *reply, struct slice top)
{
    size_t count;
    struct path_rate *rates = path_rates_of(reply, top, SIZE_MAX, FIGURE_REQUESTS, &count);
    double total[FIGURES] = {0};
    json_t *paths = json_array();
    for (size_t i = 0; i < count; i++) {
        for (enum figure figure = 0; figure < FIGURES; figure++) {
            total[figure] += rates[i].per_second[figure];
        }
        if (i < PATHS_MAX) {
            json_array_append_new(paths,
                                  to_json("{so sb so}", "path", to_json_text(rates[i].path), "below",
                                          rates[i].is_below, "rates", describe_rates(rates[i].per_second)));
        }
    }
    free(rates);
    return to_json("{so so}", "paths", paths, "total", describe_rates(total));
}

/* Sizes. */

static int compare_sizes(const void *left, const void *right)
{
    const struct size_row *a = left, *b = right;
    int order = (a->bytes < b->bytes) - (a->bytes > b->bytes);
    order = order ? order : (a->nodes < b->nodes) - (a->nodes > b->nodes);
    return order ? order : slice_compare(a->name, b->name);
}

/* Returns the first row, which is that of the path itself. */
static struct size_row gather_children(struct slice rows, struct buf *children)
{
    struct reader in = reader_of(rows);
    struct size_row top = size_row_read(&in);
    while (in.left > 0) {
        struct size_row child = size_row_read(&in);
        buf_put(children, &child, sizeof child);
    }
    return top;
}

void view_keep_largest(struct buf *kept, struct slice page)
{
    struct buf found = {0}, merged = {0};
    (void)buf_grow(&found, sizeof(struct size_row)); /* So that even an empty array has an address. */
    (void)gather_children(buf_slice(kept), &found);
    struct size_row top = gather_children(page, &found), *children = (struct size_row *)(void *)found.data;
    size_t count = found.len / sizeof *children;
    qsort(children, count, sizeof *children, compare_sizes);
    size_row_put(&merged, &top);
    for (size_t i = 0; i < MIN(count, CHILDREN_MAX); i++) {
        size_row_put(&merged, &children[i]);
    }
    buf_free(&found);
    buf_free(kept);
    *kept = merged;
}

static json_t *describe_size(struct size_row row)
{
    return to_json("{so sb so so}", "name", to_json_text(row.name), "readable", row.is_readable, "nodes",
                   to_json_count(row.nodes), "bytes", to_json_count(row.bytes));
}

json_t *view_sizes(struct slice kept, bool complete)
{
    struct reader in = reader_of(kept);
    json_t *total = describe_size(size_row_read(&in)), *children = json_array();
    while (in.left > 0) {
        json_array_append_new(children, describe_size(size_row_read(&in)));
    }
    return to_json("{so so sb}", "total", total, "children", children, "complete", complete);
}
