#include "store/buffered.h"

#define PENDING_BYTES_MAX MIB

int cursor_peek(struct cursor *cursor, size_t count, struct slice *bytes, struct error *err)
{
    struct buf *window = &cursor->window;
    while (window->len - cursor->consumed < count) {
        if (cursor->consumed > 0) {
            buf_drop_front(window, cursor->consumed);
            cursor->consumed = 0;
        }
        size_t wanted = MIN(count - window->len, MAX(window->len, MIB)) + cursor->read_ahead;
        if (window->cap - window->len < wanted) {
            buf_grow(window, wanted);
        }
        size_t got = 0;
        int rc = fs_read(cursor->file, cursor->offset + window->len, window->data + window->len, wanted, &got,
                         err);
        if (rc != 0) {
            return rc;
        }
        window->len += got;
        if (got < wanted) {
            break;
        }
    }
    *bytes = slice_from(buf_slice(window), cursor->consumed);
    return 0;
}

void cursor_skip(struct cursor *cursor, size_t count)
{
    ASSERT(count <= cursor->window.len - cursor->consumed);
    cursor->consumed += count;
    cursor->offset += count;
}

static int write_out(struct appender *appender, struct slice bytes, struct error *err)
{
    int rc = fs_write(appender->file, appender->written, bytes, err);
    appender->written += bytes.len;
    return rc;
}

int appender_flush(struct appender *appender, struct error *err)
{
    int rc = write_out(appender, buf_slice(&appender->pending), err);
    appender->pending.len = 0;
    return rc;
}

int appender_put(struct appender *appender, struct slice bytes, struct error *err)
{
    if (appender->pending.len + bytes.len <= PENDING_BYTES_MAX) {
        buf_put_slice(&appender->pending, bytes);
        return 0;
    }
    int rc = appender_flush(appender, err);
    return rc != 0 ? rc : write_out(appender, bytes, err);
}
