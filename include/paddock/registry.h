/* A service registry, shared with Curator's ServiceDiscovery. recipes.h has the rules that all recipes share.
 *
 * A service is a node, and its instances are that node's children: /services/<name>/<id>. */
#pragma once

#include <paddock/client.h>

/* Being an instance. */

typedef struct pdk_registration pdk_registration;

/* Keeps an ephemeral node at `path`, making it again whenever it goes, and blocks until it is there. Missing
 * ancestors are made as containers. It takes over another session's ephemeral node, as a restarted instance
 * must, and when taken over waits for the path to be free. A persistent node gives PDK_NODE_EXISTS. */
PDK_API pdk_status pdk_register(pdk_client *client, const char *path, const void *data, size_t data_len,
                                pdk_deadline deadline, pdk_registration **registration);

/* The same, with data that Curator can read. The last two names of `path` are the service's and the id. */
PDK_API pdk_status pdk_register_address(pdk_client *client, const char *path, const char *address, int port,
                                        pdk_deadline deadline, pdk_registration **registration);

/* Replaces the data and waits until that is stored; a deadline in the past does not wait. After
 * PDK_OUTCOME_UNKNOWN it is stored as soon as can be. After any other failure the old data stays. */
PDK_API pdk_status pdk_registration_set(pdk_registration *registration, const void *data, size_t data_len,
                                        pdk_deadline deadline);

/* Publishes a count, 0 or more, in the same way: as the member "load" of data that is a JSON object, or in
 * place of data that is empty or a count already. Other data gives PDK_INVALID. */
PDK_API pdk_status pdk_registration_set_load(pdk_registration *registration, int64_t load,
                                             pdk_deadline deadline);

/* Frees the handle, whatever the status, and waits until its node is gone. */
PDK_API pdk_status pdk_unregister(pdk_registration *registration, pdk_deadline deadline);

/* Finding instances. Needs persistent watches (Apache ZooKeeper 3.6). */

typedef struct pdk_discovery pdk_discovery;

typedef struct pdk_instance {
    const char *id;   /* the node's name */
    const char *data; /* never NULL. A NUL follows it, which `data_len` does not count. */
    size_t data_len;
    const char *address; /* these three are from Curator's JSON; otherwise NULL and 0 */
    int32_t port, ssl_port;
    int64_t load; /* as published; otherwise 0 */
} pdk_instance;

typedef struct pdk_instances {
    size_t count;
    const pdk_instance *const *items; /* in the order of their ids' bytes */
} pdk_instances;

/* Gets the whole list, at the start and after each change. It is lent until the callback returns. */
typedef void (*pdk_discovery_cb)(void *arg, const pdk_instances *instances);

/* Keeps a live list of the service at `path`, which need not exist, and blocks until it is complete.
 * Instances whose JSON says "enabled":false, or has a Spring Cloud status other than UP, are left out. While
 * the servers are out of reach the last list stays. `callback` may be NULL. `*discovery` is set before the
 * first callback. */
PDK_API pdk_status pdk_discovery_open(pdk_client *client, const char *path, pdk_discovery_cb callback,
                                      void *arg, pdk_deadline deadline, pdk_discovery **discovery);

typedef enum pdk_pick {
    PDK_PICK_ROUND_ROBIN = 1, /* from a random start, so that clients do not all begin with the same one */
    PDK_PICK_LEAST_LOAD       /* equals take turns */
} pdk_pick;

/* These copy from memory. pdk_discovery_pick gives PDK_NO_NODE while there is no instance. */
PDK_API pdk_status pdk_discovery_list(pdk_discovery *discovery, pdk_instances **instances);
PDK_API pdk_status pdk_discovery_pick(pdk_discovery *discovery, pdk_pick how, pdk_instance **instance);

/* How many nodes of the service are left out because they may not be read. The callback runs when it changes.
 */
PDK_API size_t pdk_discovery_unreadable(pdk_discovery *discovery);

PDK_API void pdk_discovery_close(pdk_discovery *discovery);
