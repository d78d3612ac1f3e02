/* A file system on which reserving space fails with the errno in RESERVE_ERRNO, and syncing a folder with
 * that in FOLDER_SYNC_ERRNO. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int code_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

int posix_fallocate(int fd, off_t offset, off_t len)
{
    (void)fd, (void)offset, (void)len;
    return code_in("RESERVE_ERRNO");
}

int fsync(int fd)
{
    struct stat facts;
    int code = code_in("FOLDER_SYNC_ERRNO");
    if (code != 0 && fstat(fd, &facts) == 0 && S_ISDIR(facts.st_mode)) {
        errno = code;
        return -1;
    }
    return fdatasync(fd);
}
