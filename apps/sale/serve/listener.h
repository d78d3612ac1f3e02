#pragma once

#include "common.h"

#include <netdb.h>

struct listener {
    int fd; /* the caller closes it */
    char url[NI_MAXHOST + NI_MAXSERV + sizeof "http://[]:"];
};

/* `address` is HOST:PORT, [IPV6]:PORT, or :PORT for every IPv4 address. Port 0 takes any that is free. */
bool listener_open(struct listener *listener, const char *address, struct problem *problem);
