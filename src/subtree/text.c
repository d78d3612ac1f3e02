#include "subtree/text.h"

#include "base/utf8.h"

#include <openssl/crypto.h>

static const char ESCAPED[] = "\n\r\t\"\\", ESCAPES[] = "nrt\"\\";

bool subtree_is_text(struct slice bytes)
{
    for (size_t count; bytes.len > 0; bytes = slice_from(bytes, count)) {
        uint32_t code = bytes.data[0];
        count = code == '\n' || code == '\r' || code == '\t' ? 1 : utf8_printable_bytes(bytes, &code);
        if (count == 0) {
            return false;
        }
    }
    return true;
}

void subtree_put_quoted(struct buf *out, struct slice bytes)
{
    buf_put_u8(out, '"');
    for (size_t count; bytes.len > 0; bytes = slice_from(bytes, MAX(count, 1))) {
        const char *special = memchr(ESCAPED, bytes.data[0], strlen(ESCAPED));
        count = utf8_printable_bytes(bytes, &(uint32_t){0});
        if (special) {
            buf_printf(out, "\\%c", ESCAPES[special - ESCAPED]);
        } else if (count == 0) {
            buf_printf(out, "\\x%02x", bytes.data[0]);
        } else {
            buf_put(out, bytes.data, count);
        }
    }
    buf_put_u8(out, '"');
}

/* After the backslash. Negative if it is none. */
static int take_escape(struct slice *rest)
{
    const char *special = rest->len > 0 ? memchr(ESCAPES, rest->data[0], strlen(ESCAPES)) : NULL;
    if (special) {
        *rest = slice_from(*rest, 1);
        return ESCAPED[special - ESCAPES];
    }
    if (rest->len < 3 || rest->data[0] != 'x' || !isxdigit(rest->data[1]) || !isxdigit(rest->data[2])) {
        return -1;
    }
    int byte = 16 * OPENSSL_hexchar2int(rest->data[1]) + OPENSSL_hexchar2int(rest->data[2]);
    *rest = slice_from(*rest, 3);
    return byte;
}

const char *subtree_unquote(struct slice quoted, struct buf *out)
{
    if (!slice_starts_with(quoted, SLICE_LITERAL("\""))) {
        return "the text must be between straight double quotes";
    }
    for (struct slice rest = slice_from(quoted, 1); rest.len > 0;) {
        int byte = rest.data[0];
        rest = slice_from(rest, 1);
        if (byte == '"') {
            return rest.len == 0 ? NULL : "text follows the closing quote; write \\\" for a quote within";
        }
        byte = byte == '\\' ? take_escape(&rest) : byte;
        if (byte < 0) {
            return "a backslash must begin one of \\n, \\r, \\t, \\\", \\\\ and \\xNN";
        }
        buf_put_u8(out, (uint8_t)byte);
    }
    return "the closing quote is missing";
}
