/* The commands that take a subtree from one place to another, or compare two. */
#include "shell/changes.h"
#include "shell/data.h"
#include "shell/load.h"
#include "shell/past.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "subtree/acl.h"
#include "subtree/undo.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DUMP_BYTES_MAX (1024 * MIB)

static bool refuse_both(struct call *call, const char *one, const char *other)
{
    return !call_flag(call, one) || !call_flag(call, other) ||
           reply_refuse(call, "--%s cannot be combined with --%s", one, other);
}

static void leave_out(struct subtree *tree, bool acls, bool counters)
{
    for (struct subtree_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        node->next_sequence = counters ? 0 : node->next_sequence;
        if (acls) {
            subtree_set(&node->acl, SLICE_NULL);
        }
    }
}

static bool is_ephemeral(const struct subtree_node *node)
{
    return node->kind == SUBTREE_EPHEMERAL;
}

static void drop_ephemerals(struct call *call, struct subtree *tree)
{
    const struct subtree_node *first = tree->nodes;
    while (first < tree->nodes + tree->count && !is_ephemeral(first)) {
        first++;
    }
    if (first < tree->nodes + tree->count) {
        const char *path = text_list_add(&call->kept, subtree_path(tree->top, first));
        size_t count = subtree_keep_lasting(tree);
        reply_note(call,
                   count == 1 ? "Skipped %zu ephemeral node: %s" : "Skipped %zu ephemeral nodes, such as %s",
                   count, path);
    }
}

/* The caller frees the subtree either way. Nodes that may not be read are marked, and no failure yet. */
static bool read_source(struct call *call, const char *operand, struct subtree *tree)
{
    struct site site = {0};
    struct site_reading reading = {.skips_acls = call_flag(call, "no-acl")};
    bool ok = refuse_both(call, "no-counters", "all-counters") && past_take_at(call, &reading.at) &&
              site_open(call, operand, &site) && site_read_existing(&site, reading, tree);
    site_close(&site);
    if (!ok) {
        return false;
    }
    if (is_ephemeral(tree->nodes)) {
        return reply_refuse(call, "%s is ephemeral, and so belongs to its session", tree->top);
    }
    if (tree->nodes->kind == SUBTREE_KIND_UNKNOWN && !tree->nodes->is_unreadable) {
        reply_note(call, "The server of %s does not tell containers and TTL nodes from persistent ones",
                   operand);
    }
    drop_ephemerals(call, tree);
    leave_out(tree, false, call_flag(call, "no-counters"));
    if (!call_flag(call, "all-counters")) {
        subtree_trim_counters(tree);
    }
    return true;
}

/* Reports what the server has not shown. True if that is nothing. */
static bool check_complete(struct call *call, const struct subtree *tree)
{
    bool ok = site_check_readable(call, tree);
    for (const struct subtree_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        if (subtree_acl_is_masked(node->acl)) {
            char *path = subtree_path(tree->top, node);
            char *named = must_format("%s (its ACL's hashes need ADMIN; --no-acl leaves ACLs out)", path);
            ok = reply_fail(call, PDK_NO_AUTH, named);
            free(named);
            free(path);
        }
    }
    return ok;
}

static bool read_file(struct call *call, const char *name, struct subtree *tree)
{
    struct buf file = {0};
    struct error err;
    bool ok = data_read_file(call, name, DUMP_BYTES_MAX, &file) &&
              (subtree_read(buf_slice(&file), tree, &err) == 0 ||
               reply_refuse(call, "%s: %s", strcmp(name, "-") == 0 ? "stdin" : name, err.text));
    buf_free(&file);
    if (ok) {
        leave_out(tree, call_flag(call, "no-acl"), call_flag(call, "no-counters"));
    }
    return ok;
}

/* Closes the file. */
static bool write_whole(FILE *file, struct slice text, bool is_regular)
{
    bool ok = file && fwrite(text.data, 1, text.len, file) == text.len && fflush(file) == 0 &&
              (!is_regular || fsync(fileno(file)) == 0);
    int code = errno;
    if (file) {
        (void)fclose(file);
    }
    errno = code;
    return ok;
}

/* A file is replaced whole or not at all. A new one is its owner's alone, since it may hold secrets. */
static bool save(struct call *call, const char *name, struct slice text)
{
    struct stat old;
    bool exists = stat(name, &old) == 0;
    bool ok;
    if (exists && !S_ISREG(old.st_mode)) {
        ok = write_whole(fopen(name, "we"), text, false);
    } else {
        char *real = exists ? realpath(name, NULL) : NULL;
        const char *target = real ? text_list_add(&call->kept, real) : name;
        char *temporary = text_list_add(&call->kept, must_format("%s.XXXXXX", target));
        int fd = mkstemp(temporary);
        ok = fd >= 0 && write_whole(fdopen(fd, "w"), text, true) &&
             (!exists || chmod(temporary, old.st_mode & ACCESSPERMS) == 0) && rename(temporary, target) == 0;
        int code = errno;
        if (!ok && fd >= 0) {
            (void)unlink(temporary);
        }
        errno = code;
    }
    return ok || reply_refuse(call, "Cannot write %s: %s", name, strerror(errno));
}

static bool give_dump(struct call *call, const struct subtree *tree)
{
    const char *name = call_flag(call, "o");
    name = name && strcmp(name, "-") != 0 ? name : NULL;
    bool ok = check_complete(call, tree);
    if (call->json && !name) {
        for (size_t i = 0; i < tree->count; i++) {
            reply_item(call, "nodes", changes_json_of_node(tree->top, &tree->nodes[i]));
        }
        return ok;
    }
    struct buf text = {0};
    subtree_write(tree, &text);
    if (text.len > DUMP_BYTES_MAX) {
        ok = reply_refuse(call, "The dump is longer than the %zu MiB that load takes; dump it in parts",
                          DUMP_BYTES_MAX / MIB);
    }
    if (name) {
        ok = ok ? save(call, name, buf_slice(&text)) : reply_refuse(call, "%s was not written", name);
    } else {
        reply_bytes(call, buf_slice(&text));
    }
    buf_free(&text);
    return ok;
}

bool verb_dump(struct call *call)
{
    struct subtree tree = {0};
    bool ok = read_source(call, call->operands[0], &tree) && give_dump(call, &tree);
    subtree_free(&tree);
    return ok;
}

static bool load_at(struct call *call, const char *operand, const struct subtree *wanted)
{
    struct load_rules rules = {.is_dry_run = call_flag(call, "n") || call_flag(call, "dry-run"),
                               .overwrites = call_flag(call, "overwrite"),
                               .keeps = call_flag(call, "keep"),
                               .prunes = call_flag(call, "prune"),
                               .makes_parents = call_flag(call, "p")};
    rules.shown_max = rules.is_dry_run ? SIZE_MAX : 0;
    struct site site;
    bool ok =
        site_open(call, operand, &site) && load_subtree(&site, wanted, rules, &(struct load_outcome){0});
    site_close(&site);
    return ok;
}

bool verb_load(struct call *call)
{
    struct subtree tree = {0};
    bool ok = refuse_both(call, "overwrite", "keep") && read_file(call, call->operands[0], &tree) &&
              load_at(call, call->operands[1] ? call->operands[1] : tree.top, &tree);
    subtree_free(&tree);
    return ok;
}

bool verb_cp(struct call *call)
{
    struct subtree tree = {0};
    bool ok = refuse_both(call, "overwrite", "keep") && read_source(call, call->operands[0], &tree) &&
              (check_complete(call, &tree) || reply_refuse(call, "Nothing was written.")) &&
              load_at(call, call->operands[1], &tree);
    subtree_free(&tree);
    return ok;
}

/* A missing node is an empty subtree here. `other` is the other side, if that has been read. */
static bool read_side(struct call *call, const char *operand, struct moment at, const struct subtree *other,
                      struct subtree *tree)
{
    struct site site;
    bool ok =
        site_open(call, operand, &site) &&
        site_read(&site, (struct site_reading){.skips_acls = call_flag(call, "no-acl"), .at = at}, tree);
    if (ok && other) {
        site_match_auth(&site, tree, other);
    }
    site_close(&site);
    if (ok) {
        drop_ephemerals(call, tree);
    }
    return ok;
}

/* Counters move whenever children come and go, so they are no difference. */
static bool reply_differences(struct call *call, struct subtree *before, struct subtree *after)
{
    if (before->count + after->count == 0) {
        return reply_fail(call, PDK_NO_NODE, before->top);
    }
    leave_out(before, false, true);
    leave_out(after, false, true);
    struct subtree_changes changes =
        subtree_compare(before, after, (struct subtree_scope){.updates = true, .deletes = true});
    changes_reply(call, before->top, &changes, SIZE_MAX);
    bool same = changes.counts[SUBTREE_LEAVE] == changes.count;
    subtree_changes_free(&changes);
    same &= check_complete(call, before);
    return check_complete(call, after) && same;
}

bool verb_diff(struct call *call)
{
    const char *file = call_flag(call, "f"), *path = call->operands[0], *other = call->operands[1];
    struct moment at;
    if (!past_take_at(call, &at)) {
        return false;
    }
    other = other || file || at.kind == MOMENT_NONE ? other : path;
    if ((file != NULL) == (other != NULL)) {
        return reply_usage(call);
    }
    struct subtree before = {0}, after = {0};
    bool ok =
        (file ? read_file(call, file, &after) : read_side(call, other, (struct moment){0}, NULL, &after)) &&
        read_side(call, path ? path : after.top, at, &after, &before) &&
        reply_differences(call, &before, &after);
    subtree_free(&before);
    subtree_free(&after);
    return ok;
}
