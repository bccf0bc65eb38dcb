#include "unwind/analysis/code_analysis.h"

#include "unwind/analysis/epilogue.h"
#include "unwind/analysis/function_start.h"
#include "unwind/analysis/prologue.h"

/* How far each search goes, in bytes of code. */
#define LARGEST_FUNCTION (64 * NB_KIB)
#define LONGEST_PROLOGUE 128
#define LONGEST_PLT_HEADER 32
#define LONGEST_RANGE 64

/* How many instructions are emulated: to check a rule against a prologue, and to find a rule. */
#define PROLOGUE_STEPS 96
#define SEARCH_STEPS 1500

static bool agrees(const struct nb_arch *arch, const struct nb_prologue *prologue,
                   const struct nb_rule *rule)
{
    struct nb_rule own;
    return rule->pc.load && nb_prologue_rule(arch, prologue, rule->cfa.base, &own) &&
           nb_value_equals(own.cfa, rule->cfa) && nb_value_equals(own.pc, rule->pc);
}

/* Bases the rule on sp or, if sp has moved by an unknown amount, on a frame pointer. On x86-64,
 * code with a frame pointer may push any number of words in a loop, so there the frame pointer
 * comes first. */
static bool best_rule(const struct nb_arch *arch, const struct nb_prologue *prologue,
                      struct nb_rule *rule)
{
    const struct nb_value pushed_first = nb_value_of(arch->sp, -arch->word_size, false);
    const bool has_frame_pointer =
        !arch->has_link && nb_value_equals(prologue->path.value[arch->tracked[0]], pushed_first);
    return (!has_frame_pointer && nb_prologue_rule(arch, prologue, arch->sp, rule)) ||
           nb_prologue_rule(arch, prologue, arch->tracked[0], rule) ||
           nb_prologue_rule(arch, prologue, arch->tracked[1], rule);
}

/* Sets `rule` from the code after the pc, unless `table_rule` is the better source. */
static enum nb_evidence rule_from_epilogue(struct nb_code_position position,
                                           const struct nb_rule *table_rule, struct nb_rule *rule)
{
    *rule = nb_frameless_rule(position.reader->arch);
    if (!table_rule)
        return nb_epilogue_find(position, rule);
    if (position.interrupted && nb_epilogue_find_near(position, rule))
        return NB_EVIDENCE_CERTAIN;
    *rule = *table_rule;
    return NB_EVIDENCE_PROBABLE;
}

/* On x86-64, the path from a prologue may pass a call that never returns, and end in a function
 * that does nothing but jump through a pointer. */
static bool has_run_into_next_function(struct nb_code_position position, enum nb_evidence evidence,
                                       const struct nb_prologue *prologue)
{
    if (position.reader->arch->has_link || !position.interrupted || evidence != NB_EVIDENCE_NONE ||
        prologue->pc != NB_PC_PAST_CALL)
        return false;
    const uint64_t start = nb_function_start_without_frame(position.reader, position.pc);
    return start > prologue->start && start % 16 == 0;
}

/* For when the code after the pc gives no rule, or is contradicted. True if there is a rule. */
static bool rule_from_prologue(struct nb_code_position position, enum nb_evidence evidence,
                               struct nb_rule_result *result)
{
    struct nb_prologue prologue;
    struct nb_rule *rule = &result->rule;
    bool has_return = evidence >= NB_EVIDENCE_PROBABLE;
    if (!nb_prologue_find(position.reader, position.pc, LARGEST_FUNCTION, SEARCH_STEPS,
                          &prologue) ||
        prologue.pc == NB_PC_OUTSIDE || has_run_into_next_function(position, evidence, &prologue)) {
        rule->assumed = !has_return;
        return evidence >= NB_EVIDENCE_WEAK ||
               (position.interrupted && evidence != NB_EVIDENCE_CALLS); /* frameless */
    }
    rule->assumed = !has_return;
    if (evidence >= NB_EVIDENCE_WEAK && prologue.pc == NB_PC_UNSEEN)
        return true;
    if (!best_rule(position.reader->arch, &prologue, rule))
        return has_return;
    rule->assumed = prologue.pc == NB_PC_UNSEEN;
    result->function = rule->assumed ? 0 : nb_clear_thumb_bit(position.reader, prologue.start);
    return true;
}

static bool is_frameless(const struct nb_arch *arch, const struct nb_rule *rule)
{
    return nb_value_equals(rule->cfa, nb_frameless_rule(arch).cfa);
}

bool nb_analyse(struct nb_code_position position, const struct nb_rule *table_rule,
                struct nb_rule_result *result)
{
    const struct nb_arch *arch = position.reader->arch;
    struct nb_rule *rule = &result->rule;
    enum nb_evidence evidence = rule_from_epilogue(position, table_rule, rule);
    if (evidence < NB_EVIDENCE_PROBABLE)
        return rule_from_prologue(position, evidence, result);
    if (is_frameless(arch, rule)) {
        result->function = nb_function_start_without_frame(position.reader, position.pc);
        return true;
    }
    struct nb_prologue prologue;
    if (!rule->pc.load ||
        !nb_prologue_find(position.reader, position.pc, LARGEST_FUNCTION, PROLOGUE_STEPS,
                          &prologue) ||
        prologue.pc == NB_PC_OUTSIDE)
        return true;

    /* Without a link register, the path's alignment has already shown that its calls return. */
    if (agrees(arch, &prologue, rule) ||
        (evidence == NB_EVIDENCE_CERTAIN && prologue.pc == NB_PC_REACHED))
        result->function = nb_clear_thumb_bit(position.reader, prologue.start);
    else if (arch->has_link && evidence != NB_EVIDENCE_CERTAIN &&
             (!table_rule || prologue.pc == NB_PC_REACHED))
        return rule_from_prologue(position, evidence, result);
    return true;
}

void nb_analyse_edges(struct nb_code_position position, struct nb_rule_result *result)
{
    const struct nb_arch *arch = position.reader->arch;
    if (!position.interrupted || result->rule.pc.base == NB_BASE_UNDEFINED)
        return;
    struct nb_rule found;
    struct nb_prologue prologue;
    uint64_t max_bytes = NB_MIN(nb_clear_thumb_bit(position.reader, position.pc) - result->function,
                                LONGEST_PROLOGUE);
    if (nb_epilogue_find_near(position, &found) ||
        (is_frameless(arch, &result->rule) &&
         nb_prologue_find(position.reader, position.pc, max_bytes, PROLOGUE_STEPS, &prologue) &&
         prologue.pc == NB_PC_REACHED && best_rule(arch, &prologue, &found)))
        result->rule = found;
}

void nb_analyse_plt_header(struct nb_code_position position, struct nb_rule *rule)
{
    const struct nb_elf *elf = position.reader->file->elf;
    struct nb_prologue prologue;
    struct nb_rule found;
    uint64_t offset;
    if (elf->plt_size > 0 && nb_elf_offset_of(elf, position.pc, &offset) &&
        offset - elf->plt_offset < LONGEST_PLT_HEADER &&
        nb_prologue_find(position.reader, position.pc, offset - elf->plt_offset, PROLOGUE_STEPS,
                         &prologue) &&
        prologue.pc == NB_PC_REACHED && best_rule(position.reader->arch, &prologue, &found))
        *rule = found;
}

/* Returns no bit for a pseudo-register, such as NB_BASE_ZERO. */
static uint32_t bit_of(uint8_t number)
{
    return number < NB_REGISTER_COUNT ? 1U << number : 0;
}

static bool leaves_frame_alone(const struct nb_arch *arch, const struct nb_instruction *insn)
{
    uint32_t changed = insn->clobbers | (insn->sum.present ? bit_of(insn->sum.to) : 0);
    for (size_t i = 0; i < insn->transfer.count; i++) /* even a store, which may save a register */
        changed |= bit_of(insn->transfer.registers[i]);
    uint32_t frame_registers = 1U << arch->sp;
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        frame_registers |= 1U << arch->tracked[i];
    return (changed & frame_registers) == 0 && !insn->may_be_data &&
           (insn->flow == NB_FLOW_NEXT ||
            (insn->flow == NB_FLOW_JUMP && insn->skip_size == insn->size));
}

/* Where instructions vary in size, the first address is a guess: decoding from it must land on the
 * pc, or the range is empty. On x86-64, the first few instructions may be misread even so. */
struct nb_rule_range nb_analyse_range(struct nb_code_position position)
{
    const uint64_t pc = nb_clear_thumb_bit(position.reader, position.pc);
    const uint64_t first = pc & -(uint64_t)LONGEST_RANGE;
    const uint64_t lead_in =
        position.reader->arch->isa->alignment == 1 ? NB_MIN(first, LONGEST_RANGE / 2) : 0;
    struct nb_rule_range range = {first - lead_in, first - lead_in};
    while (range.end < first + LONGEST_RANGE) {
        struct nb_instruction insn =
            nb_code_reader_decode(position.reader, range.end + (position.pc - pc));
        bool is_before = range.end < pc;
        if (insn.size == 0 || (is_before && range.end + insn.size > pc))
            return (struct nb_rule_range){0};
        bool is_plain = leaves_frame_alone(position.reader->arch, &insn);
        if (!is_plain && !is_before)
            break;
        range.end += insn.size;
        range.start = is_plain ? range.start : range.end;
    }
    return range;
}
