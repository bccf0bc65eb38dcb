/* A decoded instruction, reduced to what it does to a stack frame and where it goes next. Every
 * architecture's decoder returns this form, by value. */
#pragma once

#include "unwind/rule.h"

/* The most bytes that a decoder reads: five ARM instructions, or a whole Thumb IT block. */
#define NB_DECODE_BYTES 20

enum nb_flow {
    NB_FLOW_NEXT,
    NB_FLOW_JUMP,     /* to `target` */
    NB_FLOW_INDIRECT, /* to the address in `via`: a return, a tail call or a switch */
    NB_FLOW_SWITCH,   /* to somewhere in the same function; on x86-64, or a tail call */
    NB_FLOW_STUB,     /* to another function, as a PLT stub does */
    NB_FLOW_CALL,     /* to `target`, which is 0 for an indirect call */
    NB_FLOW_SYSTEM_CALL,
    NB_FLOW_STOP, /* a trap, or not code at all */
};

/* The transfer and the sum both use the registers as they were before the instruction. */
struct nb_instruction {
    uint8_t size;
    uint8_t skip_size; /* if it is conditional, the bytes that may be skipped, from its start */
    bool may_be_data;  /* its bytes also look like a literal constant */
    bool may_go_on;    /* its flow is a stop only because it is more likely to be data */
    bool is_padding;   /* a no-op, such as fills the gap between two functions */
    uint64_t literal;  /* the address of data that it reads among the code, or 0 */

    /* Stores registers to, or loads them from, consecutive words at base + offset. */
    struct {
        uint8_t count, registers[16];
        bool is_store;
        uint8_t base;
        int32_t offset;
    } transfer;

    /* to = from + amount + scale * other */
    struct {
        bool present;
        uint8_t to, from, other;
        int8_t scale;
        int32_t amount;
    } sum;

    uint32_t clobbers; /* a bit for each register that gets some other value */

    enum nb_flow flow;
    uint8_t via;
    uint64_t target;
};

/* ---- For the decoders ---- */

static inline uint32_t nb_half_at(const uint8_t *code)
{
    return code[0] | (uint32_t)code[1] << 8;
}

static inline uint32_t nb_word_at(const uint8_t *code)
{
    return nb_half_at(code) | nb_half_at(code + 2) << 16;
}

/* Returns bits `high` down to `low`, as the architecture manuals number them. */
static inline uint32_t nb_bits(uint32_t word, unsigned high, unsigned low)
{
    return word >> low & ((2U << (high - low)) - 1);
}

static inline int32_t nb_sign_extend(uint32_t value, unsigned width)
{
    uint32_t sign = 1U << (width - 1);
    return (int32_t)((value ^ sign) - sign);
}

/* Records the effect `to` = `from` + `amount`. */
static inline void nb_op_set(struct nb_instruction *insn, uint32_t to, uint32_t from,
                             int32_t amount)
{
    insn->sum.present = true;
    insn->sum.to = (uint8_t)to;
    insn->sum.from = (uint8_t)from;
    insn->sum.amount = amount;
}

static inline void nb_op_add(struct nb_instruction *insn, uint32_t to, uint32_t from,
                             uint32_t other, bool subtracts)
{
    nb_op_set(insn, to, from, 0);
    insn->sum.other = (uint8_t)other;
    insn->sum.scale = subtracts ? -1 : 1;
}

/* Adds one register to the transfer. */
static inline void nb_op_transfer(struct nb_instruction *insn, uint32_t number)
{
    insn->transfer.registers[insn->transfer.count++] = (uint8_t)number;
}

/* Sets the transfer's address. `before` means pre-indexed; `write_back` also updates the base. */
static inline void nb_op_address(struct nb_instruction *insn, bool is_store, uint32_t base,
                                 int32_t offset, bool before, bool write_back)
{
    insn->transfer.is_store = is_store;
    insn->transfer.base = (uint8_t)base;
    insn->transfer.offset = before ? offset : 0;
    if (write_back)
        nb_op_set(insn, base, base, offset);
}

static inline void nb_op_jump(struct nb_instruction *insn, uint64_t address, int32_t distance,
                              bool conditional)
{
    insn->flow = NB_FLOW_JUMP;
    insn->target = address + (uint64_t)(int64_t)distance;
    insn->skip_size = conditional ? insn->size : insn->skip_size;
}

static inline void nb_op_call(struct nb_instruction *insn, uint64_t address, int32_t distance)
{
    insn->flow = NB_FLOW_CALL;
    insn->target = address + (uint64_t)(int64_t)distance;
}

static inline void nb_op_jump_via(struct nb_instruction *insn, uint32_t number)
{
    insn->flow = NB_FLOW_INDIRECT;
    insn->via = (uint8_t)number;
}
