#include "unwind/code_analysis.h"

#include "unwind/epilogue.h"
#include "unwind/prologue.h"

/* How far each search goes, in bytes of code. */
#define LARGEST_FUNCTION (64 * NB_KIB)
#define LONGEST_PROLOGUE 128
#define LONGEST_ENTRY 160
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

/* Bases the rule on sp or, if sp has moved by an unknown amount, on a frame pointer. */
static bool best_rule(const struct nb_arch *arch, const struct nb_prologue *prologue,
                      struct nb_rule *rule)
{
    return nb_prologue_rule(arch, prologue, arch->sp, rule) ||
           nb_prologue_rule(arch, prologue, arch->tracked[0], rule) ||
           nb_prologue_rule(arch, prologue, arch->tracked[1], rule);
}

static struct nb_rule frameless_rule(const struct nb_arch *arch)
{
    struct nb_rule rule = {.cfa = nb_value_of(arch->sp, 0, false), .guessed = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule.tracked[i] = nb_value_of(arch->tracked[i], 0, false);
    rule.pc = rule.tracked[NB_TRACKED_LINK];
    return rule;
}

/* Sets `rule` from the code after the pc, unless `table_rule` is the better source. */
static enum nb_evidence rule_from_epilogue(struct nb_code_position position,
                                           const struct nb_rule *table_rule, struct nb_rule *rule)
{
    *rule = frameless_rule(position.reader->arch);
    if (!table_rule)
        return nb_epilogue_find(position.reader, position.pc, position.interrupted, rule);
    if (position.interrupted && nb_epilogue_find_near(position.reader, position.pc, rule))
        return NB_EVIDENCE_CERTAIN;
    *rule = *table_rule;
    return NB_EVIDENCE_PROBABLE;
}

/* For when the code after the pc gives no rule, or is contradicted. True if there is a rule. */
static bool rule_from_prologue(struct nb_code_position position, enum nb_evidence evidence,
                               struct nb_rule *rule)
{
    struct nb_prologue prologue;
    bool has_return = evidence >= NB_EVIDENCE_PROBABLE;
    if (!nb_prologue_find(position.reader, position.pc, LARGEST_FUNCTION, SEARCH_STEPS,
                          &prologue) ||
        prologue.pc == NB_PC_OUTSIDE)
        return has_return ||
               (position.interrupted && evidence != NB_EVIDENCE_CALLS); /* frameless */
    if (has_return && prologue.pc == NB_PC_UNSEEN)
        return true;
    return best_rule(position.reader->arch, &prologue, rule) || has_return;
}

bool nb_analyse(struct nb_code_position position, const struct nb_rule *table_rule,
                struct nb_rule_result *result)
{
    struct nb_rule *rule = &result->rule;
    enum nb_evidence evidence = rule_from_epilogue(position, table_rule, rule);
    if (evidence < NB_EVIDENCE_PROBABLE)
        return rule_from_prologue(position, evidence, rule);
    struct nb_prologue prologue;
    if (!rule->pc.load ||
        !nb_prologue_find(position.reader, position.pc, LARGEST_FUNCTION, PROLOGUE_STEPS,
                          &prologue) ||
        prologue.pc == NB_PC_OUTSIDE)
        return true;

    if (agrees(position.reader->arch, &prologue, rule))
        result->function = nb_clear_thumb_bit(prologue.start);
    else if (evidence != NB_EVIDENCE_CERTAIN && (!table_rule || prologue.pc == NB_PC_REACHED))
        return rule_from_prologue(position, evidence, rule);
    return true;
}

void nb_analyse_edges(struct nb_code_position position, struct nb_rule_result *result)
{
    const struct nb_arch *arch = position.reader->arch;
    if (!position.interrupted || result->rule.pc.base == NB_BASE_UNDEFINED)
        return;
    struct nb_rule found;
    struct nb_prologue prologue;
    uint64_t max_bytes =
        NB_MIN(nb_clear_thumb_bit(position.pc) - result->function, LONGEST_PROLOGUE);
    if (nb_epilogue_find_near(position.reader, position.pc, &found) ||
        (nb_value_equals(result->rule.cfa, frameless_rule(arch).cfa) &&
         nb_prologue_find(position.reader, position.pc, max_bytes, PROLOGUE_STEPS, &prologue) &&
         prologue.pc == NB_PC_REACHED && best_rule(arch, &prologue, &found)))
        result->rule = found;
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
 * pc, or the range is empty. */
struct nb_rule_range nb_analyse_range(struct nb_code_position position)
{
    const uint64_t pc = nb_clear_thumb_bit(position.pc);
    const uint64_t first = pc & -(uint64_t)LONGEST_RANGE;
    struct nb_rule_range range = {first, first};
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

bool nb_analyse_entry(struct nb_code_position position, uint64_t entry)
{
    const struct nb_isa *isa = position.reader->arch->isa;
    uint64_t end = nb_clear_thumb_bit(position.pc);
    if (entry == 0 || end - !position.interrupted - nb_clear_thumb_bit(entry) > LONGEST_ENTRY)
        return false;
    for (uint64_t at = entry; nb_clear_thumb_bit(at) < end + position.interrupted;) {
        struct nb_instruction insn = nb_code_reader_decode(position.reader, at);
        bool is_at_end = nb_clear_thumb_bit(at) == end;
        if (insn.flow == NB_FLOW_STOP ||
            isa->saves_link(nb_code_reader_at(position.reader, nb_clear_thumb_bit(at)), at) ||
            (!is_at_end && insn.flow != NB_FLOW_NEXT && insn.flow != NB_FLOW_CALL &&
             !insn.skip_size))
            return false;
        at += insn.size;
    }
    return true;
}

static bool signal_rule(const struct nb_arch *arch, int32_t number, struct nb_rule *rule)
{
    const struct nb_isa *isa = arch->isa;
    const size_t which = number == isa->sigreturns[1].number;
    if (number == 0 || number != isa->sigreturns[which].number)
        return false;
    const int first = isa->sigreturns[which].offset;
    *rule = (struct nb_rule){
        .cfa = nb_value_of(arch->sp, first + arch->word_size * arch->sp, true),
        .pc = nb_value_of(arch->sp, first + arch->word_size * isa->saved_pc_index, true),
        .signal = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule->tracked[i] = nb_value_of(arch->sp, first + arch->word_size * arch->tracked[i], true);
    return true;
}

/* True if the code at `start` loads the number of a sigreturn, and then makes the system call. */
static bool is_trampoline(struct nb_code_position position, uint64_t start, struct nb_rule *rule)
{
    const struct nb_isa *isa = position.reader->arch->isa;
    struct nb_instruction load = nb_code_reader_decode(position.reader, start);
    return load.sum.present && load.sum.to == isa->syscall_register &&
           load.sum.from == NB_BASE_ZERO &&
           (position.pc == start || position.pc == start + load.size) &&
           nb_code_reader_decode(position.reader, start + load.size).flow == NB_FLOW_SYSTEM_CALL &&
           signal_rule(position.reader->arch, load.sum.amount, rule);
}

bool nb_analyse_signal(struct nb_code_position position, struct nb_rule *rule)
{
    return is_trampoline(position, position.pc, rule) ||
           (position.interrupted && (is_trampoline(position, position.pc - 2, rule) ||
                                     is_trampoline(position, position.pc - 4, rule)));
}

bool nb_analyse_goroutine(struct nb_code_position position)
{
    struct nb_instruction before = nb_code_reader_decode(position.reader, position.pc - 4);
    return !position.interrupted && before.size == 4 && before.sum.present &&
           before.sum.to == before.sum.from && before.sum.amount == 0 && before.sum.scale == 0 &&
           before.transfer.count == 0 &&
           nb_code_reader_decode(position.reader, position.pc).flow == NB_FLOW_CALL;
}

bool nb_analyse_follows_call(struct nb_code_position position)
{
    for (uint8_t size = 2; size <= 4; size += 2) {
        struct nb_instruction insn = nb_code_reader_decode(position.reader, position.pc - size);
        if (insn.flow == NB_FLOW_CALL && insn.size == size)
            return true;
    }
    return nb_analyse_goroutine(position);
}
