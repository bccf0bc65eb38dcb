#include "sampler/target.h"

#include "os/procfs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Finds the process's pid namespace, which may be any, and its pid there. */
static bool add_process(struct nb_target *target, uint32_t pid, struct nb_error *error)
{
    struct nb_target_process *process = &target->processes[target->process_count++];
    uint64_t own_pid;
    *process = (struct nb_target_process){pid, pid, 0, 0};
    if (!nb_procfs_status(pid, "NSpid:", &own_pid))
        return true;

    char path[40];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%u/ns/pid", pid);
    if (stat(path, &status) != 0)
        return NB_FAIL(error, "cannot inspect process %u: %s; run as root or grant CAP_SYS_PTRACE",
                       pid, strerror(errno));
    process->namespace_device = status.st_dev;
    process->namespace_inode = status.st_ino;
    process->pid_in_namespace = (uint32_t)own_pid;
    return true;
}

bool nb_target_init(struct nb_target *target, struct nb_error *error)
{
    target->cgroup = (struct nb_cgroup)NB_NO_CGROUP;
    target->process_count = 0;
    if (target->scope == NB_SCOPE_CGROUP)
        return nb_cgroup_init(&target->cgroup, target->cgroup_path, error);
    bool is_found = target->scope == NB_SCOPE_SYSTEM || add_process(target, target->pid, error);
    for (const uint32_t *it = target->other_pids; is_found && it && *it; it++)
        is_found = add_process(target, *it, error);
    return is_found;
}

bool nb_target_has_pid(const struct nb_target *target, uint32_t pid)
{
    bool has_pid = pid == target->pid;
    for (size_t i = 1; i < target->process_count; i++)
        has_pid |= pid == target->processes[i].pid;
    return has_pid;
}

void nb_target_deinit(struct nb_target *target)
{
    nb_cgroup_deinit(&target->cgroup);
}

static enum nb_membership find_ancestor(uint32_t pid, uint32_t wanted)
{
    uint64_t ancestor = pid;
    for (int left = NB_ANCESTRY_LIMIT; left > 0 && ancestor > 1 && ancestor != wanted; left--) {
        if (!nb_procfs_status((uint32_t)ancestor, "PPid:", &ancestor))
            break;
    }
    return ancestor == wanted ? NB_MEMBER : NB_MEMBER_IF_KNOWN;
}

enum nb_membership nb_target_membership(const void *context, uint32_t pid)
{
    const struct nb_target *target = context;
    bool is_inside;
    if (target->scope == NB_SCOPE_FAMILY)
        return find_ancestor(pid, target->pid);
    if (target->scope != NB_SCOPE_CGROUP)
        return target->scope == NB_SCOPE_SYSTEM ? NB_MEMBER : NB_MEMBER_IF_KNOWN;
    return !nb_cgroup_contains(&target->cgroup, pid, &is_inside) ? NB_MEMBER_IF_KNOWN
           : is_inside                                           ? NB_MEMBER
                                                                 : NB_NON_MEMBER;
}
