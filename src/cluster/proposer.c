#include "cluster/proposer.h"

#include <stdlib.h>

/* The consecutive batches of one server that were last queued. */
struct batch_run {
    uint64_t incarnation, first, last;
};

struct proposer {
    struct proposals *proposals;
    const struct machine *machine;
    const struct cluster_host *host;
    unsigned rules;
    struct cluster_metrics *metrics;
    struct buf head;
    struct this_term {
        enum version version; /* the highest that was stamped */
        bool awaits_bootstrap;
        struct batch_run own, peers[PEERS_MAX];
    } term;
};

struct proposer *proposer_new(struct proposals *proposals, const struct machine *machine,
                              const struct cluster_host *host, unsigned rules,
                              struct cluster_metrics *metrics)
{
    return MUST_NEW(struct proposer, proposals, machine, host, rules, .metrics = metrics);
}

void proposer_free(struct proposer *proposer)
{
    buf_free(&proposer->head);
    free(proposer);
}

void proposer_leader_changed(struct proposer *proposer)
{
    proposer->term = (struct this_term){0};
}

void proposer_bootstrap_ended(struct proposer *proposer)
{
    proposer->term.awaits_bootstrap = false;
}

enum version proposer_version(const struct proposer *proposer)
{
    return MAX(proposer->machine->version, proposer->term.version);
}

static bool stamp_and_queue(struct proposer *proposer, struct entry *entry)
{
    entry->version = MAX(entry->version, proposer_version(proposer));
    entry->rules = proposer->rules;
    entry->time_ms = proposer->host->wall_clock_ms(proposer->host->arg);
    proposer->head.len = 0;
    struct slice rest = entry_encode(entry, &proposer->head);
    if (!proposals_add(proposer->proposals, buf_slice(&proposer->head), rest)) {
        return false;
    }
    proposer->term.version = entry->version;
    proposer->term.awaits_bootstrap |= entry->kind == ENTRY_BOOTSTRAP;
    proposer->metrics->proposals++;
    proposer->metrics->last_proposal_bytes = proposer->head.len + rest.len;
    summary_add(&proposer->metrics->proposal_bytes, proposer->head.len + rest.len);
    return true;
}

bool proposer_propose(struct proposer *proposer, struct entry entry)
{
    /* Behind a bootstrap entry it would be applied to the seed's tree, which it is not about. */
    return !proposer->term.awaits_bootstrap && stamp_and_queue(proposer, &entry);
}

void proposer_accept(struct proposer *proposer, const struct peer *from, struct entry entry)
{
    if (entry.kind == ENTRY_REGISTER) {
        (void)stamp_and_queue(proposer, &entry);
        return;
    }
    /* The state machine would skip a batch that is queued twice, but a slow disk would fill up with copies.
     */
    struct batch_run *run = from ? &proposer->term.peers[from->slot] : &proposer->term.own;
    uint64_t sequence = entry.batch.sequence;
    bool same = entry.batch.incarnation == run->incarnation;
    if (!(same && sequence >= run->first && sequence <= run->last) && stamp_and_queue(proposer, &entry)) {
        *run = (struct batch_run){entry.batch.incarnation,
                                  same && sequence == run->last + 1 ? run->first : sequence, sequence};
    }
}
