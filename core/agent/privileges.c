#include "agent/privileges.h"

#include "os/capabilities.h"

#include <sys/prctl.h>

static uint64_t still_needed(const struct nb_agent_config *config, const struct nb_sampler *sampler)
{
    /* To read processes and their files, and to open events on a CPU that comes back online. */
    uint64_t needed = NB_CAP(SYS_PTRACE) | NB_CAP(DAC_READ_SEARCH) | NB_CAP(CHECKPOINT_RESTORE) |
                      NB_CAP(PERFMON) | NB_CAP(IPC_LOCK);
    if (sampler->bpf_failure == 0)
        needed |= NB_CAP(BPF);
    if (sampler->programs.ksym_lookup < 0)
        needed |= NB_CAP(SYSLOG); /* for /proc/kallsyms */
    if (config->report->output_count > 0 || config->report->stats_path ||
        config->report->store.path || config->control_path)
        needed |= NB_CAP(DAC_OVERRIDE) | NB_CAP(FOWNER); /* as under sudo, in a user's folder */
    if (config->collect->command)
        needed |= NB_CAP(KILL);
    return needed;
}

/* Returns the broad capabilities that must be kept in place of the `missing` narrow ones. */
static uint64_t broader_capabilities(uint64_t missing)
{
    const uint64_t parts_of_admin = NB_CAP(PERFMON) | NB_CAP(BPF) | NB_CAP(CHECKPOINT_RESTORE);
    return (missing & parts_of_admin ? NB_CAP(SYS_ADMIN) : 0) |
           (missing & NB_CAP(DAC_READ_SEARCH) ? NB_CAP(DAC_OVERRIDE) : 0);
}

void nb_privileges_drop(const struct nb_agent_config *config, const struct nb_sampler *sampler)
{
    uint64_t kept = still_needed(config, sampler);
    kept |= broader_capabilities(kept & ~nb_capabilities());

    /* Some kernels require CAP_SYS_ADMIN for perf, so test whether perf works without it. */
    nb_capabilities_limit(kept, kept | NB_CAP(SYS_ADMIN));
    if (sampler->config.cpu_capacity > 1 && !nb_cpu_events_is_permitted())
        kept |= NB_CAP(SYS_ADMIN);
    nb_capabilities_limit(kept, kept);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); /* or root would regain every capability at an exec */
}
