#include "console/views.h"
#include "monitor/json.h"
#include "state/inspect.h"
#include "wire/path.h"

enum {
    BRANCHES_MAX = 64,
    PAGE_NAMES = 100,
    SORTED_NAMES_A_TURN = 8192,
};

static bool has_seen(const json_t *arguments, int64_t zxid)
{
    json_t *text = to_json_hex(zxid);
    bool seen = json_equal(text, json_object_get(arguments, "seen"));
    json_decref(text);
    return seen;
}

static json_t *describe_child(const struct viewer *viewer, struct slice path)
{
    struct wire_stat stat;
    return view_child(path, viewer_stat(viewer, path, &stat) == WIRE_OK ? &stat : NULL);
}

static json_t *page_branch(const struct viewer *viewer, const json_t *branch)
{
    struct slice parent = from_json_text(branch, "path");
    struct wire_stat stat;
    enum wire_error error = viewer_stat(viewer, parent, &stat);
    if (error != WIRE_OK) {
        return view_refusal(error);
    }
    struct slice names[PAGE_NAMES];
    struct state_page_request request = {from_json_text(branch, "prefix"), from_json_text(branch, "anchor"),
                                         json_is_true(json_object_get(branch, "backwards")), PAGE_NAMES};
    struct state_page page =
        state_children_page(cluster_state(viewer->monitor->cluster), parent, &request, names);
    json_t *children = json_array();
    struct buf path = {0};
    for (size_t i = 0; i < page.count; i++) {
        json_array_append_new(children, describe_child(viewer, view_child_path(parent, names[i], &path)));
    }
    buf_free(&path);
    return to_json("{so si so so}", "children", children, "total", stat.child_count, "offset",
                   to_json_count(page.offset), "matching", to_json_count(page.total));
}

bool view_tree_prepare(const struct viewer *viewer, const json_t *arguments)
{
    const struct cluster *cluster = viewer->monitor->cluster;
    const json_t *branches = json_object_get(arguments, "branches");
    size_t budget = SORTED_NAMES_A_TURN;
    for (size_t i = 0; i < MIN(json_array_size(branches), BRANCHES_MAX); i++) {
        struct slice path = from_json_text(json_array_get(branches, i), "path");
        if (wire_path_valid(path) && !state_sort_children(cluster_state(cluster), view_rules(viewer),
                                                          viewer->caller->identities, path, &budget)) {
            return false;
        }
    }
    return true;
}

json_t *view_tree(const struct viewer *viewer, const json_t *arguments)
{
    const json_t *branches = json_object_get(arguments, "branches");
    if (json_array_size(branches) > BRANCHES_MAX) {
        return view_refusal(WIRE_BAD_ARGUMENTS);
    }
    json_t *pages = json_array();
    for (size_t i = 0; i < json_array_size(branches); i++) {
        json_array_append_new(pages, page_branch(viewer, json_array_get(branches, i)));
    }
    return to_json("{so}", "pages", pages);
}

/* Whoever may administer a node gets its ACL and Stat, even without leave to read its data. */
json_t *view_node(const struct viewer *viewer, const json_t *arguments)
{
    struct slice path = from_json_text(arguments, "path");
    struct buf reply = {0};
    struct reader in;
    enum wire_error error = viewer_read(viewer, WIRE_GET_ACL, path, &reply, &in);
    if (error != WIRE_OK) {
        return view_refusal(error);
    }
    json_t *acl = view_acl(&in);
    struct wire_stat stat = wire_read_stat(&in);
    bool readable = viewer_stat(viewer, path, NULL) == WIRE_OK;
    json_t *node = to_json("{so so sb sb so}", "stat", view_stat(&stat), "acl", acl, "readable", readable,
                           "following", cluster_follows(viewer->monitor->cluster), "now",
                           json_integer(cluster_wall_clock_ms(viewer->monitor->cluster)));
    if (!has_seen(arguments, stat.mzxid) &&
        viewer_read(viewer, WIRE_GET_DATA, path, &reply, &in) == WIRE_OK) {
        json_object_set_new(node, "data", to_json_base64(reader_sized(&in)));
    }
    buf_free(&reply);
    return node;
}
