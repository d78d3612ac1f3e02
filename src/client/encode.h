/* Ops into request frames. Whatever a caller can get wrong is refused here, with pdk_error() set. */
#pragma once

#include "client/settings.h"

/* Where the xid and the body lie in a request frame. */
enum { FRAME_XID_AT = 4, FRAME_BODY_AT = 12 };

/* Paths are cut to this in error texts, so that the cause always fits. */
enum { SHOWN_PATH_BYTES_MAX = 300 };

struct op_rules {
    const char *name;
    int32_t opcode;
    bool has_path;
    bool writes; /* so it must not be sent twice */
    unsigned flags;
    pdk_watch_kind sets; /* with a watcher */
    pdk_op_kind part_of; /* the kind of multi that may hold it */
};

/* NULL for an unknown kind. */
const struct op_rules *client_encode_rules(pdk_op_kind kind);

/* Appends a whole frame, with xid 0. Paths get `prefix` in front. */
pdk_status client_encode_op(struct buf *out, const struct settings *settings, struct slice prefix,
                            const pdk_op *op);
pdk_status client_encode_acl(struct buf *out, const pdk_acl *acl, size_t count);
