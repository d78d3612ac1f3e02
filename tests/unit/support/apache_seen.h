#pragma once

#include "state/state.h"

/* Fails the test unless the state has exactly the nodes and sessions in `seen`, a sample's seen.txt. */
void expect_as_seen(const struct state *state, const char *seen);
