/* What to sample, and what to keep of each sample. */
#pragma once

#include "incident/trigger.h"
#include "process/selection.h"
#include "sampler/bpf_programs.h"

enum nb_python_mode {
    NB_PYTHON_MIXED,
    NB_PYTHON_ONLY,
    NB_PYTHON_OFF,
};

struct nb_collect_config {
    /* The target is at most one of the first three. With none, it is the whole system. */
    char *const *command;
    const char *cgroup;
    union {
        uint32_t pid;
        uint32_t pids[NB_PID_LIMIT + 1]; /* the list ends in 0 */
    };
    bool has_descendants; /* of the pid, which belong to the target too */
    uint32_t family_id;   /* as in nb_target */
    uint32_t cpu;         /* NB_NONE for all */
    struct nb_selection selection;

    uint32_t frequency_hz;
    bool skip_idle, group_by_process, group_by_cpu;
    bool copies_all;           /* every stack is copied, and none is walked in the kernel */
    double cpu_budget_percent; /* 0 for no limit */
    struct nb_tracing tracing;
    enum nb_python_mode python;
    struct nb_triggers triggers;

    enum nb_service_source service_source;
    const char *service; /* the name for every sample; or NULL */
};

static inline bool nb_collect_wants_python(const struct nb_collect_config *config)
{
    return NB_WITH_PYTHON && config->python != NB_PYTHON_OFF;
}

static inline bool nb_collect_has_family(const struct nb_collect_config *config)
{
    return config->command || config->has_descendants;
}
