#include "state/scheme.h"

#include "base/cut.h"
#include "state/state.h"

#include <arpa/inet.h>

enum { IPV4_BYTES = 4, IPV6_BYTES = 16 };

struct network {
    uint8_t address[IPV6_BYTES];
    size_t address_bytes;
    uint64_t prefix_bits;
};

/* Not inet_pton, which refuses the leading zeros that ZooKeeper allows. */
static bool parse_ipv4(struct slice text, uint8_t *address)
{
    for (size_t i = 0; i < IPV4_BYTES; i++) {
        uint64_t part;
        if (!slice_parse_decimal(slice_cut(&text, '.'), UINT8_MAX, &part)) {
            return false;
        }
        address[i] = (uint8_t)part;
    }
    return text.data == NULL;
}

static bool parse_ipv6(struct slice text, uint8_t *address)
{
    char terminated[INET6_ADDRSTRLEN] = {0};
    if (text.len >= sizeof terminated || slice_holds(text, '\0')) {
        return false;
    }
    memcpy(terminated, text.data, text.len);
    return inet_pton(AF_INET6, terminated, address) == 1;
}

static bool parse_network(struct slice text, struct network *network)
{
    struct slice address = slice_cut(&text, '/');
    bool ipv6 = slice_holds(address, ':');
    network->address_bytes = ipv6 ? IPV6_BYTES : IPV4_BYTES;
    network->prefix_bits = 8 * network->address_bytes;
    return (ipv6 ? parse_ipv6(address, network->address) : parse_ipv4(address, network->address)) &&
           (text.data == NULL || slice_parse_decimal(text, network->prefix_bits, &network->prefix_bits));
}

static bool network_holds(struct slice network_text, struct slice host_text)
{
    struct network network, host;
    if (!parse_network(network_text, &network) || !parse_network(host_text, &host) ||
        network.address_bytes != host.address_bytes) {
        return false;
    }
    size_t whole = network.prefix_bits / 8;
    unsigned rest = network.prefix_bits % 8;
    return memcmp(network.address, host.address, whole) == 0 &&
           (rest == 0 || (network.address[whole] ^ host.address[whole]) >> (8 - rest) == 0);
}

/* Two parts around a colon. ZooKeeper's split drops empty parts at the end. */
static bool is_digest(struct slice id)
{
    while (id.len > 0 && id.data[id.len - 1] == ':') {
        id.len--;
    }
    (void)slice_cut(&id, ':');
    return id.data && !slice_holds(id, ':');
}

/* A plain name, or name[/host]@realm. */
static bool is_principal(struct slice id)
{
    struct slice name = slice_cut(&id, '@');
    (void)slice_cut(&name, '/');
    return id.data == NULL || !(slice_holds(id, '@') || slice_holds(id, '/') || slice_holds(name, '/'));
}

/* Names are matched as text, so only the outline is checked: an attribute and its value. */
static bool is_distinguished_name(struct slice id)
{
    return id.len == 0 || (slice_cut(&id, '=').len > 0 && id.data);
}

bool scheme_is_anyone(const struct wire_acl *entry)
{
    return slice_is(entry->scheme, "world") && slice_is(entry->id, "anyone");
}

bool scheme_accepts(const struct wire_acl *entry, unsigned rules)
{
    struct network network;
    if (entry->id.data == NULL) {
        return false;
    }
    if (slice_is(entry->scheme, "digest")) {
        return is_digest(entry->id);
    }
    if (slice_is(entry->scheme, "ip")) {
        return parse_network(entry->id, &network);
    }
    if (slice_is(entry->scheme, "sasl")) {
        return (rules & STATE_SASL_SCHEME) && is_principal(entry->id);
    }
    if (slice_is(entry->scheme, "x509")) {
        return (rules & STATE_X509_SCHEME) && is_distinguished_name(entry->id);
    }
    return scheme_is_anyone(entry);
}

bool scheme_authenticates(struct slice scheme)
{
    return slice_is(scheme, "digest") || slice_is(scheme, "sasl") || slice_is(scheme, "x509");
}

bool scheme_matches(const struct wire_acl *entry, struct slice scheme, struct slice id)
{
    return slice_equal(entry->scheme, scheme) &&
           (slice_is(scheme, "ip") ? network_holds(entry->id, id) : slice_equal(entry->id, id));
}
