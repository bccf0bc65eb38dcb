/* Makes the symbfile of an ELF file on the device, naming its functions as their frames are named.
 * It works in small steps, in an arena of fixed size, whatever the size of the file. */
#pragma once

#include "os/fault_guard.h"
#include "symbfile/encoder.h"
#include "symbolize/debug_file.h"
#include "symbolize/sorted_symbols.h"

struct nb_symbfile_from_elf {
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
    struct nb_sorted_symbols symbols;
    struct nb_elf elf;
    int debug_fd;
    struct nb_symbfile_encoder encoder;
};

/* Takes all of the arena, which must be larger than NB_ZSTD_MEMORY. `guard` belongs to the thread
 * that will make the symbfiles. */
void nb_symbfile_from_elf_init(struct nb_symbfile_from_elf *maker, struct nb_arena *arena,
                               struct nb_debug_files *debug_files, struct nb_fault_guard *guard);

/* Borrows `fd` and `output` until nb_symbfile_from_elf_stop, and writes nothing yet. Returns NULL,
 * or the reason why the symbfile will be empty. */
const char *nb_symbfile_from_elf_start(struct nb_symbfile_from_elf *maker, int fd,
                                       struct nb_writer *output);
void nb_symbfile_from_elf_stop(struct nb_symbfile_from_elf *maker);

/* Returns a generous estimate of the started symbfile's size, in bytes. */
uint64_t nb_symbfile_from_elf_estimate(const struct nb_symbfile_from_elf *maker);

/* Writes at most NB_ZSTD_BURST_SIZE bytes. False once the symbfile is complete or has failed. */
NB_MUST_CHECK bool nb_symbfile_from_elf_step(struct nb_symbfile_from_elf *maker);
