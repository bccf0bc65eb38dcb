/* Reads a file's machine code by ELF address, through a buffer inside the caller's struct. */
#pragma once

#include "elf/block_cache.h"
#include "unwind/arch.h"

#define NB_CODE_READER_STRIDE 256 /* bytes; each refill starts at a multiple of this */

/* Remembers where long searches for a prologue ended. An interpreter's main function may be 30 KiB
 * long, and is sampled at thousands of addresses. Start it zeroed. */
struct nb_prologue_cache {
    struct nb_searched_code {
        uint64_t prologue; /* the instruction that it was recognized by, with the Thumb bit */
        uint32_t size;     /* there is no other within this many bytes from there */
        uint32_t serial;
    } entries[32];
    uint32_t next; /* the entry to replace */
};

/* The caller sets the fields up to `prologues`, and zeroes the rest. */
struct nb_code_reader {
    const struct nb_arch *arch;
    const struct nb_cached_file *file;
    struct nb_prologue_cache *prologues;
    uint64_t address; /* of `bytes` */
    uint32_t size;    /* how many of the bytes an instruction can start at */
    uint8_t bytes[NB_CODE_READER_STRIDE + NB_DECODE_BYTES];
};

bool nb_code_reader_fill(struct nb_code_reader *reader, uint64_t address);

/* Returns NB_DECODE_BYTES bytes, valid until the next call; NULL if `address` is not in code. */
static inline const uint8_t *nb_code_reader_at(struct nb_code_reader *reader, uint64_t address)
{
    return address - reader->address < reader->size || nb_code_reader_fill(reader, address)
               ? reader->bytes + (address - reader->address)
               : NULL;
}

/* Where there is no code, the instruction's flow is NB_FLOW_STOP. */
struct nb_instruction nb_code_reader_decode(struct nb_code_reader *reader, uint64_t address);

static inline uint64_t nb_clear_thumb_bit(const struct nb_code_reader *reader, uint64_t address)
{
    return address & ~(uint64_t)reader->arch->thumb_bit;
}

static inline bool nb_lowers_sp(const struct nb_arch *arch, const struct nb_instruction *insn)
{
    return insn->sum.present && insn->sum.to == arch->sp && insn->sum.from == arch->sp &&
           (insn->sum.amount < 0 || insn->sum.scale < 0);
}

/* The address of an instruction, with its Thumb bit. */
struct nb_code_position {
    struct nb_code_reader *reader;
    uint64_t pc;
    bool interrupted; /* otherwise the pc is a return address */
};

/* Returns the instruction with this flow that ends at `pc`; its size is 0 if there is none. */
struct nb_instruction nb_code_reader_decode_before(struct nb_code_reader *reader, uint64_t pc,
                                                   enum nb_flow flow);
