/* Names a window's frames. Names are cached in an arena, until the string table is cleared. */
#pragma once

#include "os/fault_guard.h"
#include "profile/profile.h"
#include "symbolize/debug_file.h"

struct nb_named_file {
    const struct nb_elf *elf; /* NULL if its symbols cannot be trusted */
    int fd;
    uint32_t serial; /* identifies the file's contents; never 0 */
    const char *name;
};

struct nb_symbol_sources {
    struct nb_named_file (*file)(void *context, uint16_t id);

    /* Asks the kernel for "name" or "name [module]", and stores "" if there is none.
     * NULL if the kernel cannot be asked; /proc/kallsyms is then read. */
    void (*kernel)(void *context, uint64_t address, char *name, size_t capacity);
    void *context;
};

/* What to find out about frames in ELF files, as bits of a mask. Other frames only get names. */
enum nb_frame_detail {
    NB_DETAIL_NAME = 1,
    NB_DETAIL_BUILD_ID = 2, /* the file's ids and segment, and the function's address in it */
    NB_DETAIL_ADDRESS = 4,  /* the file's ids and segment, and the frame's own address in it */
};

struct nb_symbolizer {
    struct nb_string_table string_table;
    struct nb_table cache; /* maps an address in a file to an id in the string table */
    uint32_t generation;   /* of the string table, when the cache was filled */
    struct nb_symbol_sources sources;
    struct nb_debug_files debug_files;
    struct nb_fault_guard *guard;
    void *queries;
    size_t queries_size;

    /* Memory that the caller may lend for unpacking MiniDebugInfo. It is overwritten only during
     * nb_symbolizer_resolve, and then left as zeros. */
    struct nb_arena scratch;
    uint64_t unread_mini_debug_infos; /* how often one was corrupt, or too large for `scratch` */

    /* `named` is indexed by frame id, and `wanted` lists the ids of the frames to name. */
    struct nb_function *named;
    uint16_t *wanted;
};

/* Takes all of the arena. `guard` belongs to the thread that will resolve. */
void nb_symbolizer_init(struct nb_symbolizer *self, struct nb_arena *arena,
                        const struct nb_window *model, struct nb_symbol_sources sources,
                        struct nb_fault_guard *guard);

/* Fills `named` for each frame that the run uses. False if the string table is full. */
NB_MUST_CHECK bool nb_symbolizer_resolve(struct nb_symbolizer *self, const struct nb_window *window,
                                         struct nb_sample_range run, unsigned details);
