/* What to do about an errno from the kernel: which option, capability or sysctl it comes down to.
 */
#pragma once

const char *nb_errno_hint_for_perf(int cause);
const char *nb_errno_hint_for_bpf(int cause);
