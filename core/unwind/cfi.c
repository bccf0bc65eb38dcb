#include "unwind/cfi.h"

#include "unwind/expression.h"

enum {
    CFA_NOP,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
    /* These three opcodes carry an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

/* A row of DWARF's call frame table. */
struct row {
    struct nb_rule rule;
    /* Kept apart from rule.cfa, since an instruction can change just one of the two, even after an
     * expression has replaced the CFA. */
    uint64_t cfa_register;
    int64_t cfa_offset;
};

struct machine {
    struct nb_eh_frame *section;
    struct nb_cursor *cursor;
    const struct nb_arch *arch;
    uint64_t location;
    uint64_t target;
    uint64_t row_start;  /* the last location that was not past the target */
    bool has_expression; /* an expression's value may depend on the address */
    struct row row;
    struct nb_rule initial; /* as the CIE left it */
    struct row remembered[8];
    size_t depth;
};

static void set_register(struct machine *m, uint64_t number, struct nb_value value)
{
    if (number == m->section->cie.return_column)
        m->row.rule.pc = value;
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (number == m->arch->tracked[i]) {
            m->row.rule.tracked[i] = value;
            return;
        }
    }
    if (number < NB_REGISTER_COUNT && m->arch->callee_saved >> number & 1)
        m->row.rule.keeps_others = false;
}

static void restore_register(struct machine *m, uint64_t number)
{
    if (number == m->section->cie.return_column)
        m->row.rule.pc = m->initial.pc;
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (number == m->arch->tracked[i])
            m->row.rule.tracked[i] = m->initial.tracked[i];
    }
}

static void set_cfa(struct machine *m, uint64_t number, int64_t offset)
{
    m->row.cfa_register = number;
    m->row.cfa_offset = offset;
    m->row.rule.cfa = nb_value_of(nb_base_of(number), offset, false);
    m->row.rule.cfa_addend = 0;
    m->row.rule.cfa_scale = 0;
}

static int64_t scaled(const struct machine *m, uint64_t factored)
{
    return (int64_t)(factored * (uint64_t)m->section->cie.data_alignment);
}

static int64_t unsigned_offset(struct machine *m)
{
    return scaled(m, nb_cursor_uleb(m->cursor));
}

static int64_t signed_offset(struct machine *m)
{
    return scaled(m, (uint64_t)nb_cursor_sleb(m->cursor));
}

/* With `is_address`, the expression gives the address of the value, and not the value itself. */
static struct nb_value register_expression(struct machine *m, bool is_address)
{
    struct nb_expression folded = nb_expression_fold(m->cursor, m->arch, m->target, true);
    m->has_expression = true;
    if (folded.addend != 0 || folded.scale != 0 || (is_address && folded.value.load))
        return nb_value_of(NB_BASE_UNSUPPORTED, 0, false);
    folded.value.load |= is_address;
    return folded.value;
}

/* Runs an instruction that says where a register's value is. False for any other opcode. */
static bool execute_register_rule(struct machine *m, uint8_t op)
{
    uint64_t number = nb_cursor_uleb(m->cursor);
    struct nb_value value;
    switch (op) {
    case CFA_UNDEFINED:
        value = nb_value_of(NB_BASE_UNDEFINED, 0, false);
        break;
    case CFA_SAME_VALUE:
        value = nb_value_of(nb_base_of(number), 0, false);
        break;
    case CFA_REGISTER:
        value = nb_value_of(nb_base_of(nb_cursor_uleb(m->cursor)), 0, false);
        break;
    case CFA_OFFSET_EXTENDED:
    case CFA_VAL_OFFSET:
        value = nb_value_of(NB_BASE_CFA, unsigned_offset(m), op == CFA_OFFSET_EXTENDED);
        break;
    case CFA_OFFSET_EXTENDED_SF:
    case CFA_VAL_OFFSET_SF:
        value = nb_value_of(NB_BASE_CFA, signed_offset(m), op == CFA_OFFSET_EXTENDED_SF);
        break;
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        value = nb_value_of(NB_BASE_CFA, scaled(m, 0 - nb_cursor_uleb(m->cursor)), true);
        break;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        value = register_expression(m, op == CFA_EXPRESSION);
        break;
    default:
        return false;
    }
    set_register(m, number, value);
    return true;
}

static void execute_cfa_rule(struct machine *m, uint8_t op)
{
    if (op == CFA_DEF_CFA_EXPRESSION) {
        struct nb_expression folded = nb_expression_fold(m->cursor, m->arch, m->target, false);
        m->has_expression = true;
        m->row.rule.cfa = folded.value;
        m->row.rule.cfa_addend = folded.addend;
        m->row.rule.cfa_index = folded.index;
        m->row.rule.cfa_scale = folded.scale;
        m->row.rule.guessed = folded.is_guess;
        return;
    }
    uint64_t number = m->row.cfa_register;
    int64_t offset = m->row.cfa_offset;
    if (op != CFA_DEF_CFA_OFFSET && op != CFA_DEF_CFA_OFFSET_SF)
        number = nb_cursor_uleb(m->cursor);
    if (op == CFA_DEF_CFA || op == CFA_DEF_CFA_OFFSET)
        offset = (int64_t)nb_cursor_uleb(m->cursor);
    else if (op != CFA_DEF_CFA_REGISTER)
        offset = signed_offset(m);
    set_cfa(m, number, offset);
}

static bool remember_state(struct machine *m)
{
    if (m->depth == NB_COUNT(m->remembered))
        return false;
    m->remembered[m->depth++] = m->row;
    return true;
}

static bool restore_state(struct machine *m)
{
    if (m->depth == 0)
        return false;
    m->row = m->remembered[--m->depth];
    return true;
}

static bool execute(struct machine *m)
{
    const struct nb_cie *cie = &m->section->cie;
    uint8_t op = nb_cursor_u8(m->cursor);
    uint8_t operand = op & 0x3f;
    switch (op >= CFA_ADVANCE_LOC ? op - operand : op) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE: /* signatures are stripped from all return addresses anyway */
    case CFA_NEGATE_RA_STATE_WITH_PC:
        return true;
    case CFA_ADVANCE_LOC:
        m->location += operand * cie->code_alignment;
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        m->location +=
            nb_cursor_le(m->cursor, (size_t)1 << (op - CFA_ADVANCE_LOC1)) * cie->code_alignment;
        return true;
    case CFA_SET_LOC:
        m->location = nb_eh_frame_pointer(m->section, m->section->span, cie->address_encoding);
        return true;
    case CFA_OFFSET:
        set_register(m, operand, nb_value_of(NB_BASE_CFA, unsigned_offset(m), true));
        return true;
    case CFA_RESTORE:
    case CFA_RESTORE_EXTENDED:
        restore_register(m, op == CFA_RESTORE_EXTENDED ? nb_cursor_uleb(m->cursor) : operand);
        return true;
    case CFA_REMEMBER_STATE:
        return remember_state(m);
    case CFA_RESTORE_STATE:
        return restore_state(m);
    case CFA_GNU_ARGS_SIZE:
        nb_cursor_uleb(m->cursor);
        return true;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
    case CFA_DEF_CFA_EXPRESSION:
        execute_cfa_rule(m, op);
        return true;
    default:
        return execute_register_rule(m, op);
    }
}

static bool run(struct machine *m, struct nb_cfi_program program)
{
    m->cursor = nb_eh_frame_seek(m->section, program.offset, program.end);
    while (nb_cursor_left(m->cursor) > 0 && m->location <= m->target) {
        m->row_start = m->location;
        if (!execute(m))
            return false;
    }
    return !m->cursor->failed;
}

struct nb_rule nb_cfi_compile(struct nb_eh_frame *section, const struct nb_fde *fde,
                              const struct nb_arch *arch, uint64_t address,
                              struct nb_rule_range *range)
{
    *range = (struct nb_rule_range){0};
    struct machine m = {
        .section = section, .arch = arch, .location = fde->start, .target = address};
    set_cfa(&m, NB_BASE_UNSUPPORTED, 0);
    m.row.rule.signal = section->cie.signal;
    m.row.rule.keeps_others = true;
    m.row.rule.pc = nb_value_of(nb_base_of(section->cie.return_column), 0, false);
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        m.row.rule.tracked[i] = nb_value_of(arch->tracked[i], 0, false);

    m.initial = m.row.rule;
    bool valid = run(&m, section->cie.program);
    m.initial = m.row.rule;
    if (!valid || !run(&m, fde->program))
        return (struct nb_rule){.cfa.base = NB_BASE_UNSUPPORTED};
    if (m.location <= address)
        m.row_start = m.location;
    if (!m.has_expression)
        *range = (struct nb_rule_range){
            m.row_start,
            NB_MIN(m.location > address ? m.location : UINT64_MAX, fde->start + fde->size)};
    return m.row.rule;
}
