/* The finder's search. The text is cut at its slashes, and each part loses the blanks around it. The last
 * part must be in a node's name, and the others, in their order, in names above it. So "/corp/eu" and
 * "corp/eu" both find /corp/payments/eu. */
#include "base/cut.h"
#include "console/views.h"
#include "monitor/json.h"
#include "state/inspect.h"
#include "wire/path.h"

#include <stdlib.h>

enum {
    MATCHES_MAX = 50,
    /* A search holds up the server's loop, so each of its two walks ends here. */
    SEARCHED_NODES_MAX = 250000,
    /* A match's whole path is looked at, so a long one counts as several nodes. */
    PATH_BYTES_PER_NODE = 256,
};

enum rank { RANK_PATH, RANK_NAME, RANK_START_OF_NAME, RANK_PART_OF_NAME };

struct match {
    enum rank rank;
    size_t depth;
    char *path;
};

struct search {
    const struct viewer *viewer;
    struct slice text, folder, name;
    size_t searched, count;
    struct match best[MATCHES_MAX + 1]; /* in order; the last only tells that there are more */
};

static bool folder_matches(struct slice folder, struct slice above)
{
    bool whole_names = slice_starts_with(folder, SLICE_LITERAL("/"));
    while (folder.len > 0) {
        struct slice part = slice_trim(slice_cut(&folder, '/'));
        for (bool found = part.len == 0; !found;) {
            if (above.len == 0) {
                return false;
            }
            struct slice name = slice_trim(slice_cut(&above, '/'));
            found = (!whole_names || name.len == part.len) && view_text_matches(name, part);
        }
    }
    return true;
}

static enum rank rank_of(const struct search *search, struct slice path)
{
    struct slice name = slice_trim(wire_path_name(path));
    if (slice_equal(path, search->text)) {
        return RANK_PATH;
    }
    if (!view_text_matches(slice_of(name.data, MIN(name.len, search->name.len)), search->name)) {
        return RANK_PART_OF_NAME;
    }
    return name.len == search->name.len ? RANK_NAME : RANK_START_OF_NAME;
}

static int compare(const struct match *a, const struct match *b)
{
    if (a->rank != b->rank) {
        return a->rank < b->rank ? -1 : 1;
    }
    return a->depth != b->depth ? (a->depth < b->depth ? -1 : 1) : strcmp(a->path, b->path);
}

/* The path of a node that exists. Only one that the client typed in full need not be one that it could list.
 */
static void offer(struct search *search, struct slice path)
{
    struct match match = {rank_of(search, path), 0, must_format("%.*s", SLICE_ARGS(path))};
    for (size_t i = 0; i < path.len; i++) {
        match.depth += path.data[i] == '/';
    }
    size_t at = search->count;
    while (at > 0 && compare(&match, &search->best[at - 1]) < 0) {
        at--;
    }
    if (at == ARRAY_COUNT(search->best) || (at > 0 && compare(&match, &search->best[at - 1]) == 0) ||
        (match.rank != RANK_PATH && !viewer_may_list_above(search->viewer, path))) {
        free(match.path);
        return;
    }
    if (search->count == ARRAY_COUNT(search->best)) {
        free(search->best[--search->count].path);
    }
    memmove(&search->best[at + 1], &search->best[at], (search->count++ - at) * sizeof match);
    search->best[at] = match;
}

static bool try_node(void *arg, const struct state_node *node)
{
    struct search *search = arg;
    if (view_text_matches(wire_path_name(node->path), search->name)) {
        search->searched += node->path.len / PATH_BYTES_PER_NODE;
        if (folder_matches(search->folder, wire_path_parent(node->path))) {
            offer(search, node->path);
        }
    }
    return ++search->searched < SEARCHED_NODES_MAX;
}

static bool walk(struct search *search, struct slice top)
{
    search->searched = 0;
    return state_each_node(cluster_state(search->viewer->monitor->cluster), top, try_node, search);
}

/* However wide the folder is, and so also where a walk ends early. */
static void complete_name(struct search *search)
{
    struct slice names[ARRAY_COUNT(search->best)];
    struct state_page_request request = {search->name, .limit = ARRAY_COUNT(names)};
    struct state_page page =
        state_children_page(cluster_state(search->viewer->monitor->cluster), search->folder, &request, names);
    struct buf path = {0};
    for (size_t i = 0; i < page.count; i++) {
        offer(search, view_child_path(search->folder, names[i], &path));
    }
    buf_free(&path);
}

static bool exists(const struct viewer *viewer, struct slice path)
{
    return wire_path_valid(path) && viewer_stat(viewer, path, NULL) != WIRE_NO_NODE;
}

/* Returns whether it has looked everywhere. */
static bool find(struct search *search, struct slice typed)
{
    struct slice text = slice_trim(typed);
    bool looks_inside = text.len == 0 || text.data[text.len - 1] == '/';
    while (text.len > 1 && text.data[text.len - 1] == '/') {
        text.len--;
    }
    search->text = exists(search->viewer, typed) ? typed : text.len > 0 ? text : SLICE_LITERAL("/");
    if (exists(search->viewer, search->text)) {
        offer(search, search->text);
        if (looks_inside) {
            search->folder = search->text;
            complete_name(search);
            return true;
        }
    }
    search->folder = wire_path_parent(text);
    search->name = slice_trim(search->folder.data ? wire_path_name(text) : text);
    bool has_folder = exists(search->viewer, search->folder);
    if (has_folder) {
        complete_name(search);
    }
    /* The named folder comes first, since in a large tree a walk from the root may never get there. */
    return (!has_folder || search->folder.len == 1 || walk(search, search->folder)) &&
           walk(search, SLICE_LITERAL("/"));
}

json_t *view_matches(const struct viewer *viewer, const json_t *arguments)
{
    struct search search = {.viewer = viewer};
    bool complete = find(&search, from_json_text(arguments, "text"));
    json_t *paths = json_array();
    for (size_t i = 0; i < search.count; i++) {
        if (i < MATCHES_MAX) {
            json_array_append_new(paths, to_json_text(slice_of_text(search.best[i].path)));
        }
        free(search.best[i].path);
    }
    return to_json("{so sb}", "paths", paths, "complete", complete && search.count <= MATCHES_MAX);
}
