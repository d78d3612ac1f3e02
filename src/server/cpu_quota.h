/* Whether a cgroup rations this process's time, as a container's CPU limit or systemd's CPUQuota does. */
#pragma once

#include <stdbool.h>

/* `root` is put before /proc and /sys, and is "" outside tests. What cannot be read counts as no quota. */
bool cpu_quota_applies(const char *root);
