#include "monitor/listing.h"

#include "base/utf8.h"
#include "monitor/json.h"
#include "monitor/origin.h"
#include "monitor/viewer.h"

#include <inttypes.h>
#include <stdlib.h>

/* A step, and each byte of a path that it looks at. A part takes about two milliseconds. */
enum { WORK_A_STEP = 64, WORK_A_PART = 256 * 1024 };

struct listing {
    struct viewer anyone;
    struct listing_options options;
    struct buf tail;
    struct buf *out; /* during a part */
    size_t work;

    size_t groups; /* begun so far; each is a session or a path */
    int64_t session_id;
    struct buf path;
    bool counting; /* a first walk, for the word `dump`, which says how many groups will follow */

    struct watch_walk watches;
    struct buf sessions; /* their ids, of which `sessions_left` bytes are to be walked */
    size_t sessions_left;
    int64_t walked_id;
    struct list_cursor ephemerals;
};

void listing_put_text(struct buf *out, struct slice text)
{
    for (size_t bytes; text.len > 0; text = slice_from(text, MAX(bytes, 1))) {
        bytes = utf8_printable_bytes(text, &(uint32_t){0});
        if (bytes == 0) {
            buf_printf(out, "\\x%02x", text.data[0]);
        }
        buf_put(out, text.data, bytes);
    }
}

static int put_bytes(const char *bytes, size_t count, void *out)
{
    buf_put(out, bytes, count);
    return 0;
}

static void put_path(const struct listing *listing, struct slice path, bool is_key)
{
    if (listing->options.as_json) {
        json_t *text = is_key ? to_json_key(path) : to_json_text(path);
        (void)json_dump_callback(text, put_bytes, listing->out, JSON_ENCODE_ANY);
        json_decref(text);
    } else {
        listing_put_text(listing->out, path);
    }
}

static void put_session(const struct listing *listing, int64_t id, bool is_key)
{
    if (listing->options.as_json) {
        buf_printf(listing->out, is_key ? "\"%" PRId64 "\"" : "%" PRId64, id);
    } else {
        buf_printf(listing->out, "0x%" PRIx64, (uint64_t)id);
    }
}

static void put(const struct listing *listing, const char *json, const char *text)
{
    buf_put_slice(listing->out, slice_of_text(listing->options.as_json ? json : text));
}

static void put_item(struct listing *listing, int64_t session_id, struct slice path)
{
    bool by_path = listing->options.kind == LISTING_WATCHES_BY_PATH;
    bool begins_group = listing->groups == 0 || (by_path ? !slice_equal(path, buf_slice(&listing->path))
                                                         : session_id != listing->session_id);
    listing->session_id = session_id;
    listing->groups += begins_group;
    if (listing->counting) {
        return;
    }
    if (begins_group) {
        put(listing, listing->groups > 1 ? "\n    ],\n    " : "\n    ", "");
    }
    if (begins_group && by_path) {
        listing->path.len = 0;
        buf_put_slice(&listing->path, path);
        put_path(listing, path, true);
    } else if (begins_group) {
        put_session(listing, session_id, true);
    }
    const char *after_key = listing->options.kind == LISTING_EPHEMERALS ? ":\n\t" : "\n\t";
    put(listing, begins_group ? ": [\n      " : ",\n      ", begins_group ? after_key : "\t");
    if (by_path) {
        put_session(listing, session_id, false);
    } else {
        put_path(listing, path, false);
    }
    put(listing, "", "\n");
}

/* `node` is NULL for a watch. */
static bool may_name(struct listing *listing, struct slice path, const struct state_node *node)
{
    const struct config *config = listing->anyone.monitor->config;
    listing->work += WORK_A_STEP + path.len;
    return listing->options.all_paths ||
           (config->auth.required_schemes == NULL && !origin_needs_certificate(config) &&
            (node ? viewer_may_see(&listing->anyone, node) : viewer_may_list_above(&listing->anyone, path)));
}

static void visit_watch(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    if (may_name(arg, path, NULL) && (kinds & DATA_WATCHES) && session_id != 0) {
        put_item(arg, session_id, path);
    }
}

/* False at the end. */
static bool step_ephemerals(struct listing *listing)
{
    struct state_node node;
    if (state_next_ephemeral(&listing->ephemerals, &listing->path, &node)) {
        if (may_name(listing, node.path, &node)) {
            put_item(listing, listing->walked_id, node.path);
            listing->ephemerals.next = listing->counting ? NULL : listing->ephemerals.next;
        }
    } else if (listing->sessions_left > 0) {
        listing->sessions_left -= sizeof listing->walked_id;
        memcpy(&listing->walked_id, listing->sessions.data + listing->sessions_left,
               sizeof listing->walked_id);
        state_walk_ephemerals(cluster_state(listing->anyone.monitor->cluster), listing->walked_id,
                              &listing->ephemerals);
    } else if (listing->counting) {
        buf_printf(listing->out, "Sessions with Ephemerals (%zu):\n", listing->groups);
        listing->counting = false;
        listing->groups = 0;
        listing->sessions_left = listing->sessions.len;
    } else {
        return false;
    }
    return true;
}

static void note_session(void *sessions, const struct state_session *session)
{
    buf_put(sessions, &session->id, sizeof session->id);
}

struct listing *listing_begin(const struct monitor *monitor, struct listing_options options)
{
    static const struct state_caller no_login;
    struct listing *listing = MUST_NEW(struct listing, {monitor, &no_login, NULL}, .options = options);
    buf_put_slice(&listing->tail, options.tail);
    if (options.kind == LISTING_EPHEMERALS) {
        state_each_session(cluster_state(monitor->cluster), note_session, &listing->sessions);
        listing->sessions_left = listing->sessions.len;
        listing->counting = !options.as_json;
    } else {
        service_walk_watches(monitor->service, options.kind == LISTING_WATCHES_BY_PATH, &listing->watches);
    }
    return listing;
}

bool listing_next(void *arg, struct buf *out)
{
    struct listing *listing = arg;
    listing->out = out;
    for (listing->work = 0; listing->work < WORK_A_PART; listing->work += WORK_A_STEP) {
        if (listing->options.kind == LISTING_EPHEMERALS
                ? !step_ephemerals(listing)
                : !watch_walk_step(&listing->watches, visit_watch, listing)) {
            put(listing, listing->groups > 0 ? "\n    ]\n  " : "", "");
            buf_put_slice(out, buf_slice(&listing->tail));
            return false;
        }
    }
    return true;
}

void listing_end(void *arg)
{
    struct listing *listing = arg;
    watch_walk_end(&listing->watches);
    list_cursor_close(&listing->ephemerals);
    buf_free(&listing->sessions);
    buf_free(&listing->path);
    buf_free(&listing->tail);
    free(listing);
}
