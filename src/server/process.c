#include "server/process.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void process_prepare(void)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &descriptors);
    }
}

pthread_t process_start_joinable_thread(const char *name, void *(*run)(void *arg), void *arg)
{
    pthread_t thread;
    if (thread_start(&thread, run, arg) != 0) {
        panic(__FILE__, __LINE__, "the system gives no thread");
    }
    (void)pthread_setname_np(thread, name);
    return thread;
}

void process_start_thread(void *(*run)(void *arg), void *arg)
{
    (void)pthread_detach(process_start_joinable_thread("paddock", run, arg));
}

void process_notify(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = name ? strlen(name) : 0;
    if (length == 0 || length >= sizeof address.sun_path) {
        return;
    }
    memcpy(address.sun_path, name, length + 1);
    if (name[0] == '@') {
        address.sun_path[0] = '\0';
    }
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        (void)sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
                     (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
        (void)close(fd);
    }
}

struct timespec process_deadline(clockid_t clock, long in_us)
{
    struct timespec now;
    (void)clock_gettime(clock, &now);
    long ns = now.tv_nsec + in_us % 1000000 * 1000;
    return (struct timespec){now.tv_sec + in_us / 1000000 + ns / 1000000000, ns % 1000000000};
}

/* This clock runs on while the machine is suspended, as the other servers' do. */
uint64_t process_monotonic_us(void *unused)
{
    (void)unused;
    struct timespec now;
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

int64_t process_wall_clock_ms(void *unused)
{
    (void)unused;
    return (int64_t)clock_ms(CLOCK_REALTIME);
}

void process_random(void *unused, void *bytes, size_t count)
{
    (void)unused;
    if (getentropy(bytes, count) != 0) {
        panic(__FILE__, __LINE__, "the system gives no random bytes");
    }
}
