/* Shops go on and off line, and a customer's list follows. */
#include "example.h"

#include <semaphore.h>

enum { SHOPS = 3 };

static void show(void *shown, const pdk_instances *shops)
{
    printf("open:");
    for (size_t i = 0; i < shops->count; i++) {
        printf(" %s (%s)", shops->items[i]->id, shops->items[i]->data);
    }
    puts(shops->count == 0 ? " none" : "");
    sem_post(shown);
}

int main(int argc, char **argv)
{
    static const char *const paths[SHOPS] = {"/shops/bakery", "/shops/florist", "/shops/grocer"};
    static const char *const wares[SHOPS] = {"bread", "roses", "apples"};
    sem_t shown; /* only so that the story goes one step at a time */
    sem_init(&shown, 0, 0);

    pdk_client *customer = open_client(argc, argv);
    pdk_discovery *list;
    must(pdk_discovery_open(customer, "/shops", show, &shown, soon(), &list));
    sem_wait(&shown);

    pdk_client *shops[SHOPS];
    pdk_registration *signs[SHOPS];
    for (int i = 0; i < SHOPS; i++) {
        shops[i] = open_client(argc, argv);
        must(pdk_register(shops[i], paths[i], wares[i], strlen(wares[i]), soon(), &signs[i]));
        sem_wait(&shown);
    }
    for (int i = 0; i < SHOPS; i++) {
        /* A shop that crashed would leave the list too, once its session expired. */
        must(pdk_unregister(signs[i], soon()));
        pdk_close(shops[i]);
        sem_wait(&shown);
    }
    pdk_discovery_close(list);
    pdk_close(customer);
    return 0;
}
