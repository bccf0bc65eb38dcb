#include "unwind/analysis/prologue.h"

#include "unwind/analysis/function_start.h"

#define LONG_SEARCH_BYTES 512 /* a shorter search is not worth an entry in the cache */
#define STEP_BYTES 256        /* how much code is searched at a time, going back */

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

/* Returns the search that began nearest before `pc`, in its file and its instruction set;
 * or NULL. */
static struct nb_searched_code *nearest_search(const struct nb_code_reader *reader, uint64_t pc)
{
    struct nb_searched_code *nearest = NULL;
    for (size_t i = 0; i < NB_COUNT(reader->prologues->entries); i++) {
        struct nb_searched_code *it = &reader->prologues->entries[i];
        if (it->serial == reader->file->serial && it->prologue < pc &&
            (pc - it->prologue) % reader->arch->isa->alignment == 0 &&
            (!nearest || it->prologue > nearest->prologue))
            nearest = it;
    }
    return nearest;
}

/* Finds the last instruction from `from` up to `to` that saves the link register. */
static bool find_link_save(struct nb_code_reader *reader, uint64_t from, uint64_t to,
                           uint64_t *save)
{
    const struct nb_isa *isa = reader->arch->isa;
    for (*save = to; *save > from;) {
        *save -= isa->alignment;
        const uint8_t *code = nb_code_reader_at(reader, nb_clear_thumb_bit(reader, *save));
        if (code && isa->saves_link(code, *save) && is_boundary(reader, *save) &&
            nb_prologue_saves_link(reader, *save, &(int32_t){0}))
            return true;
    }
    return false;
}

/* Finds the nearest prologue before `pc`: where it saves the link register, or else where it
 * starts. */
static bool search_back(struct nb_code_reader *reader, uint64_t pc, uint64_t max_bytes,
                        uint64_t *found)
{
    struct nb_prologue_cache *cache = reader->prologues;
    struct nb_searched_code *known = nearest_search(reader, pc);
    const struct nb_elf_span *code =
        nb_elf_segment_at(reader->file->elf, nb_clear_thumb_bit(reader, pc) - 1);
    const uint64_t lowest =
        pc - (code ? NB_MIN(max_bytes, nb_clear_thumb_bit(reader, pc) - code->address) : 0);
    for (uint64_t to = pc, from; to > lowest; to = from) {
        if (known && to - known->prologue <= known->size) {
            *found = known->prologue;
            known->size = (uint32_t)NB_MAX(known->size, pc - *found);
            return *found >= lowest;
        }
        from = to - NB_MIN(to - lowest, STEP_BYTES);
        if (!(reader->arch->has_link ? find_link_save : nb_function_start_with_frame)(reader, from,
                                                                                      to, found))
            continue;
        if (pc - *found > LONG_SEARCH_BYTES)
            cache->entries[cache->next++ % NB_COUNT(cache->entries)] =
                (struct nb_searched_code){*found, (uint32_t)(pc - *found), reader->file->serial};
        return true;
    }
    return false;
}

/* True if the instruction can be a prologue's lowering of sp before it saves the link register. On
 * ARM only variadic arguments come that early, and their push ends with r3. */
static bool allocates_stack(const struct nb_arch *arch, const struct nb_instruction *insn)
{
    uint8_t count = insn->transfer.count;
    bool pushes_others =
        arch->word_size == 4 && count > 0 &&
        (insn->transfer.registers[count - 1] != 3 || insn->transfer.registers[0] != 4 - count);
    return nb_lowers_sp(arch, insn) && -insn->sum.amount <= arch->isa->max_early_stack_bytes &&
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
    const uint8_t *code = nb_code_reader_at(reader, nb_clear_thumb_bit(reader, pc));
    if (!code || !reader->arch->isa->saves_link(code, pc))
        return false;
    struct nb_instruction last = {0};
    *stack_bytes = 0;
    for (uint64_t at = find_start(reader, pc); at < pc; at += last.size) {
        struct nb_instruction insn = nb_code_reader_decode(reader, at);
        if (nb_lowers_sp(reader->arch, &insn))
            *stack_bytes += insn.sum.scale ? last.sum.amount : -insn.sum.amount;
        last = insn;
    }
    last = nb_code_reader_decode(reader, pc);
    return *stack_bytes > 0 || nb_lowers_sp(reader->arch, &last); /* else the store is a spill */
}

static bool is_saved(const struct nb_arch *arch, const struct nb_code_path *path, size_t tracked)
{
    return path->saved[tracked].address.base == arch->sp &&
           nb_value_equals(path->saved[tracked].value,
                           nb_value_of(arch->tracked[tracked], 0, false));
}

static bool is_in_frame(const struct nb_arch *arch, const struct nb_code_path *path)
{
    return arch->has_link
               ? is_saved(arch, path, NB_TRACKED_LINK)
               : path->value[arch->sp].base != arch->sp || path->value[arch->sp].offset < 0;
}

/* True if `path` shows the function's whole frame at least as well as `best`. The frame is complete
 * at the first call or, in a function with no call, where sp is lowest. */
static bool shows_more_of_frame(const struct nb_arch *arch, const struct nb_code_path *path,
                                const struct nb_code_path *best)
{
    struct nb_value sp = path->value[arch->sp];
    return best->calls == 0 && is_in_frame(arch, path) &&
           (path->calls > 0 || sp.base != arch->sp || sp.offset <= best->value[arch->sp].offset);
}

/* On x86-64, arguments are pushed, so the frame at one call need not be that at another. */
static bool note_pc(const struct nb_arch *arch, const struct nb_code_path *path,
                    struct nb_prologue *prologue)
{
    prologue->pc = path->calls == 0 ? NB_PC_REACHED : NB_PC_PAST_CALL;
    if (path->calls == 0 || !arch->has_link)
        prologue->path = *path;
    return true;
}

bool nb_prologue_find(struct nb_code_reader *reader, uint64_t pc, uint64_t max_bytes,
                      uint32_t step_limit, struct nb_prologue *prologue)
{
    const struct nb_arch *arch = reader->arch;
    uint64_t found;
    if (!search_back(reader, pc, max_bytes, &found))
        return false;
    struct nb_emulation emulation;
    nb_emulation_init(
        &emulation,
        (struct nb_code_position){reader, arch->has_link ? find_start(reader, found) : found, true},
        step_limit);
    *prologue = (struct nb_prologue){emulation.path.pc, emulation.path, NB_PC_OUTSIDE};

    while (nb_emulation_resume(&emulation)) {
        if (emulation.path.pc == pc)
            return note_pc(arch, &emulation.path, prologue);
        bool was_in_frame = is_in_frame(arch, &emulation.path);
        struct nb_instruction insn = nb_emulation_step(&emulation);
        bool in_frame = is_in_frame(arch, &emulation.path);
        if (shows_more_of_frame(arch, &emulation.path, &prologue->path))
            prologue->path = emulation.path;
        if (insn.flow == NB_FLOW_CALL &&
            emulation.path.pc == pc) /* even if data follows the call */
            return note_pc(arch, &emulation.path, prologue);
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
    *rule = nb_frameless_rule(arch);
    const int32_t pushed = rule->cfa.offset; /* by the call */
    rule->cfa = nb_value_of(base, pushed - path->value[base].offset, false);
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (is_saved(arch, path, i))
            rule->tracked[i] =
                nb_value_of(NB_BASE_CFA, path->saved[i].address.offset - pushed, true);
    }
    rule->pc = arch->has_link ? rule->tracked[NB_TRACKED_LINK] : rule->pc;
    return !rule->pc.load || rule->pc.offset < 0;
}
