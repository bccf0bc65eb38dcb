/* The target: the processes that are sampled. An nb_target borrows its cgroup's path. */
#pragma once

#include "os/cgroup.h"
#include "process/change.h"

/* How many parents are looked up in /proc, to find whether a process descends from the target. */
#define NB_ANCESTRY_LIMIT 32

#define NB_PID_LIMIT 16

enum nb_scope {
    NB_SCOPE_SYSTEM,
    NB_SCOPE_PROCESS, /* or several */
    NB_SCOPE_FAMILY,  /* a process and the descendants that it has from now on */
    NB_SCOPE_CGROUP,
};

struct nb_target {
    enum nb_scope scope;
    uint32_t pid;
    const char *cgroup_path;
    bool skip_idle;
    uint32_t family_id;         /* another agent's map of the process's descendants; or 0 */
    const uint32_t *other_pids; /* further processes, in a list that ends in 0; or NULL */

    /* nb_target_init fills in the rest. */
    struct nb_cgroup cgroup;
    size_t process_count;
    struct nb_target_process {
        uint32_t pid, pid_in_namespace;
        uint64_t namespace_device, namespace_inode; /* 0 if the kernel has none */
    } processes[NB_PID_LIMIT];
};

struct nb_sample_counts {
    uint64_t taken;
    uint64_t lost;      /* ticks that found their ring full */
    uint64_t discarded; /* ticks that were in a ring when it was reset */
    uint64_t unread;    /* ticks that are in a ring now */
    uint64_t untracked; /* descendants that went unsampled, for want of room */
    uint64_t untracked_hits, untracked_allocations, lost_deaths; /* as in nb_bpf_counts */
};

/* Needs nb_target_deinit even if it fails. */
NB_MUST_CHECK bool nb_target_init(struct nb_target *target, struct nb_error *error);
void nb_target_deinit(struct nb_target *target);

bool nb_target_has_pid(const struct nb_target *target, uint32_t pid);

/* Returns whether /proc now shows a process as part of the target, which is `context`. */
enum nb_membership nb_target_membership(const void *context, uint32_t pid);
