/* Calls libpaddock's recipes as told on stdin. tests/e2e/actors.py has the protocol. */
#pragma once

#include <paddock/paddock.h>
#include <stdio.h>

enum { ARGUMENTS_MAX = 8 };

/* A command prints its values to `out`, each after a tab. */
struct call {
    pdk_client *client;
    char *args[ARGUMENTS_MAX];
    FILE *out;
};

pdk_status run_command(const char *name, struct call *call);

/* Makes the library's allocation fail that comes after `count` others; none if that is negative. Returns
 * whether the one planned before has failed. */
bool starve_after(long count);
