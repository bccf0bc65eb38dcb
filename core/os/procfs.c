#include "os/procfs.h"

#include "base/text.h"
#include "os/directory.h"
#include "os/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static bool read_field(const char **at, unsigned base, char separator, uint64_t *value)
{
    if (!nb_text_number(at, base, value) || **at != separator)
        return false;
    (*at)++;
    return true;
}

void nb_map_hide_shared_memory(struct nb_map *map)
{
    static const char *const starts[] = {"/dev/zero", "/SYSV", "/anon_hugepage", "[anon_shmem:"};
    for (size_t i = 0; i < NB_COUNT(starts); i++) {
        if (strncmp(map->path, starts[i], strlen(starts[i])) == 0)
            map->inode = 0;
    }
}

/* Parses "7f3a1c428000-7f3a1c57d000 r-xp 00026000 fe:00 1234    /usr/lib/libc.so.6". */
static bool parse_map(const char *at, struct nb_map *map)
{
    uint64_t major;
    uint64_t minor;
    *map = (struct nb_map){0};
    if (!read_field(&at, 16, '-', &map->start) || !read_field(&at, 16, ' ', &map->end))
        return false;
    if (strnlen(at, 5) < 5 || at[2] != 'x')
        return false;
    at += 5;
    if (!read_field(&at, 16, ' ', &map->offset) || !read_field(&at, 16, ':', &major) ||
        !read_field(&at, 16, ' ', &minor) || !nb_text_number(&at, 10, &map->inode))
        return false;
    map->device = makedev((unsigned)major, (unsigned)minor);
    map->path = at + strspn(at, " ");
    nb_map_hide_shared_memory(map);
    return map->start < map->end;
}

bool nb_procfs_next_map(struct nb_lines *lines, struct nb_map *map)
{
    for (const char *line; (line = nb_lines_next(lines));) {
        if (parse_map(line, map))
            return true;
    }
    return false;
}

bool nb_procfs_status(uint32_t pid, const char *key, uint64_t *value)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/%u/status", pid))
        return false;
    const char *line;
    do
        line = nb_lines_next(&lines);
    while (line && strncmp(line, key, strlen(key)) != 0);
    nb_lines_close(&lines);

    const char *last = line ? strrchr(line, '\t') : NULL;
    if (!last)
        return false;
    last++;
    return nb_text_number(&last, 10, value);
}

static void read_link(const char *link, char *text, size_t capacity)
{
    ssize_t length = readlink(link, text, capacity - 1);
    text[NB_MAX(length, 0)] = '\0';
}

/* Takes three system calls, however many mappings there are. But it needs the range exactly, and
 * CAP_CHECKPOINT_RESTORE. */
static bool read_map_link(struct nb_lines *lines, uint32_t tid, struct nb_map *map)
{
    char link[80];
    struct stat status;
    snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, map->start,
             map->end);
    read_link(link, lines->buffer, sizeof(lines->buffer));
    if (stat(link, &status) != 0)
        return false;
    map->device = status.st_dev;
    map->inode = status.st_ino;
    map->path = lines->buffer;
    return true;
}

bool nb_procfs_find_map(struct nb_lines *lines, uint32_t tid, uint64_t address, struct nb_map *map)
{
    if (read_map_link(lines, tid, map))
        return true;
    if (!nb_lines_open(lines, "/proc/%u/maps", tid))
        return false;
    bool has_more;
    while ((has_more = nb_procfs_next_map(lines, map)) && map->end <= address)
        continue;
    nb_lines_close(lines);
    return has_more && map->start <= address && map->inode != 0;
}

bool nb_procfs_number(const char *path, const char *key, uint64_t *value)
{
    struct nb_lines lines;
    const char *at = NULL;
    if (!nb_lines_open(&lines, "%s", path))
        return false;
    for (const char *line; !at && (line = nb_lines_next(&lines));)
        at = strstr(line, key);
    nb_lines_close(&lines);
    at = at ? at + strlen(key) : "";
    return nb_text_number(&at, 10, value);
}

/* The file has numbers of pages: the size, and then the resident part. */
/* Returns 0 if the thread has no memory, and NB_NONE if there is no such thread. */
static uint32_t read_resident_kib(int folder, const char *thread)
{
    char text[48];
    uint64_t pages;
    snprintf(text, sizeof(text), "%s/statm", thread);
    int fd = openat(folder, text, O_RDONLY | O_CLOEXEC);
    text[nb_file_read_at(fd, 0, text, sizeof(text) - 1)] = '\0';
    nb_close(&fd);
    const char *at = text + strcspn(text, " ");
    if (*at++ != ' ' || !nb_text_number(&at, 10, &pages))
        return NB_NONE;
    return text[0] == '0'
               ? 0
               : (uint32_t)NB_MIN(NB_MAX(pages * (nb_page_size() / NB_KIB), 1), INT32_MAX);
}

/* Once its first thread has exited, only the other threads show a process's memory. */
uint32_t nb_procfs_resident_kib(int proc, uint32_t pid)
{
    char path[24];
    struct nb_directory threads;
    snprintf(path, sizeof(path), "%u", pid);
    uint32_t kib = read_resident_kib(proc, path);
    snprintf(path, sizeof(path), "%u/task", pid);
    if (kib == 0 && nb_directory_open(&threads, proc, path)) {
        for (const char *name;
             (kib == 0 || kib == NB_NONE) && (name = nb_directory_next(&threads));)
            kib = read_resident_kib(threads.fd, name);
        nb_directory_close(&threads);
    }
    return kib == NB_NONE ? 0 : kib;
}

void nb_procfs_program(uint32_t pid, char *path, size_t capacity)
{
    char link[32];
    snprintf(link, sizeof(link), "/proc/%u/exe", pid);
    read_link(link, path, capacity);
}

size_t nb_procfs_command_line(uint32_t pid, char *words, size_t capacity)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/cmdline", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = nb_file_read_at(fd, 0, words, capacity);
    nb_close(&fd);
    while (size > 0 && words[size - 1] != '\0')
        size--;
    return size;
}

/* Reads a one-line file, without its newline. */
static void read_text(const char *path, char *text, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = nb_file_read_at(fd, 0, text, capacity);
    text[size > 0 ? size - 1 : 0] = '\0';
    nb_close(&fd);
}

void nb_procfs_thread_name(uint32_t tid, char *name, size_t capacity)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/comm", tid);
    read_text(path, name, capacity);
}

uint64_t nb_procfs_sysctl(const char *name)
{
    char path[80];
    char text[24];
    const char *at = text;
    uint64_t value;
    snprintf(path, sizeof(path), "/proc/sys/%s", name);
    read_text(path, text, sizeof(text));
    return nb_text_number(&at, 10, &value) ? value : 0;
}

/* A line looks like "cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid 0 0". */
bool nb_procfs_mount_point(const char *type, char *path, size_t capacity)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/mounts"))
        return false;
    bool found = false;
    for (char *line; !found && (line = nb_lines_next(&lines));) {
        strsep(&line, " ");
        const char *point = strsep(&line, " ");
        const char *mounted_type = strsep(&line, " ");
        found = mounted_type && strcmp(mounted_type, type) == 0 &&
                (size_t)snprintf(path, capacity, "%s", point) < capacity;
    }
    nb_lines_close(&lines);
    return found;
}

bool nb_procfs_is_ours(void)
{
    char text[16];
    const char *at = text;
    uint64_t pid;
    read_link("/proc/self", text, sizeof(text));
    return nb_text_number(&at, 10, &pid) && pid == (uint64_t)getpid();
}

bool nb_procfs_has_huge_pages(void)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, NB_HUGE_PAGES_PATH))
        return false;
    const char *line = nb_lines_next(&lines);
    const bool is_always = line && strstr(line, "[always]");
    nb_lines_close(&lines);
    return is_always;
}

bool nb_cpus_parse(const char *text, struct nb_cpus *cpus)
{
    cpus->count = 0;
    do {
        uint64_t first;
        if (!nb_text_number(&text, 10, &first))
            return false;
        uint64_t last = first;
        if (*text == '-') {
            text++;
            if (!nb_text_number(&text, 10, &last))
                return false;
        }
        if (last < first || last > UINT16_MAX || last - first >= NB_CPU_LIMIT - cpus->count)
            return false;
        while (first <= last)
            cpus->ids[cpus->count++] = (uint16_t)first++;
    } while (*text++ == ',');
    return text[-1] == '\0';
}

bool nb_cpus_read(const char *state, struct nb_cpus *cpus)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/sys/devices/system/cpu/%s", state))
        return false;
    const char *line = nb_lines_next(&lines);
    nb_lines_close(&lines);
    return line && nb_cpus_parse(line, cpus);
}
