/* The members of an ensemble, as zoo.cfg, reconfig and /zookeeper/config all write them:
 *
 *     server.N=host:quorumPort:electionPort[:participant|:observer][;[clientHost:]clientPort]
 *
 * An extended line has further addresses, each after a "|", or ends in a secure client port after a second
 * ";". */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum { MEMBERS_MAX = 32, MEMBER_HOST_BYTES = 256, MEMBER_ADDRESSES_MAX = 4 };

struct member_address {
    char host[MEMBER_HOST_BYTES];
    uint16_t quorum_port, election_port;
};

struct member {
    uint64_t id;                  /* as users write it, so 0 is valid; at most INT64_MAX */
    char host[MEMBER_HOST_BYTES]; /* an IPv6 address is kept without its brackets */
    uint16_t quorum_port, election_port;
    bool observer;
    char client_host[MEMBER_HOST_BYTES];
    uint16_t client_port; /* 0 if the line has no client part */
    char secure_host[MEMBER_HOST_BYTES];
    uint16_t secure_port; /* likewise */
    uint8_t further_count;
    struct member_address further[MEMBER_ADDRESSES_MAX - 1];
};

/* Sorted by id. It holds no pointers, so assignment copies it. */
struct members {
    size_t count;
    struct member all[MEMBERS_MAX];
};

/* `id` is the N of the key, `value` all after the "=". */
int member_parse(struct slice id, struct slice value, struct member *member, struct error *err);
int member_parse_id(struct slice text, uint64_t *id, struct error *err);
/* A name or an address, with or without brackets. */
int member_parse_host(struct slice text, char host[MEMBER_HOST_BYTES], struct error *err);
bool member_host_is_wildcard(const char *host);
/* The first has the index 0, and the last `further_count`. */
struct member_address member_address(const struct member *member, size_t index);
/* Appends "host:port", with an IPv6 address in brackets. */
void member_format_address(const char *host, uint16_t port, struct buf *out);

const struct member *members_find(const struct members *members, uint64_t id);
/* Adds the member, or replaces the one with its id. Fails past MEMBERS_MAX. */
int members_put(struct members *members, const struct member *member, struct error *err);
void members_remove(struct members *members, uint64_t id);
/* Puts in each whole line of `text`. Commas or newlines part them, and a "version=" line is passed over. */
int members_parse(struct slice text, struct members *members, struct error *err);
/* Whether any line of such a text is an extended one. */
bool members_text_is_extended(struct slice text);
/* Fails if two members, or two ports of one, share an address. */
int members_check_addresses(const struct members *members, struct error *err);
/* One line a member, each ending in a newline, as /zookeeper/config shows them. */
void members_format(const struct members *members, struct buf *out);
