/* The kernel programs: loading them, and asking them things. libbpf's objects are let go once the
 * programs are in, and only descriptors are kept. */
#pragma once

#include "base/error.h"

enum nb_scope {
    NB_SCOPE_SYSTEM,
    NB_SCOPE_PROCESS,
    NB_SCOPE_FAMILY, /* a process and the descendants that it has from now on */
    NB_SCOPE_CGROUP,
};

struct nb_target {
    enum nb_scope scope;
    uint32_t pid;
    const char *cgroup;
    bool skip_idle;
};

struct nb_sample_counts {
    uint64_t taken;
    uint64_t lost;      /* of those, the ones that found their ring full */
    uint64_t untracked; /* descendants that went unsampled, for want of room */
};

struct nb_programs {
    int on_tick, rings, counts;
    int family_links[2];
    int namer, answer; /* -1 if the kernel cannot name its addresses */
};

/* What the programs and their maps cost the kernel. */
size_t nb_programs_size(uint32_t possible_cpus, uint32_t family_capacity);

/* Needs nb_programs_deinit even if it fails. */
NB_MUST_CHECK bool nb_programs_init(struct nb_programs *programs, const struct nb_target *target,
                                    uint32_t family_capacity, struct nb_error *error);
void nb_programs_deinit(struct nb_programs *programs);

/* Sends a CPU's samples to a BPF_OUTPUT event. Sets errno on failure. */
NB_MUST_CHECK bool nb_programs_set_ring(const struct nb_programs *programs, uint32_t cpu, int fd);

struct nb_sample_counts nb_programs_count(const struct nb_programs *programs);

/* Stores "name", "name [module]" or "". */
void nb_programs_name(const struct nb_programs *programs, uint64_t address, char *name,
                      size_t capacity);

/* What to do about an errno from bpf() or perf_event_open(). */
const char *nb_sampler_remedy(int cause);
