/* What a worker does in its turn at a product's line. */
#pragma once

#include "serve/desk.h"

/* Answers look-ups, many with one read. */
bool seller_look_up(struct turn *turn, struct problem *problem);

/* Serves buyers. */
bool seller_sell(struct turn *turn, struct problem *problem);
