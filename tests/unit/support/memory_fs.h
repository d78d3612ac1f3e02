/* A disk in memory that knows what was synced, and fails on request. The same seed and calls give the
 * same bytes. For one thread. Paths are plain: no "..", links or doubled slashes; "/" and "." exist. */
#pragma once

#include "base/buf.h"
#include "store/fs.h"

struct memory_fs;

struct memory_fs *memory_fs_new(uint64_t seed);
/* Every file must have been closed. */
void memory_fs_free(struct memory_fs *disk);
struct fs *memory_fs_interface(struct memory_fs *disk);

enum memory_fs_crash {
    /* The page cache survives, and what was unsynced stays so. */
    MEMORY_FS_KILL,
    /* Each unsynced sector is kept, dropped or torn, and each unsynced size or name is kept or dropped. */
    MEMORY_FS_POWER_CUT,
};

/* Ends the process: its locks go, and its files can only be closed. Cancels faults that were planned,
 * but not a limit on room. Close the store before or after. */
void memory_fs_crash(struct memory_fs *disk, enum memory_fs_crash kind);

/* Only calls that can change the disk count as operations. */
uint64_t memory_fs_operation_count(const struct memory_fs *disk);
/* Of files and folders. */
uint64_t memory_fs_sync_count(const struct memory_fs *disk);

/* Lets `count` more operations through. The next, of which a write may do a part, and all later calls
 * fail with EIO, until memory_fs_crash says how the process ended. */
void memory_fs_halt_after(struct memory_fs *disk, uint64_t count);
bool memory_fs_halted(const struct memory_fs *disk);
/* Lets `count` more syncs through and fails the next with `code`. A file then keeps only some of its
 * unsynced sectors, and a later sync succeeds. */
void memory_fs_fail_sync(struct memory_fs *disk, uint64_t count, int code);
/* Likewise for a write, which does a part. A copy-on-write file system gives ENOSPC even in place. */
void memory_fs_fail_write(struct memory_fs *disk, uint64_t count, int code);

#define MEMORY_FS_UNLIMITED UINT64_MAX
/* Files may grow by `bytes` in all, and by whatever is freed from now on. */
void memory_fs_set_room(struct memory_fs *disk, uint64_t bytes);
uint64_t memory_fs_used_bytes(const struct memory_fs *disk);

/* Null if there is no such file. Lent until the disk next changes. */
struct slice memory_fs_contents(const struct memory_fs *disk, const char *path);
/* Durably makes or replaces a file, and makes the folders above it. */
void memory_fs_put(struct memory_fs *disk, const char *path, struct slice bytes);
/* Inverts a byte in the cache and on the disk. Twice restores it. */
void memory_fs_flip(struct memory_fs *disk, const char *path, uint64_t offset);
