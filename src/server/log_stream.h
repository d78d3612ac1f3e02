/* One place that log lines go to, written by a thread of its own, so that a pipe that nobody reads or a disk
 * that hangs holds up nobody else.
 *
 * The queue is bounded, and ordinary lines that do not fit are dropped. Audit lines and fatal ones must not
 * be lost, so while the stream is behind, they are copied to a fallback file. If the stream catches up
 * without having missed any, the copy is removed again.
 *
 * Any thread may call. A stream lasts as long as the process, since its thread may be stuck in a write. */
#pragma once

#include "base/error.h"
#include "base/log.h"
#include "base/slice.h"

struct log_stream;

/* The texts are copied. `path` names the file that stderr was opened on, or is NULL. Without a
 * `fallback_path`, what the stream does not take is lost. */
struct log_stream *log_stream_of_stderr(const char *path, const char *fallback_path);
/* Appends to the file, which it makes if need be. NULL on failure. */
struct log_stream *log_stream_open(const char *path, const char *fallback_path, struct error *err);

/* `line` ends in a newline. An audit line may wait a moment for room. */
void log_stream_put(struct log_stream *stream, enum log_level level, struct slice line);
/* Opens the path anew before the next write, if there is one. A failure is logged. */
void log_stream_reopen(struct log_stream *stream);

/* Both wait until all that was put is written: the first for a moment, and not at all while the stream is
 * behind, and the second for `wait_ms`. Then each audit or fatal line so far is in the stream or in the
 * fallback file, unless they fail. */
int log_stream_settle(struct log_stream *stream, struct error *err);
int log_stream_drain(struct log_stream *stream, unsigned wait_ms, struct error *err);

/* Lines that never reached the stream, whether or not the fallback file has them. */
uint64_t log_stream_dropped(struct log_stream *stream);
