#include "unwind/expression.h"

enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08, /* then 1s, 2u, 2s, 4u, 4s, 8u */
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_GE = 0x2a,
    OP_LIT0 = 0x30,
    OP_BREG0 = 0x70,
};

#define CONSTANT UINT8_MAX

/* A symbolic value: base + number, or with `load`, *(base + inner) + number. */
struct term {
    uint8_t base; /* or CONSTANT */
    bool load;
    uint64_t inner;
    uint64_t number;
};

struct machine {
    struct term stack[8];
    size_t depth;
};

static bool push(struct machine *machine, uint8_t base, uint64_t number)
{
    if (machine->depth == NB_COUNT(machine->stack))
        return false;
    machine->stack[machine->depth++] = (struct term){.base = base, .number = number};
    return true;
}

static bool load(struct machine *machine)
{
    if (machine->depth == 0)
        return false;
    struct term *top = &machine->stack[machine->depth - 1];
    if (top->load || top->base == CONSTANT)
        return false;
    *top = (struct term){.base = top->base, .load = true, .inner = top->number};
    return true;
}

static bool combine(struct machine *machine, uint8_t op)
{
    if (machine->depth < 2)
        return false;
    struct term right = machine->stack[--machine->depth];
    struct term *left = &machine->stack[machine->depth - 1];
    if (right.base != CONSTANT || (left->base != CONSTANT && op != OP_PLUS && op != OP_MINUS))
        return false;

    if (op == OP_PLUS)
        left->number += right.number;
    else if (op == OP_MINUS)
        left->number -= right.number;
    else if (op == OP_AND)
        left->number &= right.number;
    else if (op == OP_SHL)
        left->number = right.number < 64 ? left->number << right.number : 0;
    else if (op == OP_GE)
        left->number = (int64_t)left->number >= (int64_t)right.number;
    else
        return false;
    return true;
}

static bool execute(struct machine *machine, struct nb_cursor *cursor, const struct nb_arch *arch,
                    uint64_t pc)
{
    uint8_t op = nb_cursor_u8(cursor);
    if (op >= OP_LIT0 && op < OP_LIT0 + 32)
        return push(machine, CONSTANT, op - OP_LIT0);
    if (op == OP_BREG0 + arch->pc && arch->pc < NB_REGISTER_COUNT)
        return push(machine, CONSTANT, pc + (uint64_t)nb_cursor_sleb(cursor));
    if (op >= OP_BREG0 && op < OP_BREG0 + NB_REGISTER_COUNT)
        return push(machine, op - OP_BREG0, (uint64_t)nb_cursor_sleb(cursor));
    if (op >= OP_CONST1U && op <= OP_CONST8S) {
        size_t size = (size_t)1 << (op - OP_CONST1U) / 2;
        return push(machine, CONSTANT,
                    op & 1 ? (uint64_t)nb_cursor_signed_le(cursor, size)
                           : nb_cursor_le(cursor, size));
    }

    switch (op) {
    case OP_CONSTU:
        return push(machine, CONSTANT, nb_cursor_uleb(cursor));
    case OP_CONSTS:
        return push(machine, CONSTANT, (uint64_t)nb_cursor_sleb(cursor));
    case OP_PLUS_UCONST:
        return push(machine, CONSTANT, nb_cursor_uleb(cursor)) && combine(machine, OP_PLUS);
    case OP_DEREF:
        return load(machine);
    default:
        return combine(machine, op);
    }
}

struct nb_expression nb_expression_fold(struct nb_cursor *cursor, const struct nb_arch *arch,
                                        uint64_t pc, bool from_cfa)
{
    const struct nb_expression unsupported = {.value.base = NB_BASE_UNSUPPORTED};
    struct machine machine = {.stack[0].base = NB_BASE_CFA, .depth = from_cfa};
    uint64_t size = nb_cursor_uleb(cursor);
    uint64_t start = cursor->offset;

    bool folds = true;
    while (folds && !cursor->failed && cursor->offset - start < size)
        folds = execute(&machine, cursor, arch, pc);
    cursor->offset = start;
    nb_cursor_skip(cursor, size);
    if (!folds || machine.depth == 0)
        return unsupported;

    struct term top = machine.stack[machine.depth - 1];
    int64_t number = (int64_t)top.number;
    if (top.base == CONSTANT || (top.load && (number < INT16_MIN || number > INT16_MAX)))
        return unsupported;
    if (top.load)
        return (struct nb_expression){nb_value_of(top.base, (int64_t)top.inner, true),
                                      (int16_t)number};
    return (struct nb_expression){.value = nb_value_of(top.base, number, false)};
}
