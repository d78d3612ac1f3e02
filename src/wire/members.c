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

static int parse_peer_part(struct slice rest, struct member *member, struct error *err)
{
    if (slice_holds(rest, '|')) {
        return error_invalid(err,
                             "Paddock does not implement several addresses for one server (multiAddress)");
    }
    if (take_host(&rest, member->host, err) ||
        parse_port(take_field(&rest, ":"), "quorum", &member->quorum_port, err) ||
        parse_port(take_field(&rest, ":"), "election", &member->election_port, err)) {
        return err->code;
    }
    if (member->quorum_port == member->election_port) {
        return error_invalid(err, "the quorum port and the election port must differ");
    }
    struct slice role = slice_trim(rest);
    member->observer = is_word(role, "observer");
    if (role.len > 0 && !member->observer && !is_word(role, "participant")) {
        return error_invalid(err,
                             "the role \"%.*s\" is neither participant nor observer; the form is " LINE_FORM,
                             SLICE_ARGS(role));
    }
    return 0;
}

static int parse_client_part(struct slice rest, struct member *member, struct error *err)
{
    if (!slice_holds(rest, ':')) {
        memcpy(member->client_host, "0.0.0.0", sizeof "0.0.0.0");
    } else if (take_host(&rest, member->client_host, err)) {
        return err->code;
    }
    return parse_port(slice_trim(rest), "client", &member->client_port, err);
}

int member_parse(struct slice id, struct slice value, struct member *member, struct error *err)
{
    *member = (struct member){0};
    if (member_parse_id(id, &member->id, err) || parse_peer_part(take_field(&value, ";"), member, err)) {
        return err->code;
    }
    struct slice client = take_field(&value, ";");
    if (slice_trim(value).len > 0) {
        return error_invalid(err, "Paddock takes no secure port in a server line; set secureClientPort");
    }
    return client.len > 0 ? parse_client_part(client, member, err) : 0;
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
    struct address all[3 * MEMBERS_MAX];
    size_t count = 0;
    for (const struct member *member = members->all; member < members->all + members->count; member++) {
        bool private = is_loopback(member->client_host) && !is_loopback(member->host);
        all[count++] = (struct address){member->id, member->host, member->quorum_port};
        all[count++] = (struct address){member->id, member->host, member->election_port};
        all[count++] = (struct address){member->id, member->client_host, private ? 0 : member->client_port};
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
        member_format_address(member->host, member->quorum_port, out);
        buf_printf(out, ":%u:%s", member->election_port, member->observer ? "observer" : "participant");
        if (member->client_port != 0) {
            buf_printf(out, ";");
            member_format_address(member->client_host, member->client_port, out);
        }
        buf_printf(out, "\n");
    }
}
