#include "cli/control/survey.h"

#include "cmdline/output.h"

#include <inttypes.h>
#include <stdlib.h>

/* NULL if none leads. */
static const struct probe *find_leader(const struct probe *probes, size_t count)
{
    const struct probe *leader = NULL;
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        leader = probe_leads(probe) && (!leader || probe->zxid > leader->zxid) ? probe : leader;
    }
    return leader;
}

static bool all_have_quorum(const struct probe *probes, size_t count)
{
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        if (probe->outcome != PROBE_SERVING || strcmp(probe->mode, "read-only") == 0) {
            return false;
        }
    }
    return true;
}

static const char *role_of(const struct probe *probe)
{
    static const char *const failures[] = {[PROBE_UNREACHABLE] = "down",
                                           [PROBE_SILENT] = "silent",
                                           [PROBE_STRANGER] = "not-zookeeper",
                                           [PROBE_NOT_SERVING] = "no-quorum"};
    return probe->port == 0                  ? "unknown"
           : probe->outcome == PROBE_SERVING ? probe->mode
                                             : failures[probe->outcome];
}

/* The servers answer at different moments, so one may seem ahead of its leader. */
static uint64_t lag_behind(const struct probe *leader, const struct probe *probe)
{
    return leader->zxid - MIN(leader->zxid, probe->zxid);
}

static void print_row(const struct probe *probe, const struct probe *leader, int host_width)
{
    printf(probe->has_id ? "%-4" PRIu64 : "-   ", probe->id);
    printf(" %-*s  ", host_width, probe->host);
    printf(probe->port ? "%-6u" : "?     ", probe->port);
    printf(" %-14s ", role_of(probe));
    if (probe->outcome != PROBE_SERVING) {
        printf("%-14s %-8s -\n", "-", "-");
        return;
    }
    printf("0x%-12" PRIx64 " ", probe->zxid);
    printf(leader ? "%-8" PRIu64 : "-       ", leader ? lag_behind(leader, probe) : 0);
    printf(" %" PRIu64 "\n", probe->clients);
}

void survey_print_pending(const struct probe *probe)
{
    if (probe && probe->pending[0] != '\0') {
        printf("Pending change of members: %s\n", probe->pending);
    }
}

static void print_table(const struct probe *probes, size_t count, const struct probe *leader)
{
    int host_width = (int)strlen("HOST");
    for (size_t i = 0; i < count; i++) {
        host_width = MAX(host_width, (int)strlen(probes[i].host));
    }
    printf("%-4s %-*s  %-6s %-14s %-14s %-8s %s\n", "ID", host_width, "HOST", "PORT", "ROLE", "ZXID", "LAG",
           "CLIENTS");
    for (size_t i = 0; i < count; i++) {
        print_row(&probes[i], leader, host_width);
    }
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        if (probe->following[0] != '\0') {
            printf("%s:%u following Apache: %s\n", probe->host, probe->port, probe->following);
        }
        if (probe->drain[0] != '\0') {
            printf("%s:%u drain: %s\n", probe->host, probe->port, probe->drain);
        }
    }
    const struct probe *witness = leader;
    for (size_t i = 0; i < count && (witness == NULL || witness->pending[0] == '\0'); i++) {
        witness = &probes[i];
    }
    survey_print_pending(witness);
}

static json_t *number_if(bool known, uint64_t number)
{
    return known ? json_integer((json_int_t)number) : json_null();
}

static json_t *text_if_any(const char *text)
{
    return text && text[0] ? output_json_text(text) : json_null();
}

static json_t *describe_following(const struct probe *probe)
{
    static const char *const numbers[][2] = {
        {"leader", "leader"},           {"lag", "lag"},      {"lag_ms", "lagMs"}, {"digests", "digests"},
        {"differences", "differences"}, {"fenced", "fenced"}};
    if (probe->following[0] == '\0') {
        return json_null();
    }
    json_t *following = json_pack("{ss% sb}", "state", probe->following, strcspn(probe->following, ","),
                                  "armed", probe_following(probe, "armed", NULL));
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        uint64_t number = 0;
        bool known = probe_following(probe, numbers[i][0], &number);
        json_object_set_new(following, numbers[i][1], number_if(known, number));
    }
    return following;
}

static json_t *describe(const struct probe *probe, const struct probe *leader)
{
    bool serves = probe->outcome == PROBE_SERVING;
    const char *ours = strstr(probe->version, "-paddock-");
    json_t *server = json_object();
    json_object_set_new(server, "id", number_if(probe->has_id, probe->id));
    json_object_set_new(server, "host", output_json_text(probe->host));
    json_object_set_new(server, "port", number_if(probe->port != 0, probe->port));
    json_object_set_new(server, "role", json_string(role_of(probe)));
    json_object_set_new(server, "zxid", serves ? output_json_hex((int64_t)probe->zxid) : json_null());
    json_object_set_new(server, "lag", number_if(serves && leader, leader ? lag_behind(leader, probe) : 0));
    json_object_set_new(server, "clients", number_if(serves, probe->clients));
    json_object_set_new(server, "version", text_if_any(probe->version));
    json_object_set_new(server, "paddockVersion", text_if_any(ours ? ours + strlen("-paddock-") : NULL));
    json_object_set_new(server, "activeVersion",
                        number_if(probe->active_version != 0, probe->active_version));
    json_object_set_new(server, "newestVersion",
                        number_if(probe->newest_version != 0, probe->newest_version));
    json_object_set_new(server, "pendingMembers", text_if_any(probe->pending));
    json_object_set_new(server, "following", describe_following(probe));
    json_object_set_new(server, "drain", text_if_any(probe->drain));
    json_object_set_new(server, "error", text_if_any(serves ? NULL : probe->reason));
    return server;
}

static void print_json(const struct probe *probes, size_t count, const struct probe *leader, bool ok)
{
    json_t *servers = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(servers, describe(&probes[i], leader));
    }
    output_print_json(stdout, json_pack("{sb so}", "ok", ok, "servers", servers));
}

int survey_show(struct probe *probes, size_t count, bool needs_leader, bool as_json)
{
    probe_all(probes, count, PROBE_SRVR);
    const struct probe *leader = find_leader(probes, count);
    bool ok = all_have_quorum(probes, count) && (leader || !needs_leader);
    if (as_json) {
        probe_all(probes, count, PROBE_MNTR);
        print_json(probes, count, leader, ok);
    } else {
        print_table(probes, count, leader);
    }
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
