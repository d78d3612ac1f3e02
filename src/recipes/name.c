#include "recipes/name.h"

#include "base/base.h"

#include <stdio.h>
#include <sys/random.h>

/* The first for each role is the one that we write. */
static const struct {
    const char *text;
    pdk_role role;
} markers[] = {
    {"lock-", PDK_ROLE_MUTEX},      {"__READ__", PDK_ROLE_READER},  {"__WRIT__", PDK_ROLE_WRITER},
    {"lease-", PDK_ROLE_LEASE},     {"latch-", PDK_ROLE_CANDIDATE}, {"__lock__", PDK_ROLE_MUTEX},
    {"__rlock__", PDK_ROLE_READER},
};

const char *pdk_role_name(pdk_role role)
{
    static const char *const names[] = {
        [PDK_ROLE_OTHER] = "other",         [PDK_ROLE_MUTEX] = "mutex",   [PDK_ROLE_SIMPLE] = "simple",
        [PDK_ROLE_READER] = "reader",       [PDK_ROLE_WRITER] = "writer", [PDK_ROLE_LEASE] = "lease",
        [PDK_ROLE_CANDIDATE] = "candidate",
    };
    return names[(size_t)role < ARRAY_COUNT(names) ? role : PDK_ROLE_OTHER];
}

bool name_draw_mark(struct mark *mark)
{
    uint16_t bits[8];
    if (getentropy(bits, sizeof bits) != 0) {
        return false;
    }
    (void)snprintf(mark->text, sizeof mark->text, "_c_%04x%04x-%04x-4%03x-%04x-%04x%04x%04x-", bits[0],
                   bits[1], bits[2], bits[3] & 0xfff, 0x8000 | (bits[4] & 0x3fff), bits[5], bits[6], bits[7]);
    return true;
}

bool name_has_mark(const char *text)
{
    return text && strncmp(text, "_c_", 3) == 0 && 3 + strspn(text + 3, "0123456789abcdef-") >= MARK_LEN;
}

const char *name_marker(pdk_role role)
{
    size_t i = 0;
    while (markers[i].role != role) {
        i++;
        ASSERT(i < ARRAY_COUNT(markers));
    }
    return markers[i].text;
}

const char *name_sequence(const char *name)
{
    size_t len = strlen(name);
    if (len < SEQUENCE_DIGITS) {
        return NULL;
    }
    const char *digits = name + len - SEQUENCE_DIGITS;
    for (size_t i = 0; i < SEQUENCE_DIGITS; i++) {
        if (digits[i] < '0' || digits[i] > '9') {
            return NULL;
        }
    }
    return digits;
}

pdk_role name_role(const char *name)
{
    size_t stem_len = strlen(name) - SEQUENCE_DIGITS;
    for (size_t i = 0; i < ARRAY_COUNT(markers); i++) {
        size_t len = strlen(markers[i].text);
        if (len <= stem_len && memcmp(name + stem_len - len, markers[i].text, len) == 0) {
            return markers[i].role;
        }
    }
    return PDK_ROLE_OTHER;
}
