#include "cluster/checkpoint.h"

enum { CHECKPOINT_MAGIC = 0x534e4150 /* "SNAP" */ };

void checkpoint_encode_head(const struct machine *machine, const struct journal *journal, struct buf *out)
{
    const struct roster_entry *roster = journal_roster_at(journal, machine->applied);
    buf_put_u32(out, CHECKPOINT_MAGIC);
    buf_put_u8(out, (uint8_t)machine->version);
    buf_put_u64(out, journal_term(journal, machine->applied));
    buf_put_u64(out, roster->index);
    roster_encode(&roster->roster, out);
    machine_encode(machine, out);
}

static int decode_head(struct checkpoint *checkpoint, struct slice chunk, struct error *err)
{
    struct reader in = reader_of(chunk);
    checkpoint->machine = machine_new();
    checkpoint->loader = state_loader_new();
    if (reader_u32(&in) != CHECKPOINT_MAGIC) {
        return error_invalid(err, "it is not a snapshot");
    }
    enum version version = checkpoint->machine->version = reader_u8(&in);
    if (version > VERSION_NEWEST) {
        return error_too_new(err, "the snapshot has version %u, which needs a newer Paddock", version);
    }
    checkpoint->term = reader_u64(&in);
    checkpoint->roster.index = reader_u64(&in);
    roster_decode(&in, &checkpoint->roster.roster);
    machine_decode(&in, checkpoint->machine);
    uint64_t index = checkpoint->machine->applied;
    bool sound = reader_done(&in) && version >= VERSION_1 && checkpoint->term > 0 &&
                 checkpoint->roster.index > 0 && checkpoint->roster.index <= index && index <= INT64_MAX;
    return sound ? 0 : error_invalid(err, "the snapshot's first chunk is malformed");
}

int checkpoint_feed(void *checkpoint, struct slice chunk, struct error *err)
{
    struct state_loader *loader = ((struct checkpoint *)checkpoint)->loader;
    return loader ? state_loader_feed(loader, chunk, err) : decode_head(checkpoint, chunk, err);
}

int checkpoint_finish(struct checkpoint *checkpoint, uint64_t expected_index, struct error *err)
{
    if (checkpoint->loader == NULL || checkpoint->machine->applied != expected_index) {
        return error_invalid(err, "the snapshot is not of the index that it is named for");
    }
    struct state *state = state_loader_finish(checkpoint->loader, err);
    checkpoint->loader = NULL;
    if (state == NULL) {
        return err->code;
    }
    state_free(checkpoint->machine->state);
    checkpoint->machine->state = state;
    machine_note_digest(checkpoint->machine);
    return 0;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    if (checkpoint->loader) {
        state_loader_free(checkpoint->loader);
    }
    machine_free(checkpoint->machine);
    checkpoint->loader = NULL;
    checkpoint->machine = NULL;
}
