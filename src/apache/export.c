/* One exact snapshot is all that Apache needs: it rebuilds its epoch files from the zxid in the name. */
#include "apache/format.h"
#include "apache/listing.h"
#include "base/table.h"
#include "store/buffered.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

#define FLUSH_BYTES (256 * KIB)

struct listed_acl {
    struct table_link link;
    struct slice encoded;
    int64_t key;
};

struct writer {
    struct appender out;
    bool failed;
    struct error *err;
    uLong checksum;
    struct table acls;
    struct apache_needs *needs;
};

/* False once a write has failed. */
static bool flush_above(struct writer *writer, size_t bytes)
{
    if (!writer->failed && writer->out.pending.len > bytes) {
        writer->checksum = adler32_z(writer->checksum, writer->out.pending.data, writer->out.pending.len);
        writer->failed = appender_flush(&writer->out, writer->err) != 0;
    }
    return !writer->failed;
}

static int64_t key_of(struct writer *writer, struct slice encoded)
{
    uint64_t hash = table_hash_bytes(encoded);
    for (struct table_link *link = table_first(&writer->acls, hash); link; link = table_next(link)) {
        const struct listed_acl *acl = CONTAINER_OF(link, struct listed_acl, link);
        if (slice_equal(acl->encoded, encoded)) {
            return acl->key;
        }
    }
    struct listed_acl *acl =
        MUST_NEW(struct listed_acl, .encoded = encoded, .key = (int64_t)writer->acls.count + 1);
    table_insert(&writer->acls, &acl->link, hash);
    return acl->key;
}

static bool note_node(void *arg, const struct state_node *node)
{
    struct writer *writer = arg;
    (void)key_of(writer, node->acl);
    writer->needs->extended_types |= node->stored.kind == STATE_TTL;
    writer->needs->node_bytes_max = MAX(writer->needs->node_bytes_max, MAX(node->path.len, node->data.len));
    return true;
}

static void put_session(void *arg, const struct state_session *session)
{
    struct writer *writer = arg;
    buf_put_i64(&writer->out.pending, session->id);
    buf_put_i32(&writer->out.pending, session->timeout_ms);
    (void)flush_above(writer, FLUSH_BYTES);
}

static bool put_node(void *arg, const struct state_node *node)
{
    struct writer *writer = arg;
    buf_put_sized(&writer->out.pending, node->path.len == 1 ? SLICE_LITERAL("") : node->path);
    buf_put_sized(&writer->out.pending, node->data);
    buf_put_i64(&writer->out.pending, key_of(writer, node->acl));
    apache_put_stat(&writer->out.pending, &node->stored);
    return flush_above(writer, FLUSH_BYTES);
}

static void put_snapshot(struct writer *writer, const struct state *state)
{
    struct buf *out = &writer->out.pending;
    buf_put_u32(out, APACHE_SNAPSHOT_MAGIC);
    buf_put_u32(out, APACHE_FORMAT_VERSION);
    buf_put_i64(out, -1); /* a database id that Apache never uses */
    buf_put_u32(out, (uint32_t)state_totals(state).sessions);
    state_each_session(state, put_session, writer);
    state_each_node(state, SLICE_LITERAL("/"), note_node, writer);
    buf_put_u32(out, (uint32_t)writer->acls.count);
    TABLE_EACH (link, &writer->acls) {
        const struct listed_acl *acl = CONTAINER_OF(link, struct listed_acl, link);
        buf_put_i64(out, acl->key);
        buf_put_slice(out, acl->encoded);
        (void)flush_above(writer, FLUSH_BYTES);
    }
    state_each_node(state, SLICE_LITERAL("/"), put_node, writer);
    buf_put_sized(out, APACHE_END_MARK);
    (void)flush_above(writer, 0);
    buf_put_u64(out, writer->checksum);
    buf_put_sized(out, APACHE_END_MARK);
    (void)flush_above(writer, 0);
}

static int write_file(const struct state *state, const char *path, struct apache_needs *needs,
                      struct error *err)
{
    struct writer writer = {.checksum = adler32(0, NULL, 0), .needs = needs, .err = err};
    if (fs_create(fs_posix(), path, &writer.out.file, err) != 0) {
        return err->code;
    }
    put_snapshot(&writer, state);
    int result = writer.failed ? err->code : fs_sync(writer.out.file, err);
    fs_close(writer.out.file);
    TABLE_EACH (link, &writer.acls) {
        free(CONTAINER_OF(link, struct listed_acl, link));
    }
    table_free(&writer.acls);
    buf_free(&writer.out.pending);
    return result;
}

/* Apache passes over the temporary file's name, so a crash leaves it nothing half-written to start from. */
static int publish(const struct state *state, const char *dir, struct apache_needs *needs, struct error *err)
{
    char *temporary = must_format("%s/unfinished-export", dir);
    char *path = must_format("%s/snapshot.%" PRIx64, dir, (uint64_t)state_zxid(state));
    int result = write_file(state, temporary, needs, err) != 0 ? err->code
                                                               : fs_rename(fs_posix(), temporary, path, err);
    if (result != 0) { /* Best effort: the first failure is the one to report. */
        (void)fs_remove(fs_posix(), temporary, &(struct error){0});
    }
    free(temporary);
    free(path);
    return result;
}

static int check_unused(const struct listing *listing, struct error *err)
{
    int64_t current, accepted;
    if (listing_read_epoch(listing, "currentEpoch", &current, err) != 0 ||
        listing_read_epoch(listing, "acceptedEpoch", &accepted, err) != 0) {
        return err->code;
    }
    if (listing->snapshots.count + listing->logs.count > 0 || current > 0 || accepted > 0) {
        return error_invalid(err,
                             "%s already holds ZooKeeper's files: move it away, or export to another folder",
                             listing->snapshot_dir);
    }
    return 0;
}

int apache_export(const struct state *state, const char *data_dir, struct apache_needs *needs,
                  struct error *err)
{
    *needs = (struct apache_needs){0};
    struct listing listing;
    bool failed = listing_read(&listing, &(struct apache_folder){.data_dir = data_dir}, err) != 0 ||
                  check_unused(&listing, err) != 0 ||
                  fs_make_dirs(fs_posix(), listing.snapshot_dir, err) != 0 ||
                  publish(state, listing.snapshot_dir, needs, err) != 0;
    listing_free(&listing);
    return failed ? err->code : 0;
}
