/* Returns constant advice for an errno: the kernel option, capability or sysctl that is missing. */
#pragma once

const char *nb_errno_hint_for_perf(int cause);
const char *nb_errno_hint_for_bpf(int cause);
