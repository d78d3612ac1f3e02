#include "client/derive.h"

#include "wire/records.h"

/* The permissions that a client needs on a node that it creates, and on the parents that it creates for
 * it. */
enum { NEEDED = PDK_PERM_READ | PDK_PERM_WRITE | PDK_PERM_CREATE | PDK_PERM_DELETE };

static bool is_digest(const pdk_acl *entry)
{
    return strcmp(entry->scheme, "digest") == 0;
}

/* Without ADMIN, the server shows "user:x". A copy of that would match nobody. */
static bool is_masked(const pdk_acl *entry)
{
    const char *colon = strchr(entry->id, ':');
    return is_digest(entry) && colon && strcmp(colon, ":x") == 0;
}

static bool surely_matches(const pdk_acl *entry, struct slice credentials)
{
    struct slice user = slice_of(entry->id, strcspn(entry->id, ":") + 1);
    for (struct reader frames = reader_of(credentials); is_digest(entry) && frames.left > 0;) {
        struct reader body = reader_of(slice_from(reader_sized(&frames), WIRE_REQUEST_HEADER_BYTES));
        struct wire_request auth;
        wire_read_request(&body, WIRE_AUTH, &auth);
        if (slice_is(auth.scheme, "digest") && slice_starts_with(auth.data, user)) {
            return true;
        }
    }
    return strcmp(entry->scheme, "world") == 0;
}

/* Only the server can match addresses and certificates. But some entry lets the maker create, so it is enough
 * if all such entries give what is needed. */
bool client_copy_is_enough(const pdk_acl *acl, size_t count, struct slice credentials)
{
    int32_t sure = 0, of_every_creator = NEEDED;
    for (size_t i = 0; i < count; i++) {
        if (is_masked(&acl[i])) {
            return false;
        }
        sure |= surely_matches(&acl[i], credentials) ? acl[i].perms : 0;
        of_every_creator &= acl[i].perms & PDK_PERM_CREATE ? acl[i].perms : NEEDED;
    }
    return count > 0 && ((sure | of_every_creator) & NEEDED) == NEEDED;
}

void client_derive_acl(struct buf *out, const pdk_acl *ancestors, size_t count, struct slice credentials,
                       bool has_identity)
{
    bool enough = client_copy_is_enough(ancestors, count, credentials);
    bool anonymous = credentials.len == 0 && !has_identity;
    size_t count_at = out->len;
    uint32_t written = 0;
    buf_put_u32(out, 0);
    for (const pdk_acl *entry = ancestors; count > 0; entry++, count--) {
        /* An anonymous client cannot be told from the others who may create there. */
        int32_t added = !enough && anonymous && (entry->perms & PDK_PERM_CREATE) ? NEEDED : 0;
        if (!is_masked(entry)) {
            wire_put_acl(out, &(struct wire_acl){entry->perms | added, slice_of_text(entry->scheme),
                                                 slice_of_text(entry->id)});
            written++;
        }
    }
    if (!enough && !anonymous) {
        wire_put_acl(out, &(struct wire_acl){PDK_PERM_ALL, SLICE_LITERAL("auth"), SLICE_LITERAL("")});
        written++;
    } else if (written == 0) {
        wire_put_acl(out, &(struct wire_acl){PDK_PERM_ALL, SLICE_LITERAL("world"), SLICE_LITERAL("anyone")});
        written++;
    }
    buf_patch_u32(out, count_at, written);
}
