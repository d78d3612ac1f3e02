/* No line ends in a blank or holds a CR, so that what an editor does to those changes nothing. */
#include "base/base64.h"
#include "subtree/acl.h"
#include "subtree/file.h"
#include "subtree/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BASE64_LINE_BYTES = 57 };

static bool is_bare(struct slice text)
{
    return subtree_is_text(text) && !slice_holds(text, '\r') && !slice_holds(text, '\n') &&
           (text.len == 0 || !isspace(text.data[text.len - 1]));
}

static void put_word(struct buf *out, struct slice word, bool bare)
{
    (bare ? buf_put_slice : subtree_put_quoted)(out, word);
    buf_put_u8(out, '\n');
}

void subtree_write_path(const char *top, const struct subtree_node *node, struct buf *out)
{
    char *path = subtree_path(top, node);
    put_word(out, slice_of_text(path), is_bare(slice_of_text(path)) && !strpbrk(path, " \t"));
    free(path);
}

static void put_acl(struct buf *out, struct slice acl)
{
    struct buf text = {0};
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0; text.len = 0) {
        subtree_acl_put_entry(&text, wire_read_acl(&entries));
        buf_printf(out, "  acl ");
        put_word(out, buf_slice(&text), is_bare(buf_slice(&text)) && isalnum(text.data[0]));
    }
    buf_free(&text);
}

static void put_text(struct buf *out, struct slice text)
{
    do {
        const uint8_t *newline = memchr(text.data, '\n', text.len);
        struct slice line = slice_of(text.data, newline ? (size_t)(newline - text.data) : text.len);
        struct slice whole = slice_of(text.data, line.len + (newline != NULL));
        bool bare = is_bare(line);
        buf_printf(out, "  %s%s", !bare ? "quoted" : newline ? "|" : "=", line.len > 0 ? " " : "");
        put_word(out, bare ? line : whole, bare);
        text = slice_from(text, whole.len);
    } while (text.len > 0);
}

static void put_binary(struct buf *out, struct slice data)
{
    for (size_t start = 0; start < data.len; start += BASE64_LINE_BYTES) {
        buf_printf(out, "  base64 ");
        base64_put(out, slice_of(data.data + start, MIN(data.len - start, BASE64_LINE_BYTES)));
        buf_put_u8(out, '\n');
    }
}

void subtree_write_aspects(const struct subtree_node *node, unsigned aspects, struct buf *out)
{
    if (node->is_unreadable) {
        buf_printf(out, "  unreadable\n");
        return;
    }
    if ((aspects & SUBTREE_KIND) && node->kind == SUBTREE_TTL) {
        buf_printf(out, "  ttl %" PRId64 "\n", node->ttl_ms);
    } else if ((aspects & SUBTREE_KIND) && node->kind > SUBTREE_PERSISTENT) {
        buf_printf(out, "  %s\n", subtree_kind_name(node->kind));
    }
    if ((aspects & SUBTREE_SEQUENCE) && node->next_sequence > 0) {
        buf_printf(out, "  sequence %" PRId32 "\n", node->next_sequence);
    }
    if (aspects & SUBTREE_ACL) {
        put_acl(out, node->acl);
    }
    if ((aspects & SUBTREE_DATA) && node->data.data) {
        (subtree_is_text(node->data) ? put_text : put_binary)(out, node->data);
    }
}

void subtree_write(const struct subtree *tree, struct buf *out)
{
    if (tree->count > 0 && tree->nodes[0].kind == SUBTREE_KIND_UNKNOWN && !tree->nodes[0].is_unreadable) {
        buf_printf(out, "# The server did not tell containers and TTL nodes from persistent ones.\n"
                        "kinds unknown\n\n");
    }
    for (size_t i = 0; i < tree->count; i++) {
        buf_put(out, "\n", i > 0);
        subtree_write_path(tree->top, &tree->nodes[i], out);
        subtree_write_aspects(&tree->nodes[i], SUBTREE_ALL_ASPECTS, out);
    }
}
