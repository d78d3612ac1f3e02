#include "service/acl_rewrite.h"

#include "state/acl.h"
#include "state/multi.h"

struct copy {
    struct acl_rewrite rewrite;
    struct slice rest; /* of the body, yet to be copied */
    struct buf *out;
    size_t room; /* for what "auth" entries stand for, in the whole request */
};

/* Returns how many entries it appended, or 0 if the entry is invalid. */
static uint32_t put_entry(struct copy *copy, struct wire_acl entry)
{
    if (!slice_is(entry.scheme, "auth") || copy->rewrite.identities.data == NULL) {
        wire_put_acl(copy->out, &entry);
        return !(copy->rewrite.refuses_digest && slice_is(entry.scheme, "digest"));
    }
    size_t start = copy->out->len;
    uint32_t count = copy->room > 0 ? acl_expand_auth(entry, copy->rewrite.identities, copy->out) : 0;
    copy->room -= MIN(copy->room, copy->out->len - start);
    return count;
}

/* An invalid list becomes an empty one, which the state refuses. */
static void copy_through(struct copy *copy, struct slice acl)
{
    struct reader entries = reader_of(acl);
    if (reader_i32(&entries) <= 0) {
        return;
    }
    size_t before = (size_t)(acl.data - copy->rest.data);
    buf_put(copy->out, copy->rest.data, before);
    copy->rest = slice_from(copy->rest, before + acl.len);
    size_t count_at = buf_begin_sized(copy->out);
    uint32_t count = 0;
    while (entries.left > 0) {
        uint32_t added = put_entry(copy, wire_read_acl(&entries));
        if (added == 0) {
            copy->out->len = count_at;
            buf_put_u32(copy->out, 0);
            return;
        }
        count += added;
    }
    buf_patch_u32(copy->out, count_at, count);
}

struct slice acl_rewrite_request(struct acl_rewrite rewrite, int32_t opcode, struct slice body,
                                 struct buf *scratch)
{
    if (!rewrite.refuses_digest && rewrite.identities.data == NULL) {
        return body;
    }
    struct copy copy = {rewrite, body, scratch, ACL_EXPANDED_BYTES_MAX};
    struct reader in = reader_of(body);
    struct wire_request request;
    if (opcode == WIRE_MULTI) {
        while (multi_next_part(&in, WIRE_MULTI, &request)) {
            copy_through(&copy, request.acl);
        }
    } else {
        wire_read_request(&in, opcode, &request);
        copy_through(&copy, in.failed ? SLICE_NULL : request.acl);
    }
    if (scratch->len == 0) {
        return body;
    }
    buf_put_slice(scratch, copy.rest);
    return buf_slice(scratch);
}
