/* A workload's figures on stdout. */
#pragma once

#include "bench/workloads.h"

void bench_print_heading(void);
void bench_print_row(const char *name, const struct workload_size *size, const struct load_result *result);
void bench_print_json(const char *name, const struct workload_size *size, const struct load_result *result);
