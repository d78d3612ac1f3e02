#include <inttypes.h>
#include <paddock/paddock.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    pdk_options options = pdk_options_of(argc > 1 ? argv[1] : "localhost:2181");
    pdk_lock_options mutex = pdk_lock_options_of(PDK_LOCK_MUTEX, "/locks/report");
    pdk_client *client = NULL;
    pdk_lock *lock = NULL;
    pdk_grant *grant = NULL;

    bool held = pdk_open(&options, &client) == PDK_OK && pdk_lock_open(client, &mutex, &lock) == PDK_OK &&
                pdk_lock_acquire(lock, 0, pdk_after_ms(10000), &grant) == PDK_OK;
    if (held) {
        printf("holding the lock with fencing token %" PRId64 "\n", pdk_grant_token(grant));
        pdk_grant_release(grant, pdk_after_ms(10000));
    } else {
        fprintf(stderr, "%s\n", pdk_error());
    }
    pdk_lock_close(lock);
    pdk_close(client);
    return held ? 0 : 1;
}
