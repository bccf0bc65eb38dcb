/* Opens the file that a process has mapped, even after a move. The caller closes descriptors. */
#pragma once

#include "os/procfs.h"

/* Enough of a file's state to detect that the file was rewritten in place. */
struct nb_file_stamp {
    uint64_t modified_ns, changed_ns;
    uint32_t size; /* the low 32 bits */
    uint32_t digest;
};

/* `tid` is any thread of the process; `mapped_ns` is on the steady clock. Returns -1 if the file
 * cannot be reached, or if what is at its path is not provably what was mapped. */
int nb_mapped_file_open(uint32_t tid, const struct nb_map *map, uint64_t mapped_ns);

/* Returns a memfd with our own vDSO, which every process of our word size shares; or -1. */
int nb_mapped_file_copy_own_vdso(void);

/* Returns a memfd with a copy of a 32-bit process's vDSO, or -1. */
int nb_mapped_file_copy_vdso32(uint32_t tid, const struct nb_map *map);

struct nb_file_stamp nb_file_stamp_of(int fd);
bool nb_file_stamp_matches(int fd, const struct nb_file_stamp *stamp);
