/* Searching a subtree. Only what a test needs is read, and a node's data is dropped once it has been tested.
 */
#include "base/clock.h"
#include "shell/past.h"
#include "shell/reply.h"
#include "shell/site.h"
#include "shell/verbs.h"
#include "subtree/acl.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <time.h>

struct pattern {
    bool is_given;
    regex_t regex;
};

struct search {
    const char *top, *name;
    struct pattern data, acl;
    enum subtree_kind kind; /* SUBTREE_KIND_UNKNOWN for any */
    int64_t owner;          /* 0 for any */
    int64_t bytes_min, mtime_min_ms, mtime_max_ms, depth_max;
    bool met_unknown_kind;
    struct subtree found;
};

static bool take_pattern(struct call *call, const char *flag, struct pattern *pattern)
{
    const char *text = call_flag(call, flag);
    int rc = text ? regcomp(&pattern->regex, text, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) : 0;
    pattern->is_given = text && rc == 0;
    char cause[128] = "";
    (void)regerror(rc, NULL, cause, sizeof cause);
    return rc == 0 || reply_refuse(call, "-%s takes an extended regular expression: %s", flag, cause);
}

static bool take_kind(struct call *call, enum subtree_kind *kind)
{
    const char *text = call_flag(call, "type");
    for (enum subtree_kind each = SUBTREE_PERSISTENT; text && each <= SUBTREE_TTL; each++) {
        *kind = strcmp(text, subtree_kind_name(each)) == 0 ? each : *kind;
    }
    return !text || *kind != SUBTREE_KIND_UNKNOWN ||
           reply_refuse(call, "-type takes persistent, ephemeral, container or ttl");
}

static bool take_owner(struct call *call, int64_t *owner)
{
    const char *text = call_flag(call, "owner");
    char *end = NULL;
    *owner = text ? (int64_t)strtoull(text, &end, 16) : 0;
    return !text || (*owner != 0 && !*end) || reply_refuse(call, "-owner takes a session's id, in hex");
}

static bool take_time(struct call *call, const char *flag, int64_t *since_1970_ms)
{
    struct moment moment;
    if (!past_take_moment(call, flag, &moment)) {
        return false;
    }
    if (moment.kind != MOMENT_NONE) {
        *since_1970_ms =
            moment.kind == MOMENT_AGE ? (int64_t)clock_ms(CLOCK_REALTIME) - moment.value : moment.value;
    }
    return moment.kind != MOMENT_ZXID || reply_refuse(call, "-%s takes an age or a time, and no zxid", flag);
}

static bool fits(const struct pattern *pattern, struct slice text)
{
    regmatch_t whole = {0, (regoff_t)text.len};
    return !pattern->is_given ||
           (text.data && regexec(&pattern->regex, (const char *)text.data, 1, &whole, REG_STARTEND) == 0);
}

/* Each entry is a line, as scheme:id:perms. */
static bool acl_fits(const struct pattern *pattern, struct slice acl)
{
    struct buf text = {0};
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0;) {
        subtree_acl_put_entry(&text, wire_read_acl(&entries));
        buf_put(&text, "\n", entries.left > 0);
    }
    buf_put_u8(&text, '\0');
    bool found = fits(pattern, slice_of(text.data, text.len - 1));
    buf_free(&text);
    return found;
}

static void test_node(void *arg, struct subtree_node *node)
{
    struct search *search = arg;
    const struct wire_stat *stat = &node->stat;
    const char *name = strrchr(node->path[0] ? node->path : search->top, '/') + 1;
    bool is_unknown = node->kind == SUBTREE_KIND_UNKNOWN;
    search->met_unknown_kind |= is_unknown && !node->is_unreadable;
    if (!node->is_unreadable && (!search->name || fnmatch(search->name, name, 0) == 0) &&
        (search->kind == SUBTREE_KIND_UNKNOWN ||
         search->kind == (is_unknown ? SUBTREE_PERSISTENT : node->kind)) &&
        (search->owner == 0 || search->owner == stat->ephemeral_owner) &&
        stat->data_length >= search->bytes_min && stat->mtime_ms >= search->mtime_min_ms &&
        stat->mtime_ms <= search->mtime_max_ms && fits(&search->data, node->data) &&
        acl_fits(&search->acl, node->acl)) {
        (void)subtree_add(&search->found, must_strdup(node->path));
    }
    subtree_set(&node->data, SLICE_NULL);
    subtree_set(&node->acl, SLICE_NULL);
}

static bool reply_found(struct call *call, struct search *search)
{
    if (search->met_unknown_kind && search->kind >= SUBTREE_CONTAINER) {
        return reply_refuse(call, "This server does not tell containers and TTL nodes from persistent ones");
    }
    subtree_sort(&search->found);
    reply_item(call, "paths", NULL);
    for (size_t i = 0; i < search->found.count; i++) {
        char *path = subtree_path(search->top, &search->found.nodes[i]);
        reply_path(call, path);
        free(path);
    }
    return true;
}

bool verb_find(struct call *call)
{
    struct search search = {.name = call_flag(call, "name"),
                            .mtime_min_ms = INT64_MIN,
                            .mtime_max_ms = INT64_MAX,
                            .depth_max = INT32_MAX};
    struct site site = {0};
    struct subtree tree = {0};
    bool ok = take_pattern(call, "data", &search.data) && take_pattern(call, "acl", &search.acl) &&
              take_kind(call, &search.kind) && take_owner(call, &search.owner) &&
              take_time(call, "newer", &search.mtime_min_ms) &&
              take_time(call, "older", &search.mtime_max_ms) &&
              call_number(call, "The size", call_flag(call, "size"), 0, INT32_MAX, &search.bytes_min) &&
              call_number(call, "The depth", call_flag(call, "maxdepth"), 0, INT32_MAX, &search.depth_max) &&
              site_open(call, call->operands[0] ? call->operands[0] : "/", &site);
    search.top = site.path;
    struct site_reading reading = {!search.data.is_given,
                                   !search.acl.is_given,
                                   .takes_system_nodes = true,
                                   &search.depth_max,
                                   test_node,
                                   &search};
    ok = ok && site_read_existing(&site, reading, &tree) && reply_found(call, &search) &&
         site_check_readable(call, &tree);
    site_close(&site);
    subtree_free(&tree);
    subtree_free(&search.found);
    if (search.data.is_given) {
        regfree(&search.data.regex);
    }
    if (search.acl.is_given) {
        regfree(&search.acl.regex);
    }
    return ok;
}
