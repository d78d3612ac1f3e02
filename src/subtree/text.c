#include "subtree/text.h"

#include "base/utf8.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

static const char ESCAPED[] = "\n\r\t\"\\", ESCAPES[] = "nrt\"\\";

/* The length of the character at the front, or 0 if that is a control character or no UTF-8. */
static size_t character_bytes(struct slice text)
{
    uint8_t lead = text.data[0];
    return lead < 0x80 ? lead >= ' ' && lead != 0x7f : utf8_character_bytes(text, &(uint32_t){0});
}

bool subtree_is_text(struct slice bytes)
{
    for (size_t count; bytes.len > 0; bytes = slice_from(bytes, count)) {
        uint8_t lead = bytes.data[0];
        count = lead == '\n' || lead == '\r' || lead == '\t' ? 1 : character_bytes(bytes);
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
        count = character_bytes(bytes);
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

void subtree_put_base64(struct buf *out, struct slice bytes)
{
    buf_grow(out, EVP_ENCODE_LENGTH(bytes.len));
    out->len += (size_t)EVP_EncodeBlock(out->data + out->len, bytes.data, (int)bytes.len);
}

bool subtree_decode_base64(struct slice text, struct buf *out)
{
    buf_grow(out, text.len + 1);
    uint8_t *bytes = out->data + out->len;
    int count = text.len < INT_MAX / 2 ? EVP_DecodeBlock(bytes, text.data, (int)text.len) : -1;
    if (count <= 0) {
        return false;
    }
    /* OpenSSL counts the padding as bytes, and takes it anywhere. */
    count -= (text.data[text.len - 1] == '=') + (text.data[text.len - 2] == '=');
    struct buf again = {0};
    subtree_put_base64(&again, slice_of(bytes, (size_t)count));
    bool is_exact = slice_equal(buf_slice(&again), text);
    buf_free(&again);
    out->len += (size_t)count;
    return is_exact;
}
