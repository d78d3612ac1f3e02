#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CAPACITY_MIN = 128 };

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){.fallible = buf->fallible};
}

bool buf_grow(struct buf *buf, size_t extra)
{
    if (buf->data && buf->cap - buf->len >= extra) {
        return true;
    }
    size_t cap = MAX(buf->len + extra, MAX(2 * buf->cap, CAPACITY_MIN));
    uint8_t *data = buf->fallible ? realloc(buf->data, cap) : must_realloc(buf->data, cap);
    if (data == NULL) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->cap = cap;
    return true;
}

void buf_drop_front(struct buf *buf, size_t count)
{
    ASSERT(count <= buf->len);
    buf->len -= count;
    if (count > 0 && buf->len > 0) {
        memmove(buf->data, buf->data + count, buf->len);
    }
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    ASSERT(length >= 0);
    if (buf_grow(buf, (size_t)length + 1)) {
        va_start(arguments, format);
        (void)vsnprintf((char *)buf->data + buf->len, (size_t)length + 1, format, arguments);
        va_end(arguments);
        buf->len += (size_t)length;
    }
}
