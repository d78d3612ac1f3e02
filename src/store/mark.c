#include "store/mark.h"

#include "base/log.h"

#include <errno.h>

int mark_load(struct two_copy_file *file, bool read_only, struct log_mark *mark, struct error *err)
{
    int rc = two_copy_load(file, read_only, err);
    struct reader in = reader_of(buf_slice(&file->loaded));
    mark->ensemble_id = reader_u64(&in);
    mark->synced.segment = reader_u64(&in);
    mark->synced.offset = reader_u64(&in);
    mark->synced.next_index = reader_u64(&in);
    mark->synced.salt = reader_u64(&in);
    mark->synced.commit_index = reader_u64(&in);
    if (rc == EINVAL) {
        log_warn("%s, so the end of the log cannot be checked", err->text);
    }
    return rc == ENOENT || rc == EINVAL ? 0 : rc;
}

int mark_save(struct two_copy_file *file, struct log_mark mark, struct error *err)
{
    struct buf value = {0};
    buf_put_u64(&value, mark.ensemble_id);
    buf_put_u64(&value, mark.synced.segment);
    buf_put_u64(&value, mark.synced.offset);
    buf_put_u64(&value, mark.synced.next_index);
    buf_put_u64(&value, mark.synced.salt);
    buf_put_u64(&value, mark.synced.commit_index);
    int rc = two_copy_save(file, buf_slice(&value), err);
    buf_free(&value);
    return rc;
}
