#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

void base64_put(struct buf *out, struct slice bytes)
{
    buf_grow(out, EVP_ENCODE_LENGTH(bytes.len));
    out->len += (size_t)EVP_EncodeBlock(out->data + out->len, bytes.data, (int)bytes.len);
}

bool base64_decode(struct slice text, struct buf *out)
{
    buf_grow(out, text.len + 1);
    uint8_t *bytes = out->data + out->len;
    int count = text.len < INT_MAX / 2 ? EVP_DecodeBlock(bytes, text.data, (int)text.len) : -1;
    if (count <= 0) {
        return text.len == 0;
    }
    /* OpenSSL counts the padding as bytes, and takes it anywhere. */
    count -= (text.data[text.len - 1] == '=') + (text.data[text.len - 2] == '=');
    struct buf again = {0};
    base64_put(&again, slice_of(bytes, (size_t)count));
    bool is_exact = slice_equal(buf_slice(&again), text);
    buf_free(&again);
    out->len += (size_t)count;
    return is_exact;
}
