#include "unwind/unwind.h"

#include <assert.h>

struct walk {
    struct nb_rule_cache *rules;
    const struct nb_stack_capture *capture;
    const struct nb_arch *arch;
    struct nb_registers registers;
    uint64_t cfa;
    size_t depth;        /* of the current frame; 0 for the leaf */
    bool interrupted;    /* the pc is not a return address */
    struct nb_rule last; /* the rule that led to this frame */
    enum nb_unwind_end end;
};

static bool stop(struct walk *walk, enum nb_unwind_end end)
{
    walk->end = end;
    return false;
}

static bool fits_in(size_t length, uint64_t offset, size_t size)
{
    return length >= size && offset <= length - size;
}

static const struct nb_stack_word *find_trail_word(const struct walk *walk, uint64_t offset)
{
    const struct nb_stack_trail *trail = &walk->capture->trail;
    if (walk->depth >= trail->count || offset >= UINT32_MAX)
        return NULL;
    const struct nb_stack_word *words = trail->steps[walk->depth];
    return words[1].offset == offset ? &words[1] : words[0].offset == offset ? &words[0] : NULL;
}

static bool load(struct walk *walk, uint64_t address, uint64_t *value)
{
    const struct nb_stack_capture *capture = walk->capture;
    const uint64_t offset = address - capture->registers.value[walk->arch->sp];
    const size_t size = walk->arch->word_size;
    const struct nb_far_stack *far = &capture->far;
    const uint8_t *bytes = fits_in(capture->stack_size, offset, size) ? capture->stack + offset
                           : fits_in(far->size, address - far->address, size)
                               ? far->bytes + (address - far->address)
                               : NULL;
    if (bytes) {
        *value = nb_little_endian(bytes, size);
        return true;
    }
    const struct nb_stack_word *word = find_trail_word(walk, offset);
    if (word) {
        *value = (uint64_t)word->high << 32 | word->low;
        return true;
    }
    /* 8 MiB is Linux's default limit on the size of a stack. */
    bool plausible = offset < 8 * NB_MIB;
    *value = 0;
    return stop(walk, plausible && capture->stack_was_cut ? NB_UNWIND_STACK_TOO_DEEP
                                                          : NB_UNWIND_STACK_UNREADABLE);
}

static bool is_known(const struct nb_registers *registers, unsigned number)
{
    return number < NB_REGISTER_COUNT && (registers->known >> number & 1);
}

static bool evaluate(struct walk *walk, struct nb_value value, uint64_t *result)
{
    if (value.base != NB_BASE_CFA && !is_known(&walk->registers, value.base))
        return stop(walk, NB_UNWIND_BAD_UNWIND_DATA);
    *result = value.base == NB_BASE_CFA ? walk->cfa : walk->registers.value[value.base];
    *result += (uint64_t)(int64_t)value.offset;
    return !value.load || load(walk, *result, result);
}

static bool restore(struct walk *walk, struct nb_value value, uint8_t number, uint64_t *result)
{
    /* Compilers do not describe an epilogue's pops. A value whose slot is below sp has been popped,
     * so it is back in its register. */
    if (walk->interrupted && value.load && value.base == NB_BASE_CFA &&
        walk->cfa + (uint64_t)(int64_t)value.offset < walk->registers.value[walk->arch->sp])
        value = nb_value_of(number, 0, false);
    assert(number < NB_REGISTER_COUNT);
    return evaluate(walk, value, result);
}

/* The caller's registers are computed from the callee's, so none is stored until all are known. */
static void restore_registers(struct walk *walk, const struct nb_rule *rule, size_t count)
{
    const struct nb_arch *arch = walk->arch;
    uint64_t values[NB_TRACKED_COUNT] = {0};
    uint32_t known = 1U << arch->sp;
    for (size_t i = 0; i < count; i++)
        known |= (uint32_t)restore(walk, rule->tracked[i], arch->tracked[i], &values[i])
                 << arch->tracked[i];
    for (size_t i = 0; i < count; i++)
        walk->registers.value[arch->tracked[i]] = values[i];
    walk->registers.value[arch->sp] = walk->cfa;
    walk->registers.known = known;
}

static bool frame_pointer_is_null(const struct walk *walk)
{
    uint8_t number = walk->arch->tracked[0];
    return is_known(&walk->registers, number) && walk->registers.value[number] == 0;
}

/* On aarch64, following a frame pointer gives the caller's frame pointer but not the caller's sp.
 * The CFA then comes from the offset at which the caller's rule says the frame pointer is saved. */
static struct nb_value cfa_of(const struct walk *walk, const struct nb_rule *rule)
{
    const struct nb_arch *arch = walk->arch;
    struct nb_value saved_fp = rule->tracked[0];
    if (walk->last.chained && arch->isa && arch->isa->fp_gives_no_cfa && saved_fp.load &&
        saved_fp.base == NB_BASE_CFA)
        return nb_value_of(arch->tracked[0], -saved_fp.offset, false);
    return rule->cfa;
}

/* Moves to the caller's frame. */
static bool step(struct walk *walk, const struct nb_rule *rule)
{
    const struct nb_arch *arch = walk->arch;
    if (rule->pc.base == NB_BASE_UNDEFINED)
        return stop(walk, NB_UNWIND_WHOLE);

    uint64_t sp = walk->registers.value[arch->sp];
    uint64_t cfa;
    if (!evaluate(walk, cfa_of(walk, rule), &cfa))
        return false;
    walk->cfa = cfa + (uint64_t)(int64_t)rule->cfa_addend;
    if (!rule->signal && (walk->cfa < sp || (walk->cfa == sp && rule->pc.load)))
        return stop(walk, NB_UNWIND_BAD_UNWIND_DATA);

    uint64_t pc;
    if (!evaluate(walk, rule->pc, &pc))
        return false;
    bool call_took_link = arch->isa && !rule->signal;
    restore_registers(walk, rule, call_took_link ? NB_TRACKED_LINK : NB_TRACKED_COUNT);
    walk->registers.pc = pc &= ~walk->capture->signature_bits;

    bool was_interrupted = walk->interrupted;
    walk->interrupted = rule->signal;
    walk->last = *rule;
    /* Startup code may zero the link register and the frame pointer, and then jump to a function.
     * That function has no caller. */
    return !(call_took_link && !was_interrupted && pc == 0 && frame_pointer_is_null(walk)) ||
           stop(walk, NB_UNWIND_WHOLE);
}

/* A guessed rule can yield any word that points into code, such as a function pointer. So a guessed
 * return address is accepted only if it follows a call, or is at the root of the stack. */
static bool check_guessed_caller(struct walk *walk, const struct nb_code_site *site,
                                 struct nb_rule *rule)
{
    if (!walk->last.guessed || rule->signal || nb_rule_cache_follows_call(walk->rules, site))
        return true;
    /* Go writes a false return address at the root. A null frame pointer alone proves nothing,
     * since Go also clears the frame pointer when it switches stacks. */
    rule->pc.base = NB_BASE_UNDEFINED;
    return (walk->last.chained && frame_pointer_is_null(walk)) ||
           stop(walk, NB_UNWIND_NO_UNWIND_DATA);
}

static void report_step(const struct walk *walk, struct nb_address_space space,
                        const struct nb_rule *rule, uint8_t span)
{
    if (space.on_step && (walk->depth == 0 || !walk->interrupted))
        space.on_step(space.context,
                      &(struct nb_unwind_step){walk->registers.pc, walk->depth == 0, span, rule});
}

/* Identifies the current frame, and finds the rule for leaving it. */
static bool locate_frame(struct walk *walk, struct nb_address_space space, struct nb_frame *frame,
                         struct nb_rule *rule)
{
    struct nb_resolved_address place = {0};
    uint64_t thumb_bit = walk->arch->isa ? walk->registers.pc & 1 : 0;
    if (!space.locate(space.context, walk->registers.pc - thumb_bit - !walk->interrupted, &place))
        return stop(walk,
                    walk->last.guessed ? NB_UNWIND_NO_UNWIND_DATA : NB_UNWIND_UNKNOWN_MAPPING);
    *frame = place.frame;
    if (frame->kind != NB_FRAME_ELF || place.elf->machine != walk->arch->machine) {
        *rule = walk->arch->guess(&(struct nb_code_bytes){0}, walk->interrupted);
        /* On x86-64, a trampoline either sets up a frame pointer, or only moves sp down by a word.
         */
        if (place.is_trampoline && !walk->arch->isa &&
            walk->registers.value[walk->arch->tracked[0]] !=
                walk->registers.value[walk->arch->sp]) {
            rule->cfa.base = walk->arch->sp;
            rule->tracked[0] = nb_value_of(walk->arch->tracked[0], 0, false);
            rule->chained = false;
        }
        report_step(walk, space, rule, 0);
        return true;
    }

    struct nb_code_site site = {walk->arch, place.elf, place.serial,
                                frame->address + !walk->interrupted + thumb_bit, walk->interrupted};
    const struct nb_cached_rule *known = nb_rule_cache_get(walk->rules, &site);
    *rule = known->rule;
    frame->function_offset = nb_rule_cache_function_offset(known, &site);
    report_step(walk, space, rule, known->span);
    if (rule->signal && !walk->interrupted) { /* the kernel's return address follows no call */
        frame->address++;
        frame->function_offset = frame->function_offset ? frame->function_offset + 1 : 0;
    }
    if (walk->capture->keeps_only_functions && frame->function_offset < known->function_size) {
        frame->address += known->function_size - 1U - frame->function_offset;
        frame->function_offset = known->function_size - 1U;
        frame->is_whole_function = true;
    }
    return check_guessed_caller(walk, &site, rule);
}

enum nb_unwind_end nb_unwind(struct nb_rule_cache *rules, const struct nb_stack_capture *capture,
                             struct nb_address_space space, struct nb_frame *frames, size_t *count,
                             struct nb_stack_extent *extent)
{
    const struct nb_arch *arch = capture->arch;
    struct walk walk = {
        .rules = rules,
        .capture = capture,
        .arch = arch,
        .registers = capture->registers,
        .interrupted =
            arch->isa || !capture->in_kernel || !arch->in_system_call(&capture->registers),
    };

    *extent = (struct nb_stack_extent){0};
    for (*count = 0; *count < NB_USER_FRAME_LIMIT; walk.depth++) {
        struct nb_rule rule;
        if (!locate_frame(&walk, space, &frames[*count], &rule))
            return walk.end;
        if (space.stack_pointers)
            space.stack_pointers[*count] = walk.registers.value[arch->sp];
        ++*count;
        if (!step(&walk, &rule)) {
            if (walk.end == NB_UNWIND_WHOLE || walk.end == NB_UNWIND_STACK_TOO_DEEP)
                *extent = (struct nb_stack_extent){walk.registers.value[arch->sp],
                                                   walk.end == NB_UNWIND_WHOLE};
            bool explained = walk.end == NB_UNWIND_WHOLE || walk.end == NB_UNWIND_STACK_TOO_DEEP ||
                             (walk.end == NB_UNWIND_STACK_UNREADABLE && rule.cfa.base == arch->sp);
            return rule.guessed && !explained ? NB_UNWIND_NO_UNWIND_DATA : walk.end;
        }
    }
    return NB_UNWIND_TOO_MANY_FRAMES;
}

const char *nb_unwind_end_name(enum nb_unwind_end end)
{
    static const char *const names[NB_UNWIND_END_COUNT] = {
        [NB_UNWIND_WHOLE] = "whole",
        [NB_UNWIND_STACK_TOO_DEEP] = "stack_too_deep",
        [NB_UNWIND_TOO_MANY_FRAMES] = "too_many_frames",
        [NB_UNWIND_STACK_UNREADABLE] = "stack_unreadable",
        [NB_UNWIND_NO_UNWIND_DATA] = "no_unwind_data",
        [NB_UNWIND_BAD_UNWIND_DATA] = "bad_unwind_data",
        [NB_UNWIND_UNKNOWN_MAPPING] = "unknown_mapping",
        [NB_UNWIND_FOREIGN_ABI] = "foreign_abi",
    };
    return names[end];
}
