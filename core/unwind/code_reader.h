/* A file's machine code, by address, through a window that can move either way. */
#pragma once

#include "elf/block_cache.h"
#include "unwind/arch.h"

#define NB_CODE_READER_STRIDE 256

/* Starts with only the first two fields set. */
struct nb_code_reader {
    const struct nb_arch *arch;
    const struct nb_cached_file *file;
    bool filled;
    uint64_t offset; /* of `bytes`, in the file */
    uint8_t bytes[NB_CODE_READER_STRIDE + NB_DECODE_BYTES];
};

/* NB_DECODE_BYTES bytes, valid until the next call; NULL if there is no code at the address. */
const uint8_t *nb_code_reader_at(struct nb_code_reader *reader, uint64_t address);

/* Needs an `isa`. Where there is no code, the instruction is a stop. */
struct nb_instruction nb_code_reader_decode(struct nb_code_reader *reader, uint64_t address);

static inline uint64_t nb_without_mode(uint64_t address)
{
    return address & ~UINT64_C(1);
}
