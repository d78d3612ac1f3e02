/* A snapshot file has checksummed chunks and an end mark. It holds a snapshot, the seed or a backup.
 * Chunks are read back as they were written, neither split nor joined. Everything here blocks. */
#pragma once

#include "store/fs.h"
#include "store/store.h"

#define SNAPSHOT_FILE_CHUNK_BYTES_MAX (1024 * MIB)
#define SNAPSHOT_FILE_TEMPORARY_SUFFIX ".tmp"

struct snapshot_file_writer;

/* Writes under a temporary name, so that `path` never names half a file. NULL on failure. */
struct snapshot_file_writer *snapshot_file_writer_create(struct fs *fs, const char *path, struct error *err);
/* Writes to a pipe or the like, which it neither syncs nor closes. `name` is for messages. */
struct snapshot_file_writer *snapshot_file_writer_to_stream(int fd, const char *name);
/* After a failure, the writer can only be abandoned. */
int snapshot_file_writer_add(struct snapshot_file_writer *writer, struct slice chunk, struct error *err);
/* Ends the file and durably puts it at its path, in place of any file there. Frees the writer, and leaves
 * no temporary file, even on failure. `size` may be NULL. */
int snapshot_file_writer_commit(struct snapshot_file_writer *writer, uint64_t *size, struct error *err);
/* Changes where committing will put the file, within the same folder. */
void snapshot_file_writer_redirect(struct snapshot_file_writer *writer, const char *path);
/* Removes the temporary file and frees the writer. Takes NULL too. */
void snapshot_file_writer_abandon(struct snapshot_file_writer *writer);

/* Such a file in memory, a piece at a time. `*offset` is 0 at first, and counts the bytes so far. */
void snapshot_file_put_chunk(struct buf *out, uint64_t *offset, struct slice chunk);
void snapshot_file_put_end(struct buf *out, uint64_t offset);

/* Whether the file can be read and begins as a snapshot file does, of whatever version. */
bool snapshot_file_is_one(struct fs *fs, const char *path);

/* Each visits every chunk, having checked it. Only a result of 0 shows that the file was complete.
 * `size` may be NULL. An error names the file and the offset. */
int snapshot_file_read(struct fs *fs, const char *path, store_chunk_visitor visit, void *arg, uint64_t *size,
                       struct error *err);
int snapshot_file_read_from(struct fs_file *file, store_chunk_visitor visit, void *arg, uint64_t *size,
                            struct error *err);

/* Appends to `chunk` the one at `*offset`, which is 0 at first, and moves `*offset` to the next.
 * A file with no chunks gives an empty one. */
int snapshot_file_read_chunk(struct fs *fs, const char *path, uint64_t *offset, struct buf *chunk, bool *last,
                             struct error *err);
