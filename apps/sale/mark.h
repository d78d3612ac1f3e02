/* A product's mark: a copy of its ledger in the ensemble, which shows when the store has gone back in time.
 *
 * A seller commits only while the ledger equals the mark, and confirms the orders only once the mark equals
 * the new ledger. So the marks form one chain, and no store is ever more than one commit off that chain:
 *
 *     the ledger has more commits than the mark    it descends from the mark, which moves up to it
 *     the ledger equals the mark                   all is well
 *     anything else                                the store lacks a commit that buyers may have been told of
 *
 * The mark only moves by compare-and-set, so this holds whatever becomes of the lock. A count of orders would
 * not do: a late write to a store that went back could make up the number. */
#pragma once

#include "store/store.h"

#include <paddock/client.h>

struct mark {
    int64_t product;
    struct ledger ledger; /* zero if there is no node */
    bool exists;
    int32_t version;
};

/* Read the mark before the ledger, or another seller's commit in between looks like a lost one. */
bool mark_read(pdk_client *client, int64_t product, pdk_deadline deadline, struct mark *mark,
               struct problem *problem);

/* True if a store with this ledger has every commit up to the mark. Otherwise it tells the operator. */
bool mark_is_covered(const struct mark *mark, const struct ledger *ledger, struct problem *problem);

/* Makes the mark equal `ledger`, which covers it. Fails if another seller has moved it elsewhere. */
bool mark_advance(pdk_client *client, struct mark *mark, const struct ledger *ledger, pdk_deadline deadline,
                  struct problem *problem);
