/* The calling thread's capabilities. A new thread starts with those of its creator. */
#pragma once

#include "base/base.h"

#include <linux/capability.h>

#define NB_CAP(name) (UINT64_C(1) << CAP_##name)

/* Returns the effective set, as a mask of NB_CAP bits. */
uint64_t nb_capabilities(void);

/* Sets the effective set, and permanently drops every capability that is not in `kept`. */
void nb_capabilities_limit(uint64_t effective, uint64_t kept);

/* False before Linux 5.8, where CAP_SYS_ADMIN stands for CAP_BPF and CAP_PERFMON. */
bool nb_capabilities_have_bpf(void);
