/* A caller knows a service only by name, and sends each job to the instance that has the least to do. */
#include "example.h"

#include <semaphore.h>

enum { WORKERS = 3, JOBS = 6, FIRST_PORT = 8001 };

static void note_change(void *changed, const pdk_instances *instances)
{
    (void)instances;
    sem_post(changed);
}

int main(int argc, char **argv)
{
    static const char *const paths[WORKERS] = {"/services/resize/a", "/services/resize/b",
                                               "/services/resize/c"};
    int64_t loads[WORKERS] = {4, 0, 2};
    pdk_client *workers[WORKERS];
    pdk_registration *registrations[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = open_client(argc, argv);
        must(pdk_register_address(workers[i], paths[i], "127.0.0.1", FIRST_PORT + i, soon(),
                                  &registrations[i]));
        must(pdk_registration_set_load(registrations[i], loads[i], soon()));
    }

    sem_t changed; /* only so that each job sees the load that the last one added */
    sem_init(&changed, 0, 0);
    pdk_client *caller = open_client(argc, argv);
    pdk_discovery *service;
    must(pdk_discovery_open(caller, "/services/resize", note_change, &changed, soon(), &service));

    for (int job = 1; job <= JOBS; job++) {
        sem_wait(&changed);
        pdk_instance *instance;
        must(pdk_discovery_pick(service, PDK_PICK_LEAST_LOAD, &instance));
        printf("job %d goes to %s at %s:%d, whose load is %d\n", job, instance->id, instance->address,
               instance->port, (int)instance->load);
        int worker = instance->port - FIRST_PORT;
        free(instance);
        must(pdk_registration_set_load(registrations[worker], ++loads[worker], soon()));
    }

    pdk_discovery_close(service);
    pdk_close(caller);
    for (int i = 0; i < WORKERS; i++) {
        must(pdk_unregister(registrations[i], soon()));
        pdk_close(workers[i]);
    }
    return 0;
}
