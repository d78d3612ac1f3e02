#include "past/rights.h"

#include "state/acl.h"

#include <stdlib.h>

enum { BOTH = WIRE_PERM_READ | WIRE_PERM_ADMIN };

/* Of one path. */
struct deletions {
    struct table_link link;
    int64_t unread_zxid, unadministered_zxid; /* the last at which the viewer lacked the right, or -1 */
    int32_t counter;
    size_t path_bytes;
    uint8_t path[];
};

void past_rights_clear(struct past_rights *rights)
{
    TABLE_EACH (link, &rights->deletions) {
        free(CONTAINER_OF(link, struct deletions, link));
    }
    table_free(&rights->deletions);
    *rights = (struct past_rights){rights->rules, rights->identities, .top = rights->top};
}

static int32_t granted_by(const struct past_rights *rights, const struct state_node *node)
{
    return (state_may_read(node, rights->rules, rights->identities) ? WIRE_PERM_READ : 0) |
           (state_may_administer(node, rights->rules, rights->identities) ? WIRE_PERM_ADMIN : 0);
}

void past_rights_judge(struct past_rights *rights, const struct state_node *node, struct past_row *row)
{
    int32_t granted = granted_by(rights, node);
    row->is_readable = granted & WIRE_PERM_READ;
    row->is_administered = granted == BOTH;
    rights->granted |= row->is_readable ? granted : 0;
}

bool past_rights_may_find(const struct past_rights *rights, const struct state_node *node)
{
    return state_may_find(node, rights->top, rights->rules, rights->identities);
}

static struct deletions *find(const struct past_rights *rights, struct slice path)
{
    for (struct table_link *link = table_first(&rights->deletions, table_hash_bytes(path)); link;
         link = table_next(link)) {
        struct deletions *found = CONTAINER_OF(link, struct deletions, link);
        if (slice_equal(slice_of(found->path, found->path_bytes), path)) {
            return found;
        }
    }
    return NULL;
}

static int32_t counter_of(const struct state_node *node)
{
    return node->stored.children_created < 0 ? INT32_MAX : node->stored.children_created;
}

void past_rights_note_deletion(struct past_rights *rights, const struct state_node *node, int64_t zxid,
                               bool keeps_counter)
{
    int32_t lacking = rights->granted & ~granted_by(rights, node);
    int32_t counter = keeps_counter ? counter_of(node) : 0;
    if (lacking == 0 && counter == 0) {
        return;
    }
    struct deletions *noted = find(rights, node->path);
    if (noted == NULL) {
        noted = must_alloc(sizeof *noted + node->path.len);
        *noted = (struct deletions){.unread_zxid = -1, -1, .path_bytes = node->path.len};
        memcpy(noted->path, node->path.data, node->path.len);
        table_insert(&rights->deletions, &noted->link, table_hash_bytes(node->path));
        rights->bytes += 2 * sizeof *noted + node->path.len;
    }
    noted->unread_zxid = lacking & WIRE_PERM_READ ? zxid : noted->unread_zxid;
    noted->unadministered_zxid = lacking & WIRE_PERM_ADMIN ? zxid : noted->unadministered_zxid;
    noted->counter = MAX(noted->counter, counter);
}

/* From `zxid` until now. */
static int32_t granted_since(const struct past_rights *rights, const struct state *now, struct slice path,
                             int64_t zxid, int32_t *counter)
{
    struct state_node node;
    int32_t granted = BOTH;
    if (state_inspect(now, path, &node)) {
        granted = granted_by(rights, &node);
        *counter = MAX(*counter, counter_of(&node));
    }
    const struct deletions *noted = find(rights, path);
    if (noted) {
        granted &= (noted->unread_zxid < zxid ? WIRE_PERM_READ : 0) |
                   (noted->unadministered_zxid < zxid ? WIRE_PERM_ADMIN : 0);
        *counter = MAX(*counter, noted->counter);
    }
    return granted;
}

bool past_rights_still_read(const struct past_rights *rights, const struct state *now, struct slice path,
                            int64_t zxid)
{
    return granted_since(rights, now, path, zxid, &(int32_t){0}) & WIRE_PERM_READ;
}

void past_rights_settle(const struct past_rights *rights, const struct state *now, struct past_row *row,
                        struct buf *scratch)
{
    int32_t counter = row->next_sequence;
    int32_t granted = granted_since(rights, now, row->path, row->zxid, &counter);
    if (!row->is_readable || !(granted & WIRE_PERM_READ)) {
        *row = (struct past_row){.path = row->path};
        return;
    }
    row->next_sequence = row->change == PAST_NO_CHANGE ? counter : row->next_sequence;
    row->is_administered &= granted == BOTH;
    row->author = row->is_administered ? row->author : (struct past_author){0};
    if (!row->is_administered && row->acl.data) {
        scratch->len = 0;
        acl_put_masked(row->acl, scratch);
        row->acl = buf_slice(scratch);
    }
}
