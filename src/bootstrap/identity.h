/* Whether what zoo.cfg says of this server and its ensemble fits what it has stored. */
#pragma once

#include "bootstrap/recovery.h"

struct identity {
    uint64_t server_id;
    bool standalone;
    struct configuration configured; /* from the server lines */
};

/* Whether there are peers from which this server could get back what it has lost. */
bool identity_has_other_voters(const struct identity *identity);
/* Whether its data must first become a seed: for one, if it has gained server lines or is the last member. */
bool identity_needs_reseeding(const struct identity *identity, const struct recovered *recovered);
/* The error names the command that resolves it. */
int identity_check(const struct identity *identity, const struct recovered *recovered, struct error *err);
/* Once it has passed that check. A server that has lost entries forgets the rest too, and is joining. */
void identity_adopt(const struct identity *identity, struct recovered *recovered);
