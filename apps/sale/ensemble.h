/* The instance's one session, and the products' locks. */
#pragma once

#include "settings.h"

#include <paddock/lock.h>

#define ENSEMBLE_ROOT "/paddock-sale"

/* A connected client for the caller to close, or NULL. */
pdk_client *ensemble_connect(const struct settings *settings, struct problem *problem);

bool ensemble_is_connected(pdk_client *client);

/* Gives a zxid that is at least that of every node made before the call. */
bool ensemble_read_zxid(pdk_client *client, pdk_deadline deadline, int64_t *zxid, struct problem *problem);

/* A zeroed one is not held. */
struct product_lock {
    pdk_lock *lock;
    pdk_grant *grant;
};

/* Whether it fails or not, the same thread then calls product_unlock. */
bool product_lock(struct product_lock *held, pdk_client *client, int64_t product, enum lock_kind kind,
                  pdk_deadline deadline, struct problem *problem);
void product_unlock(struct product_lock *held);
