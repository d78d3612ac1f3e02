/* The console's writes: from a call's arguments to a client's request, and from its reply to an answer.
 */
#pragma once

#include "console/views.h"

struct console_write {
    struct wire_request operation; /* a create, setData, setACL, delete or deleteSubtree */
    int64_t czxid;                 /* of the node that the person saw; not for a create */
    bool confirmed;                /* a setACL that may lock the person out */
    struct buf data, parts;
};

/* Returns what is wrong with the arguments, or NULL. Either way the caller frees the write, which borrows
 * from them. */
const char *writes_read(int32_t opcode, const json_t *arguments, struct console_write *write);
void writes_free(struct console_write *write);

/* The czxid check needs version 2. If every member is up and knows that, this has it made active, soon. */
enum writes_readiness { WRITES_READY, WRITES_SOON, WRITES_NOT_YET, WRITES_AFTER_CUT_OVER };
enum writes_readiness writes_get_ready(const struct monitor *monitor, const struct console_write *write);

/* Once it is ready. Returns the name of a refusal, or NULL and a request that is lent until the state
 * changes. */
const char *writes_prepare(const struct viewer *viewer, struct console_write *write,
                           struct wire_request *request);
/* `reply` is the body of a reply without an error. */
json_t *writes_answer(const struct console_write *write, struct reader *reply);

void writes_put_part(struct buf *parts, const struct wire_request *part);
/* A multi that has failed has a code for each part: WIRE_OK for those before the one at fault. */
enum wire_error writes_read_part(struct reader *reply);
