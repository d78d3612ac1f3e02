/* Clients' sockets. With I/O threads, those do every recv, send and TLS record; without, the loop does.
 * Either way, call these only from the loop's thread, on which the handlers run too. */
#pragma once

#include "net/net.h"

struct io_threads;
struct io_socket;

/* As net_handlers. `subject` is the verified certificate's or NULL, and is lent. */
struct io_handlers {
    void (*opened)(void *arg, bool uses_tls, const char *subject);
    void (*received)(void *arg, struct slice bytes);
    void (*drained)(void *arg);
    void (*ended)(void *arg, const char *why);
};

/* For the cores that this process may use. */
size_t io_threads_suitable_count(void);

/* `count` may be 0. `handlers` must outlive them. */
struct io_threads *io_threads_start(uv_loop_t *loop, size_t count, const struct io_handlers *handlers);
/* At the end of each turn. */
void io_threads_flush(struct io_threads *threads);
/* Once every socket is closed. The caller frees them after the loop has run dry. */
void io_threads_stop(struct io_threads *threads);

/* Takes a stream that was just accepted. */
struct io_socket *io_socket_new(struct io_threads *threads, struct net_stream *stream, void *arg);
/* Returns how many bytes may be unsent. If any, `drained` follows. */
size_t io_socket_write(struct io_socket *socket, struct slice bytes);
/* Some input may still come after a pause. */
void io_socket_set_reading(struct io_socket *socket, bool reading);
/* As net_finish or net_close. No handler runs after it. */
void io_socket_close(struct io_socket *socket, bool orderly);
