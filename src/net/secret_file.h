/* Reading a small file that holds keys or passwords, without leaving copies of it in freed memory. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define SECRET_FILE_BYTES_MAX (4 * MIB)

/* The error gives the cause; the caller names the file. On success, `contents` needs secret_file_free. */
int secret_file_read(const char *path, struct slice *contents, struct error *err);
void secret_file_free(struct slice contents);
/* The same, but it leaves a copy at the end of `out`, which nothing wipes. */
int secret_file_append(const char *path, struct buf *out, struct error *err);
