/* The files that processes have mapped, each open once and shared between them.
 *
 * A file is opened when it is mapped, since it may be gone by the time that its frames are named,
 * and read as ELF when it is first sampled. The collector owns the table. The reporter reads the
 * entries that its window has pinned, and those neither change nor move. */
#pragma once

#include "base/arena.h"
#include "elf/elf.h"
#include "process/mapped_file.h"

struct nb_executable {
    uint64_t device, inode;
    struct nb_file_stamp stamp;
    uint32_t serial; /* stands for these contents in caches; 0 while the entry is unused */
    uint32_t references;
    uint8_t pins; /* a bit for each window that has frames in it */
    bool stale;   /* rewritten since it was opened */
    enum __attribute__((packed)) {
        NB_ELF_UNREAD,
        NB_ELF_USABLE,
        NB_ELF_UNUSABLE
    } state;
    char name[77];     /* without its folder; as text */
    struct nb_elf elf; /* its fd is -1 if the file could not be opened */
};

struct nb_executables {
    struct nb_executable *entries;
    uint32_t count;  /* in use */
    uint32_t pinned; /* by the window that is being filled */
    uint32_t last_serial;
    uint32_t vdso;   /* its entry */
    uint32_t vdso32; /* that of 32-bit processes, or NB_NONE until one has been read */
    struct nb_gauge gauge;
    uint64_t unusable; /* sampled files that could not be opened, are not ELF, or were rewritten */
};

/* Holds at most `limit` files open. */
void nb_executables_init(struct nb_executables *table, struct nb_arena *arena, size_t size,
                         uint32_t limit);
void nb_executables_deinit(struct nb_executables *table);

/* The entry for a mapped file, or for a vDSO, with one more reference. NB_NONE if the table is
 * full, or if that vDSO cannot be had. */
uint32_t nb_executables_acquire(struct nb_executables *table, uint32_t tid,
                                const struct nb_map *map, uint64_t mapped_ns);

/* A new entry, with one reference, that takes over `fd`: a file that is not ELF, and may grow.
 * NB_NONE, with the file closed, if the table is full. */
uint32_t nb_executables_adopt(struct nb_executables *table, int fd, const char *name);

/* Reads the entry as ELF if that is still to do, and keeps it for the window with bit `pin`. */
const struct nb_executable *nb_executables_use(struct nb_executables *table, uint32_t id,
                                               uint8_t pin);

/* Marks as stale the pinned files that have been rewritten. */
void nb_executables_check(struct nb_executables *table);

/* Drops the pins in `pins`, and closes what nothing needs any more. */
void nb_executables_unpin(struct nb_executables *table, uint8_t pins);

/* Whether the file is still as it was when opened. Safe from either thread. */
bool nb_executable_is_intact(const struct nb_executable *executable);

/* A mapped path as the name that users know the file by. */
void nb_executable_name(const char *path, char *name, size_t capacity);
