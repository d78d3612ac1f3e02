/* Figures by namespace, which is ZooKeeper's word for the first name in a path. */
#pragma once

#include "base/summary.h"
#include "base/table.h"
#include "state/state.h"

/* Namespaces past these limits count together under this name. */
enum { NAMESPACES_MAX = 256, NAMESPACE_BYTES_MAX = 128 };
#define NAMESPACE_OTHER "__other__"

struct namespace_figures {
    struct table_link link;
    struct slice name;
    struct summary read_bytes, write_bytes; /* as ZooKeeper counts them, with the path and a read's Stat */
    uint64_t quota_refusals;
    /* Only monitoring fills these in: the sums over the namespace's quotas. A limit is -1 if none has one. */
    bool has_quota;
    struct quota_figures quota;
};

/* A zeroed one is empty and ready. */
struct namespaces {
    struct table by_name;
    struct namespace_figures *other;  /* NULL until it is needed */
    struct namespace_figures *recent; /* most requests are for the same one as the last */
};

void namespaces_clear(struct namespaces *namespaces);
/* Empty for the root. */
struct slice namespace_of(struct slice path);
/* Adds it if need be. It is lent until the namespaces are next called. */
struct namespace_figures *namespaces_get(struct namespaces *namespaces, struct slice name);

/* `reply` is the body that a read got with WIRE_OK. */
void namespaces_count_read(struct namespaces *namespaces, const struct wire_request *request,
                           struct slice reply);
/* A namespace's figures go with its node, which makes room for another. */
void namespaces_count_change(struct namespaces *namespaces, const struct state_change *change);
