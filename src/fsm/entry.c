#include "fsm/entry.h"

#include "fsm/followed.h"

struct slice entry_encode_body(const struct entry *entry, struct buf *head)
{
    switch (entry->kind) {
    case ENTRY_REGISTER:
        buf_put_u64(head, entry->registration.server_id);
        buf_put_u64(head, entry->registration.nonce);
        return SLICE_NULL;
    case ENTRY_BATCH:
        buf_put_u64(head, entry->batch.server_id);
        buf_put_u64(head, entry->batch.incarnation);
        buf_put_u64(head, entry->batch.sequence);
        buf_put_u32(head, entry->batch.attempt);
        return entry->batch.commands;
    case ENTRY_BOOTSTRAP:
        buf_put_u64(head, entry->bootstrap.ensemble_id);
        buf_put_i64(head, entry->bootstrap.zxid_floor);
        seed_rank_encode(entry->bootstrap.seed, head);
        buf_put_u64(head, entry->bootstrap.seed_digest);
        return SLICE_NULL;
    case ENTRY_RECONFIG_END:
        buf_put_i32(head, entry->reconfig_end.error);
        return entry->reconfig_end.member_lines;
    case ENTRY_EXPIRE:
    case ENTRY_REAP:
    case ENTRY_SEED_CHUNK:
    case ENTRY_MEMBERS:
        return entry->bytes;
    default:
        return SLICE_NULL;
    }
}

int entry_decode_body(struct slice bytes, struct entry *entry, struct error *err)
{
    struct reader in = reader_of(bytes);
    switch (entry->kind) {
    case ENTRY_REGISTER:
        entry->registration.server_id = reader_u64(&in);
        entry->registration.nonce = reader_u64(&in);
        break;
    case ENTRY_BATCH:
        entry->batch.server_id = reader_u64(&in);
        entry->batch.incarnation = reader_u64(&in);
        entry->batch.sequence = reader_u64(&in);
        entry->batch.attempt = reader_u32(&in);
        entry->batch.commands = reader_rest(&in);
        break;
    case ENTRY_BOOTSTRAP:
        entry->bootstrap.ensemble_id = reader_u64(&in);
        entry->bootstrap.zxid_floor = reader_i64(&in);
        entry->bootstrap.seed = seed_rank_decode(&in);
        entry->bootstrap.seed_digest = reader_u64(&in);
        break;
    case ENTRY_RECONFIG_END:
        entry->reconfig_end.error = reader_i32(&in);
        entry->reconfig_end.member_lines = reader_rest(&in);
        break;
    case ENTRY_EXPIRE:
    case ENTRY_REAP:
    case ENTRY_SEED_CHUNK:
    case ENTRY_MEMBERS:
        entry->bytes = reader_rest(&in);
        break;
    case ENTRY_SEED_BEGIN:
    case ENTRY_VERSION:
        break;
    default:
        return error_too_new(err, "it is of the unknown kind %u", entry->kind);
    }
    if (in.failed) {
        return error_invalid(err, "it is cut short");
    }
    return in.left == 0 ? 0 : error_too_new(err, "it has unknown fields for its kind, %u", entry->kind);
}

struct slice entry_encode(const struct entry *entry, struct buf *head)
{
    buf_put_u8(head, (uint8_t)entry->version);
    buf_put_u8(head, (uint8_t)entry->kind);
    buf_put_u32(head, entry->rules);
    buf_put_i64(head, entry->time_ms);
    return entry_encode_body(entry, head);
}

int entry_decode(struct slice bytes, struct entry *entry, struct error *err)
{
    struct reader in = reader_of(bytes);
    entry->version = reader_u8(&in);
    entry->kind = reader_u8(&in);
    entry->rules = reader_u32(&in);
    entry->time_ms = reader_i64(&in);
    if (entry->version < VERSION_1 || entry->version > VERSION_NEWEST) {
        return error_too_new(err, "it has version %u, and this Paddock knows up to %u", entry->version,
                             VERSION_NEWEST);
    }
    if (entry->rules & ~(unsigned)STATE_ALL_RULES) {
        return error_too_new(err, "it has the unknown rule bits 0x%x",
                             entry->rules & ~(unsigned)STATE_ALL_RULES);
    }
    return in.failed ? error_invalid(err, "it is cut short")
                     : entry_decode_body(reader_rest(&in), entry, err);
}

void expired_session_encode(struct expired_session expiry, struct buf *out)
{
    buf_put_i64(out, expiry.session_id);
    buf_put_u32(out, expiry.resume_count);
}

struct expired_session expired_session_decode(struct reader *in)
{
    int64_t session_id = reader_i64(in);
    return (struct expired_session){session_id, reader_u32(in)};
}

void command_encode(const struct client_command *command, struct buf *out)
{
    buf_put_u8(out, (uint8_t)command->kind);
    buf_put_i64(out, command->caller.session_id);
    if (command->kind == COMMAND_OPEN_SESSION || command->kind == COMMAND_RESUME_SESSION) {
        buf_put_i32(out, command->timeout_ms);
        buf_put_sized(out, command->password);
        return;
    }
    buf_put_u32(out, command->caller.resume_count);
    buf_put_sized(out, command->caller.identities);
    buf_put_i32(out, command->opcode);
    buf_put_sized(out, command->body);
    if (command->kind == COMMAND_RECONFIG) {
        buf_put_sized(out, command->configured_members);
        buf_put_u8(out, command->voters_min);
    }
}

static int check_command(const struct client_command *command, bool cut_short, struct error *err)
{
    const struct wire_operation *operation = wire_operation(command->opcode);
    bool sound = !cut_short;
    switch (command->kind) {
    case COMMAND_WRITE:
        if (sound &&
            (!operation || operation->route != WIRE_ROUTE_WRITE || command->opcode == WIRE_RECONFIG)) {
            return error_too_new(err, "it has a write with the unknown opcode %d", command->opcode);
        }
        break;
    case COMMAND_OPEN_SESSION:
        sound = sound && command->timeout_ms > 0 && command->password.len == WIRE_PASSWORD_BYTES;
        break;
    case COMMAND_RESUME_SESSION:
        sound = sound && command->timeout_ms > 0;
        break;
    case COMMAND_TAKE_TURN:
        sound = sound && command->body.len > sizeof(int64_t);
        break;
    case COMMAND_EVICT:
        sound = sound && command->body.len == sizeof(int64_t);
        break;
    case COMMAND_FOLLOW:
        if (sound && (command->opcode < FOLLOW_STEP_TRANSACTION || command->opcode >= FOLLOW_STEPS)) {
            return error_too_new(err, "it has the unknown step %d in following Apache", command->opcode);
        }
        break;
    case COMMAND_RECONFIG:
        sound = sound && command->voters_min > 0;
        break;
    default:
        return error_too_new(err, "it has a command of the unknown kind %u", command->kind);
    }
    return sound ? 0 : error_invalid(err, "it has a malformed command of kind %u", command->kind);
}

int command_decode(struct reader *in, struct client_command *command, struct error *err)
{
    *command = (struct client_command){.kind = reader_u8(in)};
    command->caller.session_id = reader_i64(in);
    if (command->kind == COMMAND_OPEN_SESSION || command->kind == COMMAND_RESUME_SESSION) {
        command->timeout_ms = reader_i32(in);
        command->password = reader_sized(in);
    } else {
        command->caller.resume_count = reader_u32(in);
        command->caller.identities = reader_sized(in);
        command->opcode = reader_i32(in);
        command->body = reader_sized(in);
    }
    if (command->kind == COMMAND_RECONFIG) {
        command->configured_members = reader_sized(in);
        command->voters_min = reader_u8(in);
    }
    return check_command(command, in->failed, err);
}
