#include "process/perf_map_file.h"

#include "os/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int nb_jit_map_open(uint32_t pid, struct nb_jit_map_owner *owner)
{
    char path[64];
    uint64_t user = geteuid();
    uint64_t own_pid = pid;
    if (nb_procfs_status(pid, "Uid:", &user) || owner->own_pid == 0) {
        if (!nb_procfs_status(pid, "NSpid:", &own_pid))
            own_pid = pid;
        *owner = (struct nb_jit_map_owner){(uint32_t)user, (uint32_t)own_pid};
    }
    snprintf(path, sizeof(path), "/proc/%u/root/tmp/perf-%u.map", pid, owner->own_pid);
    if (access(path, F_OK) != 0 && owner->own_pid == pid) /* the process may have exited */
        snprintf(path, sizeof(path), "/tmp/perf-%u.map", pid);

    struct stat status;
    int fd = nb_file_open_regular(AT_FDCWD, path, O_NOFOLLOW);
    if (fd >= 0 &&
        (fstat(fd, &status) != 0 || (status.st_uid != owner->user && status.st_uid != 0)))
        nb_close(&fd);
    return fd;
}
