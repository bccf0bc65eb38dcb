/* The parts of the program that only some runs need. A part that a run does not need is kept out of
 * memory, and out of the memory plan. Only the static presets have parts (cmake/code_parts.ld); in
 * any other build they are all empty. A set of parts is a bit mask. */
#pragma once

#include "base/base.h"

enum nb_code_part {
    NB_CODE_START, /* the BPF loader and the programs that it loads, and the commands */
    NB_CODE_TLS,
    NB_CODE_ZSTD,
    NB_CODE_FILES,   /* the output formats */
    NB_CODE_VIEWS,   /* the terminal view and the HTTP server */
    NB_CODE_SPOOL,   /* the store, export and the network */
    NB_CODE_WATCH,   /* incidents, and the sizes of processes */
    NB_CODE_OPTIONS, /* the reading of settings */
    NB_CODE_PART_COUNT,
};

/* Returns the bytes that releasing the part saves. */
size_t nb_code_part_size(enum nb_code_part part);

/* Takes every part that is not in `kept` out of memory. A released part still works if it is
 * called, since the kernel then maps it again. */
void nb_code_parts_release(uint32_t kept);
