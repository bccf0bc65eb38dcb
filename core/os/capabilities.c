#include "os/capabilities.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct sets {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct halves[2];
};

static struct sets read_sets(void)
{
    struct sets sets = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    syscall(SYS_capget, &sets.header, sets.halves);
    return sets;
}

uint64_t nb_capabilities(void)
{
    struct sets sets = read_sets();
    return sets.halves[0].effective | (uint64_t)sets.halves[1].effective << 32;
}

void nb_capabilities_limit(uint64_t effective, uint64_t kept)
{
    struct sets sets = read_sets();
    for (size_t i = 0; i < NB_COUNT(sets.halves); i++) {
        sets.halves[i].permitted &= (uint32_t)(kept >> 32 * i);
        sets.halves[i].effective = sets.halves[i].permitted & (uint32_t)(effective >> 32 * i);
        sets.halves[i].inheritable = 0;
    }
    syscall(SYS_capset, &sets.header, sets.halves);
}

bool nb_capabilities_have_bpf(void)
{
    const int cause = errno;
    const bool is_known = prctl(PR_CAPBSET_READ, CAP_BPF, 0, 0, 0) >= 0 || errno != EINVAL;
    errno = cause;
    return is_known;
}
