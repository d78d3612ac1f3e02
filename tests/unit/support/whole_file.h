/* Files small enough to hold in memory. Any failure aborts. */
#pragma once

#include "base/buf.h"

/* The caller frees it. A NUL follows the contents. */
struct buf whole_file_read(const char *path);
void whole_file_write(const char *path, struct slice contents);
/* Removes a folder and all in it, if it is there. */
void whole_folder_remove(const char *path);
