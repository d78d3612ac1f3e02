#include "wire/tally.h"

#include "base/cut.h"
#include "wire/path.h"

#include <inttypes.h>
#include <stdlib.h>

void session_list_add(struct session_list *list, const struct manage_reply *page)
{
    struct buf copy = {0}, rows = {0};
    buf_put_slice(&copy, page->rows);
    buf_put(&list->pages, &copy.data, sizeof copy.data);
    for (struct reader in = reader_of(buf_slice(&copy)); in.left > 0;) {
        struct session_row row = session_row_read(&in);
        buf_put(&rows, &row, sizeof row);
    }
    list->rows = must_realloc(list->rows, (list->count + 1) * sizeof *list->rows + rows.len);
    memcpy(list->rows + list->count, buf_slice(&rows).data, rows.len);
    list->count += rows.len / sizeof *list->rows;
    list->hidden += page->hidden;
    buf_free(&rows);
}

void session_list_free(struct session_list *list)
{
    for (struct reader in = reader_of(buf_slice(&list->pages)); in.left > 0;) {
        void *page;
        reader_copy(&in, &page, sizeof page);
        free(page);
    }
    buf_free(&list->pages);
    free(list->rows);
    *list = (struct session_list){0};
}

static int compare_ids(const void *left, const void *right)
{
    const struct session_row *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

void session_list_since(struct session_list *list, struct session_list *before, uint64_t interval_ms)
{
    qsort(before->rows, before->count, sizeof *before->rows, compare_ids);
    for (struct session_row *row = list->rows; row < list->rows + list->count; row++) {
        const struct session_row *then = bsearch(row, before->rows, before->count, sizeof *row, compare_ids);
        struct usage earlier = then ? then->total : (struct usage){0};
        if (then && (session_row_hides(then, FIGURE_BYTES_IN) || session_row_hides(row, FIGURE_BYTES_IN))) {
            row->total = (struct usage){.requests = row->total.requests};
            earlier = (struct usage){.requests = earlier.requests};
        }
        bool is_same_connection = then && then->server_id == row->server_id && then->age_ms < row->age_ms &&
                                  slice_equal(then->address, row->address) &&
                                  earlier.requests <= row->total.requests &&
                                  earlier.bytes_in <= row->total.bytes_in;
        row->recent = is_same_connection
                          ? (struct rate){usage_since(row->total, earlier), row->age_ms - then->age_ms}
                          : (struct rate){row->total, MAX(row->age_ms, interval_ms)};
    }
}

bool session_row_matches(const struct session_row *row, const char *text)
{
    struct buf all = {0};
    buf_printf(&all, "0x%" PRIx64 "\n%.*s", (uint64_t)row->id, SLICE_ARGS(row->address));
    for (struct reader in = reader_of(row->users); in.left > 0;) {
        struct slice user = reader_sized(&in);
        buf_printf(&all, "\n%.*s", SLICE_ARGS(user));
    }
    bool matches = strcasestr((const char *)all.data, text) != NULL;
    buf_free(&all);
    return matches;
}

/* False if it lies outside `top`. */
static bool cut_to_depth(struct path_row *row, struct slice top, size_t depth)
{
    struct slice path = row->path;
    if (!wire_path_within(path, top)) {
        return false;
    }
    struct slice rest = slice_from(path, MIN(path.len, top.len + (top.len > 1)));
    size_t kept = top.len;
    for (; depth > 0 && rest.len > 0; depth--) {
        struct slice name = slice_cut(&rest, '/');
        kept = (size_t)(name.data - path.data) + name.len;
    }
    row->is_below |= kept < path.len;
    row->path.len = kept;
    return true;
}

static int compare_paths(const void *left, const void *right)
{
    const struct path_rate *a = left, *b = right;
    int order = slice_compare(a->path, b->path);
    return order ? order : a->is_below - b->is_below;
}

static int compare_rates(const void *left, const void *right, void *by)
{
    double a = ((const struct path_rate *)left)->per_second[*(enum figure *)by];
    double b = ((const struct path_rate *)right)->per_second[*(enum figure *)by];
    return a > b ? -1 : a < b ? 1 : compare_paths(left, right);
}

struct path_rate *path_rates_of(const struct manage_reply *reply, struct slice top, size_t depth,
                                enum figure by, size_t *count)
{
    struct buf found = {0};
    (void)buf_grow(&found, sizeof(struct path_rate)); /* So that even an empty array has an address. */
    for (struct reader in = reader_of(reply->rows); in.left > 0;) {
        struct path_row row = path_row_read(&in);
        if (cut_to_depth(&row, top, depth)) {
            struct path_rate rate = {row.path, .is_below = row.is_below};
            for (enum figure figure = 0; figure < FIGURES; figure++) {
                rate.per_second[figure] = rate_per_second(row.rate, figure);
            }
            buf_put(&found, &rate, sizeof rate);
        }
    }
    struct path_rate *rates = (struct path_rate *)(void *)found.data;
    size_t found_count = found.len / sizeof *rates;
    qsort(rates, found_count, sizeof *rates, compare_paths);
    *count = 0;
    for (size_t i = 0; i < found_count; i++) {
        if (*count == 0 || compare_paths(&rates[*count - 1], &rates[i]) != 0) {
            rates[(*count)++] = rates[i];
            continue;
        }
        for (enum figure figure = 0; figure < FIGURES; figure++) {
            rates[*count - 1].per_second[figure] += rates[i].per_second[figure];
        }
    }
    qsort_r(rates, *count, sizeof *rates, compare_rates, &by);
    return rates;
}
