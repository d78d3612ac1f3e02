/* Lines are matched by Myers's algorithm. Row d of its table holds, for each diagonal k = x - y that d edits
 * can reach, how far along the old lines they get. */
#include "subtree/print.h"

#include "base/cut.h"

#include <stdlib.h>

/* Past this many edits, the table would grow large, and all lines between the first and the last that differ
 * are shown as replaced. */
enum { EDITS_MAX = 2000, CONTEXT_LINES = 2 };

struct lines {
    struct buf text;
    struct slice *all;
    bool *is_edited;
    int count;
};

static struct lines lines_of(const struct subtree_node *node, unsigned aspects)
{
    struct lines lines = {0};
    struct buf all = {0};
    buf_grow(&all, sizeof(struct slice));
    if (node) {
        subtree_write_aspects(node, aspects, &lines.text);
    }
    for (struct slice rest = buf_slice(&lines.text); rest.len > 0; lines.count++) {
        struct slice line = slice_cut(&rest, '\n');
        buf_put(&all, &line, sizeof line);
    }
    lines.all = (struct slice *)(void *)all.data;
    lines.is_edited = must_zalloc((size_t)lines.count + 1);
    return lines;
}

static void free_lines(struct lines *lines)
{
    buf_free(&lines->text);
    free(lines->all);
    free(lines->is_edited);
}

static int *cell(int *table, int d, int k)
{
    return &table[d * (d + 1) / 2 + (d + k) / 2];
}

/* Whether the best way to that cell ends with a new line, and not with an old one left out. */
static bool adds(int *table, int d, int k)
{
    return k == -d || (k != d && *cell(table, d - 1, k - 1) < *cell(table, d - 1, k + 1));
}

static void mark_way(int *table, int d, int k, struct lines old, struct lines new)
{
    for (; d > 0; d--) {
        bool added = adds(table, d, k);
        k += added ? 1 : -1;
        int x = *cell(table, d - 1, k);
        *(added ? &new.is_edited[x - k] : &old.is_edited[x]) = true;
    }
}

static bool mark_fewest_edits(struct lines old, struct lines new)
{
    int most = MIN(old.count + new.count, EDITS_MAX);
    int *table = must_alloc((size_t)((most + 1) * (most + 2) / 2) * sizeof *table);
    bool found = false;
    for (int d = 0; d <= most && !found; d++) {
        for (int k = -d; k <= d && !found; k += 2) {
            int x = d == 0              ? 0
                    : adds(table, d, k) ? *cell(table, d - 1, k + 1)
                                        : *cell(table, d - 1, k - 1) + 1;
            while (x < old.count && x - k < new.count &&slice_equal(old.all[x], new.all[x - k])) {
                x++;
            }
            *cell(table, d, k) = x;
            found = x == old.count && x - k == new.count;
            mark_way(table, found ? d : 0, k, old, new);
        }
    }
    free(table);
    return found;
}

static void mark_edits(struct lines old, struct lines new)
{
    if (old.count > 0 && new.count > 0 && mark_fewest_edits(old, new)) {
        return;
    }
    int same = 0;
    while (same < MIN(old.count, new.count) && slice_equal(old.all[same], new.all[same])) {
        same++;
    }
    while (same < MIN(old.count, new.count) && slice_equal(old.all[old.count - 1], new.all[new.count - 1])) {
        old.count--;
        new.count--;
    }
    memset(old.is_edited + same, true, (size_t)(old.count - same));
    memset(new.is_edited + same, true, (size_t)(new.count - same));
}

static void put_line(struct buf *out, char sign, struct slice line)
{
    buf_printf(out, "%c %.*s\n", sign, SLICE_ARGS(line));
}

static void put_unchanged(struct buf *out, const struct slice *lines, int count, int leading, int trailing)
{
    for (int i = 0; i < count; i++) {
        if (i < leading || i >= count - trailing) {
            put_line(out, ' ', lines[i]);
        } else if (i == leading) {
            put_line(out, ' ', SLICE_LITERAL("  ..."));
        }
    }
}

static void put_edits(struct buf *out, struct lines old, struct lines new)
{
    for (int x = 0, y = 0; x < old.count || y < new.count;) {
        int same = 0;
        while (x + same < old.count && y + same < new.count && !old.is_edited[x + same] &&
               !new.is_edited[y + same]) {
            same++;
        }
        bool is_last = x + same == old.count && y + same == new.count;
        if (same > 0) {
            put_unchanged(out, old.all + x, same, x + y > 0 ? CONTEXT_LINES : 0, is_last ? 0 : CONTEXT_LINES);
        }
        for (x += same; old.is_edited[x]; x++) {
            put_line(out, '-', old.all[x]);
        }
        for (y += same; new.is_edited[y]; y++) {
            put_line(out, '+', new.all[y]);
        }
    }
}

void subtree_print(const char *top, const struct subtree_pair *pair, struct buf *out)
{
    unsigned aspects = pair->action == SUBTREE_UPDATE   ? pair->aspects
                       : pair->action == SUBTREE_CREATE ? SUBTREE_ALL_ASPECTS
                                                        : SUBTREE_ALL_ASPECTS & ~(unsigned)SUBTREE_SEQUENCE;
    buf_printf(out, "%c ", pair->before == NULL ? '+' : pair->after == NULL ? '-' : '~');
    subtree_write_path(top, subtree_either(pair), out);
    struct lines old = lines_of(pair->before, aspects), new = lines_of(pair->after, aspects);
    mark_edits(old, new);
    put_edits(out, old, new);
    free_lines(&old);
    free_lines(&new);
}
