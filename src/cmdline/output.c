#include "cmdline/output.h"

#include "base/base64.h"
#include "base/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

enum { UNICODE_MAX = 0x10ffff };

void output_prepare(void)
{
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) {
            (void)open("/dev/null", O_RDWR); /* It gets the lowest free number. */
        }
    }
}

static void put_escaped(struct buf *out, struct slice text, bool keep_layout)
{
    while (text.len > 0) {
        wchar_t character = 0;
        mbstate_t state = {0};
        size_t bytes = mbrtowc(&character, (const char *)text.data, text.len, &state);
        bool layout = keep_layout && (character == L'\n' || character == L'\t');
        if (bytes > text.len || character > UNICODE_MAX || (iswcntrl((wint_t)character) && !layout)) {
            buf_printf(out, "\\x%02x", text.data[0]);
            bytes = 1;
        } else {
            buf_put(out, text.data, bytes);
        }
        text = slice_from(text, bytes);
    }
}

void output_write(FILE *out, struct slice text)
{
    if (text.len == 0) {
        return;
    }
    if (out == stderr) {
        (void)fflush(stdout);
    }
    struct buf escaped = {0};
    if (isatty(fileno(out))) {
        put_escaped(&escaped, text, true);
        text = buf_slice(&escaped);
    }
    (void)fwrite(text.data, 1, text.len, out);
    buf_free(&escaped);
}

char *output_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    ASSERT(length >= 0);
    return text;
}

void output_printf(FILE *out, const char *format, ...)
{
    char *text;
    OUTPUT_FORMAT(text, format);
    output_write(out, slice_of_text(text));
    free(text);
}

void output_complain(const char *format, ...)
{
    char *text;
    OUTPUT_FORMAT(text, format);
    output_printf(stderr, "paddock: %s\n", text);
    free(text);
}

bool output_flush(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout)) {
        return true;
    }
    if (errno != EPIPE) {
        output_complain("cannot write the output: %s", strerror(errno));
    }
    return false;
}

void output_put_column(struct buf *line, struct slice text)
{
    put_escaped(line, text, false);
}

void output_put_json(struct buf *out, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    ASSERT(text);
    /* JSON allows DEL and the controls above it, but a terminal would be shown \xNN, which JSON does not. */
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0)) {
            at += at[0] == 0xc2;
            buf_printf(out, "\\u%04X", *at);
        } else {
            buf_put_u8(out, *at);
        }
    }
    buf_put_u8(out, '\n');
    free(text);
    json_decref(value);
}

void output_print_json(FILE *out, json_t *value)
{
    struct buf line = {0};
    output_put_json(&line, value);
    output_write(out, buf_slice(&line));
    buf_free(&line);
}

/* Frees `text`, which is valid UTF-8. */
static json_t *json_of_written(struct buf *text)
{
    json_t *string = json_stringn_nocheck((const char *)buf_slice(text).data, text->len);
    buf_free(text);
    return string;
}

json_t *output_json_text(const char *text)
{
    return output_json_slice(slice_of_text(text));
}

json_t *output_json_slice(struct slice text)
{
    json_t *string = json_stringn((const char *)text.data, text.len);
    if (string) {
        return string;
    }
    struct buf escaped = {0};
    put_escaped(&escaped, text, true);
    return json_of_written(&escaped);
}

json_t *output_json_sized(struct slice texts)
{
    json_t *array = json_array();
    for (struct reader in = reader_of(texts); in.left > 0;) {
        json_array_append_new(array, output_json_slice(reader_sized(&in)));
    }
    return array;
}

json_t *output_json_hex(int64_t id)
{
    return json_sprintf("0x%" PRIx64, (uint64_t)id);
}

void output_json_set_data(json_t *object, struct slice data)
{
    json_t *value = data.data ? json_stringn((const char *)data.data, data.len) : json_null();
    if (value) {
        json_object_set_new(object, "data", value);
        return;
    }
    struct buf encoded = {0};
    base64_put(&encoded, data);
    json_object_set_new(object, "dataBase64", json_of_written(&encoded));
}
