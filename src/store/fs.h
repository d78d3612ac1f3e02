/* The few things that the store asks of a file system, so that tests can put a faulty one in its place. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct fs;

/* An open file. Each file system extends this with its own fields. */
struct fs_file {
    struct fs *fs;
    char *path; /* for messages; set and freed by fs_open and fs_close */
};

enum fs_mode {
    FS_READ,
    FS_UPDATE,
    FS_CREATE, /* fails if the name is taken */
    FS_UPDATE_OR_CREATE,
};

struct fs_status {
    uint64_t size;
    bool named; /* whether any folder still lists the file */
};

/* Operations block, and return 0 or an errno value. A file's bytes and size are durable only after `sync`,
 * and its name only after `sync_dir`. What is made here only its owner may read. */
struct fs {
    int (*open)(struct fs *fs, const char *path, enum fs_mode mode, struct fs_file **file);
    void (*close)(struct fs_file *file);
    /* Gives less than `size` only at the end of the file. */
    int (*read)(struct fs_file *file, uint64_t offset, void *out, size_t size, size_t *count);
    /* May have written a part when it fails. */
    int (*write)(struct fs_file *file, uint64_t offset, struct slice bytes);
    /* Claims disk space for the range, if the file system can. What it adds to the file reads as zeros. */
    int (*reserve)(struct fs_file *file, uint64_t offset, uint64_t size);
    int (*truncate)(struct fs_file *file, uint64_t size);
    int (*sync)(struct fs_file *file);
    int (*status)(struct fs_file *file, struct fs_status *status);
    /* Holds until the file is closed. EWOULDBLOCK if another holds it. */
    int (*lock)(struct fs_file *file);

    int (*make_dir)(struct fs *fs, const char *path);
    int (*sync_dir)(struct fs *fs, const char *path);
    /* Appends each name with its NUL, for TEXTS_EACH. */
    int (*list)(struct fs *fs, const char *path, struct buf *names);
    int (*rename)(struct fs *fs, const char *from, const char *to);
    int (*remove)(struct fs *fs, const char *path);
    /* Here so that a simulated disk holds the same bytes in each run. */
    int (*random)(struct fs *fs, uint64_t *value);
};

/* The real one. It has no state, and any thread may use it. */
struct fs *fs_posix(void);
/* A pipe or other descriptor as a file that ignores offsets. fs_close leaves `fd` open. */
struct fs_file *fs_posix_stream(int fd, const char *name);
/* Whether both paths exist and lead to one folder, by whatever links. */
bool fs_posix_same_folder(const char *a, const char *b);

/* The operations above, with errors that name the file. */

int fs_open(struct fs *fs, const char *path, enum fs_mode mode, struct fs_file **file, struct error *err);
/* Makes an empty file in place of any other of that name. */
int fs_create(struct fs *fs, const char *path, struct fs_file **file, struct error *err);
/* Takes NULL too. */
void fs_close(struct fs_file *file);
int fs_read(struct fs_file *file, uint64_t offset, void *out, size_t size, size_t *count, struct error *err);
int fs_write(struct fs_file *file, uint64_t offset, struct slice bytes, struct error *err);
/* For a small file, which these open and close. The second makes it or writes in place, and does not sync. */
int fs_read_start(struct fs *fs, const char *path, void *out, size_t size, size_t *count, struct error *err);
int fs_write_start(struct fs *fs, const char *path, struct slice bytes, struct error *err);
/* Fails with EIO whatever the cause: the kernel has dropped the data, so a retry would prove nothing. */
int fs_sync(struct fs_file *file, struct error *err);
int fs_sync_dir(struct fs *fs, const char *path, struct error *err);
/* A missing folder is an empty one. */
int fs_list(struct fs *fs, const char *path, struct buf *names, struct error *err);
/* A missing file is no error. */
int fs_remove(struct fs *fs, const char *path, struct error *err);
/* Renames a file within its file system. The new name is durable. */
int fs_rename(struct fs *fs, const char *from, const char *to, struct error *err);
/* Durably moves each file whose name starts with `prefix` from one folder to another. */
int fs_move(struct fs *fs, const char *from_dir, const char *prefix, const char *to_dir, struct error *err);
/* Durably makes a folder and those above it. */
int fs_make_dirs(struct fs *fs, const char *path, struct error *err);

/* Whether an operation failed for want of disk space or descriptors, and may succeed later. */
bool fs_is_shortage(int code);

/* Numbered files have a prefix and twenty digits, so that `ls` shows them in order. The caller frees. */
char *fs_numbered_path(const char *dir, const char *prefix, uint64_t number);
/* The numbers of such files in `dir`, highest first. The caller frees `*numbers`, after an error too. */
int fs_list_numbered(struct fs *fs, const char *dir, const char *prefix, uint64_t **numbers, size_t *count,
                     struct error *err);
/* Whether `dir` lists `name`. */
int fs_find(struct fs *fs, const char *dir, const char *name, bool *found, struct error *err);
