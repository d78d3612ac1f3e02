/* On the wire all messages have one shape: version, type, flag bits, a bit for each number that is not zero,
 * those numbers, and then bytes. One table says where each type keeps them, for encoding and decoding alike.
 */
#include "raft/message.h"

#include "raft/raft_log.h"

enum { ENSEMBLE, FIRST_CONFIGURATION, TERM, INDEX, INDEX_TERM, SERIAL, NUMBER, NONCE, NUMBERS };
enum { REFUSED, PRE_VOTE, FORCED, LAST, MAY_WAIT, FLAGS };

/* Offsets in struct message; 0 where the type has no such field. */
struct layout {
    uint8_t numbers[NUMBERS], flags[FLAGS], bytes;
};

/* clang-format off */
#define AT(field) offsetof(struct message, field)
#define NUMBERS_AT(...) {AT(ensemble_id), AT(first_configuration_hash), AT(term), __VA_ARGS__}
#define READ_INDEX_LAYOUT \
    {NUMBERS_AT(AT(read_index.index), 0, AT(read_index.serial), AT(read_index.sent_ms), AT(read_index.nonce)), \
     .bytes = AT(read_index.payload)}

static const struct layout layouts[MESSAGE_TYPES] = {
    [MESSAGE_STATUS] = {NUMBERS_AT(), .bytes = AT(status)},
    [MESSAGE_VOTE] = {NUMBERS_AT(AT(vote.last.index), AT(vote.last.term)),
                      .flags = {[PRE_VOTE] = AT(vote.pre_vote), [FORCED] = AT(vote.forced)}},
    [MESSAGE_VOTE_RESULT] = {NUMBERS_AT(), .flags = {AT(vote_result.refused), AT(vote_result.pre_vote)}},
    [MESSAGE_TIMEOUT_NOW] = {.numbers = NUMBERS_AT(AT(timeout_now.index), AT(timeout_now.term))},
    [MESSAGE_READ_INDEX] = READ_INDEX_LAYOUT,
    [MESSAGE_READ_INDEX_RESULT] = READ_INDEX_LAYOUT,
    [MESSAGE_HEARTBEAT_ROUND] = {.numbers = NUMBERS_AT([SERIAL] = AT(heartbeat_round))},
    [MESSAGE_HEARTBEAT_ROUND_RESULT] = {.numbers = NUMBERS_AT([SERIAL] = AT(heartbeat_round))},
    [MESSAGE_APPEND] = {NUMBERS_AT(AT(append.previous.index), AT(append.previous.term), AT(append.stream),
                                   AT(append.commit_index)),
                        .flags = {[MAY_WAIT] = AT(append.may_wait)}, .bytes = AT(append.entries)},
    [MESSAGE_APPEND_RESULT] = {NUMBERS_AT(AT(append_result.index), [SERIAL] = AT(append_result.stream)),
                               .flags = {AT(append_result.refused)}},
    [MESSAGE_COMMIT] = {.numbers = NUMBERS_AT(AT(commit.index), AT(commit.term))},
    [MESSAGE_FORWARD] = {NUMBERS_AT([NUMBER] = AT(forward.kind)), .bytes = AT(forward.body)},
    [MESSAGE_SNAPSHOT] = {NUMBERS_AT(AT(snapshot.index), [SERIAL] = AT(snapshot.transfer), AT(snapshot.number)),
                          .flags = {[LAST] = AT(snapshot.last)}, .bytes = AT(snapshot.bytes)},
    [MESSAGE_SNAPSHOT_RESULT] = {NUMBERS_AT([SERIAL] = AT(snapshot_result.transfer), AT(snapshot_result.chunks_stored)),
                                 .flags = {AT(snapshot_result.refused)}},
    [MESSAGE_MONITORING] = {NUMBERS_AT(), .bytes = AT(monitoring)},
    [MESSAGE_TURN_NOTE] = {NUMBERS_AT(), .bytes = AT(turn_note)},
};
/* clang-format on */

#define FIELD(type, message, offset) (*(type *)(void *)((char *)(message) + (offset)))

enum peer_port message_port(enum message_type type)
{
    return type < MESSAGE_APPEND ? PEER_PORT_ELECTION : PEER_PORT_QUORUM;
}

struct slice message_encode(const struct message *message, struct buf *head)
{
    const struct layout *layout = &layouts[message->type];
    uint32_t first_word = MESSAGE_VERSION << 24 | message->type << 16;
    size_t start = buf_begin_sized(head);
    for (unsigned i = 0; i < FLAGS; i++) {
        first_word |= (uint32_t)(layout->flags[i] && FIELD(bool, message, layout->flags[i])) << (8 + i);
    }
    for (unsigned i = 0; i < NUMBERS; i++) {
        if (layout->numbers[i] && FIELD(uint64_t, message, layout->numbers[i]) != 0) {
            first_word |= 1U << i;
            buf_put_u64(head, FIELD(uint64_t, message, layout->numbers[i]));
        }
    }
    buf_patch_u32(head, start, first_word);
    return layout->bytes ? FIELD(struct slice, message, layout->bytes) : SLICE_NULL;
}

int message_decode(struct slice bytes, struct message *message, struct error *err)
{
    struct reader in = reader_of(bytes);
    unsigned version = reader_u8(&in);
    if (version != MESSAGE_VERSION) {
        return error_invalid(err, "it speaks version %u of the peer protocol, and this server %u", version,
                             MESSAGE_VERSION);
    }
    *message = (struct message){.type = reader_u8(&in)};
    unsigned flags = reader_u8(&in);
    unsigned present = reader_u8(&in);
    if (message->type >= MESSAGE_TYPES || flags >> FLAGS) {
        return error_too_new(err, "its message has the unknown type %u or flags 0x%x", message->type, flags);
    }
    const struct layout *layout = &layouts[message->type];
    uint64_t numbers[NUMBERS];
    for (unsigned i = 0; i < NUMBERS; i++) {
        numbers[i] = present >> i & 1 ? reader_u64(&in) : 0;
        if (layout->numbers[i]) {
            FIELD(uint64_t, message, layout->numbers[i]) = numbers[i];
        }
        if (i < FLAGS && layout->flags[i]) {
            FIELD(bool, message, layout->flags[i]) = flags >> i & 1;
        }
    }
    if (layout->bytes) {
        FIELD(struct slice, message, layout->bytes) = reader_rest(&in);
    }
    /* No real term or index comes near the limit, and below it no sum overflows. */
    bool sound = !in.failed && message->type >= MESSAGE_STATUS && numbers[TERM] <= INT64_MAX &&
                 numbers[INDEX] <= INT64_MAX && numbers[INDEX_TERM] <= numbers[TERM];
    return sound ? 0 : error_invalid(err, "its message is malformed");
}

void message_put_entry(struct buf *entries, const struct log_entry *entry)
{
    buf_put_u64(entries, entry->term);
    buf_put_u8(entries, entry->type);
    buf_put_sized(entries, log_entry_payload(entry));
}

struct log_entry *message_read_entry(struct reader *entries)
{
    uint64_t term = reader_u64(entries);
    uint8_t type = reader_u8(entries);
    struct slice payload = reader_take(entries, reader_u32(entries));
    struct configuration configuration;
    bool sound = !entries->failed && term > 0 && type >= ENTRY_COMMAND && type <= ENTRY_CONFIGURATION &&
                 payload.len <= LOG_ENTRY_BYTES_MAX &&
                 (type != ENTRY_CONFIGURATION || configuration_of_entry(payload, &configuration));
    return sound ? log_entry_new(0, term, type, payload, SLICE_NULL) : NULL;
}
