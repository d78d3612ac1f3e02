/* How far a key is from the one that was meant. */
#pragma once

#include "base/base.h"

/* Levenshtein's distance between the letters and digits of two keys, blind to their case. So "a.b_C" is
 * "abc". With `any_prefix`, whatever `written` starts with is free. Of a long key only the end counts. */
size_t spelling_distance(const char *meant, const char *written, bool any_prefix);
