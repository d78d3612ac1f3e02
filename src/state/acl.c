#include "state/acl.h"

#include "base/cut.h"
#include "state/hash.h"
#include "state/scheme.h"

#include <stdlib.h>

/* The entries of an encoded vector: read them while any bytes are left. */
static struct reader entries_of(struct slice encoded)
{
    struct reader entries = reader_of(encoded);
    (void)reader_i32(&entries);
    return entries;
}

bool acl_well_formed(struct slice encoded)
{
    struct reader in = reader_of(encoded);
    struct reader vector = reader_of(wire_read_acl_vector(&in));
    return reader_done(&in) && reader_i32(&vector) >= 0; /* The protocol's null is no ACL. */
}

static int32_t permissions_of_anyone(struct slice encoded)
{
    struct reader entries = entries_of(encoded);
    /* No client can store an empty list, but ZooKeeper's files may hold one, and there it forbids nothing. */
    int32_t permissions = entries.left == 0 ? WIRE_PERM_ALL : 0;
    while (entries.left > 0) {
        struct wire_acl entry = wire_read_acl(&entries);
        permissions |= scheme_is_anyone(&entry) ? entry.perms : 0;
    }
    return permissions;
}

struct acl *acl_intern(struct acls *acls, struct slice encoded)
{
    uint64_t hash = hash_bytes(encoded, 0);
    for (struct table_link *link = table_first(&acls->table, hash); link; link = table_next(link)) {
        struct acl *acl = CONTAINER_OF(link, struct acl, link);
        if (slice_equal(acl_encoded(acl), encoded)) {
            acl->references++;
            return acl;
        }
    }
    struct acl *acl = must_alloc(sizeof *acl + encoded.len);
    *acl = (struct acl){.references = 1, .anyone_may = permissions_of_anyone(encoded), .size = encoded.len};
    memcpy(acl->encoded, encoded.data, encoded.len);
    table_insert(&acls->table, &acl->link, hash);
    acls->bytes += sizeof *acl + acl->size;
    return acl;
}

void acl_release(struct acls *acls, struct acl *acl)
{
    if (--acl->references == 0) {
        table_remove(&acls->table, &acl->link);
        acls->bytes -= sizeof *acl + acl->size;
        free(acl);
    }
}

static bool grants(const struct acl *acl, struct slice scheme, struct slice id, int32_t any_of_permissions)
{
    for (struct reader entries = entries_of(acl_encoded(acl)); entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        if ((entry.perms & any_of_permissions) && scheme_matches(&entry, scheme, id)) {
            return true;
        }
    }
    return false;
}

bool acl_allows(const struct acl *acl, unsigned rules, struct slice identities, int32_t any_of_permissions)
{
    if ((acl->anyone_may & any_of_permissions) || (rules & STATE_SKIP_ACL)) {
        return true;
    }
    for (struct reader in = reader_of(identities); in.left > 0;) {
        struct slice scheme = reader_sized(&in);
        struct slice id = reader_sized(&in);
        if (!in.failed && (slice_is(scheme, "super") || grants(acl, scheme, id, any_of_permissions))) {
            return true;
        }
    }
    return false;
}

struct seen_entry {
    struct table_link link;
    struct slice encoded;
};

static bool first_sight(struct table *seen, struct seen_entry *entry)
{
    uint64_t hash = table_hash_bytes(entry->encoded);
    for (struct table_link *link = table_first(seen, hash); link; link = table_next(link)) {
        if (slice_equal(CONTAINER_OF(link, struct seen_entry, link)->encoded, entry->encoded)) {
            return false;
        }
    }
    table_insert(seen, &entry->link, hash);
    return true;
}

uint32_t acl_expand_auth(struct wire_acl entry, struct slice identities, struct buf *out)
{
    uint32_t count = 0;
    for (struct reader in = reader_of(identities); in.left > 0;) {
        entry.scheme = reader_sized(&in);
        entry.id = reader_sized(&in);
        if (!in.failed && scheme_authenticates(entry.scheme)) {
            wire_put_acl(out, &entry);
            count++;
        }
    }
    return count;
}

/* Appends what stands for the entry, and returns how many entries that is: none if it is invalid. */
static uint32_t put_resolved(struct wire_acl entry, unsigned rules, struct slice identities, struct buf *out)
{
    if (!slice_is(entry.scheme, "auth")) {
        wire_put_acl(out, &entry);
        return scheme_accepts(&entry, rules);
    }
    uint32_t count = acl_expand_auth(entry, identities, out);
    return out->len <= ACL_EXPANDED_BYTES_MAX ? count : 0;
}

struct slice acl_resolve(struct slice sent, unsigned rules, struct slice identities, struct buf *scratch)
{
    if (slice_equal(sent, STATE_OPEN_ACL)) {
        return STATE_OPEN_ACL;
    }
    struct reader entries = reader_of(sent);
    int32_t sent_count = reader_i32(&entries);
    if (sent_count <= 0) {
        return SLICE_NULL;
    }
    struct table seen = {0};
    struct seen_entry *sights = must_alloc((size_t)sent_count * sizeof *sights);
    uint32_t count = 0, added = 1;
    scratch->len = 0;
    buf_put_u32(scratch, 0);
    for (int32_t i = 0; i < sent_count && added > 0; i++) {
        const uint8_t *start = entries.at;
        struct wire_acl entry = wire_read_acl(&entries);
        sights[i].encoded = slice_of(start, (size_t)(entries.at - start));
        if (first_sight(&seen, &sights[i])) {
            added = put_resolved(entry, rules, identities, scratch);
            count += added;
        }
    }
    table_free(&seen);
    free(sights);
    buf_patch_u32(scratch, 0, count);
    return added > 0 ? buf_slice(scratch) : SLICE_NULL;
}

void acl_put_masked(struct slice encoded, struct buf *out)
{
    struct reader entries = reader_of(encoded);
    buf_put_i32(out, reader_i32(&entries));
    while (entries.left > 0) {
        struct wire_acl entry = wire_read_acl(&entries);
        if (!slice_is(entry.scheme, "digest") || !slice_holds(entry.id, ':')) {
            wire_put_acl(out, &entry);
            continue;
        }
        buf_put_i32(out, entry.perms);
        buf_put_sized(out, entry.scheme);
        size_t id = buf_begin_sized(out);
        buf_put_slice(out, slice_cut(&entry.id, ':'));
        buf_put_slice(out, SLICE_LITERAL(":x"));
        buf_end_sized(out, id);
    }
}
