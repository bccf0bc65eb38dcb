/* Reads a file's machine code by ELF address, through a buffer inside the caller's struct. */
#pragma once

#include "elf/block_cache.h"
#include "unwind/arch.h"

#define NB_CODE_READER_STRIDE 256 /* bytes; each refill starts at a multiple of this */

/* The caller sets `arch` and `file`, and zeroes the rest. */
struct nb_code_reader {
    const struct nb_arch *arch;
    const struct nb_cached_file *file;
    bool filled;
    uint64_t offset; /* of `bytes`, in the file */
    uint8_t bytes[NB_CODE_READER_STRIDE + NB_DECODE_BYTES];
};

/* Returns NB_DECODE_BYTES bytes, valid until the next call; NULL if `address` is not in code. */
const uint8_t *nb_code_reader_at(struct nb_code_reader *reader, uint64_t address);

/* Needs an `isa`. Where there is no code, the instruction's flow is NB_FLOW_STOP. */
struct nb_instruction nb_code_reader_decode(struct nb_code_reader *reader, uint64_t address);

static inline uint64_t nb_clear_thumb_bit(uint64_t address)
{
    return address & ~UINT64_C(1);
}
