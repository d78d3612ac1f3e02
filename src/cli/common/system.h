/* Small questions about the process's surroundings. */
#pragma once

#include <stdbool.h>

/* NULL if the variable is unset or empty. */
const char *environment_value(const char *name);
bool folder_has(const char *folder, const char *name);
