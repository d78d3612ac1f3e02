#include "shell/walk.h"

#include "shell/pipeline.h"
#include "shell/reply.h"

#include <stdlib.h>

enum { LISTINGS_AT_ONCE = 128 };

char *walk_child_path(const char *parent, const char *name)
{
    return must_format("%s/%s", strcmp(parent, "/") == 0 ? "" : parent, name);
}

static void take_page(void *nodes, size_t index, const pdk_result *result)
{
    struct walk_node *node = (struct walk_node *)nodes + index;
    node->status = result->status;
    node->error = must_strdup(result->error);
    node->stat = result->stat;
    node->children = text_list_sorted(result->names, result->name_count);
    node->has_more = result->has_more;
}

/* Only the first page of each. */
static void list_all(const struct walk *walk, struct walk_node *nodes, size_t count)
{
    pdk_op pages[LISTINGS_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        pages[i] = pipeline_page(nodes[i].path);
        pages[i].watcher = walk->watcher;
    }
    pipeline_run(walk->call->shell->session.client, pages, count, call_deadline(walk->call), take_page,
                 nodes);
}

static void list_rest(const struct walk *walk, struct walk_node *node)
{
    const struct session *session = &walk->call->shell->session;
    pdk_result *last = NULL;
    node->status = pipeline_list(session->client, pipeline_page(node->path), session->request_timeout_ms,
                                 SIZE_MAX, &node->children, &last);
    free(node->error);
    node->error = must_strdup(pdk_error());
    pdk_result_free(last);
}

static void free_node(struct walk_node *node)
{
    text_list_free(&node->children);
    free(node->error);
    free(node->path);
}

enum walk_next walk_fail(struct walk *walk, pdk_status status, const char *path, const char *error)
{
    walk->failed = !reply_fail_with(walk->call, status, path, error);
    return status == PDK_NO_AUTH || status == PDK_BAD_VERSION ? WALK_INTO : WALK_STOP;
}

static enum walk_next visit(struct walk *walk, struct walk_node *node)
{
    if (!call_goes_on(walk->call) || ferror(stdout)) {
        walk->failed = true;
        return WALK_STOP;
    }
    if (node->has_more) {
        list_rest(walk, node);
    }
    if (node->status == PDK_NO_NODE && node->parent) {
        return WALK_PAST;
    }
    bool fine = node->status == PDK_OK || (node->status == PDK_NO_AUTH && walk->allows_forbidden);
    if (!fine && walk_fail(walk, node->status, node->path, node->error) == WALK_STOP) {
        return WALK_STOP;
    }
    return walk->visit(walk, node);
}

/* Siblings that were listed together. They are on the heap, since a tree can be deeper than the stack. */
struct group {
    struct group *above; /* holds their parent */
    size_t first;        /* the place of nodes[0] among the parent's children */
    size_t count, visited;
    struct walk_node nodes[];
};

static struct group *new_group(struct group *above, size_t first, size_t count)
{
    struct group *group = must_alloc(sizeof *group + count * sizeof *group->nodes);
    *group = (struct group){above, first, count, .visited = 0};
    return group;
}

/* Lists the next children, from `first` on, of the node that was visited last in `above`. If it has no more,
 * this gives `above`. */
static struct group *descend(const struct walk *walk, struct group *above, size_t first)
{
    const struct walk_node *parent = &above->nodes[above->visited - 1];
    if (first == parent->children.count) {
        return above;
    }
    struct group *group = new_group(above, first, MIN(parent->children.count - first, LISTINGS_AT_ONCE));
    for (size_t i = 0; i < group->count; i++) {
        group->nodes[i] = (struct walk_node){
            .parent = parent,
            .path = walk_child_path(parent->path, parent->children.all[first + i]),
            .depth = parent->depth + 1,
            .is_last = first + i + 1 == parent->children.count,
        };
    }
    list_all(walk, group->nodes, group->count);
    return group;
}

bool walk_run(struct walk *walk, const char *path)
{
    struct group *group = new_group(NULL, 0, 1);
    group->nodes[0] = (struct walk_node){.path = must_strdup(path), .is_last = true};
    list_all(walk, group->nodes, 1);
    bool going = true;
    while (group) {
        if (group->visited > 0) {
            free_node(&group->nodes[group->visited - 1]);
        }
        if (group->visited < group->count) {
            struct walk_node *node = &group->nodes[group->visited++];
            enum walk_next next = going ? visit(walk, node) : WALK_STOP;
            going = next != WALK_STOP;
            group = next == WALK_INTO ? descend(walk, group, 0) : group;
        } else {
            struct group *above = group->above;
            size_t rest = group->first + group->count;
            free(group);
            group = going && above ? descend(walk, above, rest) : above;
        }
    }
    return going && !walk->failed;
}
