#include "server/progress.h"

#include "server/process.h"

static void tell_once(bool *told, bool reached, const char *state)
{
    if (reached && !*told) {
        *told = true;
        process_notify(state);
    }
}

void progress_report(struct progress *progress, const struct cluster *cluster, const struct service *service)
{
    if (progress->peers_serve) {
        return;
    }
    struct cluster_view view;
    cluster_view(cluster, &view);
    size_t voters = 0;
    size_t answering = 0;
    bool peers_serve = true;
    for (const struct peer_view *peer = view.peers; peer < view.peers + view.peer_count; peer++) {
        voters += peer->member.votes;
        answering += peer->member.votes && peer->linked;
        if (peer->linked && peer->member.id != cluster_options(cluster)->server_id) {
            peers_serve &= peer->status.serving;
        }
    }
    bool serves = service_mode(service) == SERVICE_SERVING;
    tell_once(&progress->majority_answers, serves || 2 * answering > voters, PROCESS_MAJORITY_ANSWERS);
    tell_once(&progress->serves, serves, PROCESS_SERVING);
    tell_once(&progress->peers_serve, serves && peers_serve, PROCESS_PEERS_SERVE);
}
