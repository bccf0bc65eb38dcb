#include "probes/tracefs.h"

#include "base/text.h"
#include "os/procfs.h"
#include "os/random.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GROUP_PREFIX "nanobee_"

static const char *const files[] = {"kprobe_events", "uprobe_events"};

static int mount_privately(void)
{
    int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    int root =
        context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
            ? (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0)
            : -1;
    nb_close(&context);
    return root;
}

bool nb_tracefs_open(struct nb_tracefs *tracefs, struct nb_error *error)
{
    char path[256];
    if (tracefs->root >= 0)
        return true;
    tracefs->root = nb_procfs_mount_point("tracefs", path, sizeof(path))
                        ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                        : mount_privately();
    if (tracefs->root < 0)
        return NB_FAIL(error, "cannot open tracefs: %s; %s", strerror(errno),
                       errno == ENODEV ? "the kernel needs CONFIG_FTRACE" : "run as root");
    snprintf(tracefs->group, sizeof(tracefs->group), GROUP_PREFIX "%d_%x", getpid(),
             (unsigned)nb_random_below(UINT32_MAX));
    return true;
}

static bool is_abandoned(const char *event)
{
    uint64_t pid;
    const char *at = event + strlen(GROUP_PREFIX);
    return nb_text_number(&at, 10, &pid) && kill((pid_t)pid, 0) != 0 && errno == ESRCH;
}

/* Removes our events, and any that a killed agent left. The kernel refuses to remove an event that
 * is in use. Each removal shifts the list, so the list is reread until a pass removes nothing. */
static void remove_events(const struct nb_tracefs *tracefs, size_t which)
{
    struct nb_lines lines;
    for (bool again = true;
         again && nb_lines_open(&lines, "/proc/self/fd/%d/%s", tracefs->root, files[which]);) {
        again = false;
        for (char *line; (line = nb_lines_next(&lines));) {
            char *event = strstr(strsep(&line, " "), ":" GROUP_PREFIX);
            if (!event || (strncmp(event + 1, tracefs->group, strlen(tracefs->group)) != 0 &&
                           !is_abandoned(event + 1)))
                continue;
            event[-1] = '-';
            again |= nb_file_write(tracefs->definitions[which], event - 1, strlen(event - 1));
        }
        nb_lines_close(&lines);
    }
}

void nb_tracefs_close(struct nb_tracefs *tracefs)
{
    for (size_t which = 0; which < NB_COUNT(files); which++) {
        if (tracefs->definitions[which] >= 0)
            remove_events(tracefs, which);
        nb_close(&tracefs->definitions[which]);
    }
    nb_close(&tracefs->root);
}

bool nb_tracefs_can_define(const struct nb_tracefs *tracefs, enum nb_probe_kind kind,
                           struct nb_error *error)
{
    const bool is_kernel = kind == NB_PROBE_KERNEL;
    int fd = openat(tracefs->root, files[!is_kernel], O_WRONLY | O_APPEND | O_CLOEXEC);
    const bool is_open = fd >= 0;
    nb_close(&fd);
    if (!is_open && errno == ENOENT)
        return NB_FAIL(error, "this kernel has no %s; it needs CONFIG_%s_EVENTS",
                       is_kernel ? "kprobes" : "uprobes", is_kernel ? "KPROBE" : "UPROBE");
    return is_open || NB_FAIL(error, "cannot define probes: %s; run as root, with tracefs writable",
                              strerror(errno));
}

bool nb_tracefs_define(struct nb_tracefs *tracefs, enum nb_probe_kind kind, const char *event,
                       const char *target)
{
    char line[384];
    int *fd = &tracefs->definitions[kind != NB_PROBE_KERNEL];
    if (*fd < 0)
        *fd =
            openat(tracefs->root, files[kind != NB_PROBE_KERNEL], O_WRONLY | O_APPEND | O_CLOEXEC);
    snprintf(line, sizeof(line), "%c:%s/%s %s", kind == NB_PROBE_USER_RETURN ? 'r' : 'p',
             tracefs->group, event, target);
    return *fd >= 0 && (nb_file_write(*fd, line, strlen(line)) || errno == EEXIST);
}

uint64_t nb_tracefs_id(const struct nb_tracefs *tracefs, const char *event)
{
    struct nb_lines lines;
    int group = (int)strcspn(event, ":");
    if (!nb_lines_open(&lines, "/proc/self/fd/%d/events/%.*s/%s/id", tracefs->root, group, event,
                       event + group + 1))
        return 0;
    uint64_t id;
    const char *text = nb_lines_next(&lines);
    bool is_read = text && nb_text_number(&text, 10, &id);
    nb_lines_close(&lines);
    return is_read ? id : 0;
}
