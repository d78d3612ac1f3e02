#include "monitor/commands.h"

#include "monitor/command_reply.h"
#include "monitor/json.h"
#include "monitor/metrics.h"
#include "monitor/origin.h"
#include "monitor/reports.h"

#include <errno.h>
#include <stdlib.h>

static json_t *report_nothing(const struct monitor *monitor)
{
    (void)monitor;
    return json_object();
}

static json_t *reset_stats(struct monitor *monitor, const struct http_request *request)
{
    (void)request;
    service_reset_traffic(monitor->service);
    return json_object();
}

static json_t *reset_connection_stats(struct monitor *monitor, const struct http_request *request)
{
    (void)request;
    service_reset_connection_traffic(monitor->service);
    return json_object();
}

static json_t *set_trace_mask(struct monitor *monitor, const struct http_request *request)
{
    const char *text = http_query(request, "traceMask");
    char *end = NULL;
    errno = 0;
    int64_t mask = text ? strtoll(text, &end, 10) : 0;
    if (end == text || *end != '\0' || errno != 0) {
        return to_json_error("setTraceMask requires long traceMask argument");
    }
    monitor->trace_mask = mask;
    return report_trace_mask(monitor);
}

/* Each has a `report` or a `change`. A listing is one more field of the report. */
static const struct command {
    const char *name, *aliases;
    json_t *(*report)(const struct monitor *monitor);
    enum listing_kind listing;
    const char *listing_field;
    json_t *(*change)(struct monitor *monitor, const struct http_request *request);
    bool always;  /* also while the server does not serve */
    bool guarded; /* as a change is: it reports on the clients, which is much work */
} commands[] = {
    {"configuration", "conf,config", .report = report_configuration},
    {"connection_stat_reset", "crst", .change = reset_connection_stats},
    {"connections", "cons", .report = report_connections, .guarded = true},
    {"dirs", .report = report_dirs},
    {"dump", NULL, report_expiries, LISTING_EPHEMERALS, "session_id_to_ephemeral_paths", .guarded = true},
    {"environment", "env,envi", .report = report_environment, .always = true},
    {"get_trace_mask", "gtmk", .report = report_trace_mask, .always = true},
    {"hash", .report = report_hash},
    {"initial_configuration", "icfg", .report = report_initial_configuration},
    {"is_read_only", "isro", .report = report_read_only},
    {"last_snapshot", "lsnp", .report = report_last_snapshot},
    {"leader", "lead", .report = report_leader},
    {"monitor", "mntr", .report = metrics_report, .always = true},
    {"observer_connection_stat_reset", "orst", .report = report_nothing},
    {"observers", "obsr", .report = report_observers},
    {"ruok", .report = report_nothing},
    {"server_stats", "srvr", .report = report_server_stats},
    {"set_trace_mask", "stmk", .change = set_trace_mask, .always = true},
    {"stat_reset", "srst", .change = reset_stats},
    {"stats", "stat", .report = report_stats, .guarded = true},
    {"system_properties", "sysp", .report = report_environment, .always = true},
    {"voting_view", .report = report_voting_view},
    {"watch_summary", "wchs", .report = report_watch_summary, .guarded = true},
    {"watches", "wchc", report_nothing, LISTING_WATCHES_BY_SESSION, "session_id_to_watched_paths",
     .guarded = true},
    {"watches_by_path", "wchp", report_nothing, LISTING_WATCHES_BY_PATH, "path_to_session_ids",
     .guarded = true},
    {"zabstate", .report = report_zabstate, .always = true},
};

static const struct command *find_command(const char *name)
{
    for (const struct command *command = commands; command < commands + ARRAY_COUNT(commands); command++) {
        if (strcmp(command->name, name) == 0 ||
            (command->aliases && config_list_has(command->aliases, slice_of_text(name)))) {
            return command;
        }
    }
    return NULL;
}

static void list_commands(const struct monitor *monitor, struct http_request *request)
{
    struct buf page = {0};
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        buf_printf(&page, "<a href=\"");
        for (const char *at = monitor->config->admin.command_url; *at; at++) {
            buf_printf(&page, strchr("\"&<>", *at) ? "&#%d;" : "%c", *at);
        }
        buf_printf(&page, "/%s\">%s</a>\n<br/>\n", commands[i].name, commands[i].name);
    }
    http_reply(request, MHD_HTTP_OK, "text/html; charset=utf-8", buf_slice(&page));
    buf_free(&page);
}

/* ZooKeeper's status is 200 for errors too. */
void commands_answer(struct monitor *monitor, struct http_request *request, const char *name)
{
    if (*name == '\0') {
        list_commands(monitor, request);
        return;
    }
    const struct command *command = find_command(name);
    bool guarded = command && (command->change || command->guarded);
    if (!(guarded ? origin_admit_site(request) : origin_admit_probe(request))) {
        return;
    }
    if (command == NULL) {
        char *why = must_format("Unknown command: %s", name);
        command_refuse(request, MHD_HTTP_OK, name, why);
        free(why);
    } else if (!command->always && status_mode(monitor) == NULL) {
        command_refuse(request, MHD_HTTP_OK, command->name, STATUS_NOT_SERVING);
    } else if (command->change) {
        command_reply(request, MHD_HTTP_OK, command->name, command->change(monitor, request));
    } else if (command->listing) {
        command_reply_listing(request, command->name, command->report(monitor), monitor, command->listing,
                              command->listing_field);
    } else {
        command_reply(request, MHD_HTTP_OK, command->name, command->report(monitor));
    }
}

void commands_refuse_restore(struct http_request *request)
{
    command_refuse(
        request, MHD_HTTP_NOT_IMPLEMENTED, "restore",
        "Replacing one running server's tree would leave the members with different data. Stop them "
        "all, and run `paddock restore` on each");
}
