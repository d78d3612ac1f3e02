/* After a reconfig, lines that differ from the members may be an edit or may merely lag. To tell them apart,
 * the meta record has the hash of the last lines that were new to an empty server or named the members. Any
 * others are edited. A dynamic file's name has the version that it was written for, which decides instead. */
#include "cluster/server_lines.h"

#include "cluster/addresses.h"

#include <stdlib.h>

struct told_lines {
    uint64_t id;
    struct buf text;
    struct configuration *named; /* NULL unless the text is sound */
    bool edited;
};

struct server_lines {
    const struct raft_parts *raft;
    const struct machine *machine;
    const struct statuses *statuses;
    const struct cluster_options *options;
    struct meta *meta;
    const struct cluster_relay *relay;
    struct buf text;
    struct configuration named, stored;
    uint64_t hash, stored_hash, stored_version;
    uint64_t newest_index, applied_index; /* of the configurations that were last looked at */
    bool was_member;                      /* while this process served */
    bool stale;
    struct told_lines told[PEERS_MAX];
};

struct server_lines *server_lines_new(const struct raft_parts *raft, const struct machine *machine,
                                      const struct statuses *statuses, const struct cluster_options *options,
                                      struct meta *meta, const struct cluster_relay *relay)
{
    const struct members *written = cluster_options_lines(options);
    struct server_lines *lines = MUST_NEW(struct server_lines, raft, machine, statuses, options, meta, relay,
                                          .named = configuration_of_members(written));
    lines->hash = configuration_hash(&lines->named);
    members_format(written, &lines->text);
    return lines;
}

static void forget(struct told_lines *told)
{
    buf_free(&told->text);
    free(told->named);
    *told = (struct told_lines){0};
}

void server_lines_free(struct server_lines *lines)
{
    for (size_t slot = 0; slot < PEERS_MAX; slot++) {
        forget(&lines->told[slot]);
    }
    buf_free(&lines->text);
    free(lines);
}

static bool is_written_for_stored(const struct server_lines *lines)
{
    return lines->stored_version != 0 && lines->options->lines_version == lines->stored_version;
}

static bool is_edited(const struct server_lines *lines)
{
    uint64_t version = lines->options->lines_version;
    if (is_written_for_stored(lines)) {
        return lines->hash != lines->stored_hash;
    }
    return lines->hash != lines->meta->configured_hash && (version == 0 || version > lines->stored_version);
}

void server_lines_describe(const struct server_lines *lines, struct peer_status *status)
{
    status->configured_hash = lines->hash;
    status->lines_edited = is_edited(lines);
    status->asks_to_observe =
        !lines->was_member && configuration_find(&lines->named, lines->raft->context->id);
}

struct slice server_lines_for(const struct server_lines *lines, const struct peer *peer)
{
    bool has_the_same = lines->statuses->by_slot[peer->slot].configured_hash == lines->hash;
    return has_the_same ? SLICE_LITERAL("") : buf_slice(&lines->text);
}

void server_lines_hear(struct server_lines *lines, const struct peer *peer, const struct peer_status *status)
{
    struct told_lines *told = &lines->told[peer->slot];
    struct slice text = status->lines.len > 0 ? status->lines : SLICE_LITERAL("");
    if (told->id == peer->id && told->edited == status->lines_edited &&
        slice_equal(buf_slice(&told->text), text)) {
        return;
    }
    forget(told);
    *told = (struct told_lines){peer->id, .edited = status->lines_edited};
    buf_put_slice(&told->text, text);
    lines->stale = true;
    struct members members;
    struct error malformed;
    members.count = 0;
    if (members_parse(text, &members, &malformed) == 0) {
        struct configuration named = configuration_of_members(&members);
        if (configuration_voters(&named) > 0) {
            told->named = must_alloc(sizeof named);
            *told->named = named;
        }
    }
}

const struct configuration *server_lines_of(const struct server_lines *lines, const struct peer *peer)
{
    static const struct configuration none = {0};
    if (peer == NULL) {
        return &lines->named;
    }
    const struct told_lines *told = &lines->told[peer->slot];
    return told->id == peer->id && told->named ? told->named : &none;
}

void server_lines_note_stored(struct server_lines *lines)
{
    const struct cluster_options *options = lines->options;
    struct members members;
    addresses_show(options->standalone ? NULL : &options->members, lines->relay->members, options->rules,
                   lines->machine->state);
    lines->stored_version = addresses_stored(lines->machine->state, &members);
    lines->stored = configuration_of_members(&members);
    lines->stored_hash = configuration_hash(&lines->stored);
    lines->applied_index = 0; /* The state may be a new one, which shows only our own lines. */
    lines->stale = true;
}

const struct configuration *server_lines_stored(const struct server_lines *lines)
{
    return &lines->stored;
}

uint64_t server_lines_stored_version(const struct server_lines *lines)
{
    return lines->stored_version;
}

/* A file that was written from the stored members leaves the record alone. The operator's own lines may yet
 * come back, from a template, and they have not been edited then. */
static void note_members(struct server_lines *lines, const struct configuration *members)
{
    const struct raft_parts *raft = lines->raft;
    lines->was_member |= configuration_find(members, raft->context->id) != NULL;
    bool is_a_copy = is_written_for_stored(lines) && !is_edited(lines);
    if (configuration_hash(members) == lines->hash && lines->meta->configured_hash != lines->hash &&
        !is_a_copy) {
        lines->meta->configured_hash = lines->hash;
        storage_save(raft->storage, *raft->hard_state);
    }
}

RARE static void show_members(const struct server_lines *lines, const struct configuration *configuration)
{
    struct members members;
    server_lines_spell(lines, configuration, &members);
    addresses_show(&members, lines->relay->members, lines->options->rules, lines->machine->state);
}

bool server_lines_run(struct server_lines *lines, bool registered)
{
    const struct raft_log *log = lines->raft->log;
    const struct configuration_entry *applied = raft_log_in_force(log, lines->machine->applied);
    if (registered && applied->index != lines->applied_index) {
        lines->applied_index = applied->index;
        lines->stale = true;
        note_members(lines, &applied->configuration);
    }
    uint64_t newest_index = raft_log_in_force(log, UINT64_MAX)->index;
    bool changed = lines->stale || newest_index != lines->newest_index;
    lines->newest_index = newest_index;
    lines->stale = false;
    if (changed && registered && lines->machine->reconfig == NULL && !lines->options->standalone) {
        show_members(lines, &applied->configuration);
    }
    return changed;
}

/* Lines that lag name servers that are gone, so only some count in full. */
static void add_missing(const struct server_lines *lines, const struct members *from, bool all_count,
                        struct members *members)
{
    const struct configuration *present = raft_log_configuration(lines->raft->log);
    all_count |= configuration_find(present, lines->raft->context->id) == NULL;
    for (const struct member *member = from->all; member < from->all + from->count; member++) {
        struct error full;
        if (members_find(members, member->id) == NULL && !member_host_is_wildcard(member->host) &&
            (all_count || configuration_find(present, member->id))) {
            (void)members_put(members, member, &full);
        }
    }
}

void server_lines_to_link(const struct server_lines *lines, struct members *members)
{
    const struct raft_parts *raft = lines->raft;
    const struct cluster_options *options = lines->options;
    addresses_to_link(&options->members, lines->machine, raft->hard_state->phase != PHASE_MEMBER, members);
    add_missing(lines, cluster_options_lines(options), is_edited(lines), members);
    PEERS_EACH (peer, raft->peers) {
        const struct told_lines *told = &lines->told[peer->slot];
        /* A stranger must not choose whom we call, or whose Kerberos host we accept. */
        bool is_known = configuration_find(raft_log_configuration(raft->log), peer->id) ||
                        members_find(&options->members, peer->id);
        struct members theirs;
        struct error malformed;
        theirs.count = 0;
        if (is_known && told->id == peer->id &&
            members_parse(buf_slice(&told->text), &theirs, &malformed) == 0) {
            add_missing(lines, &theirs, told->edited, members);
        }
    }
}

void server_lines_spell(const struct server_lines *lines, const struct configuration *configuration,
                        struct members *members)
{
    struct members known;
    server_lines_to_link(lines, &known);
    members_of_configuration(configuration, &known, &lines->options->members, members);
}
