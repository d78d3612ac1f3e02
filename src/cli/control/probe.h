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

/* PROBE_MNTR comes second, for the versions. It asks those that serve, whose whitelist may refuse it. */
enum probe_word { PROBE_SRVR, PROBE_MNTR };

struct probe {
    const char *host;
    uint16_t port; /* 0 passes it over */
    struct net_tls *tls;
    bool has_id;
    uint64_t id;

    /* The rest starts zeroed. */
    enum probe_outcome outcome;
    char reason[256];
    char pending[1024];  /* a change of members, and why; or empty */
    char following[256]; /* how it follows Apache, as items with commas between; or empty */
    char refusal[512];   /* why it cannot be armed for a cut-over; or empty */
    char drain[16];      /* the stage of one; or empty */
    /* These are set while it serves. */
    char mode[16];
    uint64_t zxid, clients;
    char version[80];
    uint64_t active_version, newest_version; /* of the replicated state; 0 unless PROBE_MNTR told them */
};

/* What it takes to ask that server: NULL if it has a plain port. The caller frees it. */
int probe_own_tls(struct config *config, struct net_tls **tls, struct error *err);
/* For the server that `config` describes: at its secure port with `tls`, and else at its plain one. */
struct probe probe_of_own(const struct config *config, struct net_tls *tls);
/* Asks all of them at once, and blocks for PROBE_WAIT_S at most. */
void probe_all(struct probe *probes, size_t count, enum probe_word word);
/* Whether it serves as a leader, or standalone. */
bool probe_leads(const struct probe *probe);
/* Whether `following` has that item. With `number`, the item is a name and a number, which that gets. */
bool probe_following(const struct probe *probe, const char *item, uint64_t *number);
