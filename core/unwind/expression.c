#include "unwind/expression.h"

enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08, /* then 1s, 2u, 2s, 4u, 4s, 8u */
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_GE = 0x2a,
    OP_LIT0 = 0x30,
    OP_BREG0 = 0x70,
    OP_BREGX = 0x92,
};

#define CONSTANT UINT8_MAX

/* A symbolic value: base + scale * index + number; or with `load`, the word at base + scale * index
 * + inner, plus number. */
struct term {
    uint8_t base; /* or CONSTANT */
    uint8_t index;
    bool load;
    uint64_t scale, inner, number;
};

struct machine {
    struct term stack[8];
    size_t depth;
    bool is_guess;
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
    *top = (struct term){top->base, top->index, true, top->scale, .inner = top->number};
    return true;
}

static bool is_constant(const struct term *term)
{
    return term->base == CONSTANT && term->scale == 0;
}

/* A register that is multiplied becomes the index. */
static bool multiply(struct term *term, uint64_t factor)
{
    if (term->load ||
        (term->base != CONSTANT && (term->scale != 0 || term->base >= NB_REGISTER_COUNT)))
        return false;
    if (term->base != CONSTANT)
        *term = (struct term){CONSTANT, term->base, .scale = 1, .number = term->number};
    term->scale *= factor;
    term->number *= factor;
    return true;
}

/* `right` is not a constant. */
static bool add(struct term *left, struct term right)
{
    if (left->base != CONSTANT && right.base != CONSTANT && !multiply(&right, 1))
        return false;
    if (left->load || right.load || (left->scale != 0 && right.scale != 0))
        return false;
    left->base = left->base == CONSTANT ? right.base : left->base;
    left->index = left->scale ? left->index : right.index;
    left->scale += right.scale;
    left->number += right.number;
    return true;
}

static bool combine(struct machine *machine, uint8_t op)
{
    if (machine->depth < 2)
        return false;
    struct term right = machine->stack[--machine->depth];
    struct term *left = &machine->stack[machine->depth - 1];
    if ((op == OP_PLUS || op == OP_MUL) && is_constant(left)) {
        const struct term constant = *left;
        *left = right;
        right = constant;
    }
    if (!is_constant(&right))
        return op == OP_PLUS && add(left, right);
    if (op == OP_MUL || op == OP_SHL)
        return multiply(left, op == OP_MUL        ? right.number
                              : right.number < 64 ? UINT64_C(1) << right.number
                                                  : 0);
    if (!is_constant(left) && op != OP_PLUS && op != OP_MINUS)
        return false;

    if (op == OP_PLUS)
        left->number += right.number;
    else if (op == OP_MINUS)
        left->number -= right.number;
    else if (op == OP_AND)
        left->number &= right.number;
    else if (op == OP_GE)
        left->number = (int64_t)left->number >= (int64_t)right.number;
    else
        return false;
    return true;
}

static bool push_register(struct machine *machine, const struct nb_arch *arch, uint64_t pc,
                          uint64_t number, uint64_t offset)
{
    if (number < NB_REGISTER_COUNT)
        return number == arch->pc ? push(machine, CONSTANT, pc + offset)
                                  : push(machine, (uint8_t)number, offset);
    const uint64_t length =
        arch->vector_length && number == arch->vector_register ? arch->vector_length() : 0;
    machine->is_guess = true;
    return length > 0 && push(machine, CONSTANT, length + offset);
}

static bool execute(struct machine *machine, struct nb_cursor *cursor, const struct nb_arch *arch,
                    uint64_t pc)
{
    uint8_t op = nb_cursor_u8(cursor);
    if (op >= OP_LIT0 && op < OP_LIT0 + 32)
        return push(machine, CONSTANT, op - OP_LIT0);
    if (op == OP_BREGX || (op >= OP_BREG0 && op < OP_BREG0 + NB_REGISTER_COUNT)) {
        const uint64_t number = op == OP_BREGX ? nb_cursor_uleb(cursor) : (uint64_t)op - OP_BREG0;
        return push_register(machine, arch, pc, number, (uint64_t)nb_cursor_sleb(cursor));
    }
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
    if (top.base == CONSTANT || (top.load && (number < INT16_MIN || number > INT16_MAX)) ||
        top.scale > 64 || (top.scale & (top.scale - 1)) != 0)
        return unsupported;
    return (struct nb_expression){
        nb_value_of(top.base, top.load ? (int64_t)top.inner : number, top.load),
        (int16_t)(top.load ? number : 0), top.index, (uint8_t)__builtin_ffs((int)top.scale),
        machine.is_guess};
}
