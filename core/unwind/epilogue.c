#include "unwind/epilogue.h"

#include "unwind/prologue.h"

/* In instructions. */
#define SEARCH_REACH 1500
#define GLANCE_REACH 64

static struct nb_value against_cfa(struct nb_value value, struct nb_value cfa)
{
    if (!value.load || cfa.load || value.base != cfa.base)
        return value;
    return nb_value_of(NB_BASE_CFA, value.offset - cfa.offset, true);
}

/* Whether the value comes from a part of the starting frame that has been popped since. */
static bool was_popped(const struct nb_arch *arch, const struct nb_path *path,
                       struct nb_value value)
{
    struct nb_value sp = path->value[arch->sp];
    return value.load && !sp.load && value.base == sp.base && value.offset < sp.offset &&
           (value.base != arch->sp || value.offset >= 0);
}

/* The rule for leaving by way of `pc`. False if no function could end so. */
static bool leave(const struct nb_arch *arch, const struct nb_path *path, struct nb_value pc,
                  struct nb_rule *rule)
{
    struct nb_value cfa = path->value[arch->sp];
    bool in_link = nb_value_equals(pc, nb_value_of(arch->tracked[NB_TRACKED_LINK], 0, false));
    if (cfa.base >= NB_REGISTER_COUNT || (cfa.base == arch->sp && cfa.offset < 0) ||
        !(in_link || was_popped(arch, path, pc) || (cfa.load && pc.load)))
        return false;
    *rule = (struct nb_rule){.cfa = cfa, .pc = against_cfa(pc, cfa), .guessed = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule->tracked[i] = against_cfa(path->value[arch->tracked[i]], cfa);
    return true;
}

static enum nb_outlook judge_jump(const struct nb_arch *arch, const struct nb_path *path,
                                  const struct nb_instruction *it, struct nb_rule *rule)
{
    uint8_t link = arch->tracked[NB_TRACKED_LINK];
    bool is_return = it->flow == NB_FLOW_INDIRECT &&
                     (it->via == link || was_popped(arch, path, path->value[it->via]));
    if (!leave(arch, path, path->value[is_return ? it->via : link], rule))
        return NB_OUTLOOK_NONE;
    if (!is_return && it->flow != NB_FLOW_STUB && !rule->pc.load)
        return NB_OUTLOOK_HINT;
    return path->calls == 0 ? NB_OUTLOOK_CERTAIN : NB_OUTLOOK_PROBABLE;
}

/* A prologue that is about to save the link register shows it to hold the return address. */
static enum nb_outlook judge_prologue(struct nb_emulation *emulation, struct nb_rule *rule)
{
    const struct nb_arch *arch = emulation->reader->arch;
    int32_t room;
    if (emulation->path.calls > 0 ||
        !nb_prologue_saves_link(emulation->reader, emulation->path.pc, &room))
        return NB_OUTLOOK_NONE;
    struct nb_path entry = emulation->path;
    struct nb_value *sp = &entry.value[arch->sp];
    *sp = nb_value_of(sp->base, (int64_t)sp->offset + room, sp->load);
    if (leave(arch, &entry, entry.value[arch->tracked[NB_TRACKED_LINK]], rule))
        return NB_OUTLOOK_CERTAIN;
    /* The frame's size may have been put in a register just before we started. */
    return sp->base == NB_BASE_UNSUPPORTED ? NB_OUTLOOK_HINT : NB_OUTLOOK_NONE;
}

static bool calls_kernel(const struct nb_emulation *emulation, const struct nb_instruction *it,
                         uint8_t number)
{
    return it->flow == NB_FLOW_SYSTEM_CALL &&
           nb_value_equals(emulation->path.value[emulation->reader->arch->isa->system_call],
                           nb_value_of(NB_BASE_ZERO, number, false));
}

/* clone() calls a thread's function, and then ends the thread at once. */
static bool ends_thread(const struct nb_emulation *emulation, const struct nb_instruction *it)
{
    return calls_kernel(emulation, it, emulation->reader->arch->isa->exit_call) &&
           !emulation->has_forked && emulation->path.calls == 0;
}

static enum nb_outlook search(struct nb_code_reader *reader, uint64_t pc, bool interrupted,
                              bool glance, struct nb_rule *rule)
{
    enum nb_outlook outlook = NB_OUTLOOK_NONE;
    struct nb_emulation emulation;
    nb_emulation_init(&emulation, reader, pc, interrupted, glance ? GLANCE_REACH : SEARCH_REACH);
    while (outlook <= NB_OUTLOOK_HINT && nb_emulation_resume(&emulation) &&
           !(glance && emulation.path.calls > 0)) {
        enum nb_outlook at_prologue =
            interrupted ? judge_prologue(&emulation, rule) : NB_OUTLOOK_NONE;
        if (at_prologue != NB_OUTLOOK_NONE)
            return at_prologue;
        struct nb_instruction it = nb_emulation_step(&emulation);
        struct nb_rule found = {.pc.base = NB_BASE_UNDEFINED};
        enum nb_outlook here = NB_OUTLOOK_NONE;
        if (it.flow == NB_FLOW_INDIRECT || it.flow == NB_FLOW_STUB)
            here = judge_jump(reader->arch, &emulation.path, &it, &found);
        else if (!interrupted && ends_thread(&emulation, &it))
            here = NB_OUTLOOK_CERTAIN;
        else if (calls_kernel(&emulation, &it, reader->arch->isa->exit_group_call))
            emulation.on_path = false;
        if (here > outlook)
            *rule = found;
        outlook = NB_MAX(outlook, it.flow == NB_FLOW_CALL ? NB_OUTLOOK_CALLS : here);
    }
    return outlook;
}

enum nb_outlook nb_epilogue_find(struct nb_code_reader *reader, uint64_t pc, bool interrupted,
                                 struct nb_rule *rule)
{
    enum nb_outlook outlook = search(reader, pc, interrupted, false, rule);
    /* A return address is itself past a call. */
    bool past_call = !interrupted && outlook == NB_OUTLOOK_CERTAIN && rule->guessed;
    return past_call ? NB_OUTLOOK_PROBABLE : outlook;
}

bool nb_epilogue_glance(struct nb_code_reader *reader, uint64_t pc, struct nb_rule *rule)
{
    struct nb_rule found;
    bool is_certain = search(reader, pc, true, true, &found) == NB_OUTLOOK_CERTAIN;
    if (is_certain)
        *rule = found;
    return is_certain;
}
