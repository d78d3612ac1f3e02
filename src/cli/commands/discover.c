#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/session.h"

#include <paddock/registry.h>
#include <stdlib.h>

struct search {
    const char *path;
    bool watch, pick, json;
    pdk_discovery *discovery;
    sem_t changed;
};

static void on_change(void *arg, const pdk_instances *instances)
{
    (void)instances;
    (void)sem_post(&((struct search *)arg)->changed);
}

/* Where to reach it: the address in Curator's JSON, or else the data, or else the node's name. */
static void put_endpoint(struct buf *out, const pdk_instance *instance)
{
    struct buf endpoint = {0};
    int port = instance->port ? instance->port : instance->ssl_port;
    if (instance->address && port) {
        bool ipv6 = strchr(instance->address, ':') && instance->address[0] != '[';
        buf_printf(&endpoint, "%s%s%s:%d", ipv6 ? "[" : "", instance->address, ipv6 ? "]" : "", port);
    } else if (instance->address || instance->data_len == 0) {
        buf_printf(&endpoint, "%s", instance->address ? instance->address : instance->id);
    } else {
        buf_put(&endpoint, instance->data, instance->data_len);
    }
    output_put_column(out, buf_slice(&endpoint));
    buf_put_u8(out, '\n');
    buf_free(&endpoint);
}

static json_t *json_of_instance(const pdk_instance *instance)
{
    json_t *object =
        json_pack("{s:o, s:s?, s:o, s:o, s:I}", "id", output_json_text(instance->id), "address",
                  instance->address, "port", instance->port ? json_integer(instance->port) : json_null(),
                  "sslPort", instance->ssl_port ? json_integer(instance->ssl_port) : json_null(), "load",
                  (json_int_t)instance->load);
    output_json_set_data(object, slice_of(instance->data, instance->data_len));
    return object;
}

static pdk_status describe_one(const struct search *search, struct buf *out)
{
    pdk_instance *instance;
    pdk_status status = pdk_discovery_pick(search->discovery, PDK_PICK_LEAST_LOAD, &instance);
    if (status == PDK_NO_NODE && search->watch) {
        buf_printf(out, "%s\n", search->json ? "null" : "");
        return PDK_OK;
    }
    if (status != PDK_OK) {
        return status;
    }
    if (search->json) {
        output_put_json(out, json_of_instance(instance));
    } else {
        put_endpoint(out, instance);
    }
    free(instance);
    return PDK_OK;
}

static pdk_status describe_all(const struct search *search, struct buf *out)
{
    pdk_instances *instances;
    pdk_status status = pdk_discovery_list(search->discovery, &instances);
    if (status != PDK_OK) {
        return status;
    }
    if (search->json) {
        json_t *array = json_array();
        for (size_t i = 0; i < instances->count; i++) {
            json_array_append_new(array, json_of_instance(instances->items[i]));
        }
        output_put_json(out, array);
    } else {
        for (size_t i = 0; i < instances->count; i++) {
            buf_printf(out, "%s\t", instances->items[i]->id);
            put_endpoint(out, instances->items[i]);
        }
        buf_printf(out, "%s", search->watch ? "\n" : "");
    }
    free(instances);
    return PDK_OK;
}

/* Prints how things stand, unless that is what was `shown` last. */
static bool show(const struct search *search, struct buf *shown)
{
    struct buf text = {0};
    bool ok = session_check(search->pick ? describe_one(search, &text) : describe_all(search, &text));
    if (ok && !slice_equal(buf_slice(&text), buf_slice(shown))) {
        output_write(stdout, buf_slice(&text));
    }
    buf_free(shown);
    *shown = text;
    return ok && output_flush();
}

static bool report(struct search *search)
{
    struct buf shown = {0};
    size_t unreadable = 0;
    bool ok;
    do {
        while (search->watch && sem_wait(&search->changed) != 0) {
        }
        size_t before = unreadable;
        unreadable = pdk_discovery_unreadable(search->discovery);
        if (unreadable > 0 && unreadable != before) {
            output_complain("no permission to read %zu of the nodes of %s; such instances are left out",
                            unreadable, search->path);
        }
        ok = show(search, &shown);
    } while (ok && search->watch);
    buf_free(&shown);
    return ok;
}

static int run(int argc, char **argv)
{
    struct search search = {0};
    const struct arguments_option options[] = {{"watch", .is_set = &search.watch},
                                               {"pick", .is_set = &search.pick},
                                               {"json", .is_set = &search.json},
                                               {0}};
    struct arguments arguments = {.options = options, .operand_count = 1};
    arguments_parse_or_exit(&arguments, argc, argv);
    struct session session = {.reports_contact = search.watch};
    if (!session_open(&session, &arguments.connect)) {
        return EXIT_FAILURE;
    }
    search.path = arguments.operands[0];
    (void)sem_init(&search.changed, 0, 0);
    pdk_status status = pdk_discovery_open(session.client, search.path, on_change, &search,
                                           session_deadline(&session), &search.discovery);
    bool ok = session_check(status) && report(&search);
    pdk_discovery_close(search.discovery);
    session_close(&session);
    (void)sem_destroy(&search.changed);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_discover = {
    .name = "discover",
    .summary = "list, follow or pick the instances of a service",
    .help =
        "usage: paddock discover [--watch] [--pick] [--json] [OPTION...] PATH\n"
        "\n"
        "Prints a line for each instance below PATH: its id, a tab, and its endpoint. That is the address\n"
        "and port in Curator's JSON, or else the node's data, or else its id. Instances that are disabled,\n"
        "or whose Spring Cloud status is not UP, are left out.\n"
        "\n"
        "  --pick                    print one endpoint, of the least loaded; exit 1 if there is none\n"
        "  --watch                   print again after each change; an empty line ends each list\n"
        "  --json                    print each list or pick as one line of JSON\n"
        "\n" CONNECT_HELP "\n"
        "Example: curl \"http://$(paddock discover --pick /services/web)/\"\n",
    .run = run,
};
