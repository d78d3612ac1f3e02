#include "subtree/acl.h"

#include "base/cut.h"

static const char LETTERS[] = "cdrwa";
static const int32_t BITS[] = {WIRE_PERM_CREATE, WIRE_PERM_DELETE, WIRE_PERM_READ, WIRE_PERM_WRITE,
                               WIRE_PERM_ADMIN};

struct subtree_letters subtree_acl_letters(int32_t perms)
{
    struct subtree_letters letters = {""};
    for (size_t i = 0, count = 0; i < ARRAY_COUNT(BITS); i++) {
        if (perms & BITS[i]) {
            letters.text[count++] = LETTERS[i];
        }
    }
    return letters;
}

int32_t subtree_acl_permission(char letter)
{
    const char *known = memchr(LETTERS, letter, ARRAY_COUNT(BITS));
    return known ? BITS[known - LETTERS] : 0;
}

void subtree_acl_put_entry(struct buf *text, struct wire_acl entry)
{
    buf_printf(text, "%.*s:%.*s:%s", SLICE_ARGS(entry.scheme), SLICE_ARGS(entry.id),
               subtree_acl_letters(entry.perms).text);
}

void subtree_acl_add(struct buf *acl, struct wire_acl entry)
{
    if (acl->len == 0) {
        buf_put_u32(acl, 0);
    }
    struct reader count = reader_of(buf_slice(acl));
    buf_patch_u32(acl, 0, reader_u32(&count) + 1);
    wire_put_acl(acl, &entry);
}

struct reader subtree_acl_entries(struct slice acl)
{
    struct reader entries = reader_of(acl);
    (void)reader_i32(&entries);
    return entries;
}

bool subtree_acl_entry_is_masked(struct wire_acl entry)
{
    (void)slice_cut(&entry.id, ':');
    return slice_is(entry.scheme, "digest") && slice_is(entry.id, "x");
}

bool subtree_acl_is_masked(struct slice acl)
{
    bool is_masked = false;
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        is_masked |= subtree_acl_entry_is_masked(wire_read_acl(&entries));
    }
    return is_masked;
}

static bool entries_agree(struct wire_acl a, struct wire_acl b)
{
    if (((a.perms ^ b.perms) & WIRE_PERM_ALL) != 0 || !slice_equal(a.scheme, b.scheme)) {
        return false;
    }
    return subtree_acl_entry_is_masked(a) || subtree_acl_entry_is_masked(b)
               ? slice_equal(slice_cut(&a.id, ':'), slice_cut(&b.id, ':'))
               : slice_equal(a.id, b.id);
}

static bool holds_all_of(struct slice acl, struct slice wanted)
{
    bool found = true;
    for (struct reader left = subtree_acl_entries(wanted); found && left.left > 0;) {
        struct wire_acl entry = wire_read_acl(&left);
        found = false;
        for (struct reader entries = subtree_acl_entries(acl); !found && entries.left > 0;) {
            found = entries_agree(wire_read_acl(&entries), entry);
        }
    }
    return found;
}

bool subtree_acls_agree(struct slice a, struct slice b)
{
    return slice_equal(a, b) || (holds_all_of(a, b) && holds_all_of(b, a));
}

int32_t subtree_acl_anyone_may(struct slice acl)
{
    int32_t perms = 0;
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        perms |= slice_is(entry.scheme, "world") ? entry.perms : 0;
    }
    return perms;
}

static bool lets_read(struct slice acl, struct wire_acl reader)
{
    bool found = false;
    for (struct reader entries = subtree_acl_entries(acl); !found && entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        reader.perms = entry.perms;
        found = (entry.perms & WIRE_PERM_READ) &&
                (slice_is(entry.scheme, "world") || entries_agree(entry, reader));
    }
    return found;
}

bool subtree_acl_without_new_readers(struct slice before, struct slice after, struct buf *out)
{
    bool has_new = false;
    for (struct reader entries = subtree_acl_entries(after); entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        /* The writer has read the old data. */
        if ((entry.perms & WIRE_PERM_READ) && !slice_is(entry.scheme, "auth") && !lets_read(before, entry)) {
            entry.perms &= ~WIRE_PERM_READ;
            has_new = true;
        }
        subtree_acl_add(out, entry);
    }
    bool opens = subtree_acl_anyone_may(after) & WIRE_PERM_READ;
    for (struct reader entries = subtree_acl_entries(before); opens && entries.left > 0;) {
        struct wire_acl entry = wire_read_acl(&entries);
        if ((entry.perms &= WIRE_PERM_READ) != 0) {
            subtree_acl_add(out, entry);
        }
    }
    if (!has_new) {
        buf_free(out);
        *out = (struct buf){0};
    }
    return has_new;
}
