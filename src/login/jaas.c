/* file:    { name "{" { module } "}" ";" }
 * module:  class flag { key "=" value } ";"
 *
 * This takes a little more than Java does: # comments, single quotes, and a section that leaves out its
 * last two semicolons. */
#include "login/jaas.h"

#include "base/buf.h"
#include "net/secret_file.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define USER_PREFIX SLICE_LITERAL("user_")
#define BLANKS " \t\r\n\f\v"
#define MARKS "{};="

enum { VALUE_BYTES_MAX = 65536 };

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
    const struct jaas_source *source;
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

static void free_secret(const char *text)
{
    if (text) {
        explicit_bzero((void *)text, strlen(text));
        free((void *)text);
    }
}

/* The caller frees it. NULL for want of memory. A NUL inside makes it empty, which no name or password may
 * be. */
static char *text_of(struct token token)
{
    struct buf out = {.fallible = true};
    buf_grow(&out, token.text.len + 1);
    for (size_t at = 0; at < token.text.len;) {
        uint8_t byte = token.text.data[at++];
        if (byte == '\\' && token.kind == TOKEN_QUOTED) {
            unescape(token.text, &at, &out);
        } else {
            buf_put_u8(&out, byte);
        }
    }
    if (slice_holds(buf_slice(&out), '\0')) {
        out.len = 0;
    }
    buf_put_u8(&out, '\0');
    if (out.failed) {
        buf_free(&out);
    }
    return (char *)out.data;
}

static const char *find_property(struct slice properties, struct slice name)
{
    const char *value = NULL;
    TEXTS_EACH (entry, properties) {
        if (slice_equal(slice_of(entry, strcspn(entry, "=")), name) && entry[name.len] == '=') {
            value = entry + name.len + 1;
        }
    }
    return value;
}

const char *jaas_flag(struct slice properties, const char *name)
{
    const char *value = find_property(properties, slice_of_text(name));
    return value && *value ? value : NULL;
}

/* False if there is no such property. */
static bool put_property(const struct parser *parser, struct slice name, struct buf *out)
{
    const char *value = slice_is(name, "/") ? "/" : find_property(parser->source->properties, name);
    struct passwd entry, *user = NULL;
    char room[4096];
    if (value == NULL && (slice_is(name, "user.home") || slice_is(name, "user.name")) &&
        getpwuid_r(getuid(), &entry, room, sizeof room, &user) == 0 && user) {
        value = slice_is(name, "user.home") ? user->pw_dir : user->pw_name;
    }
    buf_put_slice(out, slice_of_text(value));
    return value != NULL;
}

/* Replaces `*text` with the value, in which each ${name} is a property. Taken literally, a password with an
 * unknown one would be easy to guess. */
static int take_value(const struct parser *parser, struct token token, const char **text)
{
    char *written = text_of(token);
    if (written == NULL) {
        return error_set(parser->err, ENOMEM, "line %u", token.line);
    }
    struct buf out = {.fallible = true};
    buf_grow(&out, strlen(written) + 1);
    const char *rest = written;
    bool known = true;
    for (const char *open, *close;
         known && out.len <= VALUE_BYTES_MAX && (open = strstr(rest, "${")) && (close = strchr(open, '}'));
         rest = close + 1) {
        buf_put(&out, rest, (size_t)(open - rest));
        known = put_property(parser, slice_of(open + 2, (size_t)(close - open - 2)), &out);
    }
    buf_put(&out, rest, strlen(rest) + 1);
    free_secret(written);
    if (out.failed) {
        buf_free(&out);
        return error_set(parser->err, ENOMEM, "line %u", token.line);
    }
    free_secret(*text);
    *text = (char *)out.data;
    if (!known) {
        return error_invalid(parser->err, "line %u: ${...} names a property that no -D flag sets",
                             token.line);
    }
    return out.len > VALUE_BYTES_MAX ? error_invalid(parser->err, "line %u: a value has more than %d bytes",
                                                     token.line, VALUE_BYTES_MAX)
                                     : 0;
}

static int add_user(struct parser *parser, struct token key, struct token value)
{
    struct jaas *jaas = parser->jaas;
    if (jaas->user_count == parser->user_room) {
        parser->user_room = 2 * parser->user_room + 1;
        struct jaas_user *users = reallocarray(jaas->users, parser->user_room, sizeof *users);
        if (users == NULL) {
            return error_set(parser->err, ENOMEM, "line %u", key.line);
        }
        jaas->users = users;
    }
    key.text = slice_from(key.text, USER_PREFIX.len);
    const char *password = NULL;
    int code = take_value(parser, value, &password);
    struct jaas_user user = {.name = text_of(key), .password = (char *)password};
    jaas->users[jaas->user_count++] = user;
    if (code != 0 || user.name == NULL || password == NULL) {
        return code ? code : error_set(parser->err, ENOMEM, "line %u", key.line);
    }
    if (*user.name == '\0' || *password == '\0') {
        return error_invalid(parser->err, "line %u: a user needs a name and a password", value.line);
    }
    return 0;
}

static int take_password_option(struct parser *parser, struct token key, struct token value)
{
    if (slice_starts_with(key.text, USER_PREFIX)) {
        return add_user(parser, key, value);
    }
    if (slice_is(key.text, "username")) {
        return take_value(parser, value, &parser->jaas->username);
    }
    return slice_is(key.text, "password") ? take_value(parser, value, &parser->jaas->password) : 0;
}

/* Java takes all but "true" for false. */
static int take_boolean(const struct parser *parser, struct token value, bool *flag)
{
    const char *text = NULL;
    int code = take_value(parser, value, &text);
    *flag = text && strcasecmp(text, "true") == 0;
    free_secret(text);
    return code;
}

/* The module's other options are about prompts, debugging, and what Java keeps in memory. */
static int take_kerberos_option(struct parser *parser, struct token key, struct token value)
{
    struct kerberos_identity *identity = &parser->jaas->kerberos;
    const char **text = slice_is(key.text, "principal")     ? &identity->principal
                        : slice_is(key.text, "keyTab")      ? &identity->keytab
                        : slice_is(key.text, "ticketCache") ? &identity->ticket_cache
                                                            : NULL;
    bool *flag = slice_is(key.text, "useKeyTab")        ? &identity->use_keytab
                 : slice_is(key.text, "useTicketCache") ? &identity->use_ticket_cache
                                                        : NULL;
    return text ? take_value(parser, value, text) : flag ? take_boolean(parser, value, flag) : 0;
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
    bool kerberos = memmem(class.text.data, class.text.len, "Krb5LoginModule", strlen("Krb5LoginModule"));
    if (wanted && kerberos) {
        wanted = !parser->jaas->uses_kerberos; /* ZooKeeper goes by the first principal. */
        parser->jaas->line = wanted ? class.line : parser->jaas->line;
        parser->jaas->uses_kerberos = true;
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
        if (wanted) {
            code = (kerberos ? take_kerberos_option : take_password_option)(parser, key, value);
        }
    }
    return code == 0 && parser->token.kind == ';' ? advance(parser) : code;
}

static int parse_section(struct parser *parser)
{
    const char *wanted_name = parser->source->section;
    struct token name = parser->token;
    bool wanted = slice_is(name.text, wanted_name);
    if (wanted && parser->jaas->has_section) {
        return error_invalid(parser->err, "line %u: a second %s section", name.line, wanted_name);
    }
    parser->jaas->has_section |= wanted;
    parser->jaas->line = wanted ? name.line : parser->jaas->line;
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

int jaas_parse(struct slice text, const struct jaas_source *source, struct jaas *jaas, struct error *err)
{
    *jaas = (struct jaas){0};
    if (slice_holds(text, '\0')) {
        return error_invalid(err, "it is not UTF-8 text; if it is UTF-16, save it again as UTF-8");
    }
    struct parser parser = {.rest = text, .line = 1, .source = source, .jaas = jaas, .err = err};
    if (looking_at(&parser, "\ufeff")) {
        skip(&parser, strlen("\ufeff"));
    }
    int code = advance(&parser);
    while (code == 0 && parser.token.kind != TOKEN_END) {
        code = parse_section(&parser);
    }
    if (code != 0) {
        jaas_free(jaas);
    }
    return code;
}

int jaas_read(const struct jaas_source *source, struct jaas *jaas, struct error *err)
{
    *jaas = (struct jaas){0};
    struct slice text;
    int code = secret_file_read(source->path, &text, err);
    if (code == 0) {
        code = jaas_parse(text, source, jaas, err);
        secret_file_free(text);
    }
    return code ? error_wrap(err, "JAAS file %s", source->path) : 0;
}

int jaas_lacks_section(const struct jaas_source *source, struct error *err)
{
    return error_invalid(err, "JAAS file %s: it has no section \"%s\"", source->path, source->section);
}

int jaas_blame(const struct jaas_source *source, const struct jaas *jaas, struct error *err)
{
    return error_wrap(err, "JAAS file %s: line %u", source->path, jaas->line);
}

void jaas_free(struct jaas *jaas)
{
    for (size_t i = 0; i < jaas->user_count; i++) {
        free_secret(jaas->users[i].password);
        free(jaas->users[i].name);
    }
    free(jaas->users);
    const char *texts[] = {jaas->username, jaas->password, jaas->kerberos.principal, jaas->kerberos.keytab,
                           jaas->kerberos.ticket_cache};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        free_secret(texts[i]);
    }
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
