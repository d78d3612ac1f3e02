/* Asking servers for `srvr`, the one word that no whitelist can switch off. */
#pragma once

#include "config/config.h"
#include "net/net.h"

enum { PROBE_REPLY_BYTES_MAX = 4096, PROBE_WAIT_S = 5 };

enum probe_outcome {
    PROBE_UNREACHABLE, /* no connection; `reason` says why */
    PROBE_SILENT,      /* connected, and then nothing came in time */
    PROBE_STRANGER,    /* what came is no ZooKeeper's answer */
    PROBE_NOT_SERVING,
    PROBE_SERVING,
};

struct probe {
    const char *host;
    uint16_t port; /* 0 passes it over */
    struct net_tls *tls;
    bool has_id;
    uint64_t id;

    enum probe_outcome outcome;
    char reason[256];
    char pending[1024]; /* a change of members, and why; or empty */
    /* These are set while it serves. */
    char mode[16];
    uint64_t zxid, clients;
    char version[80];
    uint64_t active_version,
        newest_version; /* of the replicated state; 0 unless probe_versions learnt them */
};

/* For the server that `config` describes: at its secure port with `tls`, and else at its plain one. */
struct probe probe_of_own(const struct config *config, struct net_tls *tls);
/* Asks all of them at once, and blocks for PROBE_WAIT_S at most. */
void probe_all(struct probe *probes, size_t count);
/* After that, and as slow: asks those that serve for `mntr`, which their whitelist may refuse. */
void probe_versions(struct probe *probes, size_t count);
/* Whether it serves as a leader, or standalone. */
bool probe_leads(const struct probe *probe);
