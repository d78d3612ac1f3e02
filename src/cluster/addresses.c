#include "cluster/addresses.h"

#include <inttypes.h>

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

void addresses_to_link(const struct members *configured, const struct machine *machine, bool is_joining,
                       struct members *members)
{
    struct slice text = state_stored_config(machine->state);
    struct members stored = {0};
    struct error malformed;
    *members = *configured;
    /* A joining server that replays old reconfigs must keep the links on which the later ones come. */
    if (text.data && !is_joining && members_parse(text, &stored, &malformed) == 0) {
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

void addresses_show_configured(const struct cluster_options *options, struct state *state)
{
    struct buf text = {0};
    if (!options->standalone) {
        members_format(&options->members, &text);
        buf_printf(&text, "version=%" PRIx64,
                   options->rules & STATE_RECONFIG ? (uint64_t)CONFIG_VERSION_FIRST : 0);
    }
    state_show_local_config(state, buf_slice(&text));
    buf_free(&text);
}
