/* What each kind of store implements. The calls are those of store.h, on an open connection. */
#pragma once

#include "store/store.h"

/* The version of the tables and keys that are paddock-sale's own. */
enum { STORE_FORMAT = 2 };

/* Ends the refusal of a server that may lose a commit in a crash. */
#define DURABILITY_HINT "; or, to take that risk, add durability=unchecked to the query of the store URL"

struct store {
    const struct store_address *address;
    void *connection;        /* the driver's; NULL while closed */
    struct problem *problem; /* of the call in progress */
};

struct store_calls {
    /* Gives the stored format, which is STORE_FORMAT unless a later release wrote it. */
    enum store_status (*prepare)(struct store *store, int64_t *format);
    enum store_status (*set_stock)(struct store *store, const struct restock *restock);
    enum store_status (*read_product)(struct store *store, int64_t id, struct product *product);
    enum store_status (*read_ledger)(struct store *store, int64_t id, struct ledger *ledger);
    enum store_status (*count_orders)(struct store *store, int64_t id, int64_t *count);
    enum store_status (*find_order)(struct store *store, int64_t id, struct purchase *purchase);
    enum store_status (*raise_token)(struct store *store, int64_t id, int64_t token, int64_t *highest);
    enum store_status (*reset_tokens)(struct store *store);
    enum store_status (*sell)(struct store *store, struct sale *sale);
};

struct store_driver {
    const char *scheme;    /* with its colon */
    const char *usage;     /* the form of its URLs */
    const char *parameter; /* the one that only its URLs may have */
    int port;              /* the usual one; 0 for a file */
    /* May set `connection` even if it then fails. Closing rolls back. */
    bool (*open)(struct store *store);
    void (*close)(void *connection);
    const struct store_calls *calls;
    const struct sql_dialect *dialect; /* for sql_calls */
};

extern const struct store_driver store_sqlite, store_mysql, store_redis;
