#include "shell/columns.h"

#include "base/cut.h"
#include "shell/reply.h"

#include <stdlib.h>

struct columns columns_begin(const char *sides, const char *titles)
{
    struct columns columns = {.sides = sides};
    for (struct slice rest = slice_of_text(titles); rest.data;) {
        struct slice title = slice_cut(&rest, '\t');
        columns_add(&columns, "%.*s", SLICE_ARGS(title));
    }
    ASSERT(columns.cells.count == strlen(sides));
    return columns;
}

void columns_add(struct columns *columns, const char *format, ...)
{
    char *text;
    OUTPUT_FORMAT(text, format);
    struct buf escaped = {0};
    output_put_column(&escaped, slice_of_text(text));
    text_list_add(&columns->cells, must_format("%.*s", SLICE_ARGS(buf_slice(&escaped))));
    buf_free(&escaped);
    free(text);
}

void columns_add_rate(struct columns *columns, double rate)
{
    static const char *const units[] = {"", "k", "M", "G"};
    size_t unit = 0;
    for (; rate >= 999.5 && unit + 1 < ARRAY_COUNT(units); unit++) {
        rate /= 1000;
    }
    columns_add(columns, "%.*f%s", rate > 0 && rate < 9.95, rate, units[unit]);
}

void columns_print(struct columns *columns, struct call *call)
{
    size_t count = strlen(columns->sides);
    size_t *widths = must_zalloc(count * sizeof *widths);
    char **cells = columns->cells.all;
    for (size_t i = 0; i < columns->cells.count; i++) {
        widths[i % count] = MAX(widths[i % count], mbstowcs(NULL, cells[i], 0));
    }
    struct buf line = {0};
    for (size_t i = 0; i < columns->cells.count; i++) {
        size_t column = i % count;
        bool is_last = column + 1 == count, is_left = columns->sides[column] == 'l';
        int gap = (int)(widths[column] - mbstowcs(NULL, cells[i], 0));
        buf_printf(&line, "%*s%s%*s%s", is_left ? 0 : gap, "", cells[i], is_left && !is_last ? gap : 0, "",
                   is_last ? "\n" : "  ");
        if (is_last) {
            reply_bytes(call, buf_slice(&line));
            line.len = 0;
        }
    }
    buf_free(&line);
    free(widths);
    text_list_free(&columns->cells);
}
