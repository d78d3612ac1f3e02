/* A pid alone proves nothing: after a crash or a reboot it may be anyone's. So two locks go with the file.
 *
 *     the first byte   the claim. Only its holder changes or removes the file.
 *     all the rest     added once the file names the holder. Only then may anyone signal that pid.
 *
 * The server inherits both, so they end with it. A claim without the second lock lasts a moment, and others
 * wait for that to pass. */
#include "cli/control/pid_file.h"

#include "cmdline/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CLAIM_WAIT_S = 120, PAUSE_MS = 10 };

static const struct flock claim_lock = {.l_type = F_WRLCK, .l_len = 1};
static const struct flock pid_lock = {.l_type = F_WRLCK, .l_start = 1};

static bool is_held_by_another(int fd, struct flock lock)
{
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* It writes the same pid file, and takes no lock. */
static bool is_apache_zookeeper(pid_t pid)
{
    return process_file_has(pid, "cmdline", "org.apache.zookeeper.server.");
}

static pid_t running_pid(int fd)
{
    bool published = is_held_by_another(fd, pid_lock); /* First, or the pid could be an older one. */
    char text[16] = "";
    long number = pread(fd, text, sizeof text - 1, 0) > 0 ? strtol(text, NULL, 10) : 0;
    pid_t pid = number > 0 && number <= INT_MAX ? (pid_t)number : 0;
    return published || is_apache_zookeeper(pid) ? pid : 0;
}

/* This and try_claim give EAGAIN while another command is changing the file. */
static int try_find(const char *path, pid_t *running, struct error *err)
{
    *running = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return error_set(err, errno, "open %s", path);
    }
    *running = running_pid(fd);
    bool changing = *running == 0 && is_held_by_another(fd, claim_lock);
    (void)close(fd);
    return changing ? EAGAIN : 0;
}

static int lock_claim(const char *path, int fd, struct error *err)
{
    struct flock lock = claim_lock;
    struct stat opened, named;
    if (fstat(fd, &opened) != 0 || !S_ISREG(opened.st_mode)) {
        return error_invalid(err, "%s is not a regular file", path);
    }
    if (fcntl(fd, F_OFD_SETLK, &lock) != 0) {
        return errno == EAGAIN || errno == EACCES ? EAGAIN : error_set(err, errno, "lock %s", path);
    }
    /* The last holder may have removed the file since we opened it. */
    bool still_there =
        stat(path, &named) == 0 && named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
    return still_there ? 0 : EAGAIN;
}

static int try_claim(const char *path, int flags, int *fd, pid_t *running, struct error *err)
{
    *running = 0;
    *fd = open(path, O_RDWR | O_CLOEXEC | flags, 0644);
    if (*fd < 0) {
        return error_set(err, errno, "open %s", path);
    }
    *running = running_pid(*fd);
    int rc = *running != 0 ? 0 : lock_claim(path, *fd, err);
    if (rc != 0 || *running != 0) {
        (void)close(*fd);
        *fd = -1;
    }
    return rc;
}

/* Pauses before another try, and returns whether there is to be one. */
static bool tries_again(const char *path, int rc, int *waited_ms, struct error *err)
{
    if (rc != EAGAIN) {
        return false;
    }
    if (*waited_ms >= CLAIM_WAIT_S * 1000) {
        (void)error_set(err, rc, "another command has held %s for %d s", path, CLAIM_WAIT_S);
        return false;
    }
    (void)usleep(PAUSE_MS * 1000);
    *waited_ms += PAUSE_MS;
    return true;
}

pid_t pid_file_peek(const char *path)
{
    pid_t running;
    struct error ignored;
    (void)try_find(path, &running, &ignored);
    return running;
}

int pid_file_find(const char *path, pid_t *running, struct error *err)
{
    int rc, waited_ms = 0;
    do {
        rc = try_find(path, running, err);
    } while (tries_again(path, rc, &waited_ms, err));
    return rc;
}

int pid_file_claim(const char *path, int *fd, pid_t *running, struct error *err)
{
    int rc, waited_ms = 0;
    do {
        rc = try_claim(path, O_CREAT, fd, running, err);
    } while (tries_again(path, rc, &waited_ms, err));
    /* Write one byte now, so that a full disk fails here and not in the server. */
    if (*fd >= 0 && (ftruncate(*fd, 0) != 0 || pwrite(*fd, " ", 1, 0) != 1)) {
        rc = error_set(err, errno, "write %s", path);
        (void)unlink(path);
        (void)close(*fd);
        *fd = -1;
    }
    return rc;
}

bool pid_file_publish(int fd)
{
    struct flock lock = pid_lock;
    return dprintf(fd, "%d", getpid()) > 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

void pid_file_tidy(const char *path)
{
    int fd;
    pid_t running;
    struct error ignored;
    (void)try_claim(path, 0, &fd, &running, &ignored);
    if (fd >= 0) {
        (void)unlink(path);
        (void)close(fd);
    }
}
