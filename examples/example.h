/* What the examples share. Each takes a connect string as its one argument. */
#pragma once

#include <paddock/paddock.h>
#include <stdio.h>
#include <stdlib.h>

static inline pdk_deadline soon(void)
{
    return pdk_after_ms(30000);
}

static inline void must(pdk_status status)
{
    if (status != PDK_OK) {
        fprintf(stderr, "%s\n", pdk_error());
        exit(1);
    }
}

/* Each client is a session of its own, and stands for a process on another machine. */
static inline pdk_client *open_client(int argc, char **argv)
{
    pdk_options options = pdk_options_of(argc > 1 ? argv[1] : "localhost:2181");
    pdk_client *client;
    must(pdk_open(&options, &client));
    return client;
}

/* Creates the node, with its parents, or replaces its data. */
static inline void put(pdk_client *client, const char *path, const char *text)
{
    pdk_status status = pdk_create(client, path, text, strlen(text), PDK_PARENTS, soon(), NULL);
    must(status == PDK_NODE_EXISTS ? pdk_set(client, path, text, strlen(text), PDK_ANY_VERSION, soon(), NULL)
                                   : status);
}
