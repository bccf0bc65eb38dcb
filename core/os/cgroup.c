#include "os/cgroup.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Returns the rest of `path` after `folder` ("" or "/..."), or NULL if it is outside `folder`. */
static const char *path_below(const char *path, const char *folder)
{
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && strchr("/", path[length]) ? path + length : NULL;
}

static bool is_cgroup(const char *path)
{
    struct statfs file_system;
    return statfs(path, &file_system) == 0 && file_system.f_type == CGROUP2_SUPER_MAGIC;
}

/* Works out the cgroup's name from mountinfo. A mount may show only a part of the hierarchy, as in
 * a container. Of the mounts that contain the path, the last is on top. A line looks like:
 *
 *     35 24 0:30 /machine.slice /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw */
static void find_name(struct nb_cgroup *cgroup)
{
    char real[PATH_MAX];
    struct nb_lines lines;
    if (!realpath(cgroup->path, real) || !nb_lines_open(&lines, "/proc/self/mountinfo"))
        return;
    for (char *line; (line = nb_lines_next(&lines));) {
        if (!strstr(line, " - cgroup2 "))
            continue;
        for (int column = 0; column < 3; column++)
            strsep(&line, " ");
        const char *root = strsep(&line, " ");
        const char *rest = line ? path_below(real, strsep(&line, " ")) : NULL;
        if (rest && (size_t)snprintf(cgroup->name, sizeof(cgroup->name), "%s%s",
                                     root[1] ? root : "", rest) >= sizeof(cgroup->name))
            cgroup->name[0] = '\0'; /* every process then counts as a member */
    }
    nb_lines_close(&lines);
}

/* Watches every folder above the cgroup, because a whole slice may be removed. Going from the top
 * down leaves no moment at which a new folder could be missed. */
static void watch_path(const struct nb_cgroup *cgroup)
{
    char folder[PATH_MAX];
    for (const char *slash = cgroup->path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof(folder), "%.*s", (int)(slash - cgroup->path), cgroup->path);
        if (is_cgroup(folder))
            inotify_add_watch(cgroup->notify_fd, folder, IN_CREATE);
    }
}

static int open_cgroup(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool nb_cgroup_init(struct nb_cgroup *cgroup, const char *path, struct nb_error *error)
{
    *cgroup = (struct nb_cgroup){path, open_cgroup(path), .notify_fd = -1};
    if (cgroup->fd < 0 || !is_cgroup(path))
        return NB_FAIL(error, "cannot profile cgroup %s: %s; give a folder under the cgroup2 mount",
                       path, cgroup->fd < 0 ? strerror(errno) : "it is not a version 2 cgroup");
    cgroup->notify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    watch_path(cgroup);
    find_name(cgroup);
    return true;
}

void nb_cgroup_deinit(struct nb_cgroup *cgroup)
{
    nb_close(&cgroup->fd);
    nb_close(&cgroup->notify_fd);
}

/* The old cgroup is still open, so a new cgroup cannot reuse its inode number. */
bool nb_cgroup_follow(struct nb_cgroup *cgroup)
{
    char events[sizeof(struct inotify_event) + NAME_MAX + 1];
    struct stat old;
    struct stat new;
    if (cgroup->notify_fd >= 0 && read(cgroup->notify_fd, events, sizeof(events)) > 0)
        watch_path(cgroup);
    if (cgroup->fd < 0 || fstat(cgroup->fd, &old) != 0 || stat(cgroup->path, &new) != 0 ||
        new.st_ino == old.st_ino || !is_cgroup(cgroup->path))
        return false;
    int fd = open_cgroup(cgroup->path);
    if (fd < 0)
        return false;
    nb_close(&cgroup->fd);
    cgroup->fd = fd;
    return true;
}

bool nb_cgroup_contains(const struct nb_cgroup *cgroup, uint32_t pid, bool *contains)
{
    struct nb_lines lines;
    const char *line;
    if (!nb_lines_open(&lines, "/proc/%u/cgroup", pid))
        return false;
    do
        line = nb_lines_next(&lines);
    while (line && strncmp(line, "0::", 3) != 0);
    nb_lines_close(&lines);
    *contains = line && path_below(line + 3, cgroup->name);
    return line != NULL;
}
