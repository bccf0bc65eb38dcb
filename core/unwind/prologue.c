#include "unwind/prologue.h"

#define LONG_SEARCH_BYTES 512 /* a shorter search is not worth an entry in the cache */

/* True if an instruction starts at `address`, since decoding from 12 bytes back lands there. */
static bool is_boundary(struct nb_code_reader *reader, uint64_t address)
{
    uint64_t at = address - 12;
    while (at < address) {
        struct nb_instruction insn = nb_code_reader_decode(reader, at);
        at += insn.flow == NB_FLOW_STOP || insn.may_be_data ? reader->arch->isa->alignment
                                                            : insn.size;
    }
    return at == address && !nb_code_reader_decode(reader, address).may_be_data;
}

/* Returns the search that began nearest before `pc`, in its file and its instruction set; or NULL.
 */
static struct nb_searched_code *nearest_search(const struct nb_code_reader *reader, uint64_t pc)
{
    struct nb_searched_code *nearest = NULL;
    for (size_t i = 0; i < NB_COUNT(reader->prologues->entries); i++) {
        struct nb_searched_code *it = &reader->prologues->entries[i];
        if (it->serial == reader->file->serial && it->save < pc &&
            (pc - it->save) % reader->arch->isa->alignment == 0 &&
            (!nearest || it->save > nearest->save))
            nearest = it;
    }
    return nearest;
}

static bool find_link_save(struct nb_code_reader *reader, uint64_t pc, uint64_t max_bytes,
                           uint64_t *save)
{
    const struct nb_isa *isa = reader->arch->isa;
    struct nb_prologue_cache *cache = reader->prologues;
    struct nb_searched_code *known = nearest_search(reader, pc);
    for (*save = pc; pc - *save < max_bytes;) {
        if (known && *save - known->save <= known->size) {
            *save = known->save;
            known->size = (uint32_t)NB_MAX(known->size, pc - *save);
            return pc - *save <= max_bytes;
        }
        *save -= isa->alignment;
        const uint8_t *code = nb_code_reader_at(reader, nb_clear_thumb_bit(*save));
        if (!code)
            return false;
        if (!isa->saves_link(code, *save) || !is_boundary(reader, *save) ||
            !nb_prologue_saves_link(reader, *save, &(int32_t){0}))
            continue;
        if (pc - *save > LONG_SEARCH_BYTES)
            cache->entries[cache->next++ % NB_COUNT(cache->entries)] =
                (struct nb_searched_code){*save, (uint32_t)(pc - *save), reader->file->serial};
        return true;
    }
    return false;
}

static bool lowers_sp(const struct nb_arch *arch, const struct nb_instruction *insn)
{
    return insn->sum.present && insn->sum.to == arch->sp && insn->sum.from == arch->sp &&
           (insn->sum.amount < 0 || insn->sum.scale < 0);
}

/* True if the instruction can be a prologue's lowering of sp before it saves the link register. On
 * ARM only variadic arguments come that early, and their push ends with r3. */
static bool allocates_stack(const struct nb_arch *arch, const struct nb_instruction *insn)
{
    uint8_t count = insn->transfer.count;
    bool pushes_others =
        arch->word_size == 4 && count > 0 &&
        (insn->transfer.registers[count - 1] != 3 || insn->transfer.registers[0] != 4 - count);
    return lowers_sp(arch, insn) && -insn->sum.amount <= arch->isa->max_early_stack_bytes &&
           !pushes_others;
}

static bool runs_straight(struct nb_code_reader *reader, uint64_t from, uint64_t to)
{
    while (from < to) {
        struct nb_instruction insn = nb_code_reader_decode(reader, from);
        if (insn.flow != NB_FLOW_NEXT && !insn.skip_size)
            return false;
        from += insn.size;
    }
    return from == to;
}

/* Returns the start of the prologue that saves the link register at `save`. The prologue may first
 * lower sp, for variadic arguments or for the whole frame. */
static uint64_t find_start(struct nb_code_reader *reader, uint64_t save)
{
    const struct nb_arch *arch = reader->arch;
    uint64_t start = save;
    for (uint64_t at = save; save - at < arch->isa->max_bytes_before_save;) {
        at -= arch->isa->alignment;
        struct nb_instruction insn = nb_code_reader_decode(reader, at);
        if (allocates_stack(arch, &insn) && runs_straight(reader, at, start) &&
            is_boundary(reader, at))
            start = insn.sum.scale ? at - 4 : at; /* a large size is first loaded into a register */
    }
    return start;
}

bool nb_prologue_saves_link(struct nb_code_reader *reader, uint64_t pc, int32_t *stack_bytes)
{
    const uint8_t *code = nb_code_reader_at(reader, nb_clear_thumb_bit(pc));
    if (!code || !reader->arch->isa->saves_link(code, pc))
        return false;
    struct nb_instruction last = {0};
    *stack_bytes = 0;
    for (uint64_t at = find_start(reader, pc); at < pc; at += last.size) {
        struct nb_instruction insn = nb_code_reader_decode(reader, at);
        if (lowers_sp(reader->arch, &insn))
            *stack_bytes += insn.sum.scale ? last.sum.amount : -insn.sum.amount;
        last = insn;
    }
    last = nb_code_reader_decode(reader, pc);
    return *stack_bytes > 0 || lowers_sp(reader->arch, &last); /* else the store is a spill */
}

static bool is_saved(const struct nb_arch *arch, const struct nb_code_path *path, size_t tracked)
{
    return path->saved[tracked].address.base == arch->sp &&
           nb_value_equals(path->saved[tracked].value,
                           nb_value_of(arch->tracked[tracked], 0, false));
}

/* True if `path` shows the function's whole frame at least as well as `best`. The frame is complete
 * at the first call or, in a function with no call, where sp is lowest. */
static bool shows_more_of_frame(const struct nb_arch *arch, const struct nb_code_path *path,
                                const struct nb_code_path *best)
{
    struct nb_value sp = path->value[arch->sp];
    return best->calls == 0 && is_saved(arch, path, NB_TRACKED_LINK) &&
           (path->calls > 0 || sp.base != arch->sp || sp.offset <= best->value[arch->sp].offset);
}

bool nb_prologue_find(struct nb_code_reader *reader, uint64_t pc, uint64_t max_bytes,
                      uint32_t step_limit, struct nb_prologue *prologue)
{
    uint64_t save;
    if (!find_link_save(reader, pc, max_bytes, &save))
        return false;
    struct nb_emulation emulation;
    nb_emulation_init(&emulation, reader, find_start(reader, save), true, step_limit);
    *prologue = (struct nb_prologue){emulation.path.pc, emulation.path, NB_PC_OUTSIDE};

    while (nb_emulation_resume(&emulation)) {
        if (emulation.path.pc == pc) {
            prologue->pc = emulation.path.calls == 0 ? NB_PC_REACHED : NB_PC_PAST_CALL;
            prologue->path = emulation.path.calls == 0 ? emulation.path : prologue->path;
            return true;
        }
        bool was_in_frame = is_saved(reader->arch, &emulation.path, NB_TRACKED_LINK);
        struct nb_instruction insn = nb_emulation_step(&emulation);
        bool in_frame = is_saved(reader->arch, &emulation.path, NB_TRACKED_LINK);
        if (shows_more_of_frame(reader->arch, &emulation.path, &prologue->path))
            prologue->path = emulation.path;
        if (insn.flow == NB_FLOW_CALL &&
            emulation.path.pc == pc) { /* even if data follows the call */
            prologue->pc = NB_PC_PAST_CALL;
            return true;
        }
        emulation.has_gaps |=
            insn.flow == NB_FLOW_SWITCH || (insn.flow == NB_FLOW_INDIRECT && in_frame);
        if (was_in_frame && !in_frame) /* a tail call may follow */
            emulation.on_path = false;
    }
    prologue->pc = emulation.has_gaps ? NB_PC_UNSEEN : NB_PC_OUTSIDE;
    return true;
}

bool nb_prologue_rule(const struct nb_arch *arch, const struct nb_prologue *prologue, unsigned base,
                      struct nb_rule *rule)
{
    const struct nb_code_path *path = &prologue->path;
    if (base >= NB_REGISTER_COUNT || path->value[base].base != arch->sp || path->value[base].load)
        return false;
    *rule = (struct nb_rule){.cfa = nb_value_of(base, -path->value[base].offset, false),
                             .guessed = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        rule->tracked[i] = is_saved(arch, path, i)
                               ? nb_value_of(NB_BASE_CFA, path->saved[i].address.offset, true)
                               : nb_value_of(arch->tracked[i], 0, false);
    }
    rule->pc = rule->tracked[NB_TRACKED_LINK];
    return !rule->pc.load || rule->pc.offset < 0;
}
