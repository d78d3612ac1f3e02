#include "cluster/entry.h"

void entry_header_encode(struct entry_header header, struct buf *out)
{
    buf_put_u8(out, (uint8_t)header.version);
    buf_put_u8(out, (uint8_t)header.kind);
    buf_put_u32(out, header.rules);
    buf_put_i64(out, header.time_ms);
}

struct entry_header entry_header_decode(struct reader *in)
{
    struct entry_header header;
    header.version = reader_u8(in);
    header.kind = reader_u8(in);
    header.rules = reader_u32(in);
    header.time_ms = reader_i64(in);
    return header;
}

void batch_header_encode(struct batch_header header, struct buf *out)
{
    buf_put_u64(out, header.server_id);
    buf_put_u64(out, header.incarnation);
    buf_put_u64(out, header.sequence);
    buf_put_u32(out, header.attempt);
}

struct batch_header batch_header_decode(struct reader *in)
{
    struct batch_header header;
    header.server_id = reader_u64(in);
    header.incarnation = reader_u64(in);
    header.sequence = reader_u64(in);
    header.attempt = reader_u32(in);
    return header;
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
