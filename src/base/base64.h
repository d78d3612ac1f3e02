/* Base64 on one line, by OpenSSL. The buffers must not be fallible. */
#pragma once

#include "base/buf.h"

void base64_put(struct buf *out, struct slice bytes);
/* Appends the bytes. False unless `text` is just what base64_put writes for them. */
bool base64_decode(struct slice text, struct buf *out);
