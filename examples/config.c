/* One writer pushes configuration to several readers, each of which keeps a cache of it. */
#include "example.h"

#include <semaphore.h>

enum { READERS = 3 };

static sem_t applied; /* only so that the story goes one step at a time */

static void apply(void *reader, const pdk_node *before, const pdk_node *after)
{
    printf("reader %d: %s -> %s\n", *(int *)reader, before ? before->data : "unset",
           after ? after->data : "unset");
    sem_post(&applied);
}

static void wait_for_readers(void)
{
    for (int i = 0; i < READERS; i++) {
        sem_wait(&applied);
    }
}

int main(int argc, char **argv)
{
    const char *path = "/config/database";
    sem_init(&applied, 0, 0);
    pdk_client *writer = open_client(argc, argv);
    put(writer, path, "host=db1");

    int numbers[READERS];
    pdk_client *readers[READERS];
    pdk_cache *caches[READERS];
    for (int i = 0; i < READERS; i++) {
        numbers[i] = i + 1;
        readers[i] = open_client(argc, argv);
        must(pdk_cache_open(readers[i], path, PDK_DEPTH_NODE, apply, &numbers[i], soon(), &caches[i]));
    }
    wait_for_readers();

    put(writer, path, "host=db2");
    wait_for_readers();
    must(pdk_delete(writer, path, PDK_ANY_VERSION, 0, soon()));
    wait_for_readers();

    for (int i = 0; i < READERS; i++) {
        pdk_cache_close(caches[i]);
        pdk_close(readers[i]);
    }
    pdk_close(writer);
    return 0;
}
