/* The files that processes have mapped, each opened once and shared between the processes.
 *
 * A file is opened when it is mapped, since it may be gone by the time that its frames are named,
 * and read as ELF when it is first sampled. The collector owns the table. The reporter reads the
 * entries that its window has pinned, and pinned entries neither change nor move. */
#pragma once

#include "base/arena.h"
#include "elf/elf.h"
#include "process/mapped_file.h"

struct nb_executable {
    uint64_t device, inode;
    struct nb_file_stamp stamp;
    uint32_t serial; /* identifies these contents in caches; 0 while the entry is unused */
    uint32_t references;
    uint32_t
        last_used; /* the table's `uses` when it was last mapped, or first sampled in a window */
    uint8_t pins;  /* a bit for each window that has frames in it */
    bool stale;    /* rewritten since it was opened */
    bool stays_open : 1; /* more than mappings refer to it: it is a program, a perf map or a vDSO */
    bool is_no_interpreter : 1; /* it has been inspected */
    bool was_sampled : 1;
    enum __attribute__((packed)) {
        NB_ELF_UNREAD,
        NB_ELF_USABLE,
        NB_ELF_UNUSABLE
    } state;
    char name[77];     /* the base name, as printable text */
    struct nb_elf elf; /* its fd is -1 if the file could not be opened */
};

struct nb_executables {
    struct nb_executable *entries; /* those from gauge.peak on have never been used */
    uint32_t count;                /* in use */
    uint32_t pinned;               /* how many entries the window that is being filled has pinned */
    uint32_t last_serial, uses;    /* both wrap */
    uint32_t vdso;                 /* the entry of this process's vDSO */
    uint32_t vdso32; /* that of 32-bit processes' vDSO; NB_NONE until it has been read */
    struct nb_gauge gauge;
    uint64_t unusable; /* sampled files that could not be opened, are not ELF, or were rewritten */
};

/* Holds at most `limit` files open. */
void nb_executables_init(struct nb_executables *table, struct nb_arena *arena, size_t size,
                         uint32_t limit);
void nb_executables_deinit(struct nb_executables *table);

/* Returns the entry for a mapped file or a vDSO, with one more reference. Returns NB_NONE if the
 * table is full, or if the vDSO cannot be read. */
uint32_t nb_executables_acquire(struct nb_executables *table, uint32_t tid,
                                const struct nb_map *map, uint64_t mapped_ns);

/* Returns a new entry, with one reference, that owns `fd`: a file that is not ELF and may grow. If
 * the table is full, closes the file and returns NB_NONE. */
uint32_t nb_executables_adopt(struct nb_executables *table, int fd, const char *name);

/* Reads the file as ELF, unless that has been done. Returns whether it is usable. */
bool nb_executable_read(struct nb_executable *entry);

/* Pins an entry for the window with bit `pin`, and reads the file as ELF on first use. */
const struct nb_executable *nb_executables_use(struct nb_executables *table, uint32_t id,
                                               uint8_t pin);

/* Returns the entry that is best closed to make room, among those that only mappings refer to; or
 * NB_NONE. It is the least recently used. */
uint32_t nb_executables_choose_victim(const struct nb_executables *table);

/* Whether the window that is being filled has pinned so many entries that it should end. */
bool nb_executables_are_filling(const struct nb_executables *table);

/* Marks as stale the pinned files that have been rewritten. */
void nb_executables_check(struct nb_executables *table);

/* Drops the pins in `pins`, and closes what nothing needs any more. */
void nb_executables_unpin(struct nb_executables *table, uint8_t pins);

/* Whether the file is still as it was when opened. Safe from either thread. */
bool nb_executable_is_intact(const struct nb_executable *executable);

/* Stores the base name of a mapped path as printable text, without any " (deleted)". */
void nb_executable_name(const char *path, char *name, size_t capacity);
