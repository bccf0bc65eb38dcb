/* What /proc and /sys say about processes and CPUs. */
#pragma once

#include "os/file.h"

/* A range of executable memory. */
struct nb_map {
    uint64_t start, end, offset;
    uint64_t device, inode; /* both 0 unless a file is mapped */
    uint32_t generation;    /* of the inode; 0 where unknown */
    const char *path;       /* may end in " (deleted)" */
};

/* The kernel lists shared anonymous memory as a file. This gives it an inode of 0, as other memory
 * has. */
void nb_map_hide_shared_memory(struct nb_map *map);

/* Reads the next executable range from an open /proc/PID/maps. The path points into `lines`. */
NB_MUST_CHECK bool nb_procfs_next_map(struct nb_lines *lines, struct nb_map *map);

/* Finds the file that is mapped at `address`. `map` comes with the range and the offset that the
 * file is thought to have. The path points into `lines`. */
NB_MUST_CHECK bool nb_procfs_find_map(struct nb_lines *lines, uint32_t tid, uint64_t address,
                                      struct nb_map *map);

/* Reads the last number on the line of /proc/PID/status that starts with `key` ("NSpid:"). */
NB_MUST_CHECK bool nb_procfs_status(uint32_t pid, const char *key, uint64_t *value);

/* Reads the first number after `key` in a file of /proc or /sys, such as "oom_kill " in
 * /proc/vmstat. */
NB_MUST_CHECK bool nb_procfs_number(const char *path, const char *key, uint64_t *value);

/* Returns a process's resident KiB; 0 if it has gone, or is a kernel thread. `proc` is open on
 * /proc. */
uint32_t nb_procfs_resident_kib(int proc, uint32_t pid);

/* Stores the path of a process's program, or "" if the process has none or is gone. */
void nb_procfs_program(uint32_t pid, char *path, size_t capacity);

/* Stores as many whole words as fit, each with its terminator, and returns their size in bytes. */
size_t nb_procfs_command_line(uint32_t pid, char *words, size_t capacity);

/* Stores a thread's name, which may hold any bytes; or "" if the thread is gone. */
void nb_procfs_thread_name(uint32_t tid, char *name, size_t capacity);

/* The number in /proc/sys/`name`; 0 if there is none, or if it is negative. */
uint64_t nb_procfs_sysctl(const char *name);

/* Stores the path of the first mount of a file system of this type. */
NB_MUST_CHECK bool nb_procfs_mount_point(const char *type, char *path, size_t capacity);

/* Whether /proc numbers processes as this process's pid namespace does. */
bool nb_procfs_is_ours(void);

#define NB_HUGE_PAGES_PATH "/sys/kernel/mm/transparent_hugepage/enabled"

/* Whether every process gets transparent huge pages, without asking for them. */
bool nb_procfs_has_huge_pages(void);

#define NB_CPU_LIMIT 1024

struct nb_cpus {
    uint32_t count;
    uint16_t ids[NB_CPU_LIMIT];
};

/* Reads a list such as "0-3,6". */
NB_MUST_CHECK bool nb_cpus_parse(const char *text, struct nb_cpus *cpus);

/* Reads the kernel's list of CPUs in a `state`: "online", "present" or "possible". */
NB_MUST_CHECK bool nb_cpus_read(const char *state, struct nb_cpus *cpus);
