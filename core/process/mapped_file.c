#include "process/mapped_file.h"

#include "base/hash_index.h"
#include "os/clock.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define GET_INODE_GENERATION _IOR('v', 1, long) /* FS_IOC_GETVERSION */
#define END_SIZE (4 * NB_KIB)

static bool is_same_inode(int fd, const struct stat *status, const struct nb_map *map)
{
    if (status->st_dev == map->device)
        return status->st_ino == map->inode;

    /* overlayfs and btrfs give stat and a mapping different devices; overlayfs may also set high
     * bits of the inode number. */
    struct statfs file_system;
    return fstatfs(fd, &file_system) == 0 && (uint32_t)status->st_ino == (uint32_t)map->inode &&
           ((uint32_t)file_system.f_type == OVERLAYFS_SUPER_MAGIC ||
            (uint32_t)file_system.f_type == BTRFS_SUPER_MAGIC);
}

/* Whether a file changed after it was mapped, as when its inode number is reused or it is
 * overwritten in place. A time in the future only shows that the clock is wrong. */
static bool changed_since(struct timespec changed, uint64_t mapped_ns)
{
    uint64_t changed_ns = nb_clock_ns_of(changed);
    return changed_ns > nb_clock_to_wall_ns(mapped_ns) &&
           changed_ns <= nb_clock_to_wall_ns(nb_clock_now_ns());
}

static bool is_same_generation(int fd, const struct nb_map *map)
{
    long generation = 0;
    return map->generation == 0 || ioctl(fd, GET_INODE_GENERATION, &generation) != 0 ||
           (uint32_t)generation == map->generation;
}

/* Checks the file before opening it, as the path may now lead to a pipe or a device. The inode of a
 * `still_mapped` file cannot have been reused, so only a write is a change, not an unlink. */
static int open_checked(int folder, const char *path, const struct nb_map *map, uint64_t mapped_ns,
                        bool still_mapped)
{
    int handle = openat(folder, path, O_PATH | O_CLOEXEC);
    int fd = -1;
    struct stat status;
    if (handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
        is_same_inode(handle, &status, map) &&
        !changed_since(still_mapped ? status.st_mtim : status.st_ctim, mapped_ns)) {
        char link[32];
        snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
        fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    nb_close(&handle);
    if (fd >= 0 && !is_same_generation(fd, map))
        nb_close(&fd);
    return fd;
}

static int open_range(uint32_t tid, const struct nb_map *range, const struct nb_map *map,
                      uint64_t mapped_ns)
{
    char link[80];
    snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, range->start,
             range->end);
    return open_checked(AT_FDCWD, link, map, mapped_ns, true);
}

/* Tries the ranges that now overlap `map`: a loader maps a library and then remaps parts of it. */
static int open_present_range(uint32_t tid, const struct nb_map *map, uint64_t mapped_ns)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/%u/maps", tid))
        return -1;
    int fd = -1;
    for (struct nb_map range; fd < 0 && nb_procfs_next_map(&lines, &range);) {
        if (range.start < map->end && range.end > map->start)
            fd = open_range(tid, &range, map, mapped_ns);
    }
    nb_lines_close(&lines);
    return fd;
}

static int open_under_process_root(uint32_t tid, const struct nb_map *map, uint64_t mapped_ns)
{
    char link[32];
    snprintf(link, sizeof(link), "/proc/%u/root", tid);
    int root = open(link, O_PATH | O_CLOEXEC);
    int fd = root < 0 ? -1 : open_checked(root, map->path + 1, map, mapped_ns, false);
    nb_close(&root);
    return fd;
}

int nb_mapped_file_open(uint32_t tid, const struct nb_map *map, uint64_t mapped_ns)
{
    int fd = open_range(tid, map, map, mapped_ns);
    if (fd < 0 && map->path[0] == '/')
        fd = open_under_process_root(tid, map, mapped_ns);
    if (fd < 0 && map->path[0] == '/')
        fd = open_checked(AT_FDCWD, map->path, map, mapped_ns, false);
    return fd < 0 ? open_present_range(tid, map, mapped_ns) : fd;
}

int nb_mapped_file_copy_own_vdso(void)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/self/maps"))
        return -1;
    int fd = -1;
    for (struct nb_map map; fd < 0 && nb_procfs_next_map(&lines, &map);) {
        if (strcmp(map.path, "[vdso]") != 0)
            continue;
        size_t size = (size_t)(map.end - map.start);
        fd = memfd_create("vdso", MFD_CLOEXEC);
        if (write(fd, (const void *)(uintptr_t)map.start, size) != (ssize_t)size)
            nb_close(&fd);
    }
    nb_lines_close(&lines);
    return fd;
}

int nb_mapped_file_copy_vdso32(uint32_t tid, const struct nb_map *map)
{
    char path[32];
    uint8_t image[8 * NB_KIB]; /* a page of code, and room to spare */
    snprintf(path, sizeof(path), "/proc/%u/mem", tid);
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = nb_file_read_at(memory, map->start, image,
                                  (size_t)NB_MIN(map->end - map->start, sizeof(image)));
    nb_close(&memory);

    /* By now the process may have mapped something else at that address. */
    if (!memmem(image, size, "linux-", 6) || memcmp(image, ELFMAG "\1", SELFMAG + 1) != 0)
        return -1;
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (write(fd, image, size) != (ssize_t)size)
        nb_close(&fd);
    return fd;
}

/* Hashes the two ends of a file, which hold the build id and the layout. */
static uint32_t digest_of(int fd, uint64_t size)
{
    uint8_t ends[2 * END_SIZE];
    size_t used = nb_file_read_at(fd, 0, ends, END_SIZE);
    used += nb_file_read_at(fd, size - NB_MIN(size, END_SIZE), ends + used, END_SIZE);
    return nb_hash(ends, used);
}

struct nb_file_stamp nb_file_stamp_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return (struct nb_file_stamp){0};
    return (struct nb_file_stamp){nb_clock_ns_of(status.st_mtim), nb_clock_ns_of(status.st_ctim),
                                  (uint32_t)status.st_size,
                                  digest_of(fd, (uint64_t)status.st_size)};
}

/* mtime is not enough: `cp -p` restores it, and reproducible builds all have the same mtime. ctime
 * cannot be restored, but an unlink or a chmod moves it too, so then the contents decide. */
bool nb_file_stamp_matches(int fd, const struct nb_file_stamp *stamp)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (uint32_t)status.st_size == stamp->size &&
           nb_clock_ns_of(status.st_mtim) == stamp->modified_ns &&
           (nb_clock_ns_of(status.st_ctim) == stamp->changed_ns ||
            digest_of(fd, (uint64_t)status.st_size) == stamp->digest);
}
