#include "cluster/addresses.h"

#include <inttypes.h>
#include <stdlib.h>

/* A member's own line often says 0.0.0.0, which tells the others nothing. */
static void overlay(struct members *members, const struct members *newer)
{
    for (size_t i = 0; i < newer->count; i++) {
        struct error full;
        if (!member_host_is_wildcard(newer->all[i].host) || members_find(members, newer->all[i].id) == NULL) {
            (void)members_put(members, &newer->all[i], &full);
        }
    }
}

uint64_t addresses_stored(const struct state *state, struct members *members)
{
    struct slice text = state_stored_config(state);
    struct error malformed;
    members->count = 0;
    if (text.data == NULL || members_parse(text, members, &malformed) != 0) {
        members->count = 0;
        return 0;
    }
    char *copy = must_format("%.*s", SLICE_ARGS(text));
    const char *last_value = strrchr(copy, '=');
    uint64_t version = last_value ? strtoull(last_value + 1, NULL, 16) : 0;
    free(copy);
    return version;
}

void addresses_to_link(const struct members *configured, const struct machine *machine, bool is_joining,
                       struct members *members)
{
    struct members stored;
    *members = *configured;
    /* A joining server that replays old reconfigs must keep the links on which the later ones come. */
    if (!is_joining && addresses_stored(machine->state, &stored) != 0) {
        for (size_t i = 0; i < configured->count; i++) {
            if (members_find(&stored, configured->all[i].id) == NULL) {
                members_remove(members, configured->all[i].id);
            }
        }
        overlay(members, &stored);
    }
    if (machine->reconfig) {
        overlay(members, &machine->reconfig->target);
    }
}

/* Curator replaces its addresses with those that the lines name, and after a cut-over only Apache's last. */
static void take_client_ports(struct members *members, const struct members *apaches)
{
    static const struct member none = {0};
    for (struct member *member = members->all; member < members->all + members->count; member++) {
        const struct member *neighbour = members_find(apaches, member->id);
        neighbour = neighbour ? neighbour : &none;
        memcpy(member->client_host, neighbour->client_host, MEMBER_HOST_BYTES);
        memcpy(member->secure_host, neighbour->secure_host, MEMBER_HOST_BYTES);
        member->client_port = neighbour->client_port;
        member->secure_port = neighbour->secure_port;
    }
}

void addresses_show(const struct members *members, const struct members *apaches, unsigned rules,
                    struct state *state)
{
    struct buf text = {0};
    if (members) {
        struct members shown = *members;
        if (apaches) {
            take_client_ports(&shown, apaches);
        }
        members_format(&shown, &text);
        buf_printf(&text, "version=%" PRIx64, rules & STATE_RECONFIG ? (uint64_t)CONFIG_VERSION_FIRST : 0);
    }
    state_show_local_config(state, buf_slice(&text));
    buf_free(&text);
}
