/* Putting a subtree back as it was at some moment, or in a backup. That is a load with a preview. */
#include "subtree/undo.h"
#include "bootstrap/seed.h"
#include "past/replay.h"
#include "shell/load.h"
#include "shell/past.h"
#include "shell/reply.h"
#include "shell/verbs.h"

#include <inttypes.h>
#include <unistd.h>

enum { CHANGES_SHOWN = 20 };

struct gathering {
    struct subtree *tree;
    struct slice top;
};

static bool gather(void *arg, const struct state_node *node)
{
    const struct gathering *gathering = arg;
    struct past_row row = past_row_of(node);
    return subtree_add_row(gathering->tree, gathering->top, &row);
}

/* Counters have gone on since the backup, and only history knows how far those of deleted nodes got. */
static void take_later_counters(const struct site *site, int64_t zxid, struct subtree *wanted)
{
    const struct moment moments[] = {{MOMENT_ZXID, zxid}, {MOMENT_NONE, 0}};
    bool ok = false;
    for (size_t i = 0; !ok && i < ARRAY_COUNT(moments); i++) {
        struct past_asking asking = {site->client,
                                     site->path,
                                     {.is_brief = true, .past = {moments[i], .depth = PAST_SUBTREE}},
                                     .is_quiet = true};
        struct subtree later;
        ok = past_read_subtree(site->call, &asking, &later);
        for (struct subtree_node *node = wanted->nodes; node < wanted->nodes + wanted->count; node++) {
            const struct subtree_node *same = subtree_find(&later, slice_of_text(node->path));
            node->next_sequence = MAX(node->next_sequence, same ? same->next_sequence : 0);
        }
        subtree_free(&later);
    }
    if (!ok) {
        reply_note(site->call,
                   "With no history to tell later ones, missing nodes get the backup's counters.");
    }
}

static bool read_backup(const struct site *site, const char *name, struct subtree *wanted)
{
    struct call *call = site->call;
    bool is_stdin = strcmp(name, "-") == 0;
    if (is_stdin && call->shell->mode != SHELL_ONE_COMMAND) {
        return reply_refuse(call, "Cannot read a backup from stdin, since the commands come from there");
    }
    struct seed_header header;
    struct error err;
    struct state *state = is_stdin ? seed_read_stream(STDIN_FILENO, "stdin", &header, &err)
                                   : seed_read(fs_posix(), name, &header, &err);
    if (state == NULL) {
        return reply_refuse(call, "%s. -f takes a file from `paddock backup`; for a dump, use load",
                            err.text);
    }
    struct gathering gathering = {wanted, past_whole_path(call, site->client, site->path)};
    int64_t zxid = state_zxid(state);
    *wanted = subtree_new(site->path);
    (void)state_each_node(state, gathering.top, gather, &gathering);
    state_free(state);
    subtree_sort(wanted);
    site_drop_system_nodes(site, wanted);
    if (wanted->count > 0) {
        take_later_counters(site, zxid, wanted);
    }
    return true;
}

static bool read_wanted(const struct site *site, struct moment at, struct subtree *wanted)
{
    struct call *call = site->call;
    const char *backup = call_flag(call, "f");
    if (!(backup ? read_backup(site, backup, wanted)
                 : site_read(site, (struct site_reading){.at = at}, wanted))) {
        return false;
    }
    size_t ephemerals = subtree_keep_lasting(wanted);
    if (wanted->count == 0) {
        return reply_refuse_as(call, PDK_NO_NODE, "%s %s %s, so there is nothing to put back", site->path,
                               ephemerals > 0 ? "was ephemeral" : "did not exist",
                               backup ? "in the backup" : "then");
    }
    if (ephemerals > 0) {
        reply_note(call, "Not put back, being ephemeral: %zu", ephemerals);
    }
    return true;
}

static bool take_rules(struct call *call, struct load_rules *rules, int64_t *code)
{
    const char *text = call_flag(call, "confirm");
    *rules = (struct load_rules){.is_dry_run = call_flag(call, "n") || call_flag(call, "dry-run"),
                                 .overwrites = true,
                                 .keeps = call_flag(call, "keep"),
                                 .prunes = call_flag(call, "prune"),
                                 .makes_parents = call_flag(call, "p"),
                                 .is_undo = true,
                                 .spares_remade = !call_flag(call, "overwrite")};
    rules->shown_max = rules->is_dry_run ? SIZE_MAX : call->json ? 0 : CHANGES_SHOWN;
    if (rules->keeps && !rules->spares_remade) {
        return reply_refuse(call, "--overwrite cannot be combined with --keep");
    }
    return !text || call_parse_number(text, 16, 0, UINT32_MAX, code) ||
           reply_refuse(call, "-confirm takes the code that a preview has printed");
}

/* Shows the changes. True if someone has agreed to them, or there is no need to. */
static bool preview(const struct site *site, const struct subtree *wanted, struct load_rules rules,
                    struct load_outcome *shown)
{
    struct call *call = site->call;
    bool is_all = rules.is_dry_run;
    rules.is_dry_run = true;
    if (!load_subtree(site, wanted, rules, shown)) {
        return false;
    }
    const char *code = text_list_add(&call->kept, must_format("%08" PRIx32, shown->fingerprint));
    reply_field(call, "confirm", json_string(code));
    if (shown->change_count == 0) {
        return true;
    }
    if (!is_all && shell_may_ask(call->shell)) {
        return shell_confirm("Make these changes?") || reply_refuse(call, "Nothing was written.");
    }
    reply_text(call, "To make just these changes, give -confirm %s\n", code);
    return is_all || reply_refuse(call, "Nothing was written. Give -y, or -confirm %s", code);
}

bool verb_undo(struct call *call)
{
    struct site site = {call, call->shell->session.client, call->operands[0]};
    struct load_rules rules;
    struct moment at;
    int64_t code = -1;
    if (!past_take_at(call, &at) || !take_rules(call, &rules, &code)) {
        return false;
    }
    if ((at.kind != MOMENT_NONE) == (call_flag(call, "f") != NULL)) {
        return reply_usage(call);
    }
    struct subtree wanted = {0};
    struct load_outcome outcome = {.fingerprint = (uint32_t)code};
    bool ok = read_wanted(&site, at, &wanted), is_due = !rules.is_dry_run;
    rules.fingerprint = code >= 0 ? &outcome.fingerprint : NULL;
    if (ok && (rules.is_dry_run || (code < 0 && !call_flag(call, "y")))) {
        ok = preview(&site, &wanted, rules, &outcome);
        is_due &= outcome.change_count > 0;
        rules.fingerprint = &outcome.fingerprint;
        rules.shown_max = 0;
    }
    ok = ok && (!is_due || load_subtree(&site, &wanted, rules, &(struct load_outcome){0}));
    subtree_free(&wanted);
    return ok;
}
