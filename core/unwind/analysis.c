#include "unwind/analysis.h"

#include "unwind/epilogue.h"
#include "unwind/prologue.h"

/* In bytes. */
#define LARGEST_FUNCTION (64 * NB_KIB)
#define LONGEST_PROLOGUE 128
#define LONGEST_ENTRY 160
#define LONGEST_ROW 64

/* In instructions. */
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

/* Sets `rule` from the code ahead, unless a table is the better source. */
static enum nb_outlook look_ahead(struct nb_code_position position, const struct nb_rule *listed,
                                  struct nb_rule *rule)
{
    *rule = no_frame(position.reader->arch);
    if (!listed)
        return nb_epilogue_find(position.reader, position.pc, position.interrupted, rule);
    if (position.interrupted && nb_epilogue_glance(position.reader, position.pc, rule))
        return NB_OUTLOOK_CERTAIN;
    *rule = *listed;
    return NB_OUTLOOK_PROBABLE;
}

/* For when the code ahead gives nothing, or is contradicted. Returns whether there is a rule. */
static bool look_behind(struct nb_code_position position, enum nb_outlook outlook,
                        struct nb_rule *rule)
{
    struct nb_prologue prologue;
    bool has_return = outlook >= NB_OUTLOOK_PROBABLE;
    if (!nb_prologue_find(position.reader, position.pc, LARGEST_FUNCTION, SEARCH_REACH,
                          &prologue) ||
        prologue.pc == NB_PC_OUTSIDE)
        return has_return ||
               (position.interrupted && outlook != NB_OUTLOOK_CALLS); /* it has no frame */
    if (has_return && prologue.pc == NB_PC_UNSEEN)
        return true;
    return best_rule(position.reader->arch, &prologue, rule) || has_return;
}

bool nb_analyse(struct nb_code_position position, const struct nb_rule *listed,
                struct nb_finding *finding)
{
    struct nb_rule *rule = &finding->rule;
    enum nb_outlook outlook = look_ahead(position, listed, rule);
    if (outlook < NB_OUTLOOK_PROBABLE)
        return look_behind(position, outlook, rule);
    struct nb_prologue prologue;
    if (!rule->pc.load ||
        !nb_prologue_find(position.reader, position.pc, LARGEST_FUNCTION, PROLOGUE_REACH,
                          &prologue) ||
        prologue.pc == NB_PC_OUTSIDE)
        return true;

    if (agrees(position.reader->arch, &prologue, rule))
        finding->function = nb_without_mode(prologue.start);
    else if (outlook != NB_OUTLOOK_CERTAIN && (!listed || prologue.pc == NB_PC_REACHED))
        return look_behind(position, outlook, rule);
    return true;
}

void nb_analyse_edges(struct nb_code_position position, struct nb_finding *finding)
{
    const struct nb_arch *arch = position.reader->arch;
    if (!position.interrupted || finding->rule.pc.base == NB_BASE_UNDEFINED)
        return;
    struct nb_rule found;
    struct nb_prologue prologue;
    uint64_t reach = NB_MIN(nb_without_mode(position.pc) - finding->function, LONGEST_PROLOGUE);
    if (nb_epilogue_glance(position.reader, position.pc, &found) ||
        (nb_value_equals(finding->rule.cfa, no_frame(arch).cfa) &&
         nb_prologue_find(position.reader, position.pc, reach, PROLOGUE_REACH, &prologue) &&
         prologue.pc == NB_PC_REACHED && best_rule(arch, &prologue, &found)))
        finding->rule = found;
}

/* A decoder has numbers of its own for the registers that do not matter here. */
static uint32_t bit_of(uint8_t number)
{
    return number < NB_REGISTER_COUNT ? 1U << number : 0;
}

static bool leaves_frame_alone(const struct nb_arch *arch, const struct nb_instruction *it)
{
    uint32_t changed = it->clobbers | (it->sum.present ? bit_of(it->sum.to) : 0);
    for (size_t i = 0; i < it->transfer.count; i++) /* a store may be what saves it */
        changed |= bit_of(it->transfer.registers[i]);
    uint32_t vital = 1U << arch->sp;
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        vital |= 1U << arch->tracked[i];
    return (changed & vital) == 0 && !it->doubtful &&
           (it->flow == NB_FLOW_NEXT || (it->flow == NB_FLOW_JUMP && it->bypass == it->size));
}

/* Where instructions vary in size the start is a guess, which must lead to the spot. */
struct nb_row nb_analyse_row(struct nb_code_position position)
{
    const uint64_t pc = nb_without_mode(position.pc);
    const uint64_t first = pc & -(uint64_t)LONGEST_ROW;
    struct nb_row row = {first, first};
    while (row.end < first + LONGEST_ROW) {
        struct nb_instruction it =
            nb_code_reader_decode(position.reader, row.end + (position.pc - pc));
        bool is_before = row.end < pc;
        if (it.size == 0 || (is_before && row.end + it.size > pc))
            return (struct nb_row){0};
        bool is_plain = leaves_frame_alone(position.reader->arch, &it);
        if (!is_plain && !is_before)
            break;
        row.end += it.size;
        row.start = is_plain ? row.start : row.end;
    }
    return row;
}

bool nb_analyse_entry(struct nb_code_position position, uint64_t entry)
{
    const struct nb_isa *isa = position.reader->arch->isa;
    uint64_t end = nb_without_mode(position.pc);
    if (entry == 0 || end - !position.interrupted - nb_without_mode(entry) > LONGEST_ENTRY)
        return false;
    for (uint64_t at = entry; nb_without_mode(at) < end + position.interrupted;) {
        struct nb_instruction it = nb_code_reader_decode(position.reader, at);
        bool is_at_end = nb_without_mode(at) == end;
        if (it.flow == NB_FLOW_STOP ||
            isa->saves_link(nb_code_reader_at(position.reader, nb_without_mode(at)), at) ||
            (!is_at_end && it.flow != NB_FLOW_NEXT && it.flow != NB_FLOW_CALL && !it.bypass))
            return false;
        at += it.size;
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

/* A system call's number is loaded, and the call is made. */
static bool is_trampoline(struct nb_code_position position, uint64_t start, struct nb_rule *rule)
{
    const struct nb_isa *isa = position.reader->arch->isa;
    struct nb_instruction load = nb_code_reader_decode(position.reader, start);
    return load.sum.present && load.sum.to == isa->system_call && load.sum.from == NB_BASE_ZERO &&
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
        struct nb_instruction it = nb_code_reader_decode(position.reader, position.pc - size);
        if (it.flow == NB_FLOW_CALL && it.size == size)
            return true;
    }
    return nb_analyse_goroutine(position);
}
