/* Where stock, orders and fencing tokens are kept: SQLite, MySQL or Redis behind one interface.
 *
 * A store is one connection, for one thread at a time. It connects on first use and again after a failure.
 * Calls block, each exchange for about `timeout_ms` at most, and say in `problem` why they failed. */
#pragma once

#include "common.h"

enum {
    USER_BYTES_MAX = 64,
    KEY_BYTES_MAX = 255,
    NAME_BYTES_MAX = 1020, /* 255 characters of any script */
    ORDER_ID_BYTES = 36,
};

enum store_status {
    STORE_OK,
    STORE_NO_PRODUCT,
    STORE_FENCED,   /* the product has another token or ledger; nothing was written */
    STORE_REJECTED, /* an order does not fit the user's table; nothing was written */
    STORE_FAILED,   /* nothing was written */
    STORE_UNKNOWN,  /* the answer was lost: a write may have been made, or may yet be */
};

/* A parsed URL. It owns its texts; those that the URL leaves out are NULL. */
struct store_address {
    const struct store_driver *driver;
    char *host, *user, *password;
    char *database;                                                      /* for SQLite, the file */
    char *socket, *key, *durability, *tls, *tls_ca, *tls_cert, *tls_key; /* the URL's parameters */
    enum { TLS_UNSAID, TLS_REQUIRED, TLS_OFF } tls_mode;
    int port;
    int64_t default_product; /* whose stock a Redis key without "{id}" is */
    int64_t timeout_ms;
};

struct product {
    int64_t stock;
    char name[NAME_BYTES_MAX + 1];
};

/* How far a product's sales have come. Each fenced commit of new orders moves it on. It starts at zero. */
struct ledger {
    int64_t commits, orders;
    int64_t token; /* of the last commit, which tells two histories of one length apart */
};

static inline bool ledger_equals(const struct ledger *a, const struct ledger *b)
{
    return a->commits == b->commits && a->orders == b->orders && a->token == b->token;
}

/* A product's new stock. What is NULL stays as it is. */
struct restock {
    int64_t product, stock;
    const char *name;
    const struct ledger *ledger;
};

/* One buyer's wish for one item. */
struct purchase {
    char user[USER_BYTES_MAX + 1];
    char key[KEY_BYTES_MAX + 1];           /* for idempotency, or "" */
    char new_order_id[ORDER_ID_BYTES + 1]; /* the same in every attempt */
    bool in_doubt;                         /* an earlier attempt may have stored `new_order_id` */
    char order_id[ORDER_ID_BYTES + 1];     /* the result: the new order, the key's earlier one, or "" */
};

/* One transaction. The purchases are served in order while stock lasts. */
struct sale {
    int64_t product;
    int64_t token; /* 0 for no fencing: then the sale trusts `stock`, as a service without a lock does */
    int64_t stock; /* afterwards, what is left */
    struct ledger ledger; /* with a token: what the store must have; afterwards, what it has */
    bool sold_out;        /* only find earlier orders, whatever the stock */
    struct purchase **purchases;
    size_t count;
};

/* Whether it fails or not, the caller frees `address`. */
bool store_address_parse(struct store_address *address, const char *url, struct problem *problem);
void store_address_free(struct store_address *address);

/* `address` must outlive the store. */
struct store *store_new(const struct store_address *address);
void store_free(struct store *store);

/* Creates what is missing, upgrades an older format, and checks that what is there can be used. */
enum store_status store_prepare(struct store *store, struct problem *problem);

/* Adds the product if it is new. */
enum store_status store_set_stock(struct store *store, const struct restock *restock,
                                  struct problem *problem);
enum store_status store_read_product(struct store *store, int64_t id, struct product *product,
                                     struct problem *problem);
enum store_status store_read_ledger(struct store *store, int64_t id, struct ledger *ledger,
                                    struct problem *problem);
enum store_status store_count_orders(struct store *store, int64_t id, int64_t *count,
                                     struct problem *problem);

/* Sets `order_id` to the order that the purchase's key has, or to "". */
enum store_status store_find_order(struct store *store, int64_t id, struct purchase *purchase,
                                   struct problem *problem);

/* Commits the higher of `token` and the product's token, and gives it in `highest`. */
enum store_status store_raise_token(struct store *store, int64_t id, int64_t token, int64_t *highest,
                                    struct problem *problem);
enum store_status store_reset_tokens(struct store *store, struct problem *problem);

/* The results in `sale` and its purchases count only after STORE_OK. */
enum store_status store_sell(struct store *store, struct sale *sale, struct problem *problem);
