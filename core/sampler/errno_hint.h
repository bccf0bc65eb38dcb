/* What to do about an errno from the kernel: which option, capability or sysctl it comes down to.
 */
#pragma once

const char *nb_remedy_for_perf(int cause);
const char *nb_remedy_for_bpf(int cause);
