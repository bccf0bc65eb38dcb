#include "process/thread_state.h"

#include "base/text.h"
#include "os/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CGROUP_DEPTH 12 /* the most levels of nested cgroups that are visited */

static size_t read_part(uint32_t tid, const char *name, uint64_t offset, void *bytes, size_t size)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", tid, tid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t got = fd >= 0 ? nb_file_read_at(fd, offset, bytes, size) : 0;
    nb_close(&fd);
    return got;
}

/* The line in /proc/TID/syscall ends in the stack pointer and the pc, or is just "running". */
bool nb_waiting_thread_read(uint32_t tid, uint8_t *stack, size_t capacity,
                            struct nb_waiting_thread *thread)
{
    char line[256] = "";
    read_part(tid, "syscall", 0, line, sizeof(line) - 1);
    *thread = (struct nb_waiting_thread){0};
    for (char *at = strchr(line, ' '); at && *at == ' ';) {
        thread->sp = thread->pc;
        thread->pc = strtoull(at, &at, 16);
    }
    if (thread->sp != 0)
        thread->stack_size = read_part(tid, "mem", thread->sp, stack, capacity);
    return strchr(line, ' ') != NULL;
}

/* utime and stime are the 12th and 13th fields after the thread's name. */
bool nb_thread_cpu_ns(uint32_t tid, uint64_t *used_ns)
{
    char line[512] = "";
    read_part(tid, "stat", 0, line, sizeof(line) - 1);
    char *at = strrchr(line, ')');
    for (int field = 0; at && field < 12; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return false;
    uint64_t user_time = strtoull(at, &at, 10);
    *used_ns =
        (user_time + strtoull(at, NULL, 10)) * (NB_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    return true;
}

/* ---- Listing ---- */

static bool next_id(DIR *listing, uint32_t *id)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if ((*id = (uint32_t)strtoul(entry->d_name, NULL, 10)) != 0)
            return true;
    }
    if (listing)
        closedir(listing);
    return false;
}

static void visit_process(uint32_t pid, nb_thread_visitor *visit, void *context)
{
    char path[32];
    uint32_t tid;
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    for (DIR *tasks = opendir(path); next_id(tasks, &tid);)
        visit(context, pid, tid);
}

void nb_list_threads_of_process(uint32_t pid, nb_thread_visitor *visit, void *context)
{
    if (pid != 0)
        visit_process(pid, visit, context);
    for (DIR *all = pid == 0 ? opendir("/proc") : NULL; next_id(all, &pid);)
        visit_process(pid, visit, context);
}

static void visit_members(int folder, nb_thread_visitor *visit, void *context)
{
    struct nb_lines lines;
    uint64_t pid;
    if (!nb_lines_open(&lines, "/proc/self/fd/%d/cgroup.procs", folder))
        return;
    for (const char *line; (line = nb_lines_next(&lines));) {
        if (nb_text_number(&line, 10, &pid) && pid != 0)
            visit_process((uint32_t)pid, visit, context);
    }
    nb_lines_close(&lines);
}

static DIR *open_and_visit(int parent, const char *name, nb_thread_visitor *visit, void *context)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (listing)
        visit_members(fd, visit, context);
    else
        nb_close(&fd);
    return listing;
}

void nb_list_threads_of_cgroup(int folder, nb_thread_visitor *visit, void *context)
{
    DIR *path[CGROUP_DEPTH] = {open_and_visit(folder, ".", visit, context)};
    for (size_t depth = path[0] != NULL; depth > 0;) {
        const struct dirent *entry = readdir(path[depth - 1]);
        if (!entry)
            closedir(path[--depth]);
        else if (entry->d_type == DT_DIR && entry->d_name[0] != '.' && depth < CGROUP_DEPTH &&
                 (path[depth] =
                      open_and_visit(dirfd(path[depth - 1]), entry->d_name, visit, context)))
            depth++;
    }
}
