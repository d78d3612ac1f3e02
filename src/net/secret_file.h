/* Reading a small file that holds keys or passwords, without leaving copies of it in freed memory. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

#define SECRET_FILE_BYTES_MAX (4 * MIB)

/* The error gives the cause; the caller names the file. On success, `contents` needs secret_file_free. */
int secret_file_read(const char *path, struct slice *contents, struct error *err);
void secret_file_free(struct slice contents);
