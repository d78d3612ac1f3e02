#include "state/inspect.h"
#include "state/session.h"
#include "state/sorted.h"
#include "state/ticket.h"
#include "state/tree.h"

/* Returns the text of the first invariant that does not hold. */
#define REQUIRE(invariant)                                                                                   \
    do {                                                                                                     \
        if (!(invariant)) {                                                                                  \
            return #invariant;                                                                               \
        }                                                                                                    \
    } while (0)

struct tally {
    uint64_t digest_sum, path_and_data_bytes, node_bytes;
    size_t nodes, branches, ephemerals, reapable;
};

static const char *check_branch(const struct node *node)
{
    const struct branch *branch = node->branch;
    uint64_t descendants = 0, data_bytes = 0, name_bytes = 0, tickets = 0;
    REQUIRE(branch->node == node);
    REQUIRE(branch->path_bytes == (branch->parent ? node_path_bytes(node) : 0));
    REQUIRE(branch->child_count <= branch->child_capacity);
    for (uint32_t i = 0; i < branch->child_count; i++) {
        const struct node *child = branch->children[i];
        REQUIRE(child->position == i && node_above(child) == branch);
        descendants += 1 + (child->has_branch ? child->branch->descendants : 0);
        data_bytes += child->data_bytes + (child->has_branch ? child->branch->descendant_data_bytes : 0);
        name_bytes += child->name_bytes;
        tickets += child->is_ticket;
    }
    for (const struct node *ticket = tickets_first(node->branch); ticket;
         ticket = ticket_next(ticket), tickets--) {
        REQUIRE(node_above(ticket) == branch && branch->children[ticket->position] == ticket);
        REQUIRE(ticket_next(ticket) == NULL || ticket_next(ticket)->czxid >= ticket->czxid);
    }
    REQUIRE(tickets == 0);
    REQUIRE(sorted_is_sound(branch));
    REQUIRE(branch->descendants == descendants);
    REQUIRE(branch->descendant_data_bytes == data_bytes);
    REQUIRE(branch->child_name_bytes == name_bytes);
    return NULL;
}

static const char *check_node(const struct state *state, const struct node *node, struct tally *tally)
{
    const struct branch *above = node_above(node);
    if (above) {
        struct state_stored_stat stored = node_content(node).stored;
        REQUIRE(tree_fault(state, above->node, node_name(node), &stored) == NULL);
        REQUIRE(tree_child(state, above->node, node_name(node)) == node);
    }
    tally->nodes++;
    tally->node_bytes += node_memory_bytes(node) + (node->has_branch ? sizeof(struct branch) : 0);
    tally->branches += node->has_branch;
    tally->ephemerals += node->kind == STATE_EPHEMERAL;
    tally->reapable += node->kind == STATE_CONTAINER || node->kind == STATE_TTL;
    tally->path_and_data_bytes += node_path_bytes(node) + node->data_bytes;
    tally->digest_sum += node_digest(node) + (node->has_branch ? branch_digest(node->branch) : 0);
    return node->has_branch ? check_branch(node) : NULL;
}

static const char *check_sessions(const struct state *state, struct tally *tally)
{
    size_t owned = 0;
    TABLE_EACH (entry, &state->sessions) {
        const struct session *session = CONTAINER_OF(entry, struct session, link);
        size_t count = 0, path_bytes = 0;
        LIST_EACH (link, &session->ephemerals) {
            const struct node *node = node_of_lifetime(link);
            REQUIRE(node->kind == STATE_EPHEMERAL && node_lifetime(node)->owner_or_ttl == session->shown.id);
            count++;
            path_bytes += node_path_bytes(node);
        }
        REQUIRE(session->ephemeral_count == count && session->ephemeral_path_bytes == path_bytes);
        REQUIRE(session_find(state, session->shown.id) == session);
        owned += count;
        tally->digest_sum += session_digest(session);
    }
    REQUIRE(owned == tally->ephemerals);
    return NULL;
}

static size_t length_of(const struct list *list)
{
    size_t length = 0;
    LIST_EACH (link, list) {
        length++;
    }
    return length;
}

static const char *check_totals(const struct state *state, const struct tally *tally)
{
    size_t acl_references = 0;
    TABLE_EACH (link, &state->acls.table) {
        acl_references += CONTAINER_OF(link, struct acl, link)->references;
    }
    REQUIRE(acl_references == tally->nodes);
    REQUIRE(state_totals(state).nodes == tally->nodes);
    REQUIRE(state->ephemeral_count == tally->ephemerals);
    REQUIRE(state->path_and_data_bytes == tally->path_and_data_bytes);
    REQUIRE(state->node_bytes == tally->node_bytes);
    REQUIRE(length_of(&state->branches) == tally->branches);
    REQUIRE(length_of(&state->reapable) == tally->reapable && state->reapable_count == tally->reapable);
    REQUIRE(state->digest_sum == tally->digest_sum);
    REQUIRE(state->config == tree_find(state, SLICE_LITERAL(CONFIG_PATH)));
    REQUIRE(state->quotas->node == tree_find(state, SLICE_LITERAL(QUOTA_PATH)));
    REQUIRE(state->undo.count == 0);
    return NULL;
}

int state_check(const struct state *state, struct error *err)
{
    struct tally tally = {0};
    const struct node *root = state->root->node;
    for (const struct node *node = root; node; node = tree_next(root, node)) {
        const char *broken = check_node(state, node, &tally);
        if (broken) {
            return error_invalid(err, "a node named \"%.*s\" breaks %s", SLICE_ARGS(node_name(node)), broken);
        }
    }
    const char *broken = check_sessions(state, &tally);
    broken = broken ? broken : check_totals(state, &tally);
    return broken ? error_invalid(err, "the state breaks %s", broken) : 0;
}
