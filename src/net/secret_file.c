#include "net/secret_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

int secret_file_read(const char *path, struct slice *contents, struct error *err)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return error_set(err, errno, "open");
    }
    (void)setvbuf(file, NULL, _IONBF, 0);
    /* Only the pages that the file fills are ever touched. */
    uint8_t *bytes = malloc(SECRET_FILE_BYTES_MAX + 1);
    *contents = slice_of(bytes, bytes ? fread(bytes, 1, SECRET_FILE_BYTES_MAX + 1, file) : 0);
    int code = 0;
    if (bytes == NULL || ferror(file)) {
        code = error_set(err, errno, "read");
    } else if (contents->len > SECRET_FILE_BYTES_MAX) {
        code = error_invalid(err, "it is larger than the limit of %zu MiB", SECRET_FILE_BYTES_MAX / MIB);
    }
    (void)fclose(file);
    if (code != 0) {
        secret_file_free(*contents);
    }
    return code;
}

void secret_file_free(struct slice contents)
{
    if (contents.data) {
        explicit_bzero((void *)contents.data, contents.len);
        free((void *)contents.data);
    }
}

int secret_file_append(const char *path, struct buf *out, struct error *err)
{
    struct slice contents = SLICE_NULL;
    if (secret_file_read(path, &contents, err) != 0) {
        return err->code;
    }
    buf_put_slice(out, contents);
    secret_file_free(contents);
    return out->failed ? error_set(err, ENOMEM, "read") : 0;
}
