#include "server/mailbox.h"

#include "base/reader.h"

#define IDLE_BYTES_MAX MIB

static void swap(struct buf *a, struct buf *b)
{
    struct buf first = *a;
    *a = *b;
    *b = first;
}

void mailbox_collect(struct mailbox *mailbox)
{
    (void)pthread_mutex_lock(&mailbox->mutex);
    swap(&mailbox->posted, &mailbox->taken);
    (void)pthread_mutex_unlock(&mailbox->mutex);
    for (struct reader in = reader_of(buf_slice(&mailbox->taken)); in.left > 0;) {
        struct letter letter;
        reader_copy(&in, &letter, sizeof letter);
        mailbox->read(letter, reader_take(&in, letter.byte_count));
    }
    mailbox->taken.len = 0;
    if (mailbox->taken.cap > IDLE_BYTES_MAX) {
        buf_free(&mailbox->taken);
    }
}

static void on_bell(uv_async_t *bell)
{
    mailbox_collect(CONTAINER_OF(bell, struct mailbox, bell));
}

void mailbox_open(struct mailbox *mailbox, uv_loop_t *loop, void (*read)(struct letter, struct slice))
{
    *mailbox = (struct mailbox){.mutex = PTHREAD_MUTEX_INITIALIZER, .read = read};
    int rc = uv_async_init(loop, &mailbox->bell, on_bell);
    ASSERT(rc == 0);
}

void mailbox_close(struct mailbox *mailbox)
{
    uv_close((uv_handle_t *)&mailbox->bell, NULL);
    buf_free(&mailbox->gathered);
    buf_free(&mailbox->posted);
    buf_free(&mailbox->taken);
}

void mailbox_add(struct mailbox *mailbox, struct letter letter, struct slice bytes)
{
    letter.byte_count = bytes.len;
    buf_put(&mailbox->gathered, &letter, sizeof letter);
    buf_put_slice(&mailbox->gathered, bytes);
}

void mailbox_post(struct mailbox *mailbox)
{
    if (mailbox->gathered.len == 0) {
        return;
    }
    (void)pthread_mutex_lock(&mailbox->mutex);
    if (mailbox->posted.len == 0) {
        swap(&mailbox->gathered, &mailbox->posted);
    } else {
        buf_put_slice(&mailbox->posted, buf_slice(&mailbox->gathered));
    }
    (void)pthread_mutex_unlock(&mailbox->mutex);
    mailbox->gathered.len = 0;
    (void)uv_async_send(&mailbox->bell);
}
