#include "state/identities.h"

#include "base/cut.h"
#include "wire/records.h"

void identities_put_users(struct slice identities, size_t bytes_max, struct buf *users)
{
    for (struct reader in = reader_of(identities); in.left > 0;) {
        struct slice scheme = reader_sized(&in), id = reader_sized(&in);
        if (slice_is(scheme, "ip")) {
            continue;
        }
        size_t start = buf_begin_sized(users);
        buf_put_slice(users, scheme);
        buf_put(users, ":", id.len > 0);
        buf_put_slice(users, slice_is(scheme, "digest") ? slice_cut(&id, ':') : id);
        if (users->len > bytes_max) {
            users->len = MAX(bytes_max, start + WIRE_LENGTH_BYTES);
            buf_printf(users, "...");
            (void)reader_rest(&in);
        }
        buf_end_sized(users, start);
    }
}
