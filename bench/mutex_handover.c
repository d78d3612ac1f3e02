/* How often libpaddock's mutex changes hands while many wait for it.
 *
 *     mutex-handover SERVERS WAITERS [SECONDS [SESSIONS]]
 *
 * Each waiter is a thread that takes the lock, lets go at once and queues again. Each has a session of its
 * own, unless SESSIONS says that they share fewer. */
#include <paddock/paddock.h>

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STACK_BYTES = 256 * 1024, WARM_UP_ROUNDS = 2, SETTLE_MS = 60000, COUNT_MAX = 100000 };

struct waiter {
    pthread_t thread;
    pdk_client *client; /* NULL if it borrows another's */
    pdk_lock *lock;
};

static atomic_long grants;
static atomic_llong last_token;
static atomic_long waits[SETTLE_MS]; /* counts, by the millisecond in which they ended */

static void must(pdk_status status)
{
    if (status != PDK_OK) {
        errx(1, "%s", pdk_error());
    }
}

static void *contend(void *lock)
{
    pdk_grant *grant;
    pdk_status status;
    for (pdk_deadline asked = pdk_after_ms(0);
         (status = pdk_lock_acquire(lock, 0, PDK_FOREVER, &grant)) == PDK_OK; asked = pdk_after_ms(0)) {
        pdk_deadline waited_ms = pdk_after_ms(0) - asked;
        waits[waited_ms < SETTLE_MS ? waited_ms : SETTLE_MS - 1]++;
        if (atomic_exchange(&last_token, pdk_grant_token(grant)) >= pdk_grant_token(grant)) {
            errx(1, "the lock was granted out of order");
        }
        grants++;
        must(pdk_grant_release(grant, PDK_FOREVER));
    }
    must(status == PDK_CANCELLED ? PDK_OK : status);
    return NULL;
}

static int wait_ms_of(double share)
{
    long all = 0, so_far = 0;
    for (int ms = 0; ms < SETTLE_MS; ms++) {
        all += waits[ms];
    }
    int ms = 0;
    while ((double)(so_far += waits[ms]) < share * (double)all) {
        ms++;
    }
    return ms;
}

static long read_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end != '\0' || count < 1 || count > COUNT_MAX) {
        errx(2, "%s is not a number from 1 to %d", text, COUNT_MAX);
    }
    return count;
}

static void start(struct waiter *waiters, long count, long sessions, const char *servers)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/mutex-handover-%d", (int)getpid());
    pdk_lock_options mutex = pdk_lock_options_of(PDK_LOCK_MUTEX, path);
    pdk_options options = pdk_options_of(servers);
    for (long i = 0; i < count; i++) {
        if (i < sessions) {
            must(pdk_open(&options, &waiters[i].client));
            must(pdk_wait_connected(waiters[i].client, pdk_after_ms(SETTLE_MS)));
        }
        must(pdk_lock_open(waiters[i % sessions].client, &mutex, &waiters[i].lock));
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (long i = 0; i < count; i++) {
        if (pthread_create(&waiters[i].thread, &attributes, contend, waiters[i].lock) != 0) {
            errx(1, "cannot start %ld threads", count);
        }
    }
    pthread_attr_destroy(&attributes);
}

static void stop(struct waiter *waiters, long count)
{
    for (long i = 0; i < count; i++) {
        pdk_lock_cancel(waiters[i].lock);
    }
    for (long i = 0; i < count; i++) {
        pthread_join(waiters[i].thread, NULL);
        pdk_lock_close(waiters[i].lock);
    }
    for (long i = 0; i < count; i++) {
        pdk_close(waiters[i].client);
    }
}

/* Each session takes several descriptors. */
static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 5) {
        errx(2, "usage: mutex-handover SERVERS WAITERS [SECONDS [SESSIONS]]");
    }
    long count = read_count(argv[2]);
    long seconds = argc > 3 ? read_count(argv[3]) : 5;
    long sessions = argc > 4 ? read_count(argv[4]) : count;
    struct waiter *waiters = calloc((size_t)count, sizeof *waiters);
    if (!waiters) {
        errx(1, "out of memory");
    }
    raise_file_limit();
    start(waiters, count, sessions, argv[1]);
    for (pdk_deadline limit = pdk_after_ms(SETTLE_MS); grants < WARM_UP_ROUNDS * count; usleep(10000)) {
        if (pdk_after_ms(0) > limit) {
            errx(1, "the queue does not move");
        }
    }
    for (int ms = 0; ms < SETTLE_MS; ms++) {
        waits[ms] = 0;
    }
    long first = grants;
    pdk_deadline began = pdk_after_ms(0);
    sleep((unsigned)seconds);
    double rate = (double)(grants - first) * 1000 / (double)(pdk_after_ms(0) - began);
    stop(waiters, count);
    printf("%.0f hand-overs a second, with waits of %d ms at the median, %d at p99 and %d at most\n", rate,
           wait_ms_of(0.5), wait_ms_of(0.99), wait_ms_of(1));
    free(waiters);
    return 0;
}
