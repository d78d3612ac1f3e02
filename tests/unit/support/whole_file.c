#include "support/whole_file.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

struct buf whole_file_read(const char *path)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        panic(__FILE__, __LINE__, path);
    }
    struct buf contents = {0};
    while (!feof(file) && !ferror(file)) {
        buf_grow(&contents, 64 * KIB);
        contents.len += fread(contents.data + contents.len, 1, 64 * KIB, file);
    }
    ASSERT(!ferror(file) && fclose(file) == 0);
    buf_printf(&contents, "%s", "");
    return contents;
}

void whole_file_write(const char *path, struct slice contents)
{
    FILE *file = fopen(path, "we");
    ASSERT(file && (contents.len == 0 || fwrite(contents.data, contents.len, 1, file) == 1) &&
           fclose(file) == 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void whole_folder_remove(const char *path)
{
    ASSERT(nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT);
}
