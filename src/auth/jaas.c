/* file:    { name "{" { module } "}" ";" }
 * module:  class flag { key "=" value } ";"
 *
 * This takes a little more than Java does: # comments, single quotes, and a section that leaves out its
 * last two semicolons. */
#include "auth/jaas.h"

#include "base/buf.h"
#include "net/secret_file.h"

#include <stdlib.h>

#define USER_PREFIX SLICE_LITERAL("user_")
#define BLANKS " \t\r\n\f\v"
#define MARKS "{};="

/* A token's kind is one of these, or one of MARKS. */
enum { TOKEN_END = 0, TOKEN_WORD = 'w', TOKEN_QUOTED = '"' };

struct token {
    int kind;
    struct slice text; /* within any quotes, escapes still in it */
    unsigned line;
};

struct parser {
    struct slice rest;
    unsigned line;
    struct token token;
    struct jaas *jaas;
    size_t user_room;
    struct error *err;
};

static int refuse(const struct parser *parser, const char *what)
{
    return error_invalid(parser->err, "line %u: %s", parser->token.line, what);
}

static bool looking_at(const struct parser *parser, const char *text)
{
    return slice_starts_with(parser->rest, slice_of_text(text));
}

static bool looking_at_one_of(const struct parser *parser, const char *bytes)
{
    return parser->rest.len > 0 && strchr(bytes, parser->rest.data[0]) != NULL;
}

static void skip(struct parser *parser, size_t count)
{
    for (; count > 0 && parser->rest.len > 0; count--) {
        parser->line += looking_at_one_of(parser, "\r\n") && !looking_at(parser, "\r\n");
        parser->rest = slice_from(parser->rest, 1);
    }
}

static void skip_until_one_of(struct parser *parser, const char *bytes)
{
    while (parser->rest.len > 0 && !looking_at_one_of(parser, bytes)) {
        skip(parser, 1);
    }
}

static int skip_blanks_and_comments(struct parser *parser)
{
    for (;;) {
        parser->token.line = parser->line;
        if (looking_at_one_of(parser, BLANKS)) {
            skip(parser, 1);
        } else if (looking_at(parser, "//") || (looking_at(parser, "#") && parser->token.kind != '=')) {
            skip_until_one_of(parser, "\r\n");
        } else if (looking_at(parser, "/*")) {
            const uint8_t *end = memmem(parser->rest.data + 2, parser->rest.len - 2, "*/", 2);
            if (end == NULL) {
                return refuse(parser, "this comment is never closed");
            }
            skip(parser, (size_t)(end + 2 - parser->rest.data));
        } else {
            return 0;
        }
    }
}

static int scan_quoted(struct parser *parser)
{
    const char quote[] = {(char)parser->rest.data[0], '\0'};
    skip(parser, 1);
    const uint8_t *start = parser->rest.data;
    while (!looking_at(parser, quote)) {
        if (parser->rest.len == 0 || looking_at_one_of(parser, "\r\n")) {
            return refuse(parser, "a quote is not closed on its line");
        }
        skip(parser, looking_at(parser, "\\") ? 2 : 1);
    }
    parser->token.kind = TOKEN_QUOTED;
    parser->token.text = slice_of(start, (size_t)(parser->rest.data - start));
    skip(parser, 1);
    return 0;
}

static int advance(struct parser *parser)
{
    if (skip_blanks_and_comments(parser) != 0) {
        return parser->err->code;
    }
    const uint8_t *start = parser->rest.data;
    if (parser->rest.len == 0) {
        parser->token.kind = TOKEN_END;
    } else if (looking_at_one_of(parser, "\"'")) {
        return scan_quoted(parser);
    } else if (looking_at(parser, "\u201c") || looking_at(parser, "\u2018")) {
        return refuse(parser, "a typographic quote: use a plain \"");
    } else if (looking_at(parser, "/")) {
        return refuse(parser, "a value with a / needs quotes");
    } else if (looking_at_one_of(parser, MARKS)) {
        parser->token.kind = *start;
        skip(parser, 1);
    } else {
        parser->token.kind = TOKEN_WORD;
        skip_until_one_of(parser, BLANKS MARKS "\"'/");
    }
    parser->token.text = slice_of(start, (size_t)(parser->rest.data - start));
    return 0;
}

static int expect(struct parser *parser, int kind, const char *complaint)
{
    return parser->token.kind == kind ? advance(parser) : refuse(parser, complaint);
}

static int expect_text(struct parser *parser, struct token *token, const char *complaint)
{
    *token = parser->token;
    return expect(parser, token->kind == TOKEN_QUOTED ? TOKEN_QUOTED : TOKEN_WORD, complaint);
}

/* Reads what follows a backslash as Java's StreamTokenizer does. An octal number is a Latin-1 character. */
static void unescape(struct slice text, size_t *at, struct buf *out)
{
    static const char letters[] = "abfnrtv";
    uint8_t first = text.data[(*at)++];
    if (first < '0' || first > '7') {
        const char *letter = strchr(letters, first);
        buf_put_u8(out, letter ? (uint8_t) "\a\b\f\n\r\t\v"[letter - letters] : first);
        return;
    }
    unsigned value = first - (unsigned)'0';
    size_t end = MIN(text.len, *at + (first <= '3' ? 2 : 1));
    while (*at < end && text.data[*at] >= '0' && text.data[*at] <= '7') {
        value = value * 8 + text.data[(*at)++] - '0';
    }
    if (value >= 0x80) {
        buf_put_u8(out, (uint8_t)(0xc0 | value >> 6));
        value = 0x80 | (value & 0x3f);
    }
    buf_put_u8(out, (uint8_t)value);
}

/* The caller frees it. A NUL inside makes it empty, which no user's name or password may be. */
static char *text_of(struct token token)
{
    struct buf out = {0};
    buf_grow(&out, token.text.len + 1);
    for (size_t at = 0; at < token.text.len;) {
        uint8_t byte = token.text.data[at++];
        if (byte == '\\' && token.kind == TOKEN_QUOTED) {
            unescape(token.text, &at, &out);
        } else {
            buf_put_u8(&out, byte);
        }
    }
    if (memchr(out.data, '\0', out.len)) {
        out.len = 0;
    }
    buf_put_u8(&out, '\0');
    return (char *)out.data;
}

static int add_user(struct parser *parser, struct token key, struct token value)
{
    struct jaas *jaas = parser->jaas;
    if (jaas->user_count == parser->user_room) {
        parser->user_room = 2 * parser->user_room + 1;
        jaas->users = must_realloc(jaas->users, parser->user_room * sizeof *jaas->users);
    }
    key.text = slice_from(key.text, USER_PREFIX.len);
    struct jaas_user user = {.name = text_of(key), .password = text_of(value)};
    jaas->users[jaas->user_count++] = user;

    /* Java would put a system property there. Taken literally, it would be a password anyone can guess. */
    const char *property = strstr(user.password, "${");
    if (property && strchr(property, '}')) {
        return error_invalid(parser->err, "line %u: ${...} in a password is not supported", value.line);
    }
    if (*user.name == '\0' || *user.password == '\0') {
        return error_invalid(parser->err, "line %u: a user needs a name and a password", value.line);
    }
    return 0;
}

static bool is_flag(struct slice word)
{
    static const char *const flags[] = {"required", "requisite", "sufficient", "optional"};
    for (size_t i = 0; i < ARRAY_COUNT(flags); i++) {
        if (word.len == strlen(flags[i]) && strncasecmp((const char *)word.data, flags[i], word.len) == 0) {
            return true;
        }
    }
    return false;
}

/* ZooKeeper takes users from a module of any class, and some people name Kafka's PlainLoginModule there. */
static int parse_module(struct parser *parser, bool wanted)
{
    struct token class = parser->token;
    if (wanted && memmem(class.text.data, class.text.len, "Krb5LoginModule", strlen("Krb5LoginModule"))) {
        return refuse(parser, "Kerberos (Krb5LoginModule) is not supported: use DigestLoginModule");
    }
    if (expect_text(parser, &class, "expected the class of a login module, or }") != 0) {
        return parser->err->code;
    }
    if (parser->token.kind == '=') {
        return refuse(parser, "an option outside a login module: only the last option is followed by ;");
    }
    if (!is_flag(parser->token.text)) {
        return refuse(parser,
                      "expected required, requisite, sufficient or optional after the module's class");
    }
    int code = advance(parser);
    while (code == 0 && parser->token.kind != ';' && parser->token.kind != '}') {
        struct token key;
        struct token value;
        if (expect_text(parser, &key, "expected an option or ;") != 0 ||
            expect(parser, '=', "expected = after an option's name") != 0 ||
            expect_text(parser, &value, "expected a value after =") != 0) {
            return parser->err->code;
        }
        if (wanted && slice_starts_with(key.text, USER_PREFIX)) {
            code = add_user(parser, key, value);
        }
    }
    return code == 0 && parser->token.kind == ';' ? advance(parser) : code;
}

static int parse_section(struct parser *parser, const char *wanted_name)
{
    struct token name = parser->token;
    bool wanted = slice_is(name.text, wanted_name);
    if (wanted && parser->jaas->has_section) {
        return error_invalid(parser->err, "line %u: a second %s section", name.line, wanted_name);
    }
    parser->jaas->has_section |= wanted;
    int code = expect_text(parser, &name, "expected the name of a section");
    if (code == 0) {
        code = expect(parser, '{', "expected { after the name of a section");
    }
    while (code == 0 && parser->token.kind != '}') {
        code = parse_module(parser, wanted);
    }
    if (code == 0) {
        code = advance(parser);
    }
    return code == 0 && parser->token.kind == ';' ? advance(parser) : code;
}

int jaas_parse(struct slice text, const char *section, struct jaas *jaas, struct error *err)
{
    *jaas = (struct jaas){0};
    if (text.len == 0) {
        return 0;
    }
    if (memchr(text.data, '\0', text.len)) {
        return error_invalid(err, "it is not UTF-8 text; if it is UTF-16, save it again as UTF-8");
    }
    struct parser parser = {.rest = text, .line = 1, .jaas = jaas, .err = err};
    if (looking_at(&parser, "\ufeff")) {
        skip(&parser, strlen("\ufeff"));
    }
    int code = advance(&parser);
    while (code == 0 && parser.token.kind != TOKEN_END) {
        code = parse_section(&parser, section);
    }
    if (code != 0) {
        jaas_free(jaas);
    }
    return code;
}

int jaas_read(const char *path, const char *section, struct jaas *jaas, struct error *err)
{
    *jaas = (struct jaas){0};
    struct slice text;
    int code = secret_file_read(path, &text, err);
    if (code == 0) {
        code = jaas_parse(text, section, jaas, err);
        secret_file_free(text);
    }
    return code ? error_wrap(err, "JAAS file %s", path) : 0;
}

void jaas_free(struct jaas *jaas)
{
    for (size_t i = 0; i < jaas->user_count; i++) {
        explicit_bzero(jaas->users[i].password, strlen(jaas->users[i].password));
        free(jaas->users[i].password);
        free(jaas->users[i].name);
    }
    free(jaas->users);
    *jaas = (struct jaas){0};
}

const struct jaas_user *jaas_find(const struct jaas *jaas, struct slice name)
{
    for (size_t i = jaas->user_count; i > 0; i--) {
        if (slice_is(name, jaas->users[i - 1].name)) {
            return &jaas->users[i - 1];
        }
    }
    return NULL;
}
