#include "config/properties.h"

#include "base/buf.h"

#include <stdlib.h>
#include <strings.h>

/* Java's three blanks, and what editors and web pages slip in unseen: a byte-order mark, and the no-break,
 * zero-width and ideographic spaces. */
static const char *const blanks[] = {" ", "\t", "\f", "\ufeff", "\u00a0", "\u200b", "\u3000"};

enum { JAVA_BLANKS = 3 };

static bool has_foreign_blank(struct slice text)
{
    for (size_t i = JAVA_BLANKS; i < ARRAY_COUNT(blanks); i++) {
        if (memmem(text.data, text.len, blanks[i], strlen(blanks[i]))) {
            return true;
        }
    }
    return false;
}

static size_t blank_at_start(struct slice text)
{
    for (size_t i = 0; i < ARRAY_COUNT(blanks); i++) {
        if (slice_starts_with(text, slice_of_text(blanks[i]))) {
            return strlen(blanks[i]);
        }
    }
    return 0;
}

static struct slice skip_blanks(struct slice text)
{
    for (size_t length; (length = blank_at_start(text)) > 0;) {
        text = slice_from(text, length);
    }
    return text;
}

static void trim_end(char *text)
{
    char *end = text;
    for (struct slice rest = slice_of_text(text); (rest = skip_blanks(rest)).len > 0;) {
        end = text + (rest.data - (const uint8_t *)text) + 1;
        rest = slice_from(rest, 1);
    }
    *end = '\0';
}

struct lines {
    struct slice rest;
    unsigned number;
};

/* Without its leading blanks and its LF, CR or CRLF. */
static struct slice take_line(struct lines *lines)
{
    size_t length = 0;
    while (length < lines->rest.len && lines->rest.data[length] != '\n' && lines->rest.data[length] != '\r') {
        length++;
    }
    struct slice line = slice_of(lines->rest.data, length);
    struct slice after = slice_from(lines->rest, length);
    lines->rest = slice_from(after, slice_starts_with(after, SLICE_LITERAL("\r\n")) ? 2 : MIN(after.len, 1));
    lines->number++;
    return skip_blanks(line);
}

static bool continues(struct slice line)
{
    size_t backslashes = 0;
    while (backslashes < line.len && line.data[line.len - 1 - backslashes] == '\\') {
        backslashes++;
    }
    return backslashes % 2 == 1;
}

/* Every backslash in the result has a character after it. */
static void join_continued(struct slice line, struct lines *lines, struct buf *joined)
{
    for (; continues(line); line = take_line(lines)) {
        buf_put(joined, line.data, line.len - 1);
    }
    buf_put_slice(joined, line);
}

static bool take_utf16_unit(struct slice *rest, uint32_t *unit)
{
    char digits[5] = "";
    if (rest->len < 6 || !slice_starts_with(*rest, SLICE_LITERAL("\\u"))) {
        return false;
    }
    memcpy(digits, rest->data + 2, 4);
    *rest = slice_from(*rest, 6);
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return strspn(digits, "0123456789abcdefABCDEF") == 4;
}

/* Turns \uXXXX, or a surrogate pair of them, into UTF-8. */
static bool take_unicode_escape(struct slice *rest, struct buf *out)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    uint32_t code;
    uint32_t low;
    if (!take_utf16_unit(rest, &code) || code == 0 || code >> 10 == 0xdc00 >> 10) {
        return false;
    }
    if (code >> 10 == 0xd800 >> 10) {
        if (!take_utf16_unit(rest, &low) || low >> 10 != 0xdc00 >> 10) {
            return false;
        }
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buf_put_u8(out, (uint8_t)(leads[more] | code >> (6 * more)));
    while (more-- > 0) {
        buf_put_u8(out, (uint8_t)(0x80 | ((code >> (6 * more)) & 0x3f)));
    }
    return true;
}

/* Moves one character, or one escape, from `rest` to `out`. */
static bool take_character(struct slice *rest, struct buf *out)
{
    static const char letters[] = "tnrf";
    if (slice_starts_with(*rest, SLICE_LITERAL("\\u"))) {
        return take_unicode_escape(rest, out);
    }
    size_t escaped = rest->data[0] == '\\';
    const char *letter = escaped ? strchr(letters, rest->data[1]) : NULL;
    buf_put_u8(out, letter ? (uint8_t) "\t\n\r\f"[letter - letters] : rest->data[escaped]);
    *rest = slice_from(*rest, escaped + 1);
    return true;
}

static bool at_separator(struct slice rest)
{
    return rest.len > 0 && (rest.data[0] == '=' || rest.data[0] == ':');
}

/* Takes over `where`. `hash_at` is SIZE_MAX for none. */
static int add(struct properties *properties, char *where, struct slice key, struct slice value,
               size_t hash_at, struct error *err)
{
    struct property *property = MUST_NEW(struct property, .where = where);
    property->key = must_format("%.*s", SLICE_ARGS(key));
    property->value = must_format("%.*s", SLICE_ARGS(value));
    property->hash = hash_at < value.len ? property->value + hash_at : NULL;
    trim_end(property->value);
    list_append(&properties->all, &property->link);
    if (++properties->count > PROPERTIES_MAX) {
        return error_invalid(err, "%s: more than %d settings", where, PROPERTIES_MAX);
    }
    return 0;
}

static int parse_line(struct properties *properties, const char *name, unsigned number, struct slice rest,
                      struct error *err)
{
    struct buf key = {0};
    struct buf value = {0};
    size_t hash_at = SIZE_MAX;
    bool valid = true;
    while (valid && rest.len > 0 && !at_separator(rest) && blank_at_start(rest) == 0) {
        valid = take_character(&rest, &key);
    }
    rest = skip_blanks(rest);
    rest = at_separator(rest) ? skip_blanks(slice_from(rest, 1)) : rest;
    while (valid && rest.len > 0) {
        hash_at = rest.data[0] == '#' ? MIN(hash_at, value.len) : hash_at;
        valid = take_character(&rest, &value);
    }
    int rc = valid ? add(properties, must_format("%s:%u", name, number), buf_slice(&key), buf_slice(&value),
                         hash_at, err)
                   : error_invalid(err,
                                   "%s:%u: \\u must be followed by a character's four hexadecimal digits; "
                                   "write a plain backslash as \\\\",
                                   name, number);
    buf_free(&key);
    buf_free(&value);
    return rc;
}

int properties_parse(struct properties *properties, const char *name, struct slice text, struct error *err)
{
    if (slice_holds(text, '\0')) {
        return error_invalid(err, "%s: it holds NUL bytes, as UTF-16 does; save it as UTF-8", name);
    }
    struct lines lines = {.rest = text};
    struct buf joined = {0};
    int rc = 0;
    while (rc == 0 && lines.rest.len > 0) {
        struct slice start = lines.rest;
        struct slice line = take_line(&lines);
        unsigned first_number = lines.number;
        if (line.len == 0 || line.data[0] == '#' || line.data[0] == '!') {
            continue;
        }
        joined.len = 0;
        join_continued(line, &lines, &joined);
        if (joined.len > 0 &&
            (rc = parse_line(properties, name, first_number, buf_slice(&joined), err)) == 0) {
            struct property *property = PROPERTY_OF(properties->all.last);
            property->start = text.len - start.len;
            property->end = text.len - lines.rest.len;
            property->loosely_read = has_foreign_blank(slice_of(start.data, start.len - lines.rest.len));
        }
    }
    buf_free(&joined);
    return rc;
}

/* The JVM trims nothing, not even the CR that a script saved on Windows leaves. */
int properties_add_flag(struct properties *properties, const char *where, const char *key, const char *value,
                        struct error *err)
{
    int rc = add(properties, must_strdup(where), slice_of_text(key), slice_of(value, strcspn(value, "\r")),
                 SIZE_MAX, err);
    struct property *flag = PROPERTY_OF(properties->all.last);
    flag->is_flag = true;
    flag->loosely_read = strcmp(flag->value, value) != 0;
    return rc;
}

struct property *properties_find(const struct properties *properties, const char *key)
{
    for (struct list_link *link = properties->all.last; link; link = link->previous) {
        if (strcasecmp(PROPERTY_OF(link)->key, key) == 0) {
            return PROPERTY_OF(link);
        }
    }
    return NULL;
}

void properties_free(struct properties *properties)
{
    LIST_EACH (link, &properties->all) {
        struct property *property = PROPERTY_OF(link);
        free(property->where);
        free(property->key);
        free(property->value);
        free(property);
    }
    *properties = (struct properties){0};
}

struct slice property_shown_key(const char *key)
{
    size_t length = strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return slice_of(key, MIN(length, PROPERTY_SHOWN_KEY_BYTES_MAX));
}

void property_cut_comment(struct property *property)
{
    if (property->hash) {
        *property->hash = '\0';
        property->hash = NULL;
        trim_end(property->value);
    }
}

struct property *property_overrider(const struct property *property)
{
    for (struct list_link *link = property->link.next; link; link = link->next) {
        if (strcasecmp(PROPERTY_OF(link)->key, property->key) == 0) {
            return PROPERTY_OF(link);
        }
    }
    return NULL;
}

int property_blame(const struct property *property, struct error *err)
{
    return error_wrap(err, "%s: %.*s", property->where, SLICE_ARGS(property_shown_key(property->key)));
}
