#include "agent/exit_watch.h"

#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHECK_NS (100 * NB_NS_PER_MS)

#define THREAD_COUNT_FIELD 18 /* of /proc/PID/stat, counting from 1 after the process's name */

/* A container's filter may refuse pidfd_open with any errno. */
bool nb_exit_watch_init(struct nb_exit_watch *watch, uint32_t pid)
{
    char path[32];
    watch->fd = (int)syscall(SYS_pidfd_open, pid, 0);
    watch->is_pidfd = watch->fd >= 0;
    if (watch->is_pidfd || errno == ESRCH)
        return watch->is_pidfd;
    snprintf(path, sizeof(path), "/proc/%u", pid);
    watch->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    errno = errno == ENOENT ? ESRCH : errno;
    return watch->fd >= 0;
}

void nb_exit_watch_deinit(struct nb_exit_watch *watch)
{
    nb_close(&watch->fd);
}

int nb_exit_watch_fd(const struct nb_exit_watch *watch)
{
    return watch->is_pidfd ? watch->fd : -1;
}

uint64_t nb_exit_watch_due_ns(const struct nb_exit_watch *watch)
{
    return watch->is_pidfd ? NB_NEVER : nb_clock_now_ns() + CHECK_NS;
}

/* A process whose first thread alone has exited is a zombie too, but it has further threads. */
bool nb_exit_watch_has_exited(const struct nb_exit_watch *watch, bool is_readable)
{
    char line[512];
    if (watch->is_pidfd)
        return is_readable;
    int fd = openat(watch->fd, "stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ESRCH;
    line[nb_file_read_at(fd, 0, line, sizeof(line) - 1)] = '\0';
    nb_close(&fd);
    const char *at = strrchr(line, ')');
    if (!at || strncmp(at, ") Z", 3) != 0)
        return false;
    for (int field = 0; at && field < THREAD_COUNT_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at && strncmp(at, " 1 ", 3) == 0;
}

bool nb_exit_watch_await(const struct nb_exit_watch *watch, uint64_t deadline_ns)
{
    for (bool is_readable = false; !nb_exit_watch_has_exited(watch, is_readable);) {
        const uint64_t due_ns = nb_exit_watch_due_ns(watch);
        is_readable = nb_wait_for_fd(nb_exit_watch_fd(watch), POLLIN, NB_MIN(due_ns, deadline_ns));
        if (!is_readable && due_ns >= deadline_ns)
            return false;
    }
    return true;
}
