/* A walk's place is a position among the children at each depth, the deepest first. */
#include "state/readable.h"

#include "state/core.h"

#define ACLS_BYTES_MAX (64 * KIB)
/* Checking an ACL compares each entry with each identity. That many pairs of bytes cost as much as a node. */
enum { BYTE_PAIRS_A_NODE = 1024 };

bool state_may_read_all(const struct state *state, unsigned rules, struct slice identities)
{
    if ((rules & STATE_SKIP_ACL) || state->acls.bytes > ACLS_BYTES_MAX) {
        return rules & STATE_SKIP_ACL;
    }
    TABLE_EACH (link, &state->acls.table) {
        if (!acl_allows(CONTAINER_OF(link, struct acl, link), rules, identities, WIRE_PERM_READ)) {
            return false;
        }
    }
    return true;
}

struct walk {
    unsigned rules;
    struct slice identities;
    const struct acl *known; /* the last that was checked */
    bool is_allowed;         /* by that */
    size_t spent;
    const struct node *node;
    uint32_t position; /* of its next child */
};

static bool may_read(struct walk *walk, const struct node *node)
{
    if (node->acl != walk->known) {
        walk->known = node->acl;
        walk->is_allowed = acl_allows(node->acl, walk->rules, walk->identities, WIRE_PERM_READ);
        walk->spent += node->acl->size * walk->identities.len / BYTE_PAIRS_A_NODE;
    }
    return walk->is_allowed;
}

static void go_to(struct walk *walk, struct slice place)
{
    while (place.len >= sizeof(uint32_t)) {
        place.len -= sizeof(uint32_t);
        struct reader in = reader_of(slice_of(place.data + place.len, sizeof(uint32_t)));
        walk->position = reader_u32(&in);
        if (place.len == 0 || walk->position >= node_child_count(walk->node) ||
            !may_read(walk, walk->node->branch->children[walk->position])) {
            return;
        }
        walk->node = walk->node->branch->children[walk->position];
    }
}

bool state_sum_readable(const struct state_node *top, unsigned rules, struct slice identities,
                        struct readable_sum *sum, size_t *budget)
{
    struct walk walk = {rules, identities, .node = top->itself};
    if (sum->czxid == top->stat.czxid) {
        go_to(&walk, buf_slice(&sum->place));
    } else {
        *sum = (struct readable_sum){top->stat.czxid, .place = sum->place};
    }
    bool is_over = false;
    size_t spent_to_resume = walk.spent; /* It is charged, but must leave the walk its steps. */
    for (walk.spent = 0; !is_over && walk.spent < *budget; walk.spent++) {
        if (walk.position < node_child_count(walk.node)) {
            const struct node *child = walk.node->branch->children[walk.position++];
            bool is_readable = may_read(&walk, child);
            sum->bytes += is_readable ? child->data_bytes : 0;
            if (is_readable && node_child_count(child) > 0) {
                walk.node = child;
                walk.position = 0;
            }
        } else if (walk.node != top->itself) {
            walk.position = walk.node->position + 1;
            walk.node = node_above(walk.node)->node;
        } else {
            is_over = true;
        }
    }
    *budget -= MIN(*budget, spent_to_resume + walk.spent);
    sum->place.len = 0;
    buf_put_u32(&sum->place, walk.position);
    for (const struct node *node = walk.node; node != top->itself; node = node_above(node)->node) {
        buf_put_u32(&sum->place, node->position);
    }
    return is_over;
}
