/* Which locks each session holds and waits for, as far as the viewer may see. */
#pragma once

#include "console/lock_source.h"

#include <jansson.h>

struct holdings {
    struct lock_source source;
    struct lock_search search;
    struct slice top;
    size_t tried;
    json_t *by_session; /* of the ids in hex, to what holdings_of gives */
};

/* Only contenders at or below `top` count. It must not move until it has ended. */
void holdings_begin(struct holdings *holdings, const struct viewer *viewer, struct slice top);
void holdings_end(struct holdings *holdings);

/* Adds the lock that this ephemeral node is, or contends for, with all its contenders. */
void holdings_try(struct holdings *holdings, struct slice path);
/* {holds, waits}: the paths of the locks. A new reference. */
json_t *holdings_of(struct holdings *holdings, int64_t session_id);
