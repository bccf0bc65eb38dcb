/* Makes the symbfile of an ELF file on the device: its functions, under the names that its frames
 * get. It works a little at a time, in fixed memory, whatever the file's size. */
#pragma once

#include "os/fault_guard.h"
#include "symbfile/encoder.h"
#include "symbolize/debug_file.h"
#include "symbolize/sorted_symbols.h"

struct nb_symbfile_from_elf {
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
    struct nb_sorted_symbols sorted_symbols;
    struct nb_elf elf;
    int debug_fd;
    struct nb_symbfile_encoder encoder;
};

struct nb_symbfile_tools {
    ZSTD_CCtx *zstd;
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard; /* of the thread that will make them */
    bool (*write)(void *context, const void *bytes, size_t size);
    void *context;
};

/* Takes all of the arena. */
void nb_symbfile_from_elf_init(struct nb_symbfile_from_elf *maker, struct nb_arena *arena,
                               const struct nb_symbfile_tools *tools);

/* Borrows `fd` until the stop, and writes nothing yet. Returns why the symbfile will be empty, or
 * NULL. */
const char *nb_symbfile_from_elf_start(struct nb_symbfile_from_elf *maker, int fd);
void nb_symbfile_from_elf_stop(struct nb_symbfile_from_elf *maker);

/* After a start: a generous guess at the size. */
uint64_t nb_symbfile_from_elf_estimate(const struct nb_symbfile_from_elf *maker);

/* False once the file is complete, or a write has failed; `encoder.failed` says which. */
NB_MUST_CHECK bool nb_symbfile_from_elf_step(struct nb_symbfile_from_elf *maker);
