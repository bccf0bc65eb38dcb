#include "sampler/errno_hint.h"

#include "os/capabilities.h"
#include "os/procfs.h"

#include <errno.h>
#include <sys/resource.h>

static bool has_capabilities(uint64_t wanted)
{
    return (nb_capabilities() & wanted) == wanted || (nb_capabilities() & NB_CAP(SYS_ADMIN));
}

static const char *for_limits(int cause, const char *otherwise)
{
    if (cause == ENOMEM)
        return "free some memory or lower --memory";
    return cause == EMFILE ? "raise the limit on open files (ulimit -n)" : otherwise;
}

const char *nb_errno_hint_for_perf(int cause)
{
    if (cause != EPERM && cause != EACCES)
        return for_limits(cause, "the kernel needs CONFIG_PERF_EVENTS");

    if (!nb_capabilities_have_bpf() && !has_capabilities(NB_CAP(SYS_ADMIN)))
        return "run as root or grant CAP_SYS_ADMIN";

    /* Beyond 2, Debian's and Android's kernels ask for more than CAP_PERFMON. */
    bool strict =
        nb_procfs_sysctl("kernel/perf_event_paranoid") > 2 && !has_capabilities(NB_CAP(SYS_ADMIN));
    if (!has_capabilities(NB_CAP(PERFMON)))
        return strict ? "run as root, or grant CAP_PERFMON and CAP_BPF and set "
                        "kernel.perf_event_paranoid=2"
                      : "run as root or grant CAP_PERFMON and CAP_BPF";
    return strict ? "set kernel.perf_event_paranoid=2 or grant CAP_SYS_ADMIN"
                  : "a container or a security policy forbids perf_event_open; allow it";
}

const char *nb_errno_hint_for_bpf(int cause)
{
    if (!nb_capabilities_have_bpf())
        return "nanobee's eBPF programs need Linux 5.10 or later";
    if (cause == ENOSYS)
        return "the kernel needs CONFIG_BPF_SYSCALL";
    if (cause == ENOTSUP)
        return "to follow a command, a 64-bit kernel needs CONFIG_BPF_JIT and "
               "net.core.bpf_jit_enable=1";
    if (cause != EPERM && cause != EACCES)
        return for_limits(cause, "the kernel needs CONFIG_BPF_EVENTS, which CONFIG_FTRACE and "
                                 "CONFIG_UPROBE_EVENTS bring, and Linux 5.10 or later");
    if (!has_capabilities(NB_CAP(BPF) | NB_CAP(PERFMON)))
        return "run as root or grant CAP_PERFMON and CAP_BPF";

    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < 8 * NB_MIB)
        return "before Linux 5.11, raise ulimit -l or grant CAP_SYS_RESOURCE; or else allow bpf()";
    return "a container or a security policy forbids bpf(); allow it";
}
