#include "shell/load.h"

#include "client/extend.h"
#include "shell/apply.h"
#include "shell/changes.h"
#include "shell/reply.h"
#include "subtree/undo.h"
#include "wire/path.h"

#include <stdlib.h>

enum { CONFLICTS_SHOWN_MAX = 10 };

static bool check_no_conflict(const struct site *site, const struct subtree_changes *changes)
{
    size_t count = 0;
    for (const struct subtree_pair *pair = changes->pairs; pair < changes->pairs + changes->count; pair++) {
        if ((pair->aspects & ~(unsigned)SUBTREE_SEQUENCE) && count++ < CONFLICTS_SHOWN_MAX) {
            char *path = subtree_path(site->path, pair->after);
            (void)reply_fail(site->call, PDK_NODE_EXISTS, path);
            free(path);
        }
    }
    return count == 0 ||
           reply_refuse(
               site->call,
               "%zu existing %s. Give --overwrite to replace what differs, or --keep to leave it; -n shows "
               "the changes.",
               count, count == 1 ? "node differs" : "nodes differ");
}

static pdk_status call_on_parent(const struct site *site, pdk_op_kind kind, const char **parent)
{
    *parent = text_list_add(&site->call->kept,
                            must_format("%.*s", SLICE_ARGS(wire_path_parent(slice_of_text(site->path)))));
    pdk_op op = pdk_op_of(kind, *parent);
    op.flags = kind == PDK_OP_CREATE ? PDK_PARENTS : 0;
    op.data = "";
    return pdk_call(site->client, &op, call_deadline(site->call), NULL);
}

static bool check_parent(const struct site *site, struct load_rules rules, bool *is_missing)
{
    const char *parent;
    *is_missing = call_on_parent(site, PDK_OP_EXISTS, &parent) == PDK_NO_NODE;
    if (!*is_missing || rules.makes_parents) {
        return true;
    }
    char *named = must_format("%s (the parent of %s; -p makes it)", parent, site->path);
    return reply_fail(site->call, PDK_NO_NODE, text_list_add(&site->call->kept, named));
}

static bool make_parent(const struct site *site)
{
    const char *parent;
    pdk_status status = call_on_parent(site, PDK_OP_CREATE, &parent);
    return status == PDK_OK || status == PDK_NODE_EXISTS || reply_fail(site->call, status, parent);
}

static void reply_counts(struct call *call, const struct subtree_changes *changes, struct load_rules rules)
{
    const size_t *counts = changes->counts;
    reply_text(call,
               rules.is_dry_run ? "Would create %zu, update %zu, delete %zu\n"
                                : "Created %zu, updated %zu, deleted %zu\n",
               counts[SUBTREE_CREATE], counts[SUBTREE_UPDATE], counts[SUBTREE_DELETE]);
    reply_field(call, "created", json_integer((json_int_t)counts[SUBTREE_CREATE]));
    reply_field(call, "updated", json_integer((json_int_t)counts[SUBTREE_UPDATE]));
    reply_field(call, "deleted", json_integer((json_int_t)counts[SUBTREE_DELETE]));
    if (counts[SUBTREE_SPARE] > 0) {
        reply_note(call, "Not pruned, being ephemeral or above an ephemeral: %zu", counts[SUBTREE_SPARE]);
    }
    if (rules.is_undo && changes->extra_count > 0) {
        reply_note(call, "Left alone, being made since: %zu (--prune deletes such nodes)",
                   changes->extra_count);
    }
    if (changes->remade_count > 0) {
        reply_note(call,
                   "Left alone, being deleted and made again since: %zu (--overwrite replaces such nodes)",
                   changes->remade_count);
    }
}

static bool make_changes(const struct site *site, const struct subtree_changes *changes,
                         struct load_rules rules)
{
    struct call *call = site->call;
    if (rules.shown_max > 0) {
        changes_reply(call, site->path, changes, rules.shown_max);
    }
    struct subtree_plan plan = {0};
    bool lacks_parent = false;
    bool ok =
        (!rules.fingerprint || *rules.fingerprint == subtree_fingerprint(changes) ||
         reply_refuse_as(call, PDK_BAD_VERSION,
                         "The changes are not those of the preview: someone has written there since, or "
                         "the moment is another. Look again.")) &&
        (rules.overwrites || check_no_conflict(site, changes)) &&
        (changes->pairs[0].before || check_parent(site, rules, &lacks_parent)) &&
        apply_prepare(site, changes, rules.is_undo, &plan);
    if (!rules.is_dry_run && !ok) {
        reply_note(call, "Nothing was written.");
    } else if (!rules.is_dry_run) {
        ok = (rules.is_undo || call_may_delete(call, site->path, (int64_t)changes->counts[SUBTREE_DELETE])) &&
             (!lacks_parent || make_parent(site)) && apply_run(site, &plan);
    }
    if (ok) {
        reply_counts(call, changes, rules);
    }
    subtree_plan_free(&plan);
    return ok;
}

bool load_subtree(const struct site *site, const struct subtree *wanted, struct load_rules rules,
                  struct load_outcome *outcome)
{
    if (rules.prunes && client_prefix(site->client).len == 0 && site_is_system_path(site->path)) {
        return reply_refuse_as(site->call, PDK_BAD_ARGUMENTS, "Cannot prune %s: it is the server's own",
                               site->path);
    }
    struct subtree found;
    bool ok = site_read(site, (struct site_reading){0}, &found);
    if (ok) {
        site_match_auth(site, &found, wanted);
        struct subtree_changes changes = subtree_compare(
            &found, wanted, (struct subtree_scope){!rules.keeps, rules.prunes, rules.spares_remade});
        const size_t *counts = changes.counts;
        *outcome =
            (struct load_outcome){counts[SUBTREE_CREATE] + counts[SUBTREE_UPDATE] + counts[SUBTREE_DELETE],
                                  subtree_fingerprint(&changes)};
        ok = make_changes(site, &changes, rules);
        subtree_changes_free(&changes);
    }
    subtree_free(&found);
    return ok;
}
