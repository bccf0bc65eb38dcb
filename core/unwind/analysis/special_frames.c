#include "unwind/analysis/special_frames.h"

#include "unwind/analysis/function_start.h"
#include "unwind/analysis/prologue.h"

#define LONGEST_ENTRY 160     /* in bytes */
#define FIBER_ROOT_STEPS 3    /* the most instructions that a fiber's root runs before a call */
#define INTERPRETER_STEPS 200 /* the most that an interpreter runs before its first dispatch */
#define CALLER_STEPS 600      /* the most that are searched for a call of a leaf */
#define LARGEST_LEAF 512      /* in bytes, up to its system call */

bool nb_analyse_entry(struct nb_code_position position, uint64_t entry)
{
    struct nb_code_reader *reader = position.reader;
    const struct nb_isa *isa = reader->arch->isa;
    uint64_t end = nb_clear_thumb_bit(reader, position.pc);
    if (entry == 0 ||
        end - !position.interrupted - nb_clear_thumb_bit(reader, entry) > LONGEST_ENTRY)
        return false;
    for (uint64_t at = entry; nb_clear_thumb_bit(reader, at) < end + position.interrupted;) {
        struct nb_instruction insn = nb_code_reader_decode(reader, at);
        bool is_at_end = nb_clear_thumb_bit(reader, at) == end;
        if (insn.flow == NB_FLOW_STOP ||
            (isa->saves_link &&
             isa->saves_link(nb_code_reader_at(reader, nb_clear_thumb_bit(reader, at)), at)) ||
            (!is_at_end && insn.flow != NB_FLOW_NEXT && insn.flow != NB_FLOW_CALL &&
             !insn.skip_size))
            return false;
        at += insn.size;
    }
    return true;
}

/* ---- Signals ---- */

static struct nb_value saved_register(const struct nb_arch *arch, int first, uint8_t number)
{
    const uint8_t *indexes = arch->isa->saved_indexes;
    return nb_value_of(arch->sp, first + arch->word_size * (indexes ? indexes[number] : number),
                       true);
}

static bool signal_rule(const struct nb_arch *arch, int32_t number, struct nb_rule *rule)
{
    const struct nb_isa *isa = arch->isa;
    const size_t which = number == isa->sigreturns[1].number;
    if (number == 0 || number != isa->sigreturns[which].number)
        return false;
    const int first = isa->sigreturns[which].offset;
    *rule = (struct nb_rule){
        .cfa = saved_register(arch, first, arch->sp),
        .pc = nb_value_of(arch->sp, first + arch->word_size * isa->saved_pc_index, true),
        .signal = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule->tracked[i] = saved_register(arch, first, arch->tracked[i]);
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
    const struct nb_isa *isa = position.reader->arch->isa;
    for (unsigned back = 0; back <= (position.interrupted ? isa->longest_call : 0);
         back += isa->alignment) {
        if (is_trampoline(position, position.pc - back, rule))
            return true;
    }
    return false;
}

/* ---- Fibers ---- */

/* A pointer to a function follows no call either. But a function does not start by reading a
 * callee-saved register, and does not make a call before it has made a frame. */
bool nb_analyse_fiber_root(struct nb_code_position position)
{
    struct nb_code_reader *reader = position.reader;
    const struct nb_arch *arch = reader->arch;
    if (position.interrupted ||
        nb_code_reader_decode_before(reader, position.pc, NB_FLOW_CALL).size > 0)
        return false;
    const struct nb_instruction first = nb_code_reader_decode(reader, position.pc);
    uint64_t at = position.pc + (first.is_padding ? first.size : 0); /* in place of a landing pad */
    for (int step = 0; step < FIBER_ROOT_STEPS; step++) {
        const struct nb_instruction insn = nb_code_reader_decode(reader, at);
        const bool is_copy =
            insn.sum.present && insn.sum.amount == 0 && insn.sum.from < NB_REGISTER_COUNT;
        if (insn.flow == NB_FLOW_CALL ||
            (step == 0 && is_copy && arch->callee_saved >> insn.sum.from & 1))
            return true;
        if (insn.flow != NB_FLOW_NEXT || insn.transfer.count > 0 || nb_lowers_sp(arch, &insn))
            return false;
        at += insn.size;
    }
    return false;
}

/* ---- Interpreters ---- */

/* An ordinary function with a switch has some path that returns. */
bool nb_analyse_interpreter_call(struct nb_code_position position, struct nb_rule *rule)
{
    const struct nb_arch *arch = position.reader->arch;
    const uint64_t callee =
        nb_code_reader_decode_before(position.reader, position.pc, NB_FLOW_CALL).target;
    struct nb_emulation emulation;
    bool dispatches = false;
    nb_emulation_init(&emulation, (struct nb_code_position){position.reader, callee, true},
                      callee ? INTERPRETER_STEPS : 0);
    while (nb_emulation_resume(&emulation)) {
        const enum nb_flow flow = nb_emulation_step(&emulation).flow;
        if (flow != NB_FLOW_INDIRECT && flow != NB_FLOW_SWITCH && flow != NB_FLOW_STUB)
            continue;
        const struct nb_value sp = emulation.path.value[arch->sp];
        if (sp.offset >= 0 ||
            !nb_prologue_rule(arch, &(struct nb_prologue){.path = emulation.path}, arch->sp,
                              rule) ||
            !rule->pc.load)
            return false;
        dispatches = true;
    }
    return dispatches && !emulation.has_gaps;
}

/* ---- Threads whose registers are unknown ---- */

uint64_t nb_analyse_lost_link(struct nb_code_position position, uint64_t leaf_pc, int32_t slot)
{
    struct nb_code_reader *reader = position.reader;
    const struct nb_arch *arch = reader->arch;
    const uint64_t caller = nb_code_reader_decode_before(reader, position.pc, NB_FLOW_CALL).target;
    struct nb_emulation emulation;
    nb_emulation_init(&emulation, (struct nb_code_position){reader, caller, true},
                      caller ? CALLER_STEPS : 0);
    while (nb_emulation_resume(&emulation)) {
        const struct nb_instruction insn = nb_emulation_step(&emulation);
        const uint64_t leaf = leaf_pc | (insn.target & arch->thumb_bit);
        struct nb_rule rule;
        if (insn.flow == NB_FLOW_CALL && leaf - insn.target < LARGEST_LEAF &&
            nb_prologue_rule(arch, &(struct nb_prologue){.path = emulation.path}, arch->sp,
                             &rule) &&
            rule.pc.load && rule.cfa.offset + rule.pc.offset == slot &&
            nb_function_leads_to(reader, insn.target, leaf))
            return emulation.path.pc;
    }
    return 0;
}
