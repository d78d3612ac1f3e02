#include "cli/offline.h"

#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "datadir/backup_key.h"
#include "datadir/migration.h"
#include "server/process.h"
#include "state/import.h"
#include "store/snapshot_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* About a million a second, which no ensemble keeps up. Since it grows with the clock, a second restore of
 * one backup also passes the first. */
#define LEAP_WRITES_PER_MS 1024

int offline_fail(const struct error *err, int status)
{
    output_printf(stderr, "paddock %s: %s\n", command_running->name, err->text);
    return status;
}

int offline_run(const char *config_path, offline_work work, void *arg)
{
    struct error err;
    struct config *config = config_load(config_path, &err);
    if (config == NULL) {
        return offline_fail(&err, EXIT_BAD_CONFIG);
    }
    int rc = work(config, arg, &err);
    config_free(config);
    return rc == 0 ? EXIT_SUCCESS : offline_fail(&err, EXIT_BAD_FOLDER);
}

/* The key is for this server alone, so PADDOCK_SERVER has no say. */
int offline_aim_at_own(const struct config *config, struct connect_options *connect, struct buf *key,
                       char **address, struct error *err)
{
    struct backup_key read;
    if (backup_key_read(config, &read, err)) {
        return err->code;
    }
    buf_put(key, read.bytes, sizeof read.bytes);
    connect->tls |= connect->tls_ca || connect->tls_cert || config->client.port == 0;
    struct config_listener own = connect->tls ? config->secure_client : config->client;
    struct buf text = {0};
    member_format_address(own.host ? own.host : "localhost", own.port, &text);
    *address = (char *)text.data;
    connect->server = connect->server ? connect->server : *address;
    connect->manages = true;
    return 0;
}

bool offline_is_backup(const char *path)
{
    return strcmp(path, "-") == 0 || snapshot_file_is_one(fs_posix(), path);
}

struct state *offline_read_backup(const char *path, struct seed_header *header, struct error *err)
{
    return strcmp(path, "-") == 0 ? seed_read_stream(STDIN_FILENO, "stdin", header, err)
                                  : seed_read(fs_posix(), path, header, err);
}

int64_t offline_parse_zxid(const char *text)
{
    char *end;
    errno = 0;
    int64_t zxid = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0) {
        exit(arguments_refuse("\"%s\" is no zxid, such as 0x500000a1c", text));
    }
    return zxid;
}

static bool note_time(void *arg, const struct state_node *node)
{
    int64_t *newest_ms = arg;
    *newest_ms = MAX(*newest_ms, node->stored.mtime_ms);
    return true;
}

static void note_session(void *arg, const struct state_session *session)
{
    buf_put_i64(arg, session->id);
}

int offline_leap(struct state *state, struct seed_header *header, int64_t above_zxid, struct error *err)
{
    /* The backup was taken no earlier than its newest node was written. */
    int64_t newest_ms = 0;
    (void)state_each_node(state, SLICE_LITERAL("/"), note_time, &newest_ms);
    int64_t leap =
        MIGRATION_LEAP_ZXIDS + MAX(process_wall_clock_ms(NULL) - newest_ms, 0) * LEAP_WRITES_PER_MS;
    int64_t from = MAX(header->zxid_floor, state_zxid(state));
    if (MAX(from, above_zxid) >= STATE_ZXID_MAX - leap) {
        return error_invalid(err, "that would leave too few zxids to count on with");
    }
    header->zxid_floor = MAX(from + leap, above_zxid + 1);

    struct buf ids = {0};
    state_each_session(state, note_session, &ids);
    for (struct reader in = reader_of(buf_slice(&ids)); in.left > 0;) {
        state_import_session_end(state, reader_i64(&in), header->zxid_floor);
    }
    buf_free(&ids);
    state_import_finish(state, header->zxid_floor);
    return 0;
}
