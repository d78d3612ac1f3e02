#include "scenario.h"

#include <stdio.h>
#include <stdlib.h>

static bool has_name(const pdk_result *result, const char *name)
{
    for (size_t i = 0; i < result->name_count; i++) {
        if (strcmp(result->names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static pdk_op create_op(const char *path, unsigned flags)
{
    pdk_op op = pdk_op_of(PDK_OP_CREATE, path);
    op.flags = flags;
    return op;
}

static void data_and_versions(pdk_client *client)
{
    pdk_result *made;
    OK(pdk_create(client, "/锦鲤", "a\0b", 3, 0, SOON, &made));
    CHECK(strcmp(made->path, "/锦鲤") == 0 && made->stat.data_length == 3);
    CHECK(made->stat.czxid > 0 && made->stat.czxid <= pdk_last_zxid(client));
    CHECK(made->session_id == pdk_session_id(client));
    const pdk_result *got = result_of(client, pdk_op_of(PDK_OP_GET, "/锦鲤"));
    CHECK(got->data_len == 3 && memcmp(got->data, "a\0b", 4) == 0 && got->stat.czxid == made->stat.czxid);
    pdk_result_free(made);
    GIVES(PDK_NODE_EXISTS, pdk_create(client, "/锦鲤", NULL, 0, 0, SOON, &made));
    CHECK(made == NULL);
    SAYS("create /锦鲤: the node already exists");

    pdk_stat stat;
    OK(pdk_set(client, "/锦鲤", NULL, 0, 0, SOON, &stat));
    CHECK(stat.version == 1 && stat.mzxid > stat.czxid);
    CHECK(result_of(client, pdk_op_of(PDK_OP_GET, "/锦鲤"))->data == NULL);
    OK(pdk_set(client, "/锦鲤", "", 0, 1, SOON, NULL));
    CHECK(result_of(client, pdk_op_of(PDK_OP_GET, "/锦鲤"))->data != NULL);

    pdk_op check = pdk_op_of(PDK_OP_CHECK, "/锦鲤");
    check.version = 2;
    OK(run_op(client, check));
    check.version = 1;
    GIVES(PDK_BAD_VERSION, run_op(client, check));
    CHECK(strcmp(pdk_error(), "check /锦鲤: the version does not match") == 0);
    GIVES(PDK_BAD_VERSION, pdk_delete(client, "/锦鲤", 1, 0, SOON));
    OK(pdk_delete(client, "/锦鲤", 2, 0, SOON));
    GIVES(PDK_NO_NODE, pdk_exists(client, "/锦鲤", NULL, SOON, &stat));
}

static void create_modes(pdk_client *client)
{
    CHECK(strcmp(result_of(client, create_op("/", PDK_SEQUENTIAL))->path, "/0000000000") == 0);
    const pdk_result *made = result_of(client, create_op("/e-", PDK_EPHEMERAL | PDK_SEQUENTIAL));
    CHECK(strcmp(made->path, "/e-0000000001") == 0 && made->stat.ephemeral_owner == pdk_session_id(client));
    pdk_op ttl = create_op("/t-", PDK_SEQUENTIAL);
    ttl.ttl_ms = 600000;
    CHECK(strcmp(result_of(client, ttl)->path, "/t-0000000002") == 0);
    make(client, "/box", PDK_CONTAINER);
    make(client, "/box/e", PDK_EPHEMERAL);
    ask("sent(Op.createTTL) == 1 and sent(Op.createContainer) == 1");
    GIVES(PDK_NO_CHILDREN_FOR_EPHEMERALS, run_op(client, create_op("/box/e/a/b", PDK_PARENTS)));

    const pdk_result *listed = result_of(client, pdk_op_of(PDK_OP_CHILDREN, "/"));
    CHECK(listed->name_count == 4 && listed->stat.child_count == 4 && has_name(listed, "box"));
    CHECK(result_of(client, pdk_op_of(PDK_OP_COUNT_DESCENDANTS, "/"))->number == 5);
    listed = result_of(client, pdk_op_of(PDK_OP_EPHEMERALS, "/"));
    CHECK(listed->name_count == 2 && has_name(listed, "/box/e") && has_name(listed, "/e-0000000001"));
    CHECK(result_of(client, pdk_op_of(PDK_OP_EPHEMERALS, "/box/"))->name_count == 1);
}

static void parents_and_recursion(pdk_client *client)
{
    GIVES(PDK_NO_NODE, run_op(client, create_op("/a/b/c", 0)));
    SAYS("create /a/b/c: parent /a/b does not exist");
    CHECK(strcmp(result_of(client, create_op("/a/b/c/", PDK_PARENTS | PDK_SEQUENTIAL))->path,
                 "/a/b/c/0000000000") == 0);
    ask("sent(Op.createContainer) == 0");
    make(client, "/a/x/y", PDK_CONTAINER_PARENTS);
    ask("sent(Op.createContainer) == 1");

    for (int i = 0; i < 600; i++) { /* More than one round of steps, and some branches. */
        char path[64];
        (void)snprintf(path, sizeof path, i % 100 ? "/a/wide/%d" : "/a/wide/%d/deep/er", i);
        pdk_op op = create_op(path, PDK_PARENTS);
        OK(pdk_submit(client, &op, SOON, NULL, NULL));
    }
    while (result_of(client, pdk_op_of(PDK_OP_COUNT_DESCENDANTS, "/a"))->number < 5 + 1 + 600 + 12) {
    }
    GIVES(PDK_NOT_EMPTY, pdk_delete(client, "/a", PDK_ANY_VERSION, 0, SOON));
    GIVES(PDK_BAD_VERSION, pdk_delete(client, "/a", 7, PDK_RECURSIVE, SOON));
    CHECK(result_of(client, pdk_op_of(PDK_OP_COUNT_DESCENDANTS, "/a"))->number == 618);
    OK(pdk_delete(client, "/a", 0, PDK_RECURSIVE, SOON));
    GIVES(PDK_NO_NODE, pdk_delete(client, "/a", PDK_ANY_VERSION, PDK_RECURSIVE, SOON));

    pdk_op guarded = create_op("/p/kept", PDK_PARENTS);
    guarded.acl = &(pdk_acl){PDK_PERM_READ | PDK_PERM_CREATE, "world", "anyone"};
    guarded.acl_count = 1;
    OK(run_op(client, guarded));
    make(client, "/p/kept/child", 0);
    GIVES(PDK_NO_AUTH, pdk_delete(client, "/p", PDK_ANY_VERSION, PDK_RECURSIVE, SOON));
    SAYS("delete /p: delete the subtree /p");
    SAYS(": the ACL does not allow it");
}

static void pages_and_subtrees(pdk_client *client)
{
    static const char *const paths[] = {"/a/b2", "/a/c/d", "/a/b1", "/a/é", "/a/a", "/a/b"};
    make(client, "/a", PDK_CONTAINER);
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        make(client, paths[i], PDK_PARENTS);
    }
    OK(pdk_delete(client, "/a/a", PDK_ANY_VERSION, 0, SOON));
    char listed[64] = "", after[8] = "";
    size_t pages = 0;
    bool has_pages = false;
    for (bool more = true; more; pages++) {
        pdk_result *page;
        OK(pdk_children_page(client, "/a", after, 2, SOON, &page));
        for (size_t i = 0; i < page->name_count; i++) {
            (void)snprintf(listed + strlen(listed), sizeof listed - strlen(listed), "%s ", page->names[i]);
            (void)snprintf(after, sizeof after, "%s", page->names[i]);
        }
        CHECK(page->next_sequence == 6 && page->stat.child_count == 5);
        has_pages = page->node_kind == PDK_NODE_CONTAINER;
        more = page->has_more;
        pdk_result_free(page);
    }
    ask(has_pages ? "server.program != 'apache'" : "server.program == 'apache'");
    CHECK(strcmp(listed, "b b1 b2 c é ") == 0 && pages == (has_pages ? 3 : 1));

    struct diary *diary = diary_watch(client);
    pdk_op page = pdk_op_of(PDK_OP_CHILDREN_PAGE, "/a");
    page.after = "b";
    page.prefix = "b";
    page.watcher = diary->watcher;
    const pdk_result *result = result_of(client, page);
    CHECK(result->name_count == 2 && strcmp(result->names[0], "b1") == 0 && !result->has_more);
    OK(pdk_delete_subtree(client, "/a/b", 0, SOON));
    HEARS(diary, "children /a");
    diary_free(diary);

    GIVES(PDK_BAD_VERSION, pdk_delete_subtree(client, "/a", 1, SOON));
    GIVES(has_pages ? PDK_OK : PDK_UNIMPLEMENTED, pdk_delete_subtree(client, "/a", 0, SOON));
    GIVES(has_pages ? PDK_NO_NODE : PDK_OK, pdk_exists(client, "/a/c/d", NULL, SOON, NULL));
}

static void multis(pdk_client *client)
{
    pdk_op ops[] = {
        create_op("/m", 0),          create_op("/m/s-", PDK_SEQUENTIAL), create_op("/box", PDK_CONTAINER),
        pdk_op_of(PDK_OP_SET, "/m"), pdk_op_of(PDK_OP_CHECK, "/m"),      pdk_op_of(PDK_OP_DELETE, "/box")};
    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    CHECK(result_of(client, multi)->part_count == 0);
    multi.ops = ops;
    multi.op_count = 6;
    ops[3].data = "v";
    ops[3].data_len = 1;
    pdk_result *failed;
    ops[4].version = 5;
    GIVES(PDK_BAD_VERSION, pdk_call(client, &multi, SOON, &failed));
    SAYS("multi: part 4: check /m: the version does not match");
    for (size_t i = 0; i < 6; i++) {
        CHECK(failed->parts[i]->status == (i == 4 ? PDK_BAD_VERSION : PDK_ROLLED_BACK));
    }
    pdk_result_free(failed);
    ops[4].version = 1;
    const pdk_result *done = result_of(client, multi);
    CHECK(done->part_count == 6 && strcmp(done->parts[1]->path, "/m/s-0000000000") == 0);
    CHECK(done->parts[3]->stat.version == 1);

    multi.kind = PDK_OP_MULTI_READ;
    multi.ops = (pdk_op[]){pdk_op_of(PDK_OP_GET, "/m"), pdk_op_of(PDK_OP_GET, "/box"),
                           pdk_op_of(PDK_OP_CHILDREN, "/m")};
    multi.op_count = 3;
    done = result_of(client, multi);
    CHECK(strcmp(done->parts[0]->data, "v") == 0 && done->parts[1]->status == PDK_NO_NODE);
    CHECK(has_name(done->parts[2], "s-0000000000"));
}

static bool is_known_as(pdk_client *client, const char *scheme, const char *id)
{
    const pdk_result *who = result_of(client, pdk_op_of(PDK_OP_WHO_AM_I, NULL));
    for (size_t i = 0; i < who->acl_count; i++) {
        if (strcmp(who->acl[i].scheme, scheme) == 0 && strcmp(who->acl[i].id, id) == 0) {
            return true;
        }
    }
    return false;
}

static void auth_and_acls(pdk_client *client)
{
    pdk_options options = proxied_options();
    options.digest = "ann:secret";
    options.acl = &(pdk_acl){PDK_PERM_ALL, "auth", NULL};
    options.acl_count = 1;
    pdk_client *ann = connect_with(options);
    make(ann, "/mine/x", PDK_PARENTS);
    const pdk_result *got = result_of(ann, pdk_op_of(PDK_OP_GET_ACL, "/mine"));
    CHECK(got->acl_count == 1 && got->acl[0].perms == PDK_PERM_ALL &&
          strncmp(got->acl[0].id, "ann:", 4) == 0);
    GIVES(PDK_NO_AUTH, pdk_get(client, "/mine", NULL, SOON, NULL));

    struct diary *states = diary_listen(client, "connected");
    pdk_op auth = pdk_op_of(PDK_OP_AUTH, NULL);
    auth.scheme = "digest";
    auth.data = options.digest;
    auth.data_len = strlen(options.digest);
    OK(run_op(client, auth));
    auth.scheme = "nonsense";
    GIVES(PDK_AUTH_FAILED, run_op(client, auth));
    HEARS(states, "auth failed");
    HEARS(states, "suspended");
    HEARS(states, "reconnected");
    diary_free(states);
    CHECK(is_known_as(client, "digest", "ann"));
    ask("proxy.cut()");
    CHECK(is_known_as(ann, "digest", "ann") && is_known_as(client, "digest", "ann"));

    pdk_op open_up = pdk_op_of(PDK_OP_SET_ACL, "/mine");
    open_up.acl = &(pdk_acl){PDK_PERM_READ, "world", "anyone"};
    open_up.acl_count = 1;
    CHECK(result_of(client, open_up)->stat.aversion == 1);
    GIVES(PDK_NO_AUTH, pdk_set(ann, "/mine", "", 0, PDK_ANY_VERSION, SOON, NULL));
    pdk_close(ann);
}

static int32_t perms_of(pdk_client *client, const char *path)
{
    const pdk_result *got = result_of(client, pdk_op_of(PDK_OP_GET_ACL, path));
    CHECK(got->acl_count == 1);
    return got->acl[0].perms;
}

static void submitted_creates_inherit_in_order(pdk_client *client)
{
    const pdk_acl no_admin = {PDK_PERM_ALL & ~PDK_PERM_ADMIN, "world", "anyone"};
    pdk_op parts[] = {create_op("/m", 0),
                      create_op("/m/early", 0),
                      pdk_op_of(PDK_OP_DELETE, "/m/early"),
                      pdk_op_of(PDK_OP_DELETE, "/m"),
                      create_op("/m", 0),
                      create_op("/m/late", 0),
                      create_op("/open", 0)};
    parts[4].acl = &no_admin;
    parts[4].acl_count = 1;
    pdk_op ops[] = {
        create_op("/a", 0),           create_op("/a/before", 0),         pdk_op_of(PDK_OP_SET_ACL, "/a"),
        create_op("/a/after", 0),     pdk_op_of(PDK_OP_SET, "/a/after"), create_op("/a/after/below", 0),
        pdk_op_of(PDK_OP_MULTI, NULL)};
    ops[2].acl = &no_admin;
    ops[2].acl_count = 1;
    ops[6].ops = parts;
    ops[6].op_count = sizeof parts / sizeof *parts;
    ask("proxy.cut_reply(Op.getACL)");
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        OK(pdk_submit(client, &ops[i], SOON, NULL, NULL));
    }
    CHECK(result_of(client, pdk_op_of(PDK_OP_EXISTS, "/a/after"))->stat.version == 1);
    CHECK(perms_of(client, "/a/before") == PDK_PERM_ALL && perms_of(client, "/open") == PDK_PERM_ALL);
    CHECK(perms_of(client, "/a/after/below") == no_admin.perms &&
          perms_of(client, "/m/late") == no_admin.perms);

    /* A run of creates shares one read, and a close waits for it. */
    ask("proxy.refuse() or proxy.requests.clear()");
    pdk_client *other = NULL;
    pdk_options options = proxied_options();
    OK(pdk_open(&options, &other));
    pdk_op item = create_op("/a/item-", PDK_SEQUENTIAL);
    for (int i = 0; i < 100; i++) {
        OK(pdk_submit(other, &item, SOON, NULL, NULL));
    }
    ask("proxy.resume()");
    OK(pdk_wait_connected(other, SOON));
    pdk_close(other);
    ask("wait_until(lambda: sent(Op.create2) == 100) and sent(Op.getACL) == 1");
}

static void namespaces(pdk_client *client)
{
    pdk_client *outer, *inner;
    OK(pdk_namespace(client, "/app", &outer));
    OK(pdk_namespace(outer, "/v1", &inner));
    pdk_close(outer);
    CHECK(pdk_session_id(inner) == pdk_session_id(client));
    struct diary *events = diary_watch(inner);
    add_watch(inner, "/", PDK_WATCH_RECURSIVE, events->watcher);
    CHECK(strcmp(result_of(inner, create_op("/e", PDK_EPHEMERAL))->path, "/e") == 0);
    HEARS(events, "created /");
    HEARS(events, "created /e");
    diary_free(events);
    OK(pdk_exists(client, "/app/v1/e", NULL, SOON, NULL));
    GIVES(PDK_NO_NODE, run_op(inner, create_op("/a/b", 0)));
    SAYS("create /a/b: parent /a does not exist");

    make(client, "/app/v10", PDK_EPHEMERAL); /* It shares the namespace's letters, but lies outside. */
    const pdk_result *own = result_of(inner, pdk_op_of(PDK_OP_EPHEMERALS, "/"));
    CHECK(own->name_count == 1 && has_name(own, "/e"));

    OK(pdk_delete(client, "/", PDK_ANY_VERSION, PDK_RECURSIVE, SOON));
    GIVES(PDK_NO_NODE, run_op(client, create_op("/a", 0)));
    SAYS("chroot or namespace /test-");
    OK(run_op(inner, pdk_op_of(PDK_OP_GET_CONFIG, NULL)));
}

static void size_limits(pdk_client *client)
{
    enum { LIMIT = 1048575 };
    char *data = calloc(1, LIMIT + 1);
    make(client, "/big", 0);
    GIVES(PDK_TOO_LARGE, pdk_set(client, "/big", data, LIMIT + 1, PDK_ANY_VERSION, SOON, NULL));
    SAYS("set /big: the data is too large");
    size_t len = LIMIT;
    pdk_status status;
    while ((status = pdk_set(client, "/big", data, len, PDK_ANY_VERSION, SOON, NULL)) == PDK_TOO_LARGE) {
        len--;
    }
    OK(status);
    ask("[8 + len(body) for op, body in proxy.requests if op == Op.setData] == [1048575]");
    CHECK(result_of(client, pdk_op_of(PDK_OP_GET, "/big"))->data_len == len);
    free(data);

    pdk_options options = proxied_options();
    options.reply_bytes_max = 1000;
    pdk_client *modest = connect_with(options);
    GIVES(PDK_TOO_LARGE, pdk_get(modest, "/big", NULL, SOON, NULL));
    SAYS("get /big: the reply is too large");
    OK(pdk_exists(modest, "/big", NULL, SOON, NULL));
    CHECK(pdk_session_state(modest) == PDK_STATE_CONNECTED);
    pdk_close(modest);
}

static void reconfig(pdk_client *client)
{
    CHECK(strstr(result_of(client, pdk_op_of(PDK_OP_GET_CONFIG, NULL))->data, "server.3=") != NULL);
    pdk_op op = pdk_op_of(PDK_OP_RECONFIG, NULL);
    op.leaving = getenv("LEAVING");
    op.config_version = 12345;
    GIVES(PDK_BAD_VERSION, run_op(client, op));
    op.config_version = PDK_ANY_VERSION;
    const pdk_result *done = result_of(client, op);
    char line[32];
    (void)snprintf(line, sizeof line, "server.%s=", op.leaving);
    CHECK(strstr(done->data, "server.") != NULL && strstr(done->data, line) == NULL);
}

static void tls(pdk_client *client)
{
    pdk_options pem = pdk_options_of(getenv("TLS_SERVER"));
    pdk_options store = pem;
    pem.tls_ca = getenv("TLS_CA");
    pem.tls_cert = getenv("TLS_CERT");
    pem.tls_key = getenv("TLS_KEY");
    store.tls_ca = pem.tls_ca;
    store.tls_cert = getenv("TLS_PKCS12");
    store.tls_password = "wrong";
    GIVES(PDK_INVALID, pdk_open(&store, &client));
    SAYS(store.tls_cert);
    store.tls_password = getenv("TLS_PASSWORD");
    const pdk_options good[] = {pem, store};
    for (size_t i = 0; i < 2; i++) {
        client = connect_with(good[i]);
        CHECK(is_known_as(client, "x509", "CN=client"));
        pdk_close(client);
    }

    pem.tls_ca = getenv("TLS_OTHER_CA");
    OK(pdk_open(&pem, &client));
    do {
        GIVES(PDK_UNREACHABLE, pdk_wait_connected(client, pdk_after_ms(20)));
    } while (strstr(pdk_error(), "certificate") == NULL);
    pdk_close(client);
}

static void locks_take_structs_from_a_newer_header(pdk_client *client)
{
    struct {
        pdk_lock_options options;
        int64_t added;
    } newer = {pdk_lock_options_of(PDK_LOCK_MUTEX, "/lock"), 1};
    newer.options.size = sizeof newer;
    pdk_lock *lock;
    GIVES(PDK_INVALID, pdk_lock_open(client, &newer.options, &lock));
    SAYS("needs a newer libpaddock");
    newer.added = 0;
    OK(pdk_lock_open(client, &newer.options, &lock));

    struct {
        pdk_op op;
        int64_t added;
    } parts[] = {{pdk_op_of(PDK_OP_CREATE, "/a"), 0}, {pdk_op_of(PDK_OP_CREATE, "/b"), 1}};
    parts[0].op.size = parts[1].op.size = sizeof parts[0];
    pdk_grant *grant;
    OK(pdk_lock_acquire(lock, 0, SOON, &grant));
    GIVES(PDK_INVALID, pdk_grant_multi(grant, &parts[0].op, 2, SOON, NULL));
    parts[1].added = 0;
    OK(pdk_grant_multi(grant, &parts[0].op, 2, SOON, NULL));
    OK(pdk_exists(client, "/b", NULL, SOON, NULL));
    pdk_lock_close(lock);
}

const struct scenario operation_scenarios[] = {
    {"data_and_versions", data_and_versions},
    {"create_modes", create_modes},
    {"parents_and_recursion", parents_and_recursion},
    {"pages_and_subtrees", pages_and_subtrees},
    {"multis", multis},
    {"auth_and_acls", auth_and_acls},
    {"submitted_creates_inherit_in_order", submitted_creates_inherit_in_order},
    {"namespaces", namespaces},
    {"size_limits", size_limits},
    {"locks_take_structs_from_a_newer_header", locks_take_structs_from_a_newer_header},
    {"reconfig", reconfig},
    {"tls", tls},
    {0},
};
