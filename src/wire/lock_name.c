#include "wire/lock_name.h"

#include "wire/path.h"

enum { KAZOO_LEASE_BYTES = 32 };

/* The first for each role is the one that we write. */
static const struct {
    const char *text;
    enum lock_role role;
    bool by_kazoo;
} markers[] = {
    {"lock-", LOCK_MUTEX, false},     {"__READ__", LOCK_READER, false},  {"__WRIT__", LOCK_WRITER, false},
    {"lease-", LOCK_LEASE, false},    {"latch-", LOCK_CANDIDATE, false}, {"__lock__", LOCK_MUTEX, true},
    {"__rlock__", LOCK_READER, true},
};

static bool ends_with(struct slice text, const char *end)
{
    return text.len >= strlen(end) && slice_is(slice_from(text, text.len - strlen(end)), end);
}

static bool is_hex(struct slice text, bool with_dashes)
{
    for (const uint8_t *at = text.data; at < text.data + text.len; at++) {
        if (!((*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f') || (with_dashes && *at == '-'))) {
            return false;
        }
    }
    return true;
}

bool lock_has_mark(struct slice text)
{
    return text.len >= LOCK_MARK_BYTES && slice_starts_with(text, SLICE_LITERAL("_c_")) &&
           is_hex(slice_of(text.data + 3, LOCK_MARK_BYTES - 3), true);
}

bool lock_name_is_kazoo_lease(struct slice name)
{
    return name.len == KAZOO_LEASE_BYTES && is_hex(name, false);
}

struct lock_name lock_name_parse(struct slice name)
{
    int64_t number = lock_name_number(name);
    if (number < 0 || lock_name_is_kazoo_lease(name)) {
        return (struct lock_name){0};
    }
    struct lock_name parsed = {.numbered = true, .number = (uint64_t)number};
    struct slice stem = slice_of(name.data, name.len - LOCK_SEQUENCE_DIGITS);
    parsed.marked = lock_has_mark(stem);
    stem = slice_from(stem, parsed.marked ? LOCK_MARK_BYTES : 0);
    parsed.twin = parsed.marked && slice_starts_with(stem, SLICE_LITERAL("twin-"));
    for (size_t i = 0; i < ARRAY_COUNT(markers); i++) {
        const char *marker = markers[i].text;
        size_t before = stem.len - strlen(marker);
        /* "block-" and "release-" are other words. */
        if (ends_with(stem, marker) && (before == 0 || marker[0] == '_' || !isalpha(stem.data[before - 1]))) {
            parsed.role = markers[i].role;
            parsed.by_kazoo = markers[i].by_kazoo;
            parsed.unmistakable = parsed.by_kazoo || (parsed.marked && before == 0);
            break;
        }
    }
    return parsed;
}

const char *lock_role_marker(enum lock_role role)
{
    size_t i = 0;
    while (markers[i].role != role) {
        i++;
        ASSERT(i < ARRAY_COUNT(markers));
    }
    return markers[i].text;
}

const char *lock_role_name(enum lock_role role)
{
    static const char *const names[] = {
        [LOCK_OTHER] = "other",         [LOCK_MUTEX] = "mutex",   [LOCK_SIMPLE] = "simple",
        [LOCK_READER] = "reader",       [LOCK_WRITER] = "writer", [LOCK_LEASE] = "lease",
        [LOCK_CANDIDATE] = "candidate",
    };
    return names[(size_t)role < ARRAY_COUNT(names) ? role : LOCK_OTHER];
}

struct slice lock_semaphore_of_gate(struct slice folder, bool *by_kazoo)
{
    struct slice name = wire_path_name(folder);
    size_t suffix_bytes = strlen(SEMAPHORE_KAZOO_GATE_SUFFIX);
    *by_kazoo = name.len > suffix_bytes && ends_with(name, SEMAPHORE_KAZOO_GATE_SUFFIX);
    if (*by_kazoo) {
        return slice_of(folder.data, folder.len - suffix_bytes);
    }
    return slice_is(name, SEMAPHORE_GATE) ? wire_path_parent(folder) : SLICE_NULL;
}
