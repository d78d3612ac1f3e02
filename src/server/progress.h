/* Tells whoever started the server how far it has come, from when it listens until it serves. */
#pragma once

#include "service/service.h"

/* A zeroed one has told nothing yet. */
struct progress {
    bool majority_answers, serves, peers_serve;
};

/* Call at each turn. */
void progress_report(struct progress *progress, const struct cluster *cluster, const struct service *service);
