#include "support/apache_seen.h"

#include "state/inspect.h"
#include "support/expect.h"

#include <inttypes.h>

struct comparison {
    const char *seen;
    size_t lines;
};

static void put_hex(struct buf *line, struct slice bytes)
{
    buf_put_u8(line, ' ');
    for (size_t i = 0; i < bytes.len; i++) {
        buf_printf(line, "%02x", bytes.data[i]);
    }
}

static void expect_line(struct comparison *comparison, struct buf *line)
{
    buf_printf(line, "\n");
    expect_words(comparison->seen, (char *)line->data);
    buf_free(line);
    comparison->lines++;
}

static bool expect_node_seen(void *comparison, const struct state_node *node)
{
    if (!slice_is(node->path, "/zookeeper/config")) {
        struct buf line = {0}, reply = {0};
        buf_put_sized(&reply, node->data);
        wire_put_stat(&reply, &node->stat);
        buf_put_slice(&line, node->path);
        put_hex(&line, buf_slice(&reply));
        put_hex(&line, node->acl);
        expect_line(comparison, &line);
        buf_free(&reply);
    }
    return true;
}

static void expect_session_seen(void *comparison, const struct state_session *session)
{
    struct buf line = {0};
    buf_printf(&line, "session %" PRIx64 " %d", (uint64_t)session->id, session->timeout_ms);
    put_hex(&line, slice_of(session->password, sizeof session->password));
    expect_line(comparison, &line);
}

void expect_as_seen(const struct state *state, const char *seen)
{
    struct comparison comparison = {seen, 0};
    state_each_node(state, SLICE_LITERAL("/"), expect_node_seen, &comparison);
    state_each_session(state, expect_session_seen, &comparison);
    size_t lines = 0;
    for (const char *at = seen; *at; at++) {
        lines += *at == '\n';
    }
    assert_int_equal(comparison.lines, lines);
}
