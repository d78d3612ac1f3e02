#include "cluster/backup_file.h"

#include "bootstrap/seed.h"
#include "fsm/snapshot.h"

/* The state's first chunk, which is in hand, has the digest and the zxid that a seed's header needs. */
static int put_seed_header(struct backup_file *file, struct buf *out, struct error *err)
{
    struct snapshot_loader loader = {0};
    struct seed_header header = {0};
    int rc = snapshot_loader_feed(&loader, buf_slice(&file->snapshot_header), err);
    if (rc == 0 && !state_snapshot_peek(buf_slice(&file->chunk), &file->zxid, &header.digest)) {
        rc = error_invalid(err, "the snapshot's second chunk is malformed");
    }
    if (rc == 0) {
        header.rank = (struct seed_rank){true, loader.metadata.term, loader.machine->applied};
        header.zxid_floor = seed_next_epoch(file->zxid);
        header.former_ensemble = loader.machine->ensemble_id;
        struct buf encoded = {0};
        seed_header_encode(&header, &encoded);
        snapshot_file_put_chunk(out, &file->offset, buf_slice(&encoded));
        file->bytes = backup_snapshot_bytes(file->backup) - file->snapshot_header.len + encoded.len;
        buf_free(&encoded);
    }
    snapshot_loader_free(&loader);
    return rc;
}

/* Gathers a whole chunk. */
static enum backup_step take_chunk(struct backup_file *file, struct error *err)
{
    enum backup_step step = BACKUP_PART;
    while (step == BACKUP_PART) {
        struct slice piece;
        step = backup_next(file->backup, &piece);
        buf_put_slice(&file->chunk, piece);
    }
    if (step == BACKUP_FAILED) {
        (void)error_invalid(err, "%.*s", SLICE_ARGS(buf_slice(&file->chunk)));
    }
    return step;
}

enum backup_step backup_file_next(struct backup_file *file, struct buf *out, struct error *err)
{
    file->chunk.len = 0;
    enum backup_step step = take_chunk(file, err);
    if (step == BACKUP_WAIT || step == BACKUP_FAILED) {
        return step;
    }
    if (file->snapshot_header.len == 0 && step == BACKUP_CHUNK) {
        buf_put_slice(&file->snapshot_header, buf_slice(&file->chunk));
        return BACKUP_WAIT;
    }
    if (file->offset == 0 && put_seed_header(file, out, err)) {
        return BACKUP_FAILED;
    }
    snapshot_file_put_chunk(out, &file->offset, buf_slice(&file->chunk));
    if (step == BACKUP_END) {
        snapshot_file_put_end(out, file->offset);
    }
    return step;
}

void backup_file_end(struct backup_file *file)
{
    if (file->backup) {
        backup_end(file->backup);
        file->backup = NULL;
    }
    buf_free(&file->chunk);
    buf_free(&file->snapshot_header);
}
