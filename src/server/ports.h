/* Opens a server's own ports. One whose host is a name opens when that has been looked up, and the server
 * runs meanwhile. */
#pragma once

#include "config/config.h"
#include "net/net.h"

struct ports;

/* Which failures to look a port's name up are tried again. Any other stops the server. The last is as the one
 * before, and also tries in each turn, in silence, while another process has the port. */
enum port_retry { PORT_RETRY_NEVER, PORT_RETRY_IF_TEMPORARY, PORT_RETRY_ALWAYS, PORT_RETRY_WHILE_TAKEN };

struct port_plan {
    const struct config_listener *setting; /* a port of 0 is passed over */
    enum port_retry retry;
    /* `address` is in numbers, or NULL for every interface. An error must name the setting. */
    int (*listen)(void *arg, const struct config_listener *setting, const char *address, struct error *err);
    void *arg;
};

/* Copies the plans. The other arguments must outlive it. */
struct ports *ports_new(uv_loop_t *loop, struct net *net, const struct config *config,
                        const struct port_plan *plans, size_t count);
/* The ports themselves stay with those who listen on them. */
void ports_free(struct ports *ports);

/* At each turn of the loop: opens what is due. After a failure the server must stop, and not call again. */
int ports_tend(struct ports *ports, struct error *err);
/* Whether each port is open, or has been tried once and waits for its name. */
bool ports_all_tried(const struct ports *ports);
bool ports_all_open(const struct ports *ports);
