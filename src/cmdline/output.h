/* Printing what came from a server. A pipe or a file gets the exact bytes. A terminal gets \xNN in place of
 * control characters and broken UTF-8, so that a node cannot send it commands. */
#pragma once

#include "base/buf.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

/* Makes text UTF-8 whatever the locale, and keeps our own descriptors from taking the place of a closed
 * stdin, stdout or stderr, where messages would go into a data file. */
void output_prepare(void);

/* In a function that ends in `format, ...`: sets `text` to what they spell, for the caller to free. */
#define OUTPUT_FORMAT(text, format)                                                                          \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        (text) = output_vformat(format, arguments);                                                          \
        va_end(arguments);                                                                                   \
    } while (0)
char *output_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* Writing to stderr flushes stdout first, so that the two keep their order. */
void output_write(FILE *out, struct slice text);
void output_printf(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);
/* One line on stderr, after the program's name. */
void output_complain(const char *format, ...) PRINTF_LIKE(1, 2);
/* False if any of stdout could not be written. It says why, unless the reader has merely gone. */
bool output_flush(void);

/* Appends one column of a line. Tabs and newlines in it are escaped too, wherever the line goes. */
void output_put_column(struct buf *line, struct slice text);

/* Appends `value` as one line, and releases it. */
void output_put_json(struct buf *out, json_t *value);
/* The same, straight to `out`. */
void output_print_json(FILE *out, json_t *value);
/* A JSON string, in which any broken UTF-8 is escaped as on a terminal. */
json_t *output_json_text(const char *text);
json_t *output_json_slice(struct slice text);
/* An array of those, from sized texts. */
json_t *output_json_sized(struct slice texts);
/* An id as "0x1f", since many readers of JSON keep only 53 bits of a number. */
json_t *output_json_hex(int64_t id);
/* Sets "data" to a string or null, or "dataBase64" if the bytes are not UTF-8. */
void output_json_set_data(json_t *object, struct slice data);
