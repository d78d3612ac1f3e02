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
    return dprintf(fd, "%.*s", SLICE_ARGS(text)) >= 0 && fsync(fd) == 0 ? 0 : errno;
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

static bool is_outdated(const struct rewrite *rewrite, const char *key)
{
    bool outdated = ensemble_owns_key(key) || strcasecmp(key, "dynamicConfigFile") == 0;
    for (size_t i = 0; i < rewrite->contradicted_count; i++) {
        outdated |= strcasecmp(key, rewrite->contradicted[i]) == 0;
    }
    return outdated;
}

/* Unlike ZooKeeper, it keeps comments and the order of the lines. */
static int point_to(const struct rewrite *rewrite, struct slice old, const struct properties *parsed,
                    const char *dynamic, struct error *err)
{
    char *absolute = realpath(dynamic, NULL);
    if (absolute == NULL) {
        return error_set(err, errno, "find %s", dynamic);
    }
    struct buf text = {0};
    size_t done = 0;
    LIST_EACH (link, &parsed->all) {
        const struct property *property = PROPERTY_OF(link);
        if (is_outdated(rewrite, property->key)) {
            buf_put(&text, old.data + done, property->start - done);
            done = property->end;
        }
    }
    buf_put_slice(&text, slice_from(old, done));
    if (text.len > 0 && text.data[text.len - 1] != '\n') {
        buf_put_u8(&text, '\n');
    }
    config_format_line("dynamicConfigFile", absolute, &text);
    int rc = rewrite_file(rewrite->path, buf_slice(&text), rewrite->path, err);
    buf_free(&text);
    free(absolute);
    return rc;
}

int rewrite_run(const struct rewrite *rewrite, struct error *err)
{
    const char *path = rewrite->path;
    char *backup = must_format("%s.bak", path);
    char *dynamic = must_format("%s.dynamic.%" PRIx64, path, rewrite->version);
    struct buf old = {0};
    struct properties parsed = {0};
    int rc = config_read_file(NULL, path, &old, err);
    rc = rc ? rc : properties_parse(&parsed, path, buf_slice(&old), err);
    if (rc == 0 && properties_find(&parsed, "dynamicConfigFile") == NULL) { /* It has the server lines. */
        rc = rewrite_file(backup, buf_slice(&old), path, err);
    }
    rc = rc ? rc : rewrite_file(dynamic, buf_slice(&rewrite->lines), path, err);
    rc = rc ? rc : point_to(rewrite, buf_slice(&old), &parsed, dynamic, err);
    properties_free(&parsed);
    buf_free(&old);
    free(dynamic);
    free(backup);
    return rc;
}
