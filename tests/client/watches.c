#include "scenario.h"

#include <stdio.h>

static void one_time_watches(pdk_client *client)
{
    struct diary *a = diary_watch(client), *b = diary_watch(client);
    GIVES(PDK_NO_NODE, pdk_exists(client, "/n", a->watcher, SOON, NULL));
    GIVES(PDK_NO_NODE, pdk_get(client, "/n", b->watcher, SOON, NULL));
    make(client, "/n", 0);
    HEARS(a, "created /n");
    change(client, "/n");
    CHECK(diary_is_quiet(a, client) && diary_is_quiet(b, client));

    OK(pdk_get(client, "/n", a->watcher, SOON, NULL));
    OK(pdk_exists(client, "/n", a->watcher, SOON, NULL));
    OK(pdk_children(client, "/n", b->watcher, SOON, NULL));
    change(client, "/n");
    HEARS(a, "changed /n");
    make(client, "/n/c", 0);
    HEARS(b, "children /n");

    OK(pdk_get(client, "/n/c", a->watcher, SOON, NULL));
    OK(pdk_children(client, "/n/c", a->watcher, SOON, NULL));
    OK(pdk_children(client, "/n/c", b->watcher, SOON, NULL));
    OK(pdk_delete(client, "/n/c", PDK_ANY_VERSION, 0, SOON));
    HEARS(a, "deleted /n/c");
    HEARS(b, "deleted /n/c");
    CHECK(diary_is_quiet(a, client));
    diary_free(a);
    diary_free(b);
}

static void lasting_watches(pdk_client *client)
{
    struct diary *node = diary_watch(client), *tree = diary_watch(client), *once = diary_watch(client);
    add_watch(client, "/n", PDK_WATCH_PERSISTENT, node->watcher);
    add_watch(client, "/", PDK_WATCH_RECURSIVE, tree->watcher);
    make(client, "/n", 0);
    make(client, "/n/c", 0);
    HEARS(node, "created /n");
    HEARS(node, "children /n");
    HEARS(tree, "created /n");
    HEARS(tree, "created /n/c");
    diary_free(tree);

    /* On ZooKeeper 3.8 this would put an end to the persistent watch, were the server told of it. */
    OK(pdk_get(client, "/n", once->watcher, SOON, NULL));
    change(client, "/n");
    change(client, "/n");
    HEARS(once, "changed /n");
    HEARS(node, "changed /n");
    HEARS(node, "changed /n");

    OK(pdk_get(client, "/n", once->watcher, SOON, NULL));
    diary_free(node);
    change(client, "/n");
    HEARS(once, "changed /n");
    diary_free(once);
}

static void removing_watches(pdk_client *client)
{
    struct diary *data = diary_watch(client), *children = diary_watch(client);
    OK(pdk_get(client, "/", data->watcher, SOON, NULL));
    OK(pdk_children(client, "/", children->watcher, SOON, NULL));
    pdk_op removal = pdk_op_of(PDK_OP_REMOVE_WATCHES, "/");
    removal.watch = PDK_WATCH_DATA;
    OK(run_op(client, removal));
    HEARS(data, "removed /");
    GIVES(PDK_NO_WATCHER, run_op(client, removal));
    change(client, "/");
    make(client, "/c", 0);
    HEARS(children, "children /");
    diary_free(children);

    add_watch(client, "/c", PDK_WATCH_RECURSIVE, data->watcher);
    diary_free(data);
    change(client, "/c");
    ask("len(proxy.events) == 1");

    data = diary_watch(client);
    OK(pdk_get(client, "/", data->watcher, SOON, NULL));
    ask("proxy.refuse()");
    removal.flags = PDK_LOCAL;
    OK(run_op(client, removal));
    HEARS(data, "removed /");
    diary_free(data);
}

static void watches_are_restored(pdk_client *client)
{
    pdk_client *other = connect_with(direct_options());
    struct diary *events = diary_listen(client, "connected");
    const char *const present[] = {"/changed", "/later", "/parent", "/tree"};
    for (size_t i = 0; i < 4; i++) {
        make(client, present[i], 0);
    }
    OK(pdk_get(client, "/changed", events->watcher, SOON, NULL));
    OK(pdk_exists(client, "/later", events->watcher, SOON, NULL));
    GIVES(PDK_NO_NODE, pdk_exists(client, "/created", events->watcher, SOON, NULL));
    OK(pdk_children(client, "/parent", events->watcher, SOON, NULL));
    add_watch(client, "/tree", PDK_WATCH_RECURSIVE, events->watcher);
    add_watch(client, "/node", PDK_WATCH_PERSISTENT, events->watcher);
    ask("proxy.refuse()");
    HEARS(events, "suspended");
    change(other, "/changed");
    make(other, "/created", 0);
    make(other, "/parent/c", 0);
    ask("proxy.resume()");
    HEARS(events, "reconnected");
    HEARS(events, "changed /changed");
    HEARS(events, "created /created");
    HEARS(events, "children /parent");
    CHECK(diary_is_quiet(events, client));
    change(other, "/later");
    make(other, "/tree/c", 0);
    make(other, "/node", 0);
    HEARS(events, "changed /later");
    HEARS(events, "created /tree/c");
    HEARS(events, "created /node");
    diary_free(events);
    pdk_close(other);
}

/* Together their paths are more than a server takes in one request. */
static void many_watches_are_restored(pdk_client *client)
{
    enum { COUNT = 600, NAME_BYTES = 2000 };
    struct diary *events = diary_listen(client, "connected");
    char path[NAME_BYTES + 2];
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(path, sizeof path, "/%0*d", NAME_BYTES, i);
        pdk_op op = pdk_op_of(PDK_OP_EXISTS, path);
        op.watcher = events->watcher;
        OK(pdk_submit(client, &op, SOON, NULL, NULL));
    }
    CHECK(diary_is_quiet(events, client));
    ask("proxy.cut()");
    HEARS(events, "suspended");
    HEARS(events, "reconnected");
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(path, sizeof path, "/%0*d", NAME_BYTES, i);
        pdk_op op = pdk_op_of(PDK_OP_CREATE, path);
        op.flags = PDK_EPHEMERAL;
        OK(pdk_submit(client, &op, SOON, NULL, NULL));
    }
    for (int i = 0; i < COUNT; i++) {
        CHECK(strncmp(diary_next(events), "created /000", 12) == 0);
    }
    diary_free(events);
    OK(pdk_delete(client, "/", PDK_ANY_VERSION, PDK_RECURSIVE, SOON));
}

const struct scenario watch_scenarios[] = {
    {"one_time_watches", one_time_watches},
    {"lasting_watches", lasting_watches},
    {"removing_watches", removing_watches},
    {"watches_are_restored", watches_are_restored},
    {"many_watches_are_restored", many_watches_are_restored},
    {0},
};
