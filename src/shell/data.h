/* A node's data on its way in and out of a command. */
#pragma once

#include "shell/call.h"

/* Far above what servers take. The client knows their limit, and refuses in its own words. */
#define DATA_FILE_BYTES_MAX (64 * MIB)

/* Appends the file's bytes; "-" is stdin. */
bool data_read_file(struct call *call, const char *name, size_t bytes_max, struct buf *data);

/* Points `op` at the data that -f names, or else at `operand`, decoded if there is a -b. With neither it is
 * null. */
bool data_take(struct call *call, const char *operand, pdk_op *op);

/* Prints the result's data in the form that -b, -x or -n ask for. */
void data_print(struct call *call);
