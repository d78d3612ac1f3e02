/* 100 threads want 5 phones. Buying takes the lock, and paying takes it again: it is reentrant. */
#include "example.h"

#include <pthread.h>

enum { BUYERS = 100 };

static pdk_client *client;
static pdk_lock *lock;

static long read_number(const char *path)
{
    pdk_result *node;
    must(pdk_get(client, path, NULL, soon(), &node));
    long number = strtol(node->data, NULL, 10);
    pdk_result_free(node);
    return number;
}

/* The write lands only while the lock is held. */
static void add(const pdk_grant *grant, const char *path, long amount)
{
    char text[24];
    pdk_op set = pdk_op_of(PDK_OP_SET, path);
    set.data = text;
    set.data_len = (size_t)snprintf(text, sizeof text, "%ld", read_number(path) + amount);
    must(pdk_grant_multi(grant, &set, 1, soon(), NULL));
}

static void pay(void)
{
    pdk_grant *grant;
    must(pdk_lock_acquire(lock, 0, soon(), &grant));
    add(grant, "/phones/takings", 499);
    must(pdk_grant_release(grant, soon()));
}

static void *buy(void *buyer)
{
    pdk_grant *grant;
    must(pdk_lock_acquire(lock, 0, soon(), &grant));
    if (read_number("/phones/stock") > 0) {
        add(grant, "/phones/stock", -1);
        pay();
        printf("buyer %d got a phone\n", *(int *)buyer);
    }
    must(pdk_grant_release(grant, soon()));
    return NULL;
}

int main(int argc, char **argv)
{
    client = open_client(argc, argv);
    put(client, "/phones/stock", "5");
    put(client, "/phones/takings", "0");
    pdk_lock_options mutex = pdk_lock_options_of(PDK_LOCK_MUTEX, "/phones/lock");
    must(pdk_lock_open(client, &mutex, &lock));

    int numbers[BUYERS];
    pthread_t buyers[BUYERS];
    for (int i = 0; i < BUYERS; i++) {
        numbers[i] = i + 1;
        if (pthread_create(&buyers[i], NULL, buy, &numbers[i]) != 0) {
            fputs("cannot start a thread\n", stderr);
            return 1;
        }
    }
    for (int i = 0; i < BUYERS; i++) {
        pthread_join(buyers[i], NULL);
    }
    printf("stock %ld, takings %ld\n", read_number("/phones/stock"), read_number("/phones/takings"));
    pdk_lock_close(lock);
    pdk_close(client);
    return 0;
}
