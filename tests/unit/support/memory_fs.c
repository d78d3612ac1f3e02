#include "support/memory_fs.h"

#include "base/list.h"
#include "base/random.h"
#include "support/memory_file.h"

#include <errno.h>
#include <stdlib.h>

#define NEVER UINT64_MAX

struct inode {
    struct list_link link;
    bool is_dir;
    struct memory_file bytes;
    unsigned references; /* from names of any kind and from handles */
    unsigned users;      /* from current names and live handles: it takes room while it has any */
    const struct handle *lock_holder;
};

struct name {
    struct list_link link;
    char *path;
    struct inode *inode;
};

/* An unsynced change to a folder: `removed` goes and `added` comes, together. Either may be NULL. */
struct change {
    struct list_link link;
    char *removed, *added;
    struct inode *inode;
};

struct handle {
    struct fs_file base;
    struct inode *inode;
    uint64_t process;
    bool writable;
};

struct fault {
    uint64_t countdown;
    int code;
};

struct memory_fs {
    struct fs base;
    uint64_t random;
    struct list inodes, names, stored_names, changes;
    uint64_t process, operation_count, sync_count, capacity;
    struct fault halt, sync_fault, write_fault;
    bool halted;
};

static struct memory_fs *disk_of(struct fs *fs)
{
    return CONTAINER_OF(fs, struct memory_fs, base);
}

static struct handle *handle_of(struct fs_file *file)
{
    return CONTAINER_OF(file, struct handle, base);
}

static void release(struct memory_fs *disk, struct inode *inode)
{
    if (inode && --inode->references == 0) {
        list_remove(&disk->inodes, &inode->link);
        buf_free(&inode->bytes.cached);
        buf_free(&inode->bytes.stored);
        free(inode);
    }
}

/* Names. */

static struct name *find(const struct list *names, struct slice path)
{
    LIST_EACH (link, names) {
        struct name *name = CONTAINER_OF(link, struct name, link);
        if (slice_is(path, name->path)) {
            return name;
        }
    }
    return NULL;
}

static struct inode *lookup(const struct memory_fs *disk, const char *path)
{
    struct name *name = find(&disk->names, slice_of_text(path));
    return name ? name->inode : NULL;
}

static struct slice parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slice_of(path, MAX((size_t)(slash - path), 1)) : SLICE_LITERAL(".");
}

static bool has_dir(const struct list *names, struct slice path)
{
    const struct name *name = find(names, path);
    return name ? name->inode->is_dir : slice_is(path, "/") || slice_is(path, ".");
}

static void drop_name(struct memory_fs *disk, struct list *names, struct name *name)
{
    if (name) {
        list_remove(names, &name->link);
        name->inode->users -= names == &disk->names;
        release(disk, name->inode);
        free(name->path);
        free(name);
    }
}

static void drop_all_names(struct memory_fs *disk, struct list *names)
{
    LIST_EACH (link, names) {
        drop_name(disk, names, CONTAINER_OF(link, struct name, link));
    }
}

static void apply(struct memory_fs *disk, struct list *names, const struct change *change)
{
    if (change->removed) {
        drop_name(disk, names, find(names, slice_of_text(change->removed)));
    }
    if (change->added) {
        drop_name(disk, names, find(names, slice_of_text(change->added)));
        struct name *name = must_alloc(sizeof *name);
        *name = (struct name){.path = must_strdup(change->added), .inode = change->inode};
        change->inode->references++;
        change->inode->users += names == &disk->names;
        list_append(names, &name->link);
    }
}

static void change_names(struct memory_fs *disk, const char *removed, const char *added, struct inode *inode)
{
    struct change *change = must_alloc(sizeof *change);
    *change = (struct change){.removed = removed ? must_strdup(removed) : NULL,
                              .added = added ? must_strdup(added) : NULL,
                              .inode = inode};
    inode->references++;
    list_append(&disk->changes, &change->link);
    apply(disk, &disk->names, change);
}

static void settle_change(struct memory_fs *disk, struct change *change, bool kept)
{
    if (kept) {
        apply(disk, &disk->stored_names, change);
    }
    list_remove(&disk->changes, &change->link);
    release(disk, change->inode);
    free(change->removed);
    free(change->added);
    free(change);
}

static int create(struct memory_fs *disk, const char *path, bool is_dir)
{
    if (lookup(disk, path) || has_dir(&disk->names, slice_of_text(path))) {
        return EEXIST;
    }
    if (!has_dir(&disk->names, parent_of(path))) {
        return ENOENT;
    }
    struct inode *inode = must_zalloc(sizeof *inode);
    inode->is_dir = is_dir;
    list_append(&disk->inodes, &inode->link);
    change_names(disk, NULL, path, inode);
    return 0;
}

/* Room. */

uint64_t memory_fs_used_bytes(const struct memory_fs *disk)
{
    uint64_t bytes = 0;
    LIST_EACH (link, &disk->inodes) {
        const struct inode *inode = CONTAINER_OF(link, struct inode, link);
        bytes += inode->users > 0 ? inode->bytes.cached.len : 0;
    }
    return bytes;
}

/* Grows the file to `size`, or as far as there is room. */
static int extend(struct memory_fs *disk, struct inode *inode, size_t size)
{
    if (size <= inode->bytes.cached.len) {
        return 0;
    }
    size_t extra = size - inode->bytes.cached.len;
    if (disk->capacity != MEMORY_FS_UNLIMITED) {
        uint64_t used = memory_fs_used_bytes(disk);
        extra = MIN(extra, disk->capacity - MIN(used, disk->capacity));
    }
    memory_file_resize(&inode->bytes, inode->bytes.cached.len + extra);
    return inode->bytes.cached.len == size ? 0 : ENOSPC;
}

/* Faults. */

static int strike(struct fault *fault)
{
    /* Counting down from zero gives NEVER, so a fault strikes once. */
    return fault->countdown != NEVER && fault->countdown-- == 0 ? fault->code : 0;
}

static bool operate(struct memory_fs *disk)
{
    if (!disk->halted) {
        disk->operation_count++;
        disk->halted = strike(&disk->halt) != 0;
    }
    return !disk->halted;
}

static bool is_live(struct fs_file *file)
{
    const struct memory_fs *disk = disk_of(file->fs);
    return !disk->halted && handle_of(file)->process == disk->process;
}

static bool operate_on(struct fs_file *file)
{
    ASSERT(handle_of(file)->writable);
    return is_live(file) && operate(disk_of(file->fs));
}

/* The interface. */

static int open_file(struct fs *fs, const char *path, enum fs_mode mode, struct fs_file **file)
{
    struct memory_fs *disk = disk_of(fs);
    if (mode == FS_CREATE || (mode == FS_UPDATE_OR_CREATE && !lookup(disk, path))) {
        int rc = operate(disk) ? create(disk, path, false) : EIO;
        if (rc != 0) {
            return rc;
        }
    }
    if (disk->halted) {
        return EIO;
    }
    struct inode *inode = lookup(disk, path);
    if (!inode || inode->is_dir) {
        return inode ? EISDIR : ENOENT;
    }
    struct handle *handle = must_alloc(sizeof *handle);
    *handle =
        (struct handle){.base.fs = fs, .inode = inode, .process = disk->process, .writable = mode != FS_READ};
    inode->references++;
    inode->users++;
    *file = &handle->base;
    return 0;
}

static void close_file(struct fs_file *file)
{
    struct handle *handle = handle_of(file);
    if (handle->inode->lock_holder == handle) {
        handle->inode->lock_holder = NULL;
    }
    handle->inode->users--;
    release(disk_of(file->fs), handle->inode);
    free(handle);
}

static int read_file(struct fs_file *file, uint64_t offset, void *out, size_t size, size_t *count)
{
    if (!is_live(file)) {
        return EIO;
    }
    const struct buf *cached = &handle_of(file)->inode->bytes.cached;
    *count = offset < cached->len ? MIN(size, cached->len - offset) : 0;
    if (*count > 0) {
        memcpy(out, cached->data + offset, *count);
    }
    return 0;
}

static int write_file(struct fs_file *file, uint64_t offset, struct slice bytes)
{
    struct memory_fs *disk = disk_of(file->fs);
    struct inode *inode = handle_of(file)->inode;
    if (!is_live(file)) {
        return EIO;
    }
    int fault = operate_on(file) ? strike(&disk->write_fault) : EIO;
    bytes.len = fault != 0 ? random_below(&disk->random, bytes.len + 1) : bytes.len;
    int rc = extend(disk, inode, offset + bytes.len);
    memory_file_write(&inode->bytes, offset, bytes);
    return fault != 0 ? fault : rc;
}

static int reserve_range(struct fs_file *file, uint64_t offset, uint64_t size)
{
    return operate_on(file) ? extend(disk_of(file->fs), handle_of(file)->inode, offset + size) : EIO;
}

static int truncate_file(struct fs_file *file, uint64_t size)
{
    struct inode *inode = handle_of(file)->inode;
    if (!operate_on(file)) {
        return EIO;
    }
    memory_file_resize(&inode->bytes, size);
    return 0;
}

static int sync_file(struct fs_file *file)
{
    struct memory_fs *disk = disk_of(file->fs);
    struct inode *inode = handle_of(file)->inode;
    if (!operate_on(file)) {
        return EIO;
    }
    disk->sync_count++;
    int fault = strike(&disk->sync_fault);
    if (fault != 0) {
        memory_file_lose_cache(&inode->bytes, &disk->random);
        return fault;
    }
    memory_file_sync(&inode->bytes);
    return 0;
}

static int file_status(struct fs_file *file, struct fs_status *status)
{
    *status = (struct fs_status){.size = handle_of(file)->inode->bytes.cached.len};
    LIST_EACH (link, &disk_of(file->fs)->names) {
        status->named |= CONTAINER_OF(link, struct name, link)->inode == handle_of(file)->inode;
    }
    return is_live(file) ? 0 : EIO;
}

static int lock_file(struct fs_file *file)
{
    struct inode *inode = handle_of(file)->inode;
    if (!is_live(file)) {
        return EIO;
    }
    if (inode->lock_holder && inode->lock_holder->process == handle_of(file)->process) {
        return EWOULDBLOCK;
    }
    inode->lock_holder = handle_of(file);
    return 0;
}

static int make_dir(struct fs *fs, const char *path)
{
    return operate(disk_of(fs)) ? create(disk_of(fs), path, true) : EIO;
}

static int sync_dir(struct fs *fs, const char *path)
{
    struct memory_fs *disk = disk_of(fs);
    if (!operate(disk)) {
        return EIO;
    }
    disk->sync_count++;
    int rc = has_dir(&disk->names, slice_of_text(path)) ? strike(&disk->sync_fault) : ENOENT;
    LIST_EACH (link, &disk->changes) {
        struct change *change = CONTAINER_OF(link, struct change, link);
        if (rc == 0 && slice_is(parent_of(change->added ? change->added : change->removed), path)) {
            settle_change(disk, change, true);
        }
    }
    return rc;
}

static int list_dir(struct fs *fs, const char *path, struct buf *names)
{
    struct memory_fs *disk = disk_of(fs);
    if (disk->halted) {
        return EIO;
    }
    LIST_EACH (link, &disk->names) {
        const char *child = CONTAINER_OF(link, struct name, link)->path;
        if (slice_is(parent_of(child), path)) {
            buf_put(names, basename(child), strlen(basename(child)) + 1);
        }
    }
    return has_dir(&disk->names, slice_of_text(path)) ? 0 : ENOENT;
}

/* Removes if `to` is NULL. */
static int rename_file(struct fs *fs, const char *from, const char *to)
{
    struct memory_fs *disk = disk_of(fs);
    ASSERT(!to || has_dir(&disk->names, parent_of(to)));
    if (!operate(disk)) {
        return EIO;
    }
    struct inode *inode = lookup(disk, from);
    if (!inode || inode->is_dir) {
        return inode ? EISDIR : ENOENT;
    }
    change_names(disk, from, to, inode);
    return 0;
}

static int remove_file(struct fs *fs, const char *path)
{
    return rename_file(fs, path, NULL);
}

static int random_value(struct fs *fs, uint64_t *value)
{
    *value = random_next(&disk_of(fs)->random);
    return 0;
}

/* What tests control. */

struct memory_fs *memory_fs_new(uint64_t seed)
{
    struct memory_fs *disk = must_zalloc(sizeof *disk);
    disk->base = (struct fs){open_file,     close_file, read_file,   write_file,  reserve_range,
                             truncate_file, sync_file,  file_status, lock_file,   make_dir,
                             sync_dir,      list_dir,   rename_file, remove_file, random_value};
    disk->random = seed;
    disk->capacity = MEMORY_FS_UNLIMITED;
    memory_fs_crash(disk, MEMORY_FS_KILL);
    return disk;
}

void memory_fs_free(struct memory_fs *disk)
{
    LIST_EACH (link, &disk->changes) {
        settle_change(disk, CONTAINER_OF(link, struct change, link), false);
    }
    drop_all_names(disk, &disk->names);
    drop_all_names(disk, &disk->stored_names);
    ASSERT(list_empty(&disk->inodes));
    free(disk);
}

struct fs *memory_fs_interface(struct memory_fs *disk)
{
    return &disk->base;
}

static void cut_power(struct memory_fs *disk)
{
    LIST_EACH (link, &disk->changes) {
        settle_change(disk, CONTAINER_OF(link, struct change, link), random_below(&disk->random, 2) == 0);
    }
    for (bool dropped = true; dropped;) { /* What was in a lost folder is lost with it. */
        dropped = false;
        LIST_EACH (link, &disk->stored_names) {
            struct name *name = CONTAINER_OF(link, struct name, link);
            if (!has_dir(&disk->stored_names, parent_of(name->path))) {
                drop_name(disk, &disk->stored_names, name);
                dropped = true;
            }
        }
    }
    drop_all_names(disk, &disk->names);
    LIST_EACH (link, &disk->stored_names) {
        const struct name *name = CONTAINER_OF(link, struct name, link);
        apply(disk, &disk->names, &(struct change){.added = name->path, .inode = name->inode});
        memory_file_lose_cache(&name->inode->bytes, &disk->random);
    }
}

void memory_fs_crash(struct memory_fs *disk, enum memory_fs_crash kind)
{
    disk->process++;
    disk->halted = false;
    disk->halt = disk->sync_fault = disk->write_fault = (struct fault){.countdown = NEVER};
    if (kind == MEMORY_FS_POWER_CUT) {
        cut_power(disk);
    }
}

uint64_t memory_fs_operation_count(const struct memory_fs *disk)
{
    return disk->operation_count;
}

uint64_t memory_fs_sync_count(const struct memory_fs *disk)
{
    return disk->sync_count;
}

void memory_fs_halt_after(struct memory_fs *disk, uint64_t count)
{
    disk->halt = (struct fault){count, EIO};
}

bool memory_fs_halted(const struct memory_fs *disk)
{
    return disk->halted;
}

void memory_fs_fail_sync(struct memory_fs *disk, uint64_t count, int code)
{
    disk->sync_fault = (struct fault){count, code};
}

void memory_fs_fail_write(struct memory_fs *disk, uint64_t count, int code)
{
    disk->write_fault = (struct fault){count, code};
}

void memory_fs_set_room(struct memory_fs *disk, uint64_t bytes)
{
    disk->capacity = bytes == MEMORY_FS_UNLIMITED ? bytes : memory_fs_used_bytes(disk) + bytes;
}

struct slice memory_fs_contents(const struct memory_fs *disk, const char *path)
{
    const struct inode *inode = lookup(disk, path);
    return inode ? buf_slice(&inode->bytes.cached) : SLICE_NULL;
}

void memory_fs_put(struct memory_fs *disk, const char *path, struct slice bytes)
{
    char *dir = must_format("%.*s", SLICE_ARGS(parent_of(path)));
    struct fs_file *file = NULL;
    struct error err;
    int rc = fs_make_dirs(&disk->base, dir, &err);
    rc = rc != 0 ? rc : fs_create(&disk->base, path, &file, &err);
    rc = rc != 0 ? rc : fs_write(file, 0, bytes, &err);
    rc = rc != 0 ? rc : fs_sync(file, &err);
    rc = rc != 0 ? rc : fs_sync_dir(&disk->base, dir, &err);
    ASSERT(rc == 0);
    fs_close(file);
    free(dir);
}

void memory_fs_flip(struct memory_fs *disk, const char *path, uint64_t offset)
{
    struct inode *inode = lookup(disk, path);
    ASSERT(inode);
    memory_file_flip(&inode->bytes, offset);
}
