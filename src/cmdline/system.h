/* Small questions about the process's surroundings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* NULL if the variable is unset or empty. */
const char *environment_value(const char *name);
bool folder_has(const char *folder, const char *name);
/* As under nohup. The kernel still queues such a signal while it is held, so whoever holds it must ask. */
bool signal_is_ignored(int number);
/* For a name that no other process picks. */
uint32_t system_random(void);
