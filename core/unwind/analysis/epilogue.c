#include "unwind/analysis/epilogue.h"

#include "elf/plt.h"
#include "unwind/analysis/prologue.h"

/* How many instructions a full search and a short search emulate. */
#define SEARCH_STEPS 3000
#define NEAR_STEPS 64

static struct nb_value relative_to_cfa(struct nb_value value, struct nb_value cfa)
{
    if (!value.load || value.base != cfa.base)
        return value;
    return nb_value_of(NB_BASE_CFA, value.offset - cfa.offset, true);
}

/* Whether the value comes from a part of the starting frame that has been popped since. */
static bool was_popped(const struct nb_arch *arch, const struct nb_code_path *path,
                       struct nb_value value)
{
    struct nb_value sp = path->value[arch->sp];
    return value.load && value.base == sp.base && value.offset < sp.offset &&
           (value.base != arch->sp || value.offset >= 0);
}

/* Assembly may clobber a callee-saved register, if its callers know that. They then do not
 * use it. */
static bool keeps_callee_saved(const struct nb_arch *arch, const struct nb_code_path *path)
{
    for (uint32_t left = arch->callee_saved; left != 0; left &= left - 1) {
        if (was_popped(arch, path, path->value[__builtin_ctz(left)]))
            return false;
    }
    return true;
}

/* Stores the rule for a return to `pc` at the end of `path`. False if no function could end so. */
static bool return_rule(const struct nb_arch *arch, const struct nb_code_path *path,
                        struct nb_value pc, struct nb_rule *rule)
{
    const struct nb_value cfa = path->value[arch->sp];
    const bool is_loaded = cfa.base == NB_BASE_LOADED && cfa.offset == (int16_t)cfa.offset;
    const bool in_link = arch->has_link && nb_value_equals(pc, nb_frameless_rule(arch).pc);
    if ((cfa.base >= NB_REGISTER_COUNT && !is_loaded) || cfa.load ||
        (cfa.base == arch->sp && cfa.offset < 0) ||
        !(in_link || was_popped(arch, path, pc) || (is_loaded && pc.load)))
        return false;
    *rule = (struct nb_rule){.cfa = is_loaded ? path->loaded : cfa,
                             .pc = relative_to_cfa(pc, cfa),
                             .cfa_addend = (int16_t)(is_loaded ? cfa.offset : 0),
                             .guessed = true,
                             .keeps_others = keeps_callee_saved(arch, path)};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule->tracked[i] = relative_to_cfa(path->value[arch->tracked[i]], cfa);
    return true;
}

/* A helper in assembly may have no frame, and keep its return address in its caller's. */
static bool returns_through_callers_frame(const struct nb_arch *arch,
                                          const struct nb_code_path *path,
                                          const struct nb_instruction *insn, struct nb_rule *rule)
{
    const struct nb_value pc = path->value[insn->via];
    *rule = nb_frameless_rule(arch);
    rule->pc = pc;
    return arch->has_link && insn->flow == NB_FLOW_INDIRECT && pc.load && pc.base == arch->sp &&
           pc.offset >= 0 && nb_value_equals(path->value[arch->sp], rule->cfa);
}

static enum nb_evidence check_jump(const struct nb_arch *arch, const struct nb_code_path *path,
                                   const struct nb_instruction *insn, struct nb_rule *rule)
{
    const uint8_t link = arch->has_link ? arch->tracked[NB_TRACKED_LINK] : insn->via;
    bool is_return = insn->flow == NB_FLOW_INDIRECT &&
                     (insn->via == link || was_popped(arch, path, path->value[insn->via]));
    if (!return_rule(arch, path, path->value[is_return ? insn->via : link], rule))
        return returns_through_callers_frame(arch, path, insn, rule) ? NB_EVIDENCE_WEAK
                                                                     : NB_EVIDENCE_NONE;
    if (!is_return && insn->flow != NB_FLOW_STUB && !rule->pc.load)
        return NB_EVIDENCE_HINT;
    if (nb_code_path_is_misaligned(arch, path))
        return NB_EVIDENCE_WEAK;
    return path->calls == 0 ? NB_EVIDENCE_CERTAIN : NB_EVIDENCE_PROBABLE;
}

/* On x86-64, a helper may move its return address off the stack, and push it back just before it
 * returns. PCRE2's generated code does. `pc` is what it has pushed. */
static enum nb_evidence check_pushed_return(const struct nb_arch *arch,
                                            const struct nb_code_path *path, struct nb_value pc,
                                            struct nb_rule *rule)
{
    *rule = nb_frameless_rule(arch);
    rule->cfa = path->value[arch->sp];
    rule->pc = pc;
    return pc.base < NB_REGISTER_COUNT &&
                   nb_value_equals(rule->cfa, nb_value_of(arch->sp, 0, false))
               ? NB_EVIDENCE_WEAK
               : NB_EVIDENCE_NONE;
}

/* Returns an unsupported value unless the instruction has pushed a register, on x86-64. */
static struct nb_value pushed_value(const struct nb_emulation *emulation,
                                    const struct nb_instruction *insn)
{
    const struct nb_arch *arch = emulation->reader->arch;
    const bool pushes = !arch->has_link && insn->transfer.is_store && nb_lowers_sp(arch, insn) &&
                        insn->transfer.registers[0] < NB_REGISTER_COUNT;
    return pushes && emulation->on_path ? emulation->path.value[insn->transfer.registers[0]]
                                        : (struct nb_value){.base = NB_BASE_UNSUPPORTED};
}

/* If a prologue is about to save the link register, that register holds the return address. */
static enum nb_evidence check_prologue(struct nb_emulation *emulation, struct nb_rule *rule)
{
    const struct nb_arch *arch = emulation->reader->arch;
    int32_t stack_bytes;
    if (!arch->has_link || emulation->path.calls > 0 ||
        !nb_prologue_saves_link(emulation->reader, emulation->path.pc, &stack_bytes))
        return NB_EVIDENCE_NONE;
    struct nb_code_path entry = emulation->path;
    struct nb_value *sp = &entry.value[arch->sp];
    *sp = nb_value_of(sp->base, (int64_t)sp->offset + stack_bytes, sp->load);
    if (return_rule(arch, &entry, entry.value[arch->tracked[NB_TRACKED_LINK]], rule))
        return NB_EVIDENCE_CERTAIN;
    /* The frame's size may have been put in a register just before the emulation began. */
    return sp->base == NB_BASE_UNSUPPORTED ? NB_EVIDENCE_HINT : NB_EVIDENCE_NONE;
}

static bool is_system_call(const struct nb_emulation *emulation, const struct nb_instruction *insn,
                           uint8_t number)
{
    return insn->flow == NB_FLOW_SYSTEM_CALL &&
           nb_value_equals(emulation->path.value[emulation->reader->arch->isa->syscall_register],
                           nb_value_of(NB_BASE_ZERO, number, false));
}

/* Recognizes a thread's root: clone() calls the thread's function, and then exits at once. */
static bool ends_thread(const struct nb_emulation *emulation, const struct nb_instruction *insn)
{
    return is_system_call(emulation, insn, emulation->reader->arch->isa->exit_number) &&
           !emulation->has_forked && emulation->path.calls == 0;
}

/* Stores the rule that it finds, and in `after_call` the return address of the one call on the way
 * to it. That is 0 if there is no call, and UINT64_MAX if there are several. */
static enum nb_evidence search(struct nb_code_position position, bool near_only,
                               struct nb_rule *rule, uint64_t *after_call)
{
    const struct nb_code_reader *reader = position.reader;
    const bool interrupted = position.interrupted;
    enum nb_evidence evidence = NB_EVIDENCE_NONE;
    struct nb_value pushed = {.base = NB_BASE_UNSUPPORTED};
    struct nb_emulation emulation;
    nb_emulation_init(&emulation, position, near_only ? NEAR_STEPS : SEARCH_STEPS);
    while (evidence < NB_EVIDENCE_PROBABLE && nb_emulation_resume(&emulation) &&
           !(near_only && emulation.path.calls > 0)) {
        enum nb_evidence at_prologue =
            interrupted ? check_prologue(&emulation, rule) : NB_EVIDENCE_NONE;
        if (at_prologue != NB_EVIDENCE_NONE)
            return at_prologue;
        struct nb_instruction insn = nb_emulation_step(&emulation);
        struct nb_rule found = {.pc.base = NB_BASE_UNDEFINED};
        enum nb_evidence here = NB_EVIDENCE_NONE;
        if (insn.flow == NB_FLOW_INDIRECT && pushed.base != NB_BASE_UNSUPPORTED)
            here = check_pushed_return(reader->arch, &emulation.path, pushed, &found);
        else if (insn.flow == NB_FLOW_INDIRECT || insn.flow == NB_FLOW_STUB)
            here = check_jump(reader->arch, &emulation.path, &insn, &found);
        else if (!interrupted && ends_thread(&emulation, &insn))
            here = NB_EVIDENCE_CERTAIN;
        else if (is_system_call(&emulation, &insn, reader->arch->isa->exit_group_number))
            emulation.on_path = false;
        pushed = pushed_value(&emulation, &insn);
        if (here > evidence) {
            *rule = found;
            *after_call = emulation.path.calls == 0   ? 0
                          : emulation.path.calls == 1 ? emulation.path.after_call
                                                      : UINT64_MAX;
        }
        evidence = NB_MAX(evidence, insn.flow == NB_FLOW_CALL ? NB_EVIDENCE_CALLS : here);
    }
    return evidence;
}

/* Whether the call before `return_address` is of a function in the same file, which is seen to
 * return. */
static bool calls_returning_function(struct nb_code_reader *reader, uint64_t return_address)
{
    const uint64_t callee =
        nb_code_reader_decode_before(reader, return_address, NB_FLOW_CALL).target;
    const struct nb_cached_file *file = reader->file;
    struct nb_rule rule;
    return callee != 0 &&
           !nb_plt_stub_at(file->elf, nb_cached_source(file), callee, &(struct nb_plt_stub){0}) &&
           search((struct nb_code_position){reader, callee, true}, false, &rule, &(uint64_t){0}) >=
               NB_EVIDENCE_WEAK &&
           nb_value_equals(rule.cfa, nb_frameless_rule(reader->arch).cfa);
}

enum nb_evidence nb_epilogue_find(struct nb_code_position position, struct nb_rule *rule)
{
    uint64_t after_call = 0;
    enum nb_evidence evidence = search(position, false, rule, &after_call);
    /* gcc does not align the stack for a function of the same file that does not need it. */
    if (evidence == NB_EVIDENCE_WEAK && !position.reader->arch->has_link &&
        (position.interrupted || calls_returning_function(position.reader, position.pc)) &&
        (after_call == 0 || calls_returning_function(position.reader, after_call)))
        return NB_EVIDENCE_PROBABLE;
    /* A return address is itself past a call, which might never return. */
    bool past_call = !position.interrupted && evidence == NB_EVIDENCE_CERTAIN && rule->guessed;
    return past_call ? NB_EVIDENCE_PROBABLE : evidence;
}

bool nb_epilogue_find_near(struct nb_code_position position, struct nb_rule *rule)
{
    struct nb_rule found;
    bool is_certain = search(position, true, &found, &(uint64_t){0}) == NB_EVIDENCE_CERTAIN;
    if (is_certain)
        *rule = found;
    return is_certain;
}

bool nb_epilogue_always_returns(struct nb_code_reader *reader, uint64_t start)
{
    const struct nb_arch *arch = reader->arch;
    struct nb_emulation emulation;
    bool has_return = false;
    nb_emulation_init(&emulation, (struct nb_code_position){reader, start, true}, SEARCH_STEPS);
    while (nb_emulation_resume(&emulation)) {
        const struct nb_instruction insn = nb_emulation_step(&emulation);
        if (insn.flow != NB_FLOW_INDIRECT && insn.flow != NB_FLOW_SWITCH &&
            insn.flow != NB_FLOW_STUB)
            continue;
        const struct nb_value target = emulation.path.value[insn.via];
        if (insn.flow != NB_FLOW_INDIRECT ||
            !(arch->has_link ? nb_value_equals(target, nb_frameless_rule(arch).pc)
                             : nb_value_equals(target, nb_value_of(arch->sp, 0, true))))
            return false;
        has_return = true;
    }
    return has_return && !emulation.has_gaps;
}
