#include "sampler/target.h"

#include "os/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* The process's own pid namespace need not be ours or the first. */
static bool find_process(struct nb_target *target, struct nb_error *error)
{
    uint64_t own_pid;
    if (!nb_procfs_status(target->pid, "NSpid:", &own_pid))
        return true;

    char path[40];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%u/ns/pid", target->pid);
    if (stat(path, &status) != 0)
        return NB_FAIL(error, "cannot inspect process %u: %s; run as root or grant CAP_SYS_PTRACE",
                       target->pid, strerror(errno));
    target->namespace_device = status.st_dev;
    target->namespace_inode = status.st_ino;
    target->pid_in_namespace = (uint32_t)own_pid;
    return true;
}

static bool open_cgroup(struct nb_target *target, struct nb_error *error)
{
    struct statfs file_system;
    target->cgroup_fd = open(target->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target->cgroup_fd >= 0 && fstatfs(target->cgroup_fd, &file_system) == 0 &&
        file_system.f_type == CGROUP2_SUPER_MAGIC)
        return true;
    return NB_FAIL(error, "cannot profile cgroup %s: %s; give a folder under the cgroup2 mount",
                   target->cgroup,
                   target->cgroup_fd < 0 ? strerror(errno) : "it is not a version 2 cgroup");
}

bool nb_target_init(struct nb_target *target, struct nb_error *error)
{
    target->cgroup_fd = -1;
    target->pid_in_namespace = target->pid;
    if (target->scope == NB_SCOPE_CGROUP)
        return open_cgroup(target, error);
    return target->scope == NB_SCOPE_SYSTEM || find_process(target, error);
}

void nb_target_deinit(struct nb_target *target)
{
    nb_close(&target->cgroup_fd);
}
