/* The admin and metrics ports, which route each HTTP request to src/monitor or src/console.
 * Call only from the loop's thread. */
#pragma once

#include "auth/certificates.h"
#include "monitor/status.h"
#include "net/net.h"

#include <uv.h>

struct admin;

/* All arguments must outlive it. */
struct admin *admin_new(uv_loop_t *loop, struct net *net, const struct certificates *certificates,
                        struct monitor *monitor);
/* Opens an HTTP port of the admin in `arg`: `setting` is the configuration's `metrics`, `secure_metrics` or
 * `admin.listener`. `address` is its host in numbers, or NULL for every interface. An error names the
 * setting. */
int admin_listen(void *arg, const struct config_listener *setting, const char *address, struct error *err);
/* Before the service is freed. Its memory goes once the loop has run dry. */
void admin_close(struct admin *admin);
