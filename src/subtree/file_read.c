/* Nodes are added with their whole paths. Once all are there, the first in order is the top. */
#include "base/base64.h"
#include "base/cut.h"
#include "subtree/acl.h"
#include "subtree/file.h"
#include "subtree/text.h"
#include "wire/path.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>

enum { SHOWN_BYTES_MAX = 200 };
#define SHOWN(text) SLICE_ARGS(slice_of((text).data, MIN((text).len, SHOWN_BYTES_MAX)))

struct parser {
    struct subtree *tree;
    struct error *err;
    size_t line;
    enum subtree_kind unstated_kind;

    /* The node in hand. */
    struct subtree_node *node;
    struct buf acl, data;
    enum { NO_DATA, TEXT, ENDED_TEXT, BASE64 } form;
    size_t data_line;
    struct buf word; /* scratch */
};

static int unquote(struct parser *parser, struct slice quoted, struct buf *out)
{
    const char *mistake = subtree_unquote(quoted, out);
    return mistake ? error_invalid(parser->err, "%s", mistake) : 0;
}

/* Takes off any quotes. */
static int take_word(struct parser *parser, struct slice *word)
{
    if (!slice_starts_with(*word, SLICE_LITERAL("\""))) {
        return 0;
    }
    parser->word.len = 0;
    int rc = unquote(parser, *word, &parser->word);
    *word = buf_slice(&parser->word);
    return rc;
}

static int end_node(struct parser *parser)
{
    struct slice data = parser->form == NO_DATA ? SLICE_NULL : buf_slice(&parser->data);
    if (parser->form == BASE64) {
        parser->word.len = 0;
        if (!base64_decode(data, &parser->word)) {
            parser->line = parser->data_line;
            return error_invalid(parser->err, "the base64 that begins here is not valid, or is cut short");
        }
        data = buf_slice(&parser->word);
    }
    if (parser->node) {
        subtree_set(&parser->node->data, data);
        subtree_set(&parser->node->acl, parser->acl.len ? buf_slice(&parser->acl) : SLICE_NULL);
    }
    parser->acl.len = parser->data.len = 0;
    parser->form = NO_DATA;
    return 0;
}

static int begin_node(struct parser *parser, struct slice path)
{
    static const char *const causes[] = {
        [WIRE_PATH_NOT_ABSOLUTE] = "must start with /",
        [WIRE_PATH_TRAILING_SLASH] = "must not end with /",
        [WIRE_PATH_EMPTY_NAME] = "has an empty name",
        [WIRE_PATH_RELATIVE_NAME] = "has . or .. for a name",
        [WIRE_PATH_BAD_CHARACTER] = "has a character that ZooKeeper does not allow",
    };
    if (path.data[0] == '/' && (slice_holds(path, ' ') || slice_holds(path, '\t'))) {
        return error_invalid(parser->err,
                             "a path has a line to itself; if it holds a space, put it in quotes");
    }
    if (end_node(parser) || take_word(parser, &path)) {
        return parser->err->code;
    }
    enum wire_path_fault fault = wire_path_check(path, &(size_t){0});
    if (fault != WIRE_PATH_VALID) {
        return error_invalid(parser->err, "the path %.*s %s", SHOWN(path), causes[fault]);
    }
    parser->node = subtree_add(parser->tree, must_format("%.*s", SLICE_ARGS(path)));
    parser->node->line = parser->line;
    parser->node->kind = parser->unstated_kind;
    return 0;
}

/* What can be told without a server. NULL if nothing is wrong. */
static const char *fault_of_entry(struct wire_acl entry)
{
    struct slice hash = entry.id;
    (void)slice_cut(&hash, ':');
    if (subtree_acl_entry_is_masked(entry)) {
        return "this digest's hash was hidden from the dump; dump it with ADMIN permission, or fill the hash "
               "in";
    }
    if (slice_is(entry.scheme, "world") && !slice_is(entry.id, "anyone")) {
        return "the scheme world has only the id anyone, and each entry needs an acl line of its own";
    }
    if (slice_is(entry.scheme, "digest") && (hash.len == 0 || slice_holds(hash, ':'))) {
        return "a digest's id is user:hash, and each entry needs an acl line of its own";
    }
    return slice_holds(entry.scheme, '\0') || slice_holds(entry.id, '\0') ? "the ACL holds a NUL" : NULL;
}

static int take_acl(struct parser *parser, struct slice text)
{
    if (take_word(parser, &text)) {
        return parser->err->code;
    }
    struct wire_acl entry = {.scheme = slice_cut(&text, ':')};
    const uint8_t *colon = text.len ? memrchr(text.data, ':', text.len) : NULL;
    if (colon == NULL) {
        return error_invalid(parser->err, "an acl has the form scheme:id:perms, as in world:anyone:r");
    }
    entry.id = slice_of(text.data, (size_t)(colon - text.data));
    for (size_t i = entry.id.len + 1; i < text.len; i++) {
        int32_t permission = subtree_acl_permission((char)text.data[i]);
        if (permission == 0) {
            return error_invalid(parser->err, "the perms \"%.*s\" may hold only the letters cdrwa",
                                 SHOWN(slice_from(text, entry.id.len + 1)));
        }
        entry.perms |= permission;
    }
    const char *fault = fault_of_entry(entry);
    if (fault) {
        return error_invalid(parser->err, "%s", fault);
    }
    subtree_acl_add(&parser->acl, entry);
    return 0;
}

static int take_kind(struct parser *parser, enum subtree_kind kind, struct slice ttl)
{
    uint64_t ttl_ms = 0;
    if (parser->node->kind != parser->unstated_kind) {
        return error_invalid(parser->err, "the node is a container or has a ttl already");
    }
    if (kind == SUBTREE_TTL && (!slice_parse_decimal(ttl, WIRE_TTL_MS_MAX, &ttl_ms) || ttl_ms == 0)) {
        return error_invalid(parser->err, "a ttl is a whole number of milliseconds, from 1 to %" PRId64,
                             WIRE_TTL_MS_MAX);
    }
    parser->node->kind = kind;
    parser->node->ttl_ms = (int64_t)ttl_ms;
    return 0;
}

static int take_sequence(struct parser *parser, struct slice text)
{
    uint64_t number;
    if (parser->node->next_sequence != 0 || !slice_parse_decimal(text, INT32_MAX, &number)) {
        return error_invalid(parser->err, "a node has one sequence, a whole number up to %d", INT32_MAX);
    }
    parser->node->next_sequence = (int32_t)number;
    return 0;
}

/* `mark` is the first byte of the line: | or =, or that of base64 or quoted. */
static int take_data(struct parser *parser, uint8_t mark, struct slice text)
{
    if (parser->form == ENDED_TEXT) {
        return error_invalid(parser->err, "the data has ended with the = above; begin earlier lines with |");
    }
    if (parser->form != NO_DATA && (parser->form == BASE64) != (mark == 'b')) {
        return error_invalid(parser->err, "a node's data is either text or base64");
    }
    parser->data_line = parser->form == NO_DATA ? parser->line : parser->data_line;
    parser->form = mark == 'b' ? BASE64 : mark == '=' ? ENDED_TEXT : TEXT;
    if (mark == 'q') {
        return unquote(parser, text, &parser->data);
    }
    buf_put_slice(&parser->data, text);
    buf_put(&parser->data, "\n", mark == '|');
    return 0;
}

static int take_aspect(struct parser *parser, struct slice line)
{
    uint8_t mark = line.data[0];
    struct slice word = slice_of(line.data, 0);
    while (word.len < line.len && !isblank(line.data[word.len])) {
        word.len++;
    }
    if (memmem(word.data, word.len, "\xc2\xa0", 2)) { /* Text that was pasted from a page has them. */
        return error_invalid(parser->err, "it has a no-break space where a plain one belongs");
    }
    if (mark == '|' || mark == '=') {
        return take_data(parser, mark, slice_from(line, line.len > 1 && line.data[1] == ' ' ? 2 : 1));
    }
    struct slice rest = slice_trim(slice_from(line, word.len));
    if (slice_is(word, "acl")) {
        return take_acl(parser, rest);
    }
    if (slice_is(word, "base64") || slice_is(word, "quoted")) {
        return take_data(parser, mark, rest);
    }
    if (slice_is(line, "container") || slice_is(word, "ttl")) {
        return take_kind(parser, mark == 'c' ? SUBTREE_CONTAINER : SUBTREE_TTL, rest);
    }
    if (slice_is(word, "sequence")) {
        return take_sequence(parser, rest);
    }
    if (slice_is(line, "unreadable")) {
        return error_invalid(parser->err, "the dump could not read this node; dump it again, or take it out");
    }
    return error_invalid(
        parser->err,
        "\"%.*s\" is neither a path nor one of acl, container, ttl and sequence; a line of data "
        "begins with |, =, quoted or base64",
        SHOWN(line));
}

static int take_line(struct parser *parser, struct slice line)
{
    struct slice mark = SLICE_LITERAL("\xef\xbb\xbf"); /* on any line: files get joined with cat */
    line = slice_trim(slice_starts_with(line, mark) ? slice_from(line, mark.len) : line);
    if (slice_holds(line, '\0')) {
        return error_invalid(
            parser->err, "it holds a NUL, as UTF-16 without a byte-order mark does; save the file as UTF-8");
    }
    if (line.len == 0 || line.data[0] == '#') {
        return 0;
    }
    if (!subtree_is_text(line)) {
        return error_invalid(parser->err,
                             "it is not UTF-8, or holds a control character; save the file as UTF-8");
    }
    if (line.data[0] == '/' || line.data[0] == '"') {
        return begin_node(parser, line);
    }
    if (slice_starts_with(line, SLICE_LITERAL("=======")) ||
        slice_starts_with(line, SLICE_LITERAL("<<<<<<<"))) {
        return error_invalid(parser->err, "a merge has left its conflict here");
    }
    if (slice_is(line, "kinds unknown")) {
        parser->unstated_kind = SUBTREE_KIND_UNKNOWN;
        return parser->node ? error_invalid(parser->err, "\"kinds unknown\" goes before the first node") : 0;
    }
    return parser->node
               ? take_aspect(parser, line)
               : error_invalid(parser->err, "a node's path must come first, not \"%.*s\"", SHOWN(line));
}

/* A line ends in LF, CRLF or CR. */
static struct slice cut_line(struct slice *text)
{
    size_t length = 0;
    while (length < text->len && text->data[length] != '\n' && text->data[length] != '\r') {
        length++;
    }
    struct slice line = slice_of(text->data, length);
    *text = slice_from(*text, length);
    *text = slice_from(*text, slice_starts_with(*text, SLICE_LITERAL("\r\n")) ? 2 : text->len > 0);
    return line;
}

static int take_lines(struct parser *parser, struct slice text)
{
    while (text.len > 0) {
        parser->line++;
        if (take_line(parser, cut_line(&text))) {
            return parser->err->code;
        }
    }
    return end_node(parser);
}

static int settle_nodes(struct parser *parser)
{
    struct subtree *tree = parser->tree;
    subtree_sort(tree);
    for (size_t i = 1; i < tree->count; i++) {
        const struct subtree_node *node = &tree->nodes[i], *previous = node - 1;
        struct slice path = slice_of_text(node->path), parent = wire_path_parent(path);
        if (strcmp(node->path, previous->path) == 0) {
            parser->line = MAX(node->line, previous->line);
            return error_invalid(parser->err, "%.*s is on line %zu already", SHOWN(path),
                                 MIN(node->line, previous->line));
        }
        if (subtree_find(tree, parent) == NULL) {
            parser->line = node->line;
            return error_invalid(parser->err, "the file lacks %.*s, the parent of this node", SHOWN(parent));
        }
    }
    tree->top = must_strdup(tree->nodes[0].path);
    size_t top_bytes = strcmp(tree->top, "/") == 0 ? 0 : strlen(tree->top);
    tree->nodes[0].path[0] = '\0';
    for (size_t i = 1; i < tree->count; i++) {
        char *path = tree->nodes[i].path;
        memmove(path, path + top_bytes, strlen(path + top_bytes) + 1);
    }
    return 0;
}

/* Windows saves it with a byte-order mark. What cannot be converted becomes a byte that its line is refused
 * for. */
static struct slice without_utf16(struct slice file, struct buf *utf8)
{
    if (!slice_starts_with(file, SLICE_LITERAL("\xff\xfe")) &&
        !slice_starts_with(file, SLICE_LITERAL("\xfe\xff"))) {
        return file;
    }
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return file;
    }
    buf_grow(utf8, 2 * file.len);
    char *in = (char *)file.data, *out = (char *)utf8->data;
    size_t room = utf8->cap;
    (void)iconv(converter, &in, &file.len, &out, &room);
    (void)iconv_close(converter);
    utf8->len = utf8->cap - room;
    buf_put(utf8, "\n\xff", file.len > 0 ? 2 : 0);
    return buf_slice(utf8);
}

int subtree_read(struct slice file, struct subtree *tree, struct error *err)
{
    *tree = (struct subtree){0};
    struct parser parser = {tree, err, .unstated_kind = SUBTREE_PERSISTENT};
    struct buf utf8 = {0};
    int rc = take_lines(&parser, without_utf16(file, &utf8));
    if (rc == 0 && tree->count == 0) {
        rc = error_invalid(err, "it holds no node");
    } else if (rc != 0 || settle_nodes(&parser) != 0) {
        rc = error_wrap(err, "line %zu", parser.line);
        subtree_free(tree);
    }
    buf_free(&utf8);
    buf_free(&parser.acl);
    buf_free(&parser.data);
    buf_free(&parser.word);
    return rc;
}
