/* With this in LD_PRELOAD, every sync takes at least 5 ms, as on a cloud disk. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SYNC_NS = 5 * 1000 * 1000, NS_PER_SECOND = 1000 * 1000 * 1000 };

static int sync_slowly(long call, int fd)
{
    struct timespec until;
    (void)clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + SYNC_NS) / NS_PER_SECOND;
    until.tv_nsec = (until.tv_nsec + SYNC_NS) % NS_PER_SECOND;
    int result = (int)syscall(call, fd);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
    return result;
}

__attribute__((visibility("default"))) int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fildes)
{
    return sync_slowly(SYS_fdatasync, fildes);
}
