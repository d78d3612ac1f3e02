/* Nothing marks a node as a lock. Recipes queue as ephemeral sequential nodes, so their parents are taken for
 * locks, and the page tells the kind and the holders from the names. */
#include "admin/json.h"
#include "admin/views.h"
#include "state/inspect.h"
#include "wire/path.h"

#include <stdlib.h>

enum {
    SEQUENCE_DIGITS = 10,
    LOCKS_MAX = 100,
    CONTENDERS_MAX = 50,
    LABEL_BYTES_MAX = 200,
    /* A survey holds up the server's loop, and a lock's folder may have any number of other children. */
    SEARCHED_EPHEMERALS_MAX = 100000,
    LISTED_CHILDREN_MAX = 100000,
};

/* How the data of a simple lock begins. That is one ephemeral node, with no queue. */
#define SIMPLE_LOCK_MARK SLICE_LITERAL("_c_")

struct survey {
    const struct viewer *viewer;
    struct slice text;
    size_t searched, listed;
    bool ended, passed_over;
    json_t *locks; /* by path */
};

static bool is_sequential(struct slice name)
{
    size_t digits = 0;
    while (digits < name.len && name.data[name.len - 1 - digits] >= '0' &&
           name.data[name.len - 1 - digits] <= '9') {
        digits++;
    }
    return digits >= SEQUENCE_DIGITS;
}

static int compare_sequences(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    return memcmp(a->data + a->len - SEQUENCE_DIGITS, b->data + b->len - SEQUENCE_DIGITS, SEQUENCE_DIGITS);
}

static struct slice label_of(struct slice data)
{
    size_t len = MIN(data.len, LABEL_BYTES_MAX);
    while (len > 0 && len < data.len && (data.data[len] & 0xc0) == 0x80) {
        len--; /* Never half a character. */
    }
    return slice_of(data.data, len);
}

static json_t *describe_contender(const struct viewer *viewer, struct slice path)
{
    json_t *contender = to_json("{so}", "path", to_json_text(path));
    struct buf reply = {0};
    struct reader in;
    if (viewer_read(viewer, WIRE_GET_DATA, path, &reply, &in) == WIRE_OK) {
        json_t *label = to_json_text(label_of(reader_sized(&in)));
        struct wire_stat stat = wire_read_stat(&in);
        json_object_update_new(
            contender, to_json("{so so so so}", "label", label, "session", to_json_hex(stat.ephemeral_owner),
                               "czxid", to_json_hex(stat.czxid), "ctime", json_integer(stat.ctime_ms)));
    }
    buf_free(&reply);
    return contender;
}

static json_t *describe_queue(const struct viewer *viewer, struct slice parent)
{
    struct buf reply = {0}, path = {0};
    struct reader in;
    (void)viewer_read(viewer, WIRE_GET_CHILDREN, parent, &reply, &in);
    size_t children = reader_u32(&in), count = 0;
    struct slice *names = must_alloc((children + 1) * sizeof *names);
    for (size_t i = 0; i < children; i++) {
        names[count] = reader_sized(&in);
        count += is_sequential(names[count]);
    }
    qsort(names, count, sizeof *names, compare_sequences);
    json_t *queue = json_array();
    for (size_t i = 0; i < MIN(count, CONTENDERS_MAX); i++) {
        json_array_append_new(queue, describe_contender(viewer, view_child_path(parent, names[i], &path)));
    }
    free(names);
    buf_free(&path);
    buf_free(&reply);
    return to_json("{so so}", "queue", queue, "total", to_json_count(count));
}

static void add_lock(struct survey *survey, struct slice path, bool simple)
{
    const struct viewer *viewer = survey->viewer;
    struct wire_stat stat;
    if (json_object_getn(survey->locks, (const char *)path.data, path.len) ||
        !view_text_matches(path, survey->text) || viewer_stat(viewer, path, &stat) != WIRE_OK ||
        !viewer_can_find(viewer, path)) {
        return;
    }
    if (json_object_size(survey->locks) == LOCKS_MAX) {
        survey->ended = true;
        return;
    }
    if (survey->listed + (size_t)stat.child_count > LISTED_CHILDREN_MAX) {
        survey->passed_over = true;
        return;
    }
    survey->listed += (size_t)stat.child_count;
    json_object_setn_new(survey->locks, (const char *)path.data, path.len,
                         simple ? to_json("{s[o] si sb}", "queue", describe_contender(viewer, path), "total",
                                          1, "simple", true)
                                : describe_queue(viewer, path));
}

static bool try_ephemeral(void *arg, const struct state_node *node)
{
    struct survey *survey = arg;
    if (slice_starts_with(node->data, SIMPLE_LOCK_MARK)) {
        add_lock(survey, node->path, true);
    } else if (is_sequential(wire_path_name(node->path))) {
        add_lock(survey, wire_path_parent(node->path), false);
    }
    survey->ended |= ++survey->searched == SEARCHED_EPHEMERALS_MAX;
    return !survey->ended;
}

static void try_session(void *arg, const struct state_session *session)
{
    struct survey *survey = arg;
    if (!survey->ended) {
        state_each_ephemeral(cluster_state(survey->viewer->monitor->cluster), session->id, try_ephemeral,
                             survey);
    }
}

json_t *view_locks(const struct viewer *viewer, const json_t *arguments)
{
    struct survey survey = {viewer, from_json_text(arguments, "text"), .locks = json_object()};
    state_each_session(cluster_state(viewer->monitor->cluster), try_session, &survey);
    return to_json("{so sb so}", "locks", survey.locks, "complete", !survey.ended && !survey.passed_over,
                   "now", json_integer(status_wall_clock_ms(viewer->monitor)));
}
