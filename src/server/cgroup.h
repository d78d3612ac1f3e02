/* What cgroups allow this process, as a container's limits or systemd's CPUQuota and MemoryMax set them. */
#pragma once

#include <stdint.h>

#define CGROUP_UNLIMITED UINT64_MAX
/* The period that Docker, Kubernetes and systemd give a quota. */
enum { CGROUP_CPU_PERIOD_US = 100000 };

/* `root` is put before /proc and /sys, and is "" outside tests. What cannot be read counts as no limit. */
uint64_t cgroup_cpu_quota_us(const char *root);
uint64_t cgroup_memory_bytes(const char *root);
