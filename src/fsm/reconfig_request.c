#include "fsm/reconfig_request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct request {
    struct slice joining, leaving, members;
    int64_t version;
};

struct configuration configuration_of_members(const struct members *members)
{
    struct configuration configuration = {0};
    for (size_t i = 0; i < members->count; i++) {
        configuration_put(&configuration,
                          (struct configuration_member){members->all[i].id, !members->all[i].observer});
    }
    return configuration;
}

void members_of_configuration(const struct configuration *configuration, const struct members *first,
                              const struct members *second, struct members *members)
{
    members->count = 0;
    CONFIGURATION_EACH (member, configuration) {
        const struct member *line = members_find(first, member->id);
        line = line ? line : members_find(second, member->id);
        if (line && members->count < MEMBERS_MAX) {
            members->all[members->count] = *line;
            members->all[members->count++].observer = !member->votes;
        }
    }
}

static int64_t config_version(const struct state *state)
{
    struct wire_stat stat;
    bool stored =
        state_stored_config(state).data && state_stat(state, SLICE_LITERAL("/zookeeper/config"), &stat);
    return stored ? stat.mzxid : CONFIG_VERSION_FIRST;
}

static int remove_leaving(struct slice leaving, struct members *members, struct error *why)
{
    char *list = must_format("%.*s", SLICE_ARGS(leaving));
    char *rest = list;
    int rc = 0;
    for (char *word; rc == 0 && (word = strtok_r(rest, ", \t", &rest));) {
        char *end;
        errno = 0;
        long long id = strtoll(word, &end, 10);
        if (*end || errno || id < 0) {
            rc = error_invalid(why, "\"%s\" is not a server id", word);
        } else {
            members_remove(members, (uint64_t)id);
        }
    }
    free(list);
    return rc;
}

static int add_joining(struct slice joining, struct members *members, struct error *why)
{
    struct members added = {0};
    int rc = members_parse(joining, &added, why);
    for (size_t i = 0; rc == 0 && i < added.count; i++) {
        rc = added.all[i].client_port || added.all[i].secure_port
                 ? members_put(members, &added.all[i], why)
                 : error_invalid(why, "the line of server %" PRIu64 " has no client port", added.all[i].id);
    }
    return rc;
}

static int work_out_target(const struct request *request, size_t voters_min, struct pending_reconfig *change,
                           struct error *why)
{
    struct members *target = &change->target;
    if (request->members.data) {
        target->count = 0;
        if (members_parse(request->members, target, why)) {
            return why->code;
        }
    } else {
        *target = change->before;
        if (remove_leaving(request->leaving, target, why) || add_joining(request->joining, target, why)) {
            return why->code;
        }
    }
    struct configuration configuration = configuration_of_members(target);
    if (configuration_voters(&configuration) < voters_min) {
        return error_invalid(why, "it leaves %zu voters, and at least %zu must remain",
                             configuration_voters(&configuration), voters_min);
    }
    return members_check_addresses(target, why);
}

static enum wire_error refuse(struct error *why, enum wire_error code, const char *reason)
{
    (void)error_invalid(why, "%s", reason);
    return code;
}

bool reconfig_request_is_extended(const struct state *state, const struct client_command *command)
{
    struct reader in = reader_of(command->body);
    struct slice joining = reader_sized(&in);
    (void)reader_sized(&in);
    struct slice members = reader_sized(&in);
    return members_text_is_extended(members.data ? members : joining) ||
           (state_stored_config(state).data == NULL && members_text_is_extended(command->configured_members));
}

enum wire_error reconfig_request_check(const struct state *state, unsigned rules, enum version version,
                                       bool another_is_pending, const struct client_command *command,
                                       struct pending_reconfig *change, struct error *why)
{
    if (!(rules & STATE_RECONFIG)) {
        return refuse(why, WIRE_RECONFIG_DISABLED, "reconfigEnabled is not set on the leader");
    }
    enum wire_error permission = state_may_reconfig(state, rules, &command->caller);
    if (permission != WIRE_OK && permission != WIRE_NO_AUTH) {
        return refuse(why, permission, "the connection no longer owns its session");
    }
    struct reader in = reader_of(command->body);
    struct request request;
    request.joining = reader_sized(&in);
    request.leaving = reader_sized(&in);
    request.members = reader_sized(&in);
    request.version = reader_i64(&in);
    if (in.failed) {
        return refuse(why, WIRE_MARSHALLING_ERROR, "the request is cut short");
    }
    if (command->configured_members.len == 0) {
        return refuse(why, WIRE_UNIMPLEMENTED, "the server is standalone");
    }
    if (another_is_pending) {
        return refuse(why, WIRE_RECONFIG_IN_PROGRESS, "another is under way");
    }
    if (request.version != WIRE_ANY_VERSION && request.version != config_version(state)) {
        return refuse(why, WIRE_BAD_VERSION, "it names another version of the configuration");
    }
    if (version < VERSION_2 && reconfig_request_is_extended(state, command)) {
        return refuse(
            why, WIRE_BAD_ARGUMENTS,
            "several addresses or a secure port need version 2, which becomes active once every member "
            "is up and upgraded; ask again then");
    }
    struct slice stored = state_stored_config(state);
    change->before.count = 0;
    if (members_parse(stored.data ? stored : command->configured_members, &change->before, why) ||
        work_out_target(&request, command->voters_min, change, why)) {
        return WIRE_BAD_ARGUMENTS;
    }
    return permission == WIRE_OK ? WIRE_OK : refuse(why, permission, "it needs WRITE on /zookeeper/config");
}
