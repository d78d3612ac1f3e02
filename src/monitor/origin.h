/* Who may use the admin port for what: other machines, and other sites' pages in an operator's browser. */
#pragma once

#include "monitor/http.h"

/* A site can point its own name at this server, and the browser then lets it read the replies. So the name
 * in Host must be one that no stranger controls. If it is not, this replies and returns false. */
bool origin_admit_host(const struct config *config, struct http_request *request);
/* The same for monitoring, whose tools reach an open port under any name. */
bool origin_admit_monitor(const struct config *config, struct http_request *request);
/* If another site's page can have made the request, this replies and returns false. */
bool origin_admit_site(struct http_request *request);
/* The same, but only if the request shows that it is from another site: some probes pass for browsers. */
bool origin_admit_probe(struct http_request *request);

/* Whether it shows signs of having come through a proxy. */
bool origin_is_proxied(const struct http_request *request);
/* The console reaches the tree only for a caller on 127.0.0.1 or ::1, or one who shows admin.consoleKey.
 * For any other, this replies and returns false. */
bool origin_admit_to_tree(const struct config *config, struct http_request *request, struct slice key);
/* Whether every client must show a certificate, which no caller of this port does. */
bool origin_needs_certificate(const struct config *config);
