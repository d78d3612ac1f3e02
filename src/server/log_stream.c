#include "server/log_stream.h"

#include "base/queue.h"
#include "server/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

/* How full the queue may be for each kind of line to get in. A fatal one always does. */
#define ORDINARY_BYTES_MAX (256 * KIB)
#define AUDIT_BYTES_MAX (4 * MIB)
#define PIECE_BYTES (64 * KIB)

/* Far more than a write takes, and far less than the shortest election timeout. */
enum { MOMENT_MS = 50, GLANCE_MS = 5 };

struct log_stream {
    int fd;
    char *path, *fallback_path;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work, wrote;
    struct queue queue; /* a piece leaves it once it is written */
    bool reopens;
    bool behind; /* a wait for an empty queue ran out, and it has not been empty since */
    bool stuck;  /* a wait for room ran out, and nothing has been written since */
    uint64_t dropped;

    struct buf unsaved; /* audit and fatal lines that are not known to be in either place */
    bool missed;        /* some of those, or of the open copy, will never reach the stream */
    int copy_fd;        /* the fallback file, while the copy in it may yet be removed; else -1 */
    off_t copy_start;
};

/* Only the thread has this. */
struct writer {
    struct log_stream *stream;
    struct buf piece;
    int error; /* of the last write */
    bool in_mid_line;
    uint64_t dropped_told;
};

static const char *name_of(const struct log_stream *stream)
{
    return stream->path ? stream->path : "stderr";
}

/* O_NONBLOCK makes a FIFO without a reader an error, where it would hang. */
static int open_to_append(const char *path, mode_t mode)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode);
}

/* Returns 0 or an errno value, and leaves in `bytes` what was not written. */
static int write_all(int fd, struct slice *bytes)
{
    while (bytes->len > 0) {
        ssize_t count = write(fd, bytes->data, bytes->len);
        if (count >= 0) {
            *bytes = slice_from(*bytes, (size_t)count);
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static void reopen(struct log_stream *stream)
{
    int fd = open_to_append(stream->path, 0640);
    if (fd < 0) {
        struct error err;
        (void)error_set(&err, errno, "open %s", stream->path);
        log_error("still logging to the file that was open: %s", err.text);
    } else if (stream->fd == STDERR_FILENO) {
        (void)dup2(fd, STDERR_FILENO);
        (void)dup2(fd, STDOUT_FILENO); /* It would keep the old file's space in use. */
        (void)close(fd);
    } else {
        (void)close(stream->fd);
        stream->fd = fd;
    }
}

/* Returns how many of its lines were not written. */
static uint64_t write_piece(struct writer *writer)
{
    struct slice ending = slice_of("\n", writer->in_mid_line);
    struct slice rest = buf_slice(&writer->piece);
    int error = write_all(writer->stream->fd, &ending);
    error = error ? error : write_all(writer->stream->fd, &rest);
    size_t written = writer->piece.len - rest.len;
    writer->in_mid_line = written > 0 ? writer->piece.data[written - 1] != '\n' : ending.len > 0;
    if (error != 0 && error != writer->error) {
        struct error err;
        (void)error_set(&err, error, "write %s", name_of(writer->stream));
        log_error("%s", err.text);
    }
    writer->error = error;
    uint64_t lines = 0;
    for (size_t i = 0; i < rest.len; i++) {
        lines += rest.data[i] == '\n';
    }
    return lines;
}

/* Waits for work, and returns whether the file is to be opened anew. The piece is of whole lines. */
static bool take_piece(struct writer *writer)
{
    struct log_stream *stream = writer->stream;
    (void)pthread_mutex_lock(&stream->lock);
    while (queue_length(&stream->queue) == 0 && !stream->reopens) {
        (void)pthread_cond_wait(&stream->has_work, &stream->lock);
    }
    struct slice all = queue_peek(&stream->queue);
    size_t length = MIN(all.len, PIECE_BYTES);
    while (length < all.len && all.data[length - 1] != '\n') {
        length++;
    }
    writer->piece.len = 0;
    buf_put(&writer->piece, all.data, length);
    bool reopens = stream->reopens;
    stream->reopens = false;
    (void)pthread_mutex_unlock(&stream->lock);
    return reopens;
}

static void finish_piece(struct writer *writer, uint64_t unwritten_lines)
{
    struct log_stream *stream = writer->stream;
    (void)pthread_mutex_lock(&stream->lock);
    queue_drop(&stream->queue, writer->piece.len);
    bool caught_up = queue_length(&stream->queue) == 0;
    stream->stuck = false;
    stream->behind &= !caught_up;
    stream->missed |= unwritten_lines > 0;
    stream->dropped += unwritten_lines;
    uint64_t untold = stream->dropped - writer->dropped_told;
    (void)pthread_cond_broadcast(&stream->wrote);
    (void)pthread_mutex_unlock(&stream->lock);
    if (caught_up && writer->error == 0 && untold > 0) {
        writer->dropped_told += untold;
        log_warn("%s missed %" PRIu64 " lines%s%s", name_of(stream), untold,
                 stream->fallback_path ? "; any audit lines among them are in " : "",
                 stream->fallback_path ? stream->fallback_path : "");
    }
}

static void *write_for_ever(void *stream)
{
    for (struct writer writer = {.stream = stream};;) {
        if (take_piece(&writer)) {
            reopen(stream);
        }
        finish_piece(&writer, writer.piece.len > 0 ? write_piece(&writer) : 0);
    }
    return NULL;
}

static struct log_stream *start(int fd, const char *path, const char *fallback_path)
{
    struct log_stream *stream = must_alloc(sizeof *stream);
    *stream = (struct log_stream){.fd = fd,
                                  .path = path ? must_strdup(path) : NULL,
                                  .fallback_path = fallback_path ? must_strdup(fallback_path) : NULL,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .has_work = PTHREAD_COND_INITIALIZER,
                                  .wrote = PTHREAD_COND_INITIALIZER,
                                  .copy_fd = -1};
    process_start_thread(write_for_ever, stream);
    return stream;
}

struct log_stream *log_stream_of_stderr(const char *path, const char *fallback_path)
{
    return start(STDERR_FILENO, path, fallback_path);
}

struct log_stream *log_stream_open(const char *path, const char *fallback_path, struct error *err)
{
    int fd = open_to_append(path, 0640);
    if (fd < 0) {
        (void)error_set(err, errno, "open %s", path);
        return NULL;
    }
    return start(fd, path, fallback_path);
}

/* From here on, static functions are called with the lock held. */

static bool await_queue_within(struct log_stream *stream, size_t bytes, unsigned wait_ms)
{
    if (queue_length(&stream->queue) > bytes) {
        struct timespec deadline = process_deadline(CLOCK_MONOTONIC, wait_ms * 1000L);
        while (queue_length(&stream->queue) > bytes &&
               pthread_cond_clockwait(&stream->wrote, &stream->lock, CLOCK_MONOTONIC, &deadline) == 0) {
        }
    }
    return queue_length(&stream->queue) <= bytes;
}

static void close_copy(struct log_stream *stream)
{
    if (stream->copy_fd >= 0) {
        (void)close(stream->copy_fd);
        stream->copy_fd = -1;
    }
}

static int extend_copy(struct log_stream *stream, struct error *err)
{
    if (stream->copy_fd < 0) {
        stream->copy_fd = open_to_append(stream->fallback_path, 0600);
        if (stream->copy_fd < 0) {
            return error_set(err, errno, "open %s", stream->fallback_path);
        }
        stream->copy_start = lseek(stream->copy_fd, 0, SEEK_END);
    }
    struct slice rest = buf_slice(&stream->unsaved);
    int error = write_all(stream->copy_fd, &rest);
    buf_drop_front(&stream->unsaved, stream->unsaved.len - rest.len);
    return error ? error_set(err, error, "write %s", stream->fallback_path) : 0;
}

/* If this fails, the file merely repeats lines of the stream. */
static void remove_copy(struct log_stream *stream)
{
    if (stream->copy_fd >= 0) {
        int rc = stream->copy_start == 0 ? unlink(stream->fallback_path)
                                         : ftruncate(stream->copy_fd, stream->copy_start);
        (void)rc;
        close_copy(stream);
    }
}

static int save_unwritten(struct log_stream *stream, struct error *err)
{
    if (queue_length(&stream->queue) == 0 && !stream->missed) {
        stream->unsaved.len = 0;
        remove_copy(stream);
        return 0;
    }
    if (stream->unsaved.len > 0 && extend_copy(stream, err)) {
        return error_wrap(err, "%s takes no lines", name_of(stream));
    }
    if (stream->missed) {
        stream->missed = false;
        close_copy(stream);
    }
    return 0;
}

/* A burst of audit lines, as at the end of a session with many nodes, slows to the pace of a reader that
 * keeps reading. */
static bool finds_room(struct log_stream *stream, enum log_level level)
{
    if (level != LOG_LEVEL_AUDIT) {
        return level == LOG_LEVEL_FATAL || queue_length(&stream->queue) <= ORDINARY_BYTES_MAX;
    }
    stream->stuck = !await_queue_within(stream, AUDIT_BYTES_MAX, stream->stuck ? 0 : MOMENT_MS);
    return !stream->stuck;
}

void log_stream_put(struct log_stream *stream, enum log_level level, struct slice line)
{
    (void)pthread_mutex_lock(&stream->lock);
    bool queued = finds_room(stream, level);
    if (queued) {
        buf_put_slice(&stream->queue.buf, line);
        (void)pthread_cond_signal(&stream->has_work);
    }
    stream->dropped += !queued;
    if (level >= LOG_LEVEL_FATAL && stream->fallback_path) {
        buf_put_slice(&stream->unsaved, line);
        stream->missed |= !queued;
        if (stream->unsaved.len > AUDIT_BYTES_MAX) {
            struct error met_again_by_settle;
            (void)save_unwritten(stream, &met_again_by_settle);
        }
    }
    (void)pthread_mutex_unlock(&stream->lock);
}

void log_stream_reopen(struct log_stream *stream)
{
    (void)pthread_mutex_lock(&stream->lock);
    stream->reopens = stream->path != NULL;
    (void)pthread_cond_signal(&stream->has_work);
    (void)pthread_mutex_unlock(&stream->lock);
}

int log_stream_settle(struct log_stream *stream, struct error *err)
{
    (void)pthread_mutex_lock(&stream->lock);
    if (!stream->behind) {
        /* A full pipe is not worth the whole moment. */
        stream->behind = !await_queue_within(stream, 0, GLANCE_MS) &&
                         ((stream->path == NULL &&
                           poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 0) ||
                          !await_queue_within(stream, 0, MOMENT_MS - GLANCE_MS));
    }
    int rc = save_unwritten(stream, err);
    (void)pthread_mutex_unlock(&stream->lock);
    return rc;
}

int log_stream_drain(struct log_stream *stream, unsigned wait_ms, struct error *err)
{
    (void)pthread_mutex_lock(&stream->lock);
    (void)await_queue_within(stream, 0, wait_ms);
    int rc = save_unwritten(stream, err);
    (void)pthread_mutex_unlock(&stream->lock);
    return rc;
}

uint64_t log_stream_dropped(struct log_stream *stream)
{
    (void)pthread_mutex_lock(&stream->lock);
    uint64_t dropped = stream->dropped;
    (void)pthread_mutex_unlock(&stream->lock);
    return dropped;
}
