/* Where this node's CPUs lie, from hwloc. */
#pragma once

#include "proto/records.h"

/* Visits each CPU that a process's cgroup allows; none in a build without hwloc. */
typedef void cpu_visitor(void *context, const struct cpu_place *cpu);
void topology_walk(uint32_t pid, cpu_visitor *visit, void *context);
