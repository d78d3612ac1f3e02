#include "config/rewrite.h"

#include "config/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

struct rewrite {
    char *path;
    uint64_t version;
    struct buf lines;
    const char *contradicted[4]; /* keys about client ports for which the server's line now says otherwise */
    size_t contradicted_count;
};

static void note_contradictions(struct rewrite *rewrite, struct config_listener set,
                                struct config_listener named, const char *port_key, const char *address_key)
{
    if (named.port != 0 && named.port != set.port) {
        rewrite->contradicted[rewrite->contradicted_count++] = port_key;
    }
    if (named.port != 0 && set.host && !member_host_is_wildcard(named.host) &&
        strcasecmp(set.host, named.host) != 0) {
        rewrite->contradicted[rewrite->contradicted_count++] = address_key;
    }
}

struct rewrite *rewrite_new(const struct config *config, const struct members *members, uint64_t version)
{
    struct members written = *members;
    struct member *self = &written.all[members_find(members, config->myid) - members->all];
    const struct member *before = members_find(&config->members, config->myid);
    /* Its public name may be one that it cannot listen on. */
    if (member_host_is_wildcard(before->host)) {
        memcpy(self->host, before->host, sizeof self->host);
    }
    /* Its old line may have been all that named a port. */
    if (self->client_port == 0) {
        memcpy(self->client_host, before->client_host, sizeof self->client_host);
        self->client_port = before->client_port;
    }
    if (self->secure_port == 0) {
        memcpy(self->secure_host, before->secure_host, sizeof self->secure_host);
        self->secure_port = before->secure_port;
    }
    struct rewrite *rewrite = MUST_NEW(struct rewrite, must_strdup(config->path), .version = version);
    note_contradictions(rewrite, config->client,
                        (struct config_listener){self->client_host, self->client_port}, "clientPort",
                        "clientPortAddress");
    note_contradictions(rewrite, config->secure_client,
                        (struct config_listener){self->secure_host, self->secure_port}, "secureClientPort",
                        "secureClientPortAddress");
    members_format(&written, &rewrite->lines);
    return rewrite;
}

void rewrite_free(struct rewrite *rewrite)
{
    free(rewrite->path);
    buf_free(&rewrite->lines);
    free(rewrite);
}

static int fill(int fd, struct slice text, const char *like)
{
    struct stat model;
    if (stat(like, &model) != 0 || fchmod(fd, model.st_mode & DEFFILEMODE) != 0 ||
        (fchown(fd, model.st_uid, model.st_gid) != 0 && errno != EPERM)) {
        return errno;
    }
    while (text.len > 0) {
        ssize_t count = write(fd, text.data, text.len);
        if (count < 0) {
            return errno;
        }
        text = slice_from(text, (size_t)count);
    }
    return fsync(fd) == 0 ? 0 : errno;
}

static int sync_folder(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = fd >= 0 && fsync(fd) == 0 ? 0 : errno;
    if (fd >= 0) {
        (void)close(fd);
    }
    return code;
}

int rewrite_file(const char *path, struct slice text, const char *like, struct error *err)
{
    char *temporary = must_format("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    int code = fd < 0 ? errno : fill(fd, text, like);
    if (code == 0 && rename(temporary, path) != 0) {
        code = errno;
    }
    if (fd >= 0) {
        (void)close(fd);
        (void)unlink(temporary);
    }
    code = code ? code : sync_folder(dirname(temporary));
    free(temporary);
    return code ? error_set(err, code, "write %s", path) : 0;
}

/* Takes a line off the front, with its end and with the lines that it continues on. */
static struct slice take_line(struct slice *rest)
{
    struct slice start = slice_trim(*rest);
    bool is_comment = start.len > 0 && (start.data[0] == '#' || start.data[0] == '!');
    size_t length = 0;
    for (bool ended = false, escaped = false; !ended && length < rest->len; length++) {
        uint8_t byte = rest->data[length];
        length += byte == '\r' && length + 1 < rest->len && rest->data[length + 1] == '\n';
        ended = (byte == '\n' || byte == '\r') && !escaped;
        escaped = byte == '\\' && !escaped && !is_comment;
    }
    struct slice line = slice_of(rest->data, length);
    *rest = slice_from(*rest, length);
    return line;
}

static bool is_outdated(const struct rewrite *rewrite, struct slice line)
{
    struct properties parsed = {0};
    struct error ignored;
    bool outdated = false;
    if (properties_parse(&parsed, "", line, &ignored) == 0 && parsed.count == 1) {
        const char *key = PROPERTY_OF(parsed.all.first)->key;
        outdated = ensemble_owns_key(key) || strcasecmp(key, "dynamicConfigFile") == 0;
        for (size_t i = 0; i < rewrite->contradicted_count; i++) {
            outdated |= strcasecmp(key, rewrite->contradicted[i]) == 0;
        }
    }
    properties_free(&parsed);
    return outdated;
}

/* Unlike ZooKeeper, it keeps comments and the order of the lines. */
static int point_to(const struct rewrite *rewrite, struct slice old, const char *dynamic, struct error *err)
{
    char *absolute = realpath(dynamic, NULL);
    if (absolute == NULL) {
        return error_set(err, errno, "find %s", dynamic);
    }
    struct buf text = {0};
    while (old.len > 0) {
        struct slice line = take_line(&old);
        if (!is_outdated(rewrite, line)) {
            buf_put_slice(&text, line);
        }
    }
    if (text.len > 0 && text.data[text.len - 1] != '\n') {
        buf_put_u8(&text, '\n');
    }
    config_format_line("dynamicConfigFile", absolute, &text);
    int rc = rewrite_file(rewrite->path, buf_slice(&text), rewrite->path, err);
    buf_free(&text);
    free(absolute);
    return rc;
}

static int back_up_server_lines(const struct rewrite *rewrite, struct slice old, struct error *err)
{
    struct properties parsed = {0};
    char *backup = must_format("%s.bak", rewrite->path);
    int rc = properties_parse(&parsed, rewrite->path, old, err);
    if (rc == 0 && properties_find(&parsed, "dynamicConfigFile") == NULL) {
        rc = rewrite_file(backup, old, rewrite->path, err);
    }
    properties_free(&parsed);
    free(backup);
    return rc;
}

int rewrite_run(const struct rewrite *rewrite, struct error *err)
{
    char *dynamic = must_format("%s.dynamic.%" PRIx64, rewrite->path, rewrite->version);
    struct buf old = {0};
    bool failed = config_read_file(NULL, rewrite->path, &old, err) ||
                  back_up_server_lines(rewrite, buf_slice(&old), err) ||
                  rewrite_file(dynamic, buf_slice(&rewrite->lines), rewrite->path, err) ||
                  point_to(rewrite, buf_slice(&old), dynamic, err);
    buf_free(&old);
    free(dynamic);
    return failed ? err->code : 0;
}
