#include "store/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct posix_file {
    struct fs_file base;
    int fd;
    bool stream;
};

static struct posix_file *posix(struct fs_file *file)
{
    return CONTAINER_OF(file, struct posix_file, base);
}

static int outcome(int result)
{
    return result < 0 ? errno : 0;
}

/* For the calls that some file systems lack: FUSE and network mounts, above all. */
static int unless_unsupported(int code)
{
    return code == EINVAL || code == ENOSYS || code == EOPNOTSUPP ? 0 : code;
}

static struct fs_file *wrap(int fd, bool stream)
{
    return &MUST_NEW(struct posix_file, .base.fs = fs_posix(), .fd = fd, .stream = stream)->base;
}

static int open_file(struct fs *fs, const char *path, enum fs_mode mode, struct fs_file **file)
{
    (void)fs;
    static const int flags[] = {
        [FS_READ] = O_RDONLY,
        [FS_UPDATE] = O_RDWR,
        [FS_CREATE] = O_RDWR | O_CREAT | O_EXCL,
        [FS_UPDATE_OR_CREATE] = O_RDWR | O_CREAT,
    };
    int fd = open(path, flags[mode] | O_CLOEXEC, 0600);
    if (fd >= 0) {
        *file = wrap(fd, false);
    }
    return outcome(fd);
}

static void close_file(struct fs_file *file)
{
    if (!posix(file)->stream) {
        (void)close(posix(file)->fd); /* Whatever mattered was synced. */
    }
    free(posix(file));
}

static int read_file(struct fs_file *file, uint64_t offset, void *out, size_t size, size_t *count)
{
    int fd = posix(file)->fd;
    for (*count = 0; *count < size;) {
        uint8_t *at = (uint8_t *)out + *count;
        ssize_t got = posix(file)->stream ? read(fd, at, size - *count)
                                          : pread(fd, at, size - *count, (off_t)(offset + *count));
        if (got == 0) {
            break;
        }
        if (got > 0) {
            *count += (size_t)got;
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static int write_file(struct fs_file *file, uint64_t offset, struct slice bytes)
{
    int fd = posix(file)->fd;
    for (size_t count = 0; count < bytes.len;) {
        struct slice rest = slice_from(bytes, count);
        ssize_t put = posix(file)->stream ? write(fd, rest.data, rest.len)
                                          : pwrite(fd, rest.data, rest.len, (off_t)(offset + count));
        if (put >= 0) {
            count += (size_t)put;
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static int reserve_range(struct fs_file *file, uint64_t offset, uint64_t size)
{
    int rc = EINTR;
    while (rc == EINTR) {
        rc = posix_fallocate(posix(file)->fd, (off_t)offset, (off_t)size);
    }
    return unless_unsupported(rc); /* The writes then claim the space, and report a full disk. */
}

static int truncate_file(struct fs_file *file, uint64_t size)
{
    return outcome(ftruncate(posix(file)->fd, (off_t)size));
}

static int sync_file(struct fs_file *file)
{
    int rc = outcome(fdatasync(posix(file)->fd));
    if (rc != 0) {
        /* Linux keeps the pages that it failed to write, and calls them clean. Drop them,
         * or the next process would read them and take them for durable. */
        (void)posix_fadvise(posix(file)->fd, 0, 0, POSIX_FADV_DONTNEED);
    }
    return rc;
}

static int file_status(struct fs_file *file, struct fs_status *status)
{
    struct stat facts;
    if (fstat(posix(file)->fd, &facts) != 0) {
        return errno;
    }
    *status = (struct fs_status){.size = (uint64_t)facts.st_size, .named = facts.st_nlink > 0};
    return 0;
}

static int lock_file(struct fs_file *file)
{
    return outcome(flock(posix(file)->fd, LOCK_EX | LOCK_NB));
}

static int make_dir(struct fs *fs, const char *path)
{
    (void)fs;
    return outcome(mkdir(path, 0700));
}

static int sync_dir(struct fs *fs, const char *path)
{
    (void)fs;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return errno;
    }
    int rc = outcome(fsync(fd));
    (void)close(fd);
    return unless_unsupported(rc); /* Such a file system makes names durable in its own way. */
}

static int list_dir(struct fs *fs, const char *path, struct buf *names)
{
    (void)fs;
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, NULL);
    if (count < 0) {
        return errno;
    }
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            buf_put(names, name, strlen(name) + 1);
        }
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int rename_file(struct fs *fs, const char *from, const char *to)
{
    (void)fs;
    return outcome(rename(from, to));
}

static int remove_file(struct fs *fs, const char *path)
{
    (void)fs;
    return outcome(unlink(path));
}

static int random_value(struct fs *fs, uint64_t *value)
{
    (void)fs;
    return outcome(getentropy(value, sizeof *value));
}

struct fs *fs_posix(void)
{
    static struct fs operations = {
        .open = open_file,
        .close = close_file,
        .read = read_file,
        .write = write_file,
        .reserve = reserve_range,
        .truncate = truncate_file,
        .sync = sync_file,
        .status = file_status,
        .lock = lock_file,
        .make_dir = make_dir,
        .sync_dir = sync_dir,
        .list = list_dir,
        .rename = rename_file,
        .remove = remove_file,
        .random = random_value,
    };
    return &operations;
}

struct fs_file *fs_posix_stream(int fd, const char *name)
{
    struct fs_file *file = wrap(fd, true);
    file->path = must_strdup(name);
    return file;
}

bool fs_posix_same_folder(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
