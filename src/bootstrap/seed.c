#include "bootstrap/seed.h"

/* The second version adds the former members, and the third their weights. Each is written only if there are
 * any. */
enum {
    SEED_MAGIC = 0x53454544 /* "SEED" */,
    SEED_VERSION_PLAIN = 1,
    SEED_VERSION_MEMBERS,
    SEED_VERSION_WEIGHTS
};
#define CHUNK_BYTES (256 * KIB)

void seed_header_encode(const struct seed_header *header, struct buf *out)
{
    buf_put_u32(out, SEED_MAGIC);
    buf_put_u8(out, header->former_weights.count > 0   ? SEED_VERSION_WEIGHTS
                    : header->former_members.count > 0 ? SEED_VERSION_MEMBERS
                                                       : SEED_VERSION_PLAIN);
    seed_rank_encode(header->rank, out);
    buf_put_i64(out, header->zxid_floor);
    buf_put_u64(out, header->digest);
    buf_put_u64(out, header->former_ensemble);
    if (header->former_members.count > 0) {
        configuration_encode(&header->former_members, out);
        buf_put_u64(out, header->voter);
    }
    if (header->former_weights.count > 0) {
        weights_encode(&header->former_weights, out);
    }
}

int seed_header_decode(struct slice chunk, struct seed_header *header, struct error *err)
{
    struct reader in = reader_of(chunk);
    if (reader_u32(&in) != SEED_MAGIC) {
        return error_invalid(err, "it is neither a seed nor a backup");
    }
    unsigned version = reader_u8(&in);
    if (version > SEED_VERSION_WEIGHTS) {
        return error_too_new(err, "it has version %u, which needs a newer Paddock", version);
    }
    *header = (struct seed_header){.rank = seed_rank_decode(&in), .voter = NO_SERVER};
    header->zxid_floor = reader_i64(&in);
    header->digest = reader_u64(&in);
    header->former_ensemble = reader_u64(&in);
    if (version >= SEED_VERSION_MEMBERS) {
        configuration_decode(&in, &header->former_members);
        header->voter = reader_u64(&in);
    }
    if (version == SEED_VERSION_WEIGHTS) {
        weights_decode(&in, &header->former_weights);
    }
    bool sound =
        reader_done(&in) && version >= SEED_VERSION_PLAIN && header->rank.present && header->zxid_floor >= 0;
    return sound ? 0 : error_invalid(err, "its first chunk is malformed");
}

int seed_write(struct fs *fs, const char *path, struct seed_header header, struct state *state,
               struct error *err)
{
    struct snapshot_file_writer *writer = snapshot_file_writer_create(fs, path, err);
    return writer ? seed_write_into(writer, header, state, err) : err->code;
}

int seed_write_into(struct snapshot_file_writer *writer, struct seed_header header, struct state *state,
                    struct error *err)
{
    struct buf chunk = {0};
    header.digest = state_digest(state);
    seed_header_encode(&header, &chunk);
    int rc = snapshot_file_writer_add(writer, buf_slice(&chunk), err);
    state_snapshot_begin(state);
    for (bool more = true; more && rc == 0;) {
        chunk.len = 0;
        more = state_snapshot_next(state, CHUNK_BYTES, &chunk);
        rc = snapshot_file_writer_add(writer, buf_slice(&chunk), err);
    }
    buf_free(&chunk);
    if (rc != 0) {
        state_snapshot_abandon(state);
        snapshot_file_writer_abandon(writer);
        return rc;
    }
    return snapshot_file_writer_commit(writer, NULL, err);
}

struct reading {
    struct seed_header *header;
    struct state_loader *loader;
    bool has_header;
};

static int read_chunk(void *arg, struct slice chunk, struct error *err)
{
    struct reading *reading = arg;
    if (reading->has_header) {
        return state_loader_feed(reading->loader, chunk, err);
    }
    reading->has_header = true;
    return seed_header_decode(chunk, reading->header, err);
}

static struct state *read_and_close(struct fs_file *file, struct seed_header *header, struct error *err)
{
    struct reading reading = {header, state_loader_new(), false};
    struct state *state = NULL;
    if (snapshot_file_read_from(file, read_chunk, &reading, NULL, err)) {
        state_loader_free(reading.loader);
    } else if ((state = state_loader_finish(reading.loader, err)) == NULL) {
        (void)error_wrap(err, "%s", file->path);
    }
    fs_close(file);
    return state;
}

struct state *seed_read(struct fs *fs, const char *path, struct seed_header *header, struct error *err)
{
    struct fs_file *file;
    return fs_open(fs, path, FS_READ, &file, err) ? NULL : read_and_close(file, header, err);
}

struct state *seed_read_stream(int fd, const char *name, struct seed_header *header, struct error *err)
{
    return read_and_close(fs_posix_stream(fd, name), header, err);
}
