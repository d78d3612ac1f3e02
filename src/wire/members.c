#include "wire/members.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define LINE_FORM "host:quorumPort:electionPort[:observer][;[clientHost:]clientPort]"
#define KEY_PREFIX SLICE_LITERAL("server.")

/* Returns what comes before the first separator, trimmed, and leaves in `rest` what follows it.
 * With no separator it returns all, and `rest` becomes null. */
static struct slice take_field(struct slice *rest, const char *separators)
{
    struct slice text = *rest;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] != '\0' && strchr(separators, text.data[i])) {
            *rest = slice_from(text, i + 1);
            return slice_trim(slice_of(text.data, i));
        }
    }
    *rest = SLICE_NULL;
    return slice_trim(text);
}

static bool is_word(struct slice text, const char *word)
{
    return text.len == strlen(word) && strncasecmp((const char *)text.data, word, text.len) == 0;
}

int member_parse_id(struct slice text, uint64_t *id, struct error *err)
{
    if (!slice_parse_decimal(slice_trim(text), INT64_MAX, id)) {
        return error_invalid(err, "\"%.*s\" is not a server id, which is a whole number", SLICE_ARGS(text));
    }
    return 0;
}

static int parse_port(struct slice text, const char *name, uint16_t *port, struct error *err)
{
    uint64_t number;
    if (text.len == 0) {
        return error_invalid(err, "the %s port is missing; the form is " LINE_FORM, name);
    }
    if (!slice_parse_decimal(text, UINT16_MAX, &number) || number == 0) {
        return error_invalid(err,
                             "the %s port \"%.*s\" is not a number from 1 to 65535; the form is " LINE_FORM,
                             name, SLICE_ARGS(text));
    }
    *port = (uint16_t)number;
    return 0;
}

int member_parse_host(struct slice text, char host[MEMBER_HOST_BYTES], struct error *err)
{
    if (text.len >= 2 && text.data[0] == '[' && text.data[text.len - 1] == ']') {
        text = slice_of(text.data + 1, text.len - 2);
    }
    bool valid = text.len > 0 && text.len < MEMBER_HOST_BYTES;
    size_t colons = 0;
    for (size_t i = 0; valid && i < text.len; i++) {
        valid = isalnum(text.data[i]) || slice_holds(SLICE_LITERAL(".-_:%"), (char)text.data[i]);
        colons += text.data[i] == ':';
    }
    if (!valid || colons == 1) { /* An IPv6 address has two at least, so one is a stray port. */
        return error_invalid(err, "\"%.*s\" is not a host name or an address", SLICE_ARGS(text));
    }
    memcpy(host, text.data, text.len);
    host[text.len] = '\0';
    return 0;
}

/* Takes "host:" or "[address]:" off the front. */
static int take_host(struct slice *rest, char host[MEMBER_HOST_BYTES], struct error *err)
{
    if (!slice_starts_with(*rest, SLICE_LITERAL("["))) {
        return member_parse_host(take_field(rest, ":"), host, err);
    }
    *rest = slice_from(*rest, 1);
    struct slice address = take_field(rest, "]");
    if (!slice_starts_with(*rest, SLICE_LITERAL(":"))) {
        return error_invalid(err, "\"]:\" must follow an address in brackets; the form is " LINE_FORM);
    }
    *rest = slice_from(*rest, 1);
    return member_parse_host(address, host, err);
}

/* `role` is that of the addresses before this one, or empty. */
static int parse_address(struct slice rest, struct member_address *address, struct slice *role,
                         struct error *err)
{
    if (take_host(&rest, address->host, err) ||
        parse_port(take_field(&rest, ":"), "quorum", &address->quorum_port, err) ||
        parse_port(take_field(&rest, ":"), "election", &address->election_port, err)) {
        return err->code;
    }
    if (address->quorum_port == address->election_port) {
        return error_invalid(err, "the quorum port and the election port must differ");
    }
    struct slice word = slice_trim(rest);
    if (word.len == 0) {
        return 0;
    }
    if (!is_word(word, "observer") && !is_word(word, "participant")) {
        return error_invalid(err,
                             "the role \"%.*s\" is neither participant nor observer; the form is " LINE_FORM,
                             SLICE_ARGS(word));
    }
    if (role->len > 0 && is_word(*role, "observer") != is_word(word, "observer")) {
        return error_invalid(err, "its addresses have different roles");
    }
    *role = word;
    return 0;
}

static int parse_peer_part(struct slice rest, struct member *member, struct error *err)
{
    struct member_address first = {0};
    struct slice role = SLICE_LITERAL("");
    if (parse_address(take_field(&rest, "|"), &first, &role, err)) {
        return err->code;
    }
    memcpy(member->host, first.host, strlen(first.host) + 1);
    member->quorum_port = first.quorum_port;
    member->election_port = first.election_port;
    while (rest.len > 0) {
        if (member->further_count == ARRAY_COUNT(member->further)) {
            return error_invalid(err, "a server has at most %d addresses", MEMBER_ADDRESSES_MAX);
        }
        if (parse_address(take_field(&rest, "|"), &member->further[member->further_count++], &role, err)) {
            return err->code;
        }
    }
    member->observer = is_word(role, "observer");
    return 0;
}

static int parse_client_part(struct slice rest, const char *name, char host[MEMBER_HOST_BYTES],
                             uint16_t *port, struct error *err)
{
    if (rest.len == 0) {
        return 0;
    }
    if (!slice_holds(rest, ':')) {
        memcpy(host, "0.0.0.0", sizeof "0.0.0.0");
    } else if (take_host(&rest, host, err)) {
        return err->code;
    }
    return parse_port(slice_trim(rest), name, port, err);
}

int member_parse(struct slice id, struct slice value, struct member *member, struct error *err)
{
    *member = (struct member){0};
    bool failed =
        member_parse_id(id, &member->id, err) || parse_peer_part(take_field(&value, ";"), member, err) ||
        parse_client_part(take_field(&value, ";"), "client", member->client_host, &member->client_port,
                          err) ||
        parse_client_part(slice_trim(value), "secure client", member->secure_host, &member->secure_port, err);
    return failed ? err->code : 0;
}

struct member_address member_address(const struct member *member, size_t index)
{
    ASSERT(index <= member->further_count);
    if (index > 0) {
        return member->further[index - 1];
    }
    struct member_address first = {.quorum_port = member->quorum_port, member->election_port};
    memcpy(first.host, member->host, sizeof first.host);
    return first;
}

bool member_host_is_wildcard(const char *host)
{
    return strcmp(host, "0.0.0.0") == 0 || (strchr(host, ':') && host[strspn(host, "0:")] == '\0');
}

/* Where the id is, or where it would go. */
static size_t position_of(const struct members *members, uint64_t id)
{
    size_t at = 0;
    while (at < members->count && members->all[at].id < id) {
        at++;
    }
    return at;
}

const struct member *members_find(const struct members *members, uint64_t id)
{
    size_t at = position_of(members, id);
    return at < members->count && members->all[at].id == id ? &members->all[at] : NULL;
}

int members_put(struct members *members, const struct member *member, struct error *err)
{
    size_t at = position_of(members, member->id);
    if (!members_find(members, member->id)) {
        if (members->count == MEMBERS_MAX) {
            return error_invalid(err, "an ensemble has at most %d servers", MEMBERS_MAX);
        }
        memmove(&members->all[at + 1], &members->all[at], (members->count - at) * sizeof *member);
        members->count++;
    }
    members->all[at] = *member;
    return 0;
}

void members_remove(struct members *members, uint64_t id)
{
    if (members_find(members, id)) {
        size_t at = position_of(members, id);
        members->count--;
        memmove(&members->all[at], &members->all[at + 1], (members->count - at) * sizeof members->all[0]);
    }
}

int members_parse(struct slice text, struct members *members, struct error *err)
{
    while (text.len > 0) {
        struct slice line = take_field(&text, ",\n");
        struct slice value = line;
        struct slice key = take_field(&value, "=");
        struct member member;
        if (line.len == 0 || slice_is(key, "version")) {
            continue;
        }
        if (!slice_starts_with(key, KEY_PREFIX)) {
            return error_invalid(err, "\"%.*s\" is not of the form server.N=" LINE_FORM, SLICE_ARGS(line));
        }
        if (member_parse(slice_from(key, KEY_PREFIX.len), value, &member, err) ||
            members_put(members, &member, err)) {
            return error_wrap(err, "%.*s", SLICE_ARGS(key));
        }
    }
    return 0;
}

bool members_text_is_extended(struct slice text)
{
    while (text.len > 0) {
        struct slice value = take_field(&text, ",\n");
        bool is_version = slice_is(take_field(&value, "="), "version");
        bool has_several = slice_holds(take_field(&value, ";"), '|');
        (void)take_field(&value, ";");
        if (!is_version && (has_several || slice_trim(value).len > 0)) {
            return true;
        }
    }
    return false;
}

struct address {
    uint64_t id;
    const char *host;
    uint16_t port;
};

/* A wildcard stands for the member's own machine, whose name we cannot know. */
static bool clash(const struct address *a, const struct address *b)
{
    if (a->port == 0 || a->port != b->port) {
        return false;
    }
    if (member_host_is_wildcard(a->host) || member_host_is_wildcard(b->host)) {
        return a->id == b->id;
    }
    return strcasecmp(a->host, b->host) == 0;
}

/* Every machine has its own loopback, so members may well serve clients on the same loopback address. */
static bool is_loopback(const char *host)
{
    return strcasecmp(host, "localhost") == 0 || strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
}

int members_check_addresses(const struct members *members, struct error *err)
{
    struct address all[(2 * MEMBER_ADDRESSES_MAX + 2) * MEMBERS_MAX];
    size_t count = 0;
    for (const struct member *member = members->all; member < members->all + members->count; member++) {
        bool private = is_loopback(member->client_host) && !is_loopback(member->host);
        all[count++] = (struct address){member->id, member->host, member->quorum_port};
        all[count++] = (struct address){member->id, member->host, member->election_port};
        all[count++] = (struct address){member->id, member->client_host, private ? 0 : member->client_port};
        private = is_loopback(member->secure_host) && !is_loopback(member->host);
        all[count++] = (struct address){member->id, member->secure_host, private ? 0 : member->secure_port};
        for (size_t i = 0; i < member->further_count; i++) {
            const struct member_address *further = &member->further[i];
            all[count++] = (struct address){member->id, further->host, further->quorum_port};
            all[count++] = (struct address){member->id, further->host, further->election_port};
        }
    }
    for (const struct address *a = all; a < all + count; a++) {
        for (const struct address *b = a + 1; b < all + count; b++) {
            if (!clash(a, b)) {
                continue;
            }
            if (a->id == b->id) {
                return error_invalid(err, "server.%" PRIu64 " uses port %u twice", a->id, a->port);
            }
            return error_invalid(err, "server.%" PRIu64 " and server.%" PRIu64 " both use port %u of %s",
                                 a->id, b->id, a->port, a->host);
        }
    }
    return 0;
}

void member_format_address(const char *host, uint16_t port, struct buf *out)
{
    buf_printf(out, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

void members_format(const struct members *members, struct buf *out)
{
    for (const struct member *member = members->all; member < members->all + members->count; member++) {
        buf_printf(out, "server.%" PRIu64 "=", member->id);
        for (size_t i = 0; i <= member->further_count; i++) {
            struct member_address address = member_address(member, i);
            member_format_address(address.host, address.quorum_port, out);
            buf_printf(out, ":%u%s", address.election_port, i < member->further_count ? "|" : ":");
        }
        buf_printf(out, "%s", member->observer ? "observer" : "participant");
        if (member->client_port != 0) {
            buf_printf(out, ";");
            member_format_address(member->client_host, member->client_port, out);
        }
        if (member->secure_port != 0) {
            buf_printf(out, "%s", member->client_port != 0 ? ";" : ";;");
            member_format_address(member->secure_host, member->secure_port, out);
        }
        buf_printf(out, "\n");
    }
}
