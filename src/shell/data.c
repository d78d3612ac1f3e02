#include "shell/data.h"

#include "base/base64.h"
#include "shell/reply.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>

enum { DUMP_ROW_BYTES = 16 };

bool data_read_file(struct call *call, const char *name, size_t bytes_max, struct buf *data)
{
    bool is_stdin = strcmp(name, "-") == 0;
    if (is_stdin && call->shell->mode != SHELL_ONE_COMMAND) {
        return reply_refuse(call, "Cannot read data from stdin, since the commands come from there");
    }
    FILE *file = is_stdin ? stdin : fopen(name, "re");
    char piece[16 * KIB];
    for (size_t count; file && data->len <= bytes_max && (count = fread(piece, 1, sizeof piece, file)) > 0;) {
        buf_put(data, piece, count);
    }
    int code = !file || ferror(file) ? errno : data->len > bytes_max ? EFBIG : 0;
    if (file && !is_stdin) {
        (void)fclose(file);
    }
    return code == 0 || reply_refuse(call, "Cannot read %s: %s", is_stdin ? "stdin" : name, strerror(code));
}

static bool decode_base64(struct call *call, struct buf *data)
{
    struct slice text = buf_slice(data);
    uint8_t *bytes = must_alloc(text.len + 1);
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    ASSERT(decoder);
    EVP_DecodeInit(decoder);
    int body = 0, tail = 0;
    /* OpenSSL takes a dash for the end of the text, and would drop the rest in silence. */
    bool ok = !memchr(text.data, '-', text.len) &&
              EVP_DecodeUpdate(decoder, bytes, &body, text.data, (int)text.len) >= 0 &&
              EVP_DecodeFinal(decoder, bytes + body, &tail) > 0;
    data->len = 0;
    buf_put(data, bytes, ok ? (size_t)body + (size_t)tail : 0);
    EVP_ENCODE_CTX_free(decoder);
    free(bytes);
    return ok || reply_refuse(call, "The data is not valid base64");
}

bool data_take(struct call *call, const char *operand, pdk_op *op)
{
    const char *file = call_flag(call, "f");
    if (!file && !operand) {
        return true;
    }
    if (!file) {
        buf_put_slice(&call->data, slice_of_text(operand));
    }
    if ((file && !data_read_file(call, file, DATA_FILE_BYTES_MAX, &call->data)) ||
        (call_flag(call, "b") && !decode_base64(call, &call->data))) {
        return false;
    }
    op->data = buf_slice(&call->data).data;
    op->data_len = call->data.len;
    return true;
}

/* In Netty's layout, which is zkCli.sh's. */
static void put_hex_dump(struct buf *out, struct slice data)
{
    static const char rule[] =
        "+--------+-------------------------------------------------+----------------+";
    if (data.len == 0) {
        return;
    }
    buf_printf(out,
               "         +-------------------------------------------------+\n"
               "         |  0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f |\n%s\n",
               rule);
    for (size_t start = 0; start < data.len; start += DUMP_ROW_BYTES) {
        size_t count = MIN(data.len - start, DUMP_ROW_BYTES);
        char letters[DUMP_ROW_BYTES + 1] = "";
        buf_printf(out, "|%08zx|", start);
        for (size_t i = 0; i < count; i++) {
            uint8_t byte = data.data[start + i];
            buf_printf(out, " %02x", byte);
            letters[i] = (char)(isprint(byte) ? byte : '.');
        }
        buf_printf(out, "%*s |%-16s|\n", (int)(3 * (DUMP_ROW_BYTES - count)), "", letters);
    }
    buf_printf(out, "%s", rule);
}

void data_print(struct call *call)
{
    struct slice data = slice_of(call->result->data, call->result->data_len);
    bool bare = call_flag(call, "n") != NULL;
    struct buf text = {0};
    if (!data.data) {
        buf_printf(&text, "%s", bare ? "" : "null");
    } else if (call_flag(call, "b")) {
        base64_put(&text, data);
    } else if (call_flag(call, "x")) {
        put_hex_dump(&text, data);
    } else {
        buf_put_slice(&text, data);
    }
    buf_printf(&text, "%s", bare ? "" : "\n");
    reply_bytes(call, buf_slice(&text));
    reply_data(call, data);
    buf_free(&text);
}
