/* Each I/O thread runs a loop of its own, with its share of the sockets, and exchanges letters with the core:
 *
 *     core ── ADOPT, WRITE, READING, CLOSE, TAKEN ──▶ thread
 *     core ◀── OPENED, RECEIVED, DRAINED, ENDED, CLOSED ── thread
 *
 * A small request costs one letter each way, and each side wakes the other once a turn. Only after a window's
 * worth of bytes does a sender ask for word that they have gone on, so neither mailbox grows without bound.
 * CLOSED is the last letter about a socket, and the core then frees it. */
#include "server/io_threads.h"

#include "server/cgroup.h"
#include "server/mailbox.h"
#include "server/process.h"

#include <sched.h>
#include <stdlib.h>

#define OUTPUT_WINDOW_BYTES (8 * KIB)
#define INPUT_WINDOW_BYTES (64 * KIB)
enum { CORES_MIN = 4, THREADS_MAX = 8 };

enum letter_kind { ADOPT, WRITE, READING, CLOSE, TAKEN, STOP, OPENED, RECEIVED, DRAINED, ENDED, CLOSED };

struct io_thread {
    struct mailbox to_thread, to_core;
    pthread_t handle;
    size_t socket_count; /* the core's */
    uv_loop_t loop;      /* this and the rest are the thread's */
    uv_prepare_t turn_end;
    struct net *net;
};

struct io_threads {
    const struct io_handlers *handlers;
    size_t count;
    struct io_thread all[];
};

struct io_socket {
    const struct io_handlers *handlers;
    void *arg;                 /* NULL once it is closed */
    struct io_thread *thread;  /* NULL if it stays on the loop */
    uint64_t written, drained; /* bytes in all, and those known to be sent */

    /* With a thread, these are the thread's. */
    struct net_stream *stream;
    uint64_t to_confirm; /* the `written` of which the core awaits word; or 0 */
    size_t untaken_bytes;
    bool paused;
};

/* On the stream's own loop. */

static void tell_core(struct io_socket *socket, enum letter_kind kind, uint64_t number, struct slice bytes);

static struct slice with_nul(const char *text)
{
    return text ? slice_of(text, strlen(text) + 1) : SLICE_NULL;
}

static void update_reading(struct io_socket *socket)
{
    net_set_reading(socket->stream, !socket->paused && socket->untaken_bytes < INPUT_WINDOW_BYTES);
}

static void on_opened(void *arg)
{
    struct io_socket *socket = arg;
    tell_core(socket, OPENED, net_uses_tls(socket->stream), with_nul(net_remote_subject(socket->stream)));
}

static void on_received(void *arg, struct slice bytes)
{
    struct io_socket *socket = arg;
    socket->untaken_bytes += socket->thread ? bytes.len : 0;
    bool awaits_word = socket->untaken_bytes >= INPUT_WINDOW_BYTES;
    if (awaits_word) {
        update_reading(socket);
    }
    tell_core(socket, RECEIVED, awaits_word, bytes);
}

static void on_drained(void *arg)
{
    struct io_socket *socket = arg;
    uint64_t confirmed = socket->to_confirm;
    socket->to_confirm = 0;
    if (confirmed != 0 || socket->thread == NULL) {
        tell_core(socket, DRAINED, confirmed, SLICE_NULL);
    }
}

static void on_ended(void *arg, const char *why)
{
    tell_core(arg, ENDED, 0, with_nul(why));
}

static const struct net_handlers stream_handlers = {on_opened, on_received, on_drained, on_ended};

static void read_on_thread(struct letter letter, struct slice bytes)
{
    struct io_socket *socket = letter.subject;
    switch ((enum letter_kind)letter.kind) {
    case ADOPT:
        net_attach(socket->thread->net, socket->stream, &stream_handlers, socket);
        break;
    case WRITE:
        net_write(socket->stream, bytes);
        socket->to_confirm = MAX(socket->to_confirm, letter.number);
        if (net_backlog(socket->stream) == 0) {
            on_drained(socket);
        }
        break;
    case READING:
        socket->paused = !letter.number;
        update_reading(socket);
        break;
    case TAKEN:
        socket->untaken_bytes = 0;
        update_reading(socket);
        break;
    case CLOSE:
        (letter.number ? net_finish : net_close)(socket->stream);
        tell_core(socket, CLOSED, 0, SLICE_NULL);
        break;
    default: /* STOP, whose subject is the loop */
        uv_stop(letter.subject);
    }
}

static void on_turn_end(uv_prepare_t *turn_end)
{
    mailbox_post(&CONTAINER_OF(turn_end, struct io_thread, turn_end)->to_core);
}

static void *run_thread(void *arg)
{
    struct io_thread *thread = arg;
    (void)uv_run(&thread->loop, UV_RUN_DEFAULT);
    mailbox_post(&thread->to_core);
    return NULL;
}

/* On the core's loop. */

static void tell_thread(struct io_socket *socket, enum letter_kind kind, uint64_t number, struct slice bytes)
{
    mailbox_add(&socket->thread->to_thread, (struct letter){socket, number, .kind = kind}, bytes);
}

static void read_on_core(struct letter letter, struct slice bytes)
{
    struct io_socket *socket = letter.subject;
    const char *text = bytes.len > 0 ? (const char *)bytes.data : NULL;
    if (letter.kind == CLOSED) {
        free(socket);
    } else if (socket->arg == NULL) {
        return;
    } else if (letter.kind == RECEIVED) {
        if (letter.number) {
            tell_thread(socket, TAKEN, 0, SLICE_NULL);
        }
        socket->handlers->received(socket->arg, bytes);
    } else if (letter.kind == OPENED) {
        socket->handlers->opened(socket->arg, letter.number, text);
    } else if (letter.kind == ENDED) {
        socket->handlers->ended(socket->arg, text);
    } else {
        socket->drained = letter.number;
        if (socket->written - socket->drained <= OUTPUT_WINDOW_BYTES) {
            socket->handlers->drained(socket->arg);
        }
    }
}

static void tell_core(struct io_socket *socket, enum letter_kind kind, uint64_t number, struct slice bytes)
{
    struct letter letter = {socket, number, .kind = kind};
    if (socket->thread) {
        mailbox_add(&socket->thread->to_core, letter, bytes);
    } else {
        read_on_core(letter, bytes);
    }
}

struct io_socket *io_socket_new(struct io_threads *threads, struct net_stream *stream, void *arg)
{
    struct io_socket *socket = MUST_NEW(struct io_socket, threads->handlers, arg, .stream = stream);
    for (struct io_thread *thread = threads->all; thread < threads->all + threads->count; thread++) {
        socket->thread =
            socket->thread && socket->thread->socket_count <= thread->socket_count ? socket->thread : thread;
    }
    if (socket->thread == NULL) {
        net_adopt(stream, &stream_handlers, socket);
        return socket;
    }
    socket->stream = net_detach(stream);
    if (socket->stream == NULL) {
        panic(__FILE__, __LINE__, "out of memory");
    }
    socket->thread->socket_count++;
    tell_thread(socket, ADOPT, 0, SLICE_NULL);
    return socket;
}

size_t io_socket_write(struct io_socket *socket, struct slice bytes)
{
    if (socket->thread == NULL) {
        net_write(socket->stream, bytes);
        return net_backlog(socket->stream);
    }
    socket->written += bytes.len;
    bool awaits_word = socket->written - socket->drained > OUTPUT_WINDOW_BYTES;
    tell_thread(socket, WRITE, awaits_word ? socket->written : 0, bytes);
    return awaits_word ? socket->written - socket->drained : 0;
}

void io_socket_set_reading(struct io_socket *socket, bool reading)
{
    if (socket->thread) {
        tell_thread(socket, READING, reading, SLICE_NULL);
    } else {
        net_set_reading(socket->stream, reading);
    }
}

void io_socket_close(struct io_socket *socket, bool orderly)
{
    if (socket->thread) {
        socket->arg = NULL;
        socket->thread->socket_count--;
        tell_thread(socket, CLOSE, orderly, SLICE_NULL);
    } else {
        (orderly ? net_finish : net_close)(socket->stream);
        free(socket);
    }
}

/* The loop and the disk threads need cores too, and with fewer, the hops cost more than they save. */
size_t io_threads_suitable_count(void)
{
    cpu_set_t allowed;
    uint64_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint64_t)CPU_COUNT(&allowed) : CPU_SETSIZE;
    uint64_t cores_by_quota = cgroup_cpu_quota_us("") / CGROUP_CPU_PERIOD_US;
    cores = MIN(cores, cores_by_quota);
    return cores < CORES_MIN ? 0 : MIN(cores / 2, THREADS_MAX);
}

struct io_threads *io_threads_start(uv_loop_t *loop, size_t count, const struct io_handlers *handlers)
{
    struct io_threads *threads = must_zalloc(sizeof *threads + count * sizeof *threads->all);
    threads->handlers = handlers;
    threads->count = count;
    for (struct io_thread *thread = threads->all; thread < threads->all + count; thread++) {
        thread->net = uv_loop_init(&thread->loop) == 0 ? net_new(&thread->loop) : NULL;
        if (thread->net == NULL) {
            panic(__FILE__, __LINE__, "an I/O thread's event loop cannot be made");
        }
        mailbox_open(&thread->to_thread, &thread->loop, read_on_thread);
        mailbox_open(&thread->to_core, loop, read_on_core);
        (void)uv_prepare_init(&thread->loop, &thread->turn_end);
        (void)uv_prepare_start(&thread->turn_end, on_turn_end);
        thread->handle = process_start_joinable_thread("paddock-io", run_thread, thread);
    }
    return threads;
}

void io_threads_flush(struct io_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++) {
        mailbox_post(&threads->all[i].to_thread);
    }
}

void io_threads_stop(struct io_threads *threads)
{
    for (struct io_thread *thread = threads->all; thread < threads->all + threads->count; thread++) {
        mailbox_add(&thread->to_thread, (struct letter){&thread->loop, .kind = STOP}, SLICE_NULL);
        mailbox_post(&thread->to_thread);
        (void)pthread_join(thread->handle, NULL);
        mailbox_collect(&thread->to_core);
        mailbox_close(&thread->to_core);
        mailbox_close(&thread->to_thread);
        uv_close((uv_handle_t *)&thread->turn_end, NULL);
        net_close_lingering(thread->net);
        (void)uv_run(&thread->loop, UV_RUN_DEFAULT);
        net_free(thread->net);
        int rc = uv_loop_close(&thread->loop);
        ASSERT(rc == 0);
    }
}
