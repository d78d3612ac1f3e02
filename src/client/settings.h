/* pdk_options, checked and copied. Nothing here changes after pdk_open. */
#pragma once

#include "base/buf.h"
#include "client/extend.h"

enum { SERVERS_MAX = 256, HOST_BYTES_MAX = 256 };

/* An encoded ACL that stands for the nearest ancestor's. It is as long as the open one, and grants nothing.
 */
#define ACL_PLACEHOLDER SLICE_LITERAL("\0\0\0\1\x80\0\0\0\0\0\0\5world\0\0\0\6anyone")

struct server {
    char host[HOST_BYTES_MAX];
    uint16_t port;
    char name[HOST_BYTES_MAX + sizeof "[]:65535"];
};

struct settings {
    struct server *servers; /* shuffled, so that clients spread over them */
    size_t server_count;
    char *chroot;   /* "" for none */
    struct buf acl; /* the default, encoded */
    struct net_tls *tls;
    struct login *login; /* NULL without SASL */
    int32_t session_timeout_ms;
    bool read_only, has_certificate, manages;
    size_t request_bytes_max, reply_bytes_max;
};

/* Copies the caller's options, which may be from an earlier or a later release, into ours. */
pdk_status client_settings_widen(const pdk_options *given, pdk_options *options);
/* Sets pdk_error() on failure. Either way, the caller frees `settings`, which starts zeroed. */
pdk_status client_settings_read(struct settings *settings, const pdk_options *options, uint64_t *random);
void client_settings_free(struct settings *settings);
