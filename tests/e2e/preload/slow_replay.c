/* A machine so slow that, for the thread of history, an hour passes between any two looks at the clock. */
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    static _Thread_local time_t hours;
    char name[16] = "";
    int rc = (int)syscall(SYS_clock_gettime, clock_id, tp);
    (void)pthread_getname_np(pthread_self(), name, sizeof name);
    if (clock_id == CLOCK_MONOTONIC && strcmp(name, "paddock-history") == 0) {
        tp->tv_sec += ++hours * 3600;
    }
    return rc;
}
