/* What multi and multiRead share: their parts, and how a part's failure is reported. */
#pragma once

#include "wire/records.h"

/* Reads the next part of a multi or multiRead. False at the end, and also, with `in` failed, at a part that
 * is malformed or does not belong in a request of `opcode`. */
bool multi_next_part(struct reader *in, int32_t opcode, struct wire_request *part);
/* Whether a multi has a part that is Paddock's own, and needs version 2, before any that is malformed. */
bool multi_has_own_part(struct slice body);
void multi_put_error(struct buf *reply, enum wire_error error);
