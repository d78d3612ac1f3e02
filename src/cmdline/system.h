/* Small dealings with the process's surroundings. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* NULL if the variable is unset or empty. */
const char *environment_value(const char *name);
bool folder_has(const char *folder, const char *name);
/* As under nohup. The kernel still queues such a signal while it is held, so whoever holds it must ask. */
bool signal_is_ignored(int number);
/* Of the numbers before the first 0. */
sigset_t signal_set(const int *numbers);
void signal_add_unless_ignored(sigset_t *set, int number);
/* For this thread. `how` is SIG_BLOCK or SIG_UNBLOCK. */
void signal_mask(int how, int number);
/* Whether the file /proc/PID/NAME holds the text. False if the process is gone. */
bool process_file_has(pid_t pid, const char *name, const char *text);
/* For a name that no other process picks. */
uint32_t system_random(void);
