/* Who the members are, which of them this server is, and where that makes it listen. */
#include "config/record.h"

#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define MEMBER_PREFIX "server."

static bool is_member_key(const char *key)
{
    return strncasecmp(key, MEMBER_PREFIX, strlen(MEMBER_PREFIX)) == 0 && !foreign_key_is_meaningless(key);
}

bool ensemble_owns_key(const char *key)
{
    return is_member_key(key) || weights_own_key(slice_of_text(key)) || strcasecmp(key, "peerType") == 0;
}

static struct property *next_member_line(struct list_link *link)
{
    for (; link; link = link->next) {
        if (is_member_key(PROPERTY_OF(link)->key) && !property_overrider(PROPERTY_OF(link))) {
            return PROPERTY_OF(link);
        }
    }
    return NULL;
}

/* `lines` gets the members' lines, in the order of `config->members`. */
static int read_members(struct config *config, const struct properties *from, const struct property **lines,
                        struct error *err)
{
    struct members *members = &config->members;
    for (struct property *line = next_member_line(from->all.first); line;
         line = next_member_line(line->link.next)) {
        struct member member;
        property_cut_comment(line);
        if (member_parse(slice_of_text(line->key + strlen(MEMBER_PREFIX)), slice_of_text(line->value),
                         &member, err)) {
            return property_blame(line, err);
        }
        if (members_find(members, member.id)) {
            return PROPERTY_REJECT(line, err, "an earlier line has the id %" PRIu64 " too", member.id);
        }
        if (members_put(members, &member, err) || members_check_addresses(members, err)) {
            return property_blame(line, err);
        }
        size_t at = (size_t)(members_find(members, member.id) - members->all);
        memmove(&lines[at + 1], &lines[at], (members->count - 1 - at) * sizeof(struct property *));
        lines[at] = line;
    }
    return 0;
}

/* As in zoo.cfg.dynamic.10000000a. */
static uint64_t version_in_name(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && dot[1 + strspn(dot + 1, "0123456789abcdefABCDEF")] == '\0' ? strtoull(dot + 1, NULL, 16)
                                                                             : 0;
}

static int read_dynamic_file(struct config *config, const struct config_inputs *inputs, struct error *err)
{
    struct config_record *record = config->record;
    const struct property *misplaced = next_member_line(record->written.all.first);
    if (misplaced) {
        return PROPERTY_REJECT(misplaced, err, "with dynamicConfigFile, server lines belong in that file");
    }
    if (config_read_properties(inputs, config->dynamic_file, &record->dynamic, err)) {
        return config_blame(config, &config->dynamic_file, err);
    }
    LIST_EACH (link, &record->dynamic.all) {
        struct property *property = PROPERTY_OF(link);
        if (!is_member_key(property->key) && !weights_own_key(slice_of_text(property->key))) {
            return PROPERTY_REJECT(property, err,
                                   "a dynamic file may hold only server.N, group.N and weight.N lines");
        }
    }
    LIST_EACH (link, &record->written.all) {
        if (weights_own_key(slice_of_text(PROPERTY_OF(link)->key))) {
            return PROPERTY_REJECT(PROPERTY_OF(link), err,
                                   "with dynamicConfigFile, this belongs in that file");
        }
    }
    config->dynamic_version = version_in_name(config->dynamic_file);
    return 0;
}

/* Read as a properties file, the id is the first key. That forgives blanks, line ends and comments. */
static int parse_myid(struct config *config, const char *path, const struct properties *lines,
                      const uint64_t *former_id, struct error *err)
{
    if (lines->count == 0) {
        return error_invalid(err, "%s:1: it is empty, and must hold the N of this server's server.N line",
                             path);
    }
    struct property *line = PROPERTY_OF(lines->all.first);
    property_cut_comment(line);
    if (line->value[0] != '\0') {
        return error_invalid(err, "%s: it must hold a number alone, the N of this server's server.N line",
                             line->where);
    }
    if (member_parse_id(slice_of_text(line->key), &config->myid, err)) {
        return error_wrap(err, "%s", line->where);
    }
    if (!members_find(&config->members, config->myid) && !(former_id && *former_id == config->myid)) {
        return error_invalid(err, "%s: the id is %" PRIu64 ", but %s has no server.%" PRIu64 " line",
                             line->where, config->myid,
                             config->dynamic_file ? config->dynamic_file : config->path, config->myid);
    }
    return 0;
}

/* A server with `former_id`, which may be NULL, needs no line. */
static int read_myid(struct config *config, const struct config_inputs *inputs, const uint64_t *former_id,
                     struct error *err)
{
    char *path = must_format("%s/myid", config->data_dir);
    struct properties lines = {0};
    int rc = config_read_properties(inputs, path, &lines, err);
    if (rc == 0) {
        rc = parse_myid(config, path, &lines, former_id, err);
    } else if (rc == ENOENT) {
        rc = CONFIG_REJECT(config, &config->data_dir, err,
                           "%s is missing; write into it the N of this server's server.N line", path);
    }
    properties_free(&lines);
    free(path);
    return rc;
}

static const char *listening_host(const char *host)
{
    return member_host_is_wildcard(host) ? NULL : host;
}

static int adopt_address(struct config *config, struct config_listener *client, struct config_listener named,
                         const struct property *line, struct error *err)
{
    if (named.port == 0) {
        return 0;
    }
    if (client->port != 0 && client->port != named.port) {
        return CONFIG_REJECT(config, &client->port, err, "%u contradicts the client port %u at %s",
                             client->port, named.port, line->where);
    }
    const char *host = listening_host(named.host);
    if (client->host && host && strcasecmp(client->host, host) != 0) {
        return CONFIG_REJECT(config, &client->host, err, "%s contradicts the client address %s at %s",
                             client->host, host, line->where);
    }
    if (client->port == 0) {
        config_note_origin(config, &client->port, line);
    }
    *client = (struct config_listener){host ? host : client->host, named.port};
    return 0;
}

static int adopt_client_addresses(struct config *config, const struct member *self,
                                  const struct property *line, struct error *err)
{
    struct config_listener plain = {self->client_host, self->client_port};
    struct config_listener secure = {self->secure_host, self->secure_port};
    int rc = adopt_address(config, &config->client, plain, line, err);
    return rc ? rc : adopt_address(config, &config->secure_client, secure, line, err);
}

/* On every interface, a port that several addresses share is opened once. */
static void listen_on_further_addresses(struct config *config, const struct member *self,
                                        const struct property *line)
{
    for (size_t i = 0; i < self->further_count; i++) {
        const struct member_address *address = &self->further[i];
        const char *host = config->quorum_listen_on_all_ips ? NULL : listening_host(address->host);
        struct config_listener *quorum = &config->further_quorum[i];
        struct config_listener *election = &config->further_election[i];
        *quorum = (struct config_listener){host, address->quorum_port};
        *election = (struct config_listener){host, address->election_port};
        for (size_t earlier = 0; earlier <= i && host == NULL; earlier++) {
            struct member_address other = member_address(self, earlier);
            quorum->port = other.quorum_port == quorum->port ? 0 : quorum->port;
            election->port = other.election_port == election->port ? 0 : election->port;
        }
        config_note_origin(config, &quorum->port, line);
        config_note_origin(config, &election->port, line);
    }
}

static int check_peer_type(const struct config *config, const struct member *self, struct error *err)
{
    struct property *property = properties_find(&config->record->written, "peerType");
    if (property == NULL) {
        return 0;
    }
    property_cut_comment(property);
    bool observer = strcasecmp(property->value, "observer") == 0;
    if (!observer && strcasecmp(property->value, "participant") != 0) {
        return PROPERTY_REJECT(property, err, "\"%.100s\" is neither participant nor observer",
                               property->value);
    }
    if (observer != self->observer) {
        log_warn("%s: %s is ignored: the role in this server's server.N line counts", property->where,
                 property->key);
    }
    return 0;
}

static int check_voters(const struct config *config, const struct property *const *lines, struct error *err)
{
    size_t voters = 0;
    for (size_t i = 0; i < config->members.count; i++) {
        voters += !config->members.all[i].observer;
    }
    if (voters == 0) {
        return PROPERTY_REJECT(lines[0], err, "every server is an observer, so none can vote");
    }
    if (voters % 2 == 0) {
        log_warn("%s: %zu voting servers outlast no more failures than %zu would", lines[0]->where, voters,
                 voters - 1);
    }
    return 0;
}

static int join_ensemble(struct config *config, const struct property *const *lines, struct error *err)
{
    const struct member *self = members_find(&config->members, config->myid);
    const struct property *line = lines[self - config->members.all];
    const char *host = config->quorum_listen_on_all_ips ? NULL : listening_host(self->host);
    config->quorum = (struct config_listener){host, self->quorum_port};
    config->election = (struct config_listener){host, self->election_port};
    config_note_origin(config, &config->members, line);
    config_note_origin(config, &config->quorum.port, line);
    config_note_origin(config, &config->election.port, line);
    listen_on_further_addresses(config, self, line);
    return adopt_client_addresses(config, self, line, err) ? err->code : check_peer_type(config, self, err);
}

/* For the server with that id, whose lines no longer name it among others. */
static int stay_on_former_lines(struct config *config, uint64_t id, struct error *err)
{
    const struct property *lines[MEMBERS_MAX] = {0};
    config->myid = id;
    config->edited_members = config->members;
    config->members.count = 0;
    if (read_members(config, &config->record->former, lines, err)) {
        return err->code;
    }
    const struct member *self = members_find(&config->members, id);
    if (self == NULL) {
        return PROPERTY_REJECT(properties_find(&config->record->former, "myid"), err, "it has no line there");
    }
    const struct property *tls = properties_find(&config->record->former, "sslQuorum");
    const struct property *sasl = properties_find(&config->record->former, "quorum.auth.serverRequireSasl");
    const struct property *dropped = tls && !config->quorum_uses_tls       ? tls
                                     : config->quorum_sasl.server_required ? NULL
                                                                           : sasl;
    if (dropped) {
        return PROPERTY_REJECT(
            dropped, err,
            "this server is still a member, and would open its peer ports without it. Keep it in "
            "zoo.cfg until the other members have left, or `paddock reseed` has run");
    }
    if (config->edited_members.count == 0) {
        config->edited_members.all[config->edited_members.count++] = *self;
    }
    config->edited_members.all[0].observer &= config->edited_members.count > 1;
    return join_ensemble(config, lines, err);
}

int ensemble_resolve(struct config *config, const struct config_inputs *inputs, struct error *err)
{
    const struct property *lines[MEMBERS_MAX] = {0};
    struct config_record *record = config->record;
    const struct properties *from = config->dynamic_file ? &record->dynamic : &record->written;
    if ((config->dynamic_file && read_dynamic_file(config, inputs, err)) ||
        read_members(config, from, lines, err) || weighting_apply(config, from, err)) {
        return err->code;
    }
    if (!lines[0] && !config->standalone_enabled) {
        return CONFIG_REJECT(config, &config->standalone_enabled, err, "false needs a server.N line");
    }
    uint64_t former_id;
    bool has_former_lines = former_lines_read(config, inputs, &former_id);
    if (config->members.count <= 1 && config->standalone_enabled) {
        if (has_former_lines) {
            return stay_on_former_lines(config, former_id, err);
        }
        config->standalone = true;
        config->members.count = 0;
        record->sole_member = config->members.all[0];
        return lines[0] ? adopt_client_addresses(config, &record->sole_member, lines[0], err) : 0;
    }
    if (check_voters(config, lines, err) ||
        read_myid(config, inputs, has_former_lines ? &former_id : NULL, err)) {
        return err->code;
    }
    return members_find(&config->members, config->myid) ? join_ensemble(config, lines, err)
                                                        : stay_on_former_lines(config, config->myid, err);
}
