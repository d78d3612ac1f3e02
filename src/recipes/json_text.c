#include "recipes/json_text.h"

#include <stdio.h>
#include <strings.h>

struct slice json_text_trim(struct slice text)
{
    const struct slice mark = SLICE_LITERAL("\xef\xbb\xbf");
    text.len -= text.len > 0 && text.data[text.len - 1] == '\0';
    return slice_trim(slice_starts_with(text, mark) ? slice_from(text, mark.len) : text);
}

/* Takes `sign` from the front of `rest`, if it is there. */
static bool take_sign(struct slice *rest, char sign)
{
    bool found = rest->len > 0 && rest->data[0] == (uint8_t)sign;
    *rest = slice_trim(slice_from(*rest, found));
    return found;
}

/* Takes a value from the front of `rest`. It is empty if there is none, or if it does not end. */
static struct slice take_value(struct slice *rest)
{
    size_t len = 0, depth = 0;
    bool quoted = false;
    for (; len < rest->len; len++) {
        uint8_t byte = rest->data[len];
        if (quoted) {
            quoted = byte != '"';
            len += byte == '\\';
        } else if (depth == 0 && (isspace(byte) || slice_holds(SLICE_LITERAL(",:]}"), (char)byte))) {
            break;
        } else {
            quoted = byte == '"';
            depth = depth + (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        }
    }
    struct slice value = slice_of(rest->data, quoted || depth > 0 ? 0 : len);
    *rest = slice_trim(slice_from(*rest, value.len));
    return value;
}

static bool spells(struct slice string, const char *name)
{
    string = slice_from(string, 1);
    for (; *name; name++) {
        char escape[sizeof "\\u0000"];
        size_t len = (size_t)snprintf(escape, sizeof escape, "\\u%04x", (uint8_t)*name);
        bool escaped = string.len >= len && strncasecmp((const char *)string.data, escape, len) == 0;
        if (!escaped && (string.len == 0 || string.data[0] != (uint8_t)*name)) {
            return false;
        }
        string = slice_from(string, escaped ? len : 1);
    }
    return slice_is(string, "\"");
}

/* False if `text` is no object. */
static bool search(struct slice text, const char *name, struct slice *found)
{
    if (slice_holds(text, '\0') || !take_sign(&text, '{')) {
        return false;
    }
    for (bool first = true; !take_sign(&text, '}'); first = false) {
        struct slice key = first || take_sign(&text, ',') ? take_value(&text) : SLICE_NULL;
        bool named = slice_starts_with(key, SLICE_LITERAL("\"")) && take_sign(&text, ':');
        struct slice value = named ? take_value(&text) : SLICE_NULL;
        if (value.len == 0) {
            return false;
        }
        if (spells(key, name)) {
            *found = value;
        }
    }
    return text.len == 0;
}

bool json_text_is_object(struct slice text)
{
    return search(text, "", &(struct slice){0});
}

struct slice json_text_member(struct slice text, const char *name)
{
    struct slice found = SLICE_NULL;
    return search(text, name, &found) ? found : SLICE_NULL;
}
