#include "unwind/analysis.h"

#include "unwind/epilogue.h"
#include "unwind/prologue.h"

/* In instructions. */
#define GLANCE 16
#define PROLOGUE_REACH 96
#define SEARCH_REACH 1500

static bool agrees(const struct nb_arch *arch, const struct nb_prologue *prologue,
                   const struct nb_rule *rule)
{
    struct nb_rule own;
    return rule->pc.load && nb_prologue_rule(arch, prologue, rule->cfa.base, &own) &&
           nb_value_equals(own.cfa, rule->cfa) && nb_value_equals(own.pc, rule->pc);
}

/* By the stack pointer; or if that has moved by an unknown amount, by a frame pointer. */
static bool best_rule(const struct nb_arch *arch, const struct nb_prologue *prologue,
                      struct nb_rule *rule)
{
    return nb_prologue_rule(arch, prologue, arch->sp, rule) ||
           nb_prologue_rule(arch, prologue, arch->tracked[0], rule) ||
           nb_prologue_rule(arch, prologue, arch->tracked[1], rule);
}

static struct nb_rule no_frame(const struct nb_arch *arch)
{
    struct nb_rule rule = {.cfa = nb_value_of(arch->sp, 0, false), .guessed = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule.tracked[i] = nb_value_of(arch->tracked[i], 0, false);
    rule.pc = rule.tracked[NB_TRACKED_LINK];
    return rule;
}

bool nb_analyse(struct nb_spot spot, const struct nb_rule *listed, struct nb_finding *finding)
{
    const struct nb_arch *arch = spot.listing->arch;
    struct nb_rule *rule = &finding->rule;
    *finding = (struct nb_finding){.rule = no_frame(arch)};

    enum nb_outlook outlook = NB_OUTLOOK_NONE;
    if (spot.interrupted || !listed)
        outlook = nb_epilogue_find(spot.listing, spot.pc, spot.interrupted, SEARCH_REACH, rule);
    bool has_return = outlook >= NB_OUTLOOK_PROBABLE;
    if (has_return && !rule->pc.load)
        return true; /* no prologue has run */

    struct nb_prologue prologue;
    bool might_be_frameless = spot.interrupted && !has_return;
    bool has_prologue = nb_prologue_find(
        spot.listing, spot.pc, might_be_frameless ? SEARCH_REACH : PROLOGUE_REACH, &prologue);
    if (might_be_frameless && (!has_prologue || prologue.pc == NB_PC_OUTSIDE))
        return true;

    bool in_prologue = has_prologue && spot.interrupted && prologue.pc == NB_PC_REACHED;
    if (listed && outlook != NB_OUTLOOK_CERTAIN &&
        !(in_prologue && best_rule(arch, &prologue, rule)))
        *rule = *listed;
    if (has_prologue && (has_return || listed) && agrees(arch, &prologue, rule)) {
        finding->function = nb_without_mode(prologue.start);
        return true;
    }
    if (listed || outlook == NB_OUTLOOK_CERTAIN)
        return true;
    return (has_prologue && best_rule(arch, &prologue, rule)) || has_return;
}

void nb_analyse_return(struct nb_spot spot, struct nb_rule *rule)
{
    struct nb_rule found;
    if (spot.interrupted && rule->pc.base != NB_BASE_UNDEFINED &&
        nb_epilogue_find(spot.listing, spot.pc, true, GLANCE, &found) == NB_OUTLOOK_CERTAIN)
        *rule = found;
}

/* A system call's number is loaded, and the call is made. */
static bool is_trampoline(struct nb_spot spot, uint64_t start, struct nb_rule *rule)
{
    const struct nb_isa *isa = spot.listing->arch->isa;
    struct nb_instruction load = nb_listing_decode(spot.listing, start);
    return load.sum.present && load.sum.to == isa->system_call && load.sum.from == NB_BASE_ZERO &&
           (spot.pc == start || spot.pc == start + load.size) &&
           nb_listing_decode(spot.listing, start + load.size).flow == NB_FLOW_SYSTEM_CALL &&
           isa->signal_frame(load.sum.amount, rule);
}

bool nb_analyse_signal(struct nb_spot spot, struct nb_rule *rule)
{
    return is_trampoline(spot, spot.pc, rule) ||
           (spot.interrupted &&
            (is_trampoline(spot, spot.pc - 2, rule) || is_trampoline(spot, spot.pc - 4, rule)));
}

bool nb_analyse_follows_call(struct nb_spot spot)
{
    for (uint8_t size = 2; size <= 4; size += 2) {
        struct nb_instruction it = nb_listing_decode(spot.listing, spot.pc - size);
        if (it.flow == NB_FLOW_CALL && it.size == size)
            return true;
    }
    return false;
}
