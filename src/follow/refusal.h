/* Which writes may go to Apache. Its leader never answers one that it cannot parse, and in release 3.9 such a
 * write can hold up those of its own clients. */
#pragma once

#include "wire/records.h"

/* WIRE_OK, or what the client is told. `is_old` for a leader of release 3.4. */
enum wire_error refusal_of(int32_t opcode, struct slice body, bool is_old);
