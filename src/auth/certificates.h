/* The server's TLS contexts, and keeping them up with their files. Reading those blocks. */
#pragma once

#include "config/tls.h"

#include <uv.h>

struct certificates;

/* NULL on failure. A certificate that the other side would refuse is a failure too, unless the server is of
 * use without it and `strict` is false: then that is logged. `config` must outlive the result. */
struct certificates *certificates_load(const struct config *config, bool strict, struct error *err);
/* Takes NULL. If they were watched, then only after the loop has run dry. */
void certificates_free(struct certificates *certificates);

/* Lent, and the same after a reload. NULL where the configuration has no such TLS. */
struct net_tls *certificates_for(const struct certificates *certificates, enum tls_use use);

/* Reads them all again, for new connections. Bad ones stay as they were, and that is logged. */
void certificates_reload(struct certificates *certificates);
/* Does so whenever files change for which the configuration asks that. */
void certificates_watch(struct certificates *certificates, uv_loop_t *loop);
void certificates_stop_watching(struct certificates *certificates);
