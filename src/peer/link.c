#include "peer/link.h"

#include "wire/records.h"

enum { GREETING_MAGIC = 0x5044434b /* "PDCK" */ };

/* Memory follows what arrives, not what is announced. */
#define MESSAGE_BYTES_MAX (LOG_ENTRY_BYTES_MAX + MIB)
#define IDLE_BUFFER_BYTES_MAX MIB

void link_close(struct link *link)
{
    if (link->stream) {
        net_close(link->stream);
    }
    link_sasl_free(link->sasl);
    queue_free(&link->input);
    buf_free(&link->output);
}

void link_greet(struct link *link, struct greeting greeting)
{
    size_t start = buf_begin_sized(&link->output);
    buf_put_u32(&link->output, GREETING_MAGIC);
    buf_put_u8(&link->output, (uint8_t)greeting.peer_port);
    buf_put_u64(&link->output, greeting.from);
    buf_put_u64(&link->output, greeting.to);
    buf_put_u64(&link->output, greeting.ensemble_id);
    buf_end_sized(&link->output, start);
}

void link_send(struct link *link, struct slice head, struct slice body)
{
    buf_put_u32(&link->output, (uint32_t)(head.len + body.len));
    buf_put_slice(&link->output, head);
    buf_put_slice(&link->output, body);
}

void link_flush(struct link *link)
{
    if (link->output.len == 0 || link->dead || link_sasl_is_logging_in(link->sasl)) {
        return;
    }
    net_write(link->stream, buf_slice(&link->output));
    link->spoke_ms = uv_now(link->loop);
    link->output.len = 0;
    if (link->output.cap > IDLE_BUFFER_BYTES_MAX) {
        buf_free(&link->output);
    }
}

/* What follows the known fields is left for later versions. */
static void take_greeting(struct link *link, struct slice bytes)
{
    struct reader in = reader_of(bytes);
    bool ours = reader_u32(&in) == GREETING_MAGIC;
    struct greeting greeting;
    greeting.peer_port = reader_u8(&in);
    greeting.from = reader_u64(&in);
    greeting.to = reader_u64(&in);
    greeting.ensemble_id = reader_u64(&in);
    if (!ours || in.failed || greeting.from > INT64_MAX) {
        link_fail(link, "it is not a Paddock server");
        return;
    }
    const char *fault = link_sasl_check(link->sasl, greeting);
    if (fault) {
        link_fail(link, fault);
        return;
    }
    link->greeted = true;
    link->dead = !link->handlers->greeted(link, greeting);
}

/* Returns how many bytes it took. */
static size_t take_messages(struct link *link, struct slice input)
{
    struct slice rest = input;
    while (!link->dead) {
        struct slice message;
        enum wire_framing framing =
            wire_take_frame(&rest, link->greeted ? MESSAGE_BYTES_MAX : LINK_SASL_MESSAGE_BYTES_MAX, &message);
        if (framing == WIRE_FRAME_PARTIAL) {
            break;
        }
        if (framing == WIRE_FRAME_TOO_LONG) {
            link_fail(link,
                      link->greeted ? "it announced a message past the limit" : "it is not a Paddock server");
        } else if (!link->greeted) {
            if (!link_sasl_take(link->sasl, message)) {
                take_greeting(link, message);
            }
        } else if (message.len > 0) {
            link->dead = !link->handlers->received(link, message);
        }
    }
    return input.len - rest.len;
}

static void on_received(void *arg, struct slice bytes)
{
    struct link *link = arg;
    if (link->dead) {
        return;
    }
    if (queue_length(&link->input) == 0) {
        buf_put_slice(&link->input.buf, slice_from(bytes, take_messages(link, bytes)));
    } else {
        buf_put_slice(&link->input.buf, bytes);
        queue_drop(&link->input, take_messages(link, queue_peek(&link->input)));
    }
    if (queue_length(&link->input) == 0 && link->input.buf.cap > IDLE_BUFFER_BYTES_MAX) {
        queue_free(&link->input);
    }
    link->heard_ms = link->greeted ? uv_now(link->loop) : link->heard_ms;
}

static void on_opened(void *arg)
{
    struct link *link = arg;
    link->connected = true;
    if (!link->dead) {
        link_sasl_opened(link->sasl);
    }
}

static void on_ended(void *arg, const char *why)
{
    struct link *link = arg;
    link_fail(link, why ? why : link_sasl_explain_close(link->sasl));
}

const struct net_handlers link_stream_handlers = {
    .opened = on_opened, .received = on_received, .ended = on_ended};
