#include "fsm/snapshot.h"

enum { SNAPSHOT_MAGIC = 0x534e4150 /* "SNAP" */ };

static void encode_members(const struct members *members, struct buf *out)
{
    size_t start = buf_begin_sized(out);
    members_format(members, out);
    buf_end_sized(out, start);
}

static void encode_machine(const struct machine *machine, struct buf *out)
{
    buf_put_u64(out, machine->applied);
    buf_put_u64(out, machine->ensemble_id);
    seed_rank_encode(machine->seeded_from, out);
    buf_put_u8(out, (uint8_t)machine->origin_count);
    for (size_t i = 0; i < machine->origin_count; i++) {
        buf_put_u64(out, machine->origins[i].server_id);
        buf_put_u64(out, machine->origins[i].nonce);
        buf_put_u64(out, machine->origins[i].incarnation);
        buf_put_u64(out, machine->origins[i].sequence);
    }
    buf_put_u8(out, machine->reconfig != NULL);
    if (machine->reconfig) {
        buf_put_u64(out, machine->reconfig->server_id);
        buf_put_u64(out, machine->reconfig->incarnation);
        encode_members(&machine->reconfig->before, out);
        encode_members(&machine->reconfig->target, out);
    }
    if (machine->followed.stage != FOLLOW_NEVER) {
        followed_encode(&machine->followed, out);
    }
}

static void decode_machine(struct reader *in, struct machine *machine)
{
    machine->applied = reader_u64(in);
    machine->ensemble_id = reader_u64(in);
    machine->seeded_from = seed_rank_decode(in);
    size_t count = reader_u8(in);
    if (count > CONFIGURATION_MAX || machine->ensemble_id == 0) {
        reader_fail(in);
        return;
    }
    for (machine->origin_count = 0; machine->origin_count < count; machine->origin_count++) {
        struct origin *origin = &machine->origins[machine->origin_count];
        origin->server_id = reader_u64(in);
        origin->nonce = reader_u64(in);
        origin->incarnation = reader_u64(in);
        origin->sequence = reader_u64(in);
    }
    if (reader_bool(in)) {
        struct error ignored;
        struct pending_reconfig *change = machine->reconfig = must_zalloc(sizeof *change);
        change->server_id = reader_u64(in);
        change->incarnation = reader_u64(in);
        if (members_parse(reader_sized(in), &change->before, &ignored) ||
            members_parse(reader_sized(in), &change->target, &ignored)) {
            reader_fail(in);
        }
    }
    if (in->left > 0 && machine->version >= VERSION_2) {
        followed_decode(in, &machine->followed);
    }
}

void snapshot_encode_header(const struct machine *machine, const struct raft_log *log, struct buf *out)
{
    const struct configuration_entry *in_force = raft_log_in_force(log, machine->applied);
    buf_put_u32(out, SNAPSHOT_MAGIC);
    buf_put_u8(out, (uint8_t)machine->version);
    buf_put_u64(out, raft_log_term(log, machine->applied));
    buf_put_u64(out, in_force->index);
    configuration_encode(&in_force->configuration, out);
    encode_machine(machine, out);
}

static int decode_header(struct snapshot_loader *loader, struct slice chunk, struct error *err)
{
    struct reader in = reader_of(chunk);
    loader->machine = machine_new();
    loader->state = state_loader_new();
    if (reader_u32(&in) != SNAPSHOT_MAGIC) {
        return error_invalid(err, "it is not a snapshot");
    }
    enum version version = loader->machine->version = reader_u8(&in);
    if (version > VERSION_NEWEST) {
        return error_too_new(err, "the snapshot has version %u, which needs a newer Paddock", version);
    }
    struct snapshot_metadata *metadata = &loader->metadata;
    metadata->term = reader_u64(&in);
    metadata->in_force.index = reader_u64(&in);
    configuration_decode(&in, &metadata->in_force.configuration);
    decode_machine(&in, loader->machine);
    uint64_t index = metadata->index = loader->machine->applied;
    bool sound = reader_done(&in) && version >= VERSION_1 && metadata->term > 0 &&
                 metadata->in_force.index > 0 && metadata->in_force.index <= index && index <= INT64_MAX;
    return sound ? 0 : error_invalid(err, "the snapshot's header is malformed");
}

int snapshot_loader_feed(void *loader, struct slice chunk, struct error *err)
{
    struct state_loader *state = ((struct snapshot_loader *)loader)->state;
    return state ? state_loader_feed(state, chunk, err) : decode_header(loader, chunk, err);
}

int snapshot_loader_finish(struct snapshot_loader *loader, uint64_t expected_index, struct error *err)
{
    if (loader->state == NULL || loader->machine->applied != expected_index) {
        return error_invalid(err, "the snapshot is not of the index that it is named for");
    }
    struct state *state = state_loader_finish(loader->state, err);
    loader->state = NULL;
    if (state == NULL) {
        return err->code;
    }
    state_free(loader->machine->state);
    loader->machine->state = state;
    machine_note_digest(loader->machine);
    return 0;
}

void snapshot_loader_free(struct snapshot_loader *loader)
{
    state_loader_free(loader->state);
    machine_free(loader->machine);
    *loader = (struct snapshot_loader){0};
}
