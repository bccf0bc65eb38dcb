#include "unwind/step.h"

#include <assert.h>

/* In bytes. A signal's frame on the interrupted stack is at most this far from the
 * interrupted sp. */
#define LARGEST_SIGNAL_FRAME (64 * NB_KIB)

/* The places of fields in Go's struct g, in words. */
enum {
    G_STACK_LOW,
    G_STACK_HIGH,
    G_SAVED_SP = 7,
    G_SAVED_PC,
    G_SAVED_LINK = 11, /* before Go 1.25, a word of 0 comes first */
};

/* ---- Memory ---- */

static const uint8_t *bytes_in(struct nb_stack_piece piece, uint64_t address, size_t size)
{
    const uint64_t offset = address - piece.address;
    return piece.size >= size && offset <= piece.size - size ? piece.bytes + offset : NULL;
}

static const struct nb_stack_word *find_trail_word(const struct nb_walk *walk, uint64_t offset)
{
    const struct nb_stack_trail *trail = &walk->capture->trail;
    if (walk->depth >= trail->count || offset >= UINT32_MAX)
        return NULL;
    const struct nb_stack_word *words = trail->steps[walk->depth];
    return words[1].offset == offset ? &words[1] : words[0].offset == offset ? &words[0] : NULL;
}

bool nb_walk_load(struct nb_walk *walk, uint64_t address, uint64_t *value)
{
    const struct nb_stack_capture *capture = walk->capture;
    const uint64_t first_sp = capture->registers.value[walk->arch->sp];
    const size_t size = walk->arch->word_size;
    const uint8_t *bytes = bytes_in(
        (struct nb_stack_piece){first_sp, capture->stack, capture->stack_size}, address, size);
    for (size_t i = 0; !bytes && i <= capture->piece_count; i++)
        bytes = bytes_in(i < capture->piece_count ? capture->pieces[i] : capture->red_zone, address,
                         size);
    if (bytes) {
        *value = nb_little_endian(bytes, size);
        return true;
    }
    const struct nb_stack_word *word = find_trail_word(walk, address - first_sp);
    if (word) {
        *value = (uint64_t)word->high << 32 | word->low;
        return true;
    }
    const bool is_plausible = address - first_sp < NB_LARGEST_STACK && walk->first_stack_end == 0;
    *value = 0;
    walk->needed = address;
    return nb_walk_stop(walk, is_plausible && capture->stack_was_cut ? NB_UNWIND_STACK_TOO_DEEP
                                                                     : NB_UNWIND_STACK_UNREADABLE);
}

/* ---- Registers ---- */

static bool is_known(const struct nb_registers *registers, unsigned number)
{
    return number < NB_REGISTER_COUNT && (registers->known >> number & 1);
}

/* `extra` is added before any load. */
static bool evaluate(struct nb_walk *walk, struct nb_value value, uint64_t extra, uint64_t *result)
{
    if (value.base != NB_BASE_CFA && !is_known(&walk->registers, value.base))
        return nb_walk_stop(walk, NB_UNWIND_BAD_UNWIND_DATA);
    *result = value.base == NB_BASE_CFA ? walk->cfa : walk->registers.value[value.base];
    *result += (uint64_t)(int64_t)value.offset + extra;
    return !value.load || nb_walk_load(walk, *result, result);
}

static bool restore(struct nb_walk *walk, struct nb_value value, uint8_t number, uint64_t *result)
{
    /* Compilers do not describe an epilogue's pops. A value whose slot is below sp has been popped,
     * so it is back in its register. */
    if (walk->interrupted && value.load && value.base == NB_BASE_CFA &&
        walk->cfa + (uint64_t)(int64_t)value.offset < nb_walk_sp(walk))
        value = nb_value_of(number, 0, false);
    assert(number < NB_REGISTER_COUNT);
    return evaluate(walk, value, 0, result);
}

/* The caller's registers are computed from the callee's, so none is stored until all are known.
 *
 * A call may clobber a scratch register. But if the caller's rule still uses one, the caller knows
 * that this callee leaves it alone, as hand-written code does of its own helpers. */
static void restore_registers(struct nb_walk *walk, const struct nb_rule *rule)
{
    const struct nb_arch *arch = walk->arch;
    const size_t count = arch->has_link && !rule->signal ? NB_TRACKED_LINK : NB_TRACKED_COUNT;
    uint64_t values[NB_TRACKED_COUNT] = {0};
    uint32_t known =
        rule->signal ? 0 : walk->registers.known & ~(rule->keeps_others ? 0 : arch->callee_saved);
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        const bool is_restored =
            i < count && restore(walk, rule->tracked[i], arch->tracked[i], &values[i]);
        known = (known & ~(1U << arch->tracked[i])) | (uint32_t)is_restored << arch->tracked[i];
    }
    for (size_t i = 0; i < count; i++)
        walk->registers.value[arch->tracked[i]] = values[i];
    walk->registers.value[arch->sp] = walk->cfa;
    walk->registers.known = known | 1U << arch->sp;
}

static bool frame_pointer_is_null(const struct nb_walk *walk)
{
    uint8_t number = walk->arch->tracked[0];
    return is_known(&walk->registers, number) && walk->registers.value[number] == 0;
}

/* On aarch64, following a frame pointer gives the caller's frame pointer but not the caller's sp.
 * The CFA then comes from the offset at which the caller's rule says the frame pointer is saved. */
static struct nb_value cfa_of(const struct nb_walk *walk, const struct nb_rule *rule)
{
    const struct nb_arch *arch = walk->arch;
    struct nb_value saved_fp = rule->tracked[0];
    if (walk->last.chained && arch->isa->fp_gives_no_cfa && saved_fp.load &&
        saved_fp.base == NB_BASE_CFA)
        return nb_value_of(arch->tracked[0], -saved_fp.offset, false);
    return rule->cfa;
}

static bool find_cfa(struct nb_walk *walk, const struct nb_rule *rule)
{
    if (rule->cfa_scale != 0 && !is_known(&walk->registers, rule->cfa_index))
        return nb_walk_stop(walk, NB_UNWIND_BAD_UNWIND_DATA);
    const uint64_t indexed = walk->registers.value[rule->cfa_index] * (1U << rule->cfa_scale >> 1);
    uint64_t cfa;
    if (!evaluate(walk, cfa_of(walk, rule), indexed, &cfa))
        return false;
    walk->cfa = cfa + (uint64_t)(int64_t)rule->cfa_addend;
    return true;
}

/* ---- Other stacks ---- */

static void leave_stack(struct nb_walk *walk, struct nb_missing_stack other)
{
    walk->first_stack_end = walk->first_stack_end ? walk->first_stack_end : nb_walk_sp(walk);
    walk->other_stack = other;
}

/* Returns 0 if the capture has no goroutine. */
static uint64_t goroutine_field(const struct nb_walk *walk, size_t place)
{
    const size_t size = walk->arch->word_size;
    const struct nb_stack_piece *g = &walk->capture->goroutine;
    return (place + 1) * size <= g->size ? nb_little_endian(g->bytes + place * size, size) : 0;
}

static bool is_on_goroutine_stack(const struct nb_walk *walk, uint64_t sp)
{
    return sp > goroutine_field(walk, G_STACK_LOW) && sp <= goroutine_field(walk, G_STACK_HIGH);
}

static void enter_goroutine(struct nb_walk *walk)
{
    leave_stack(walk, (struct nb_missing_stack){NB_MISSING_GOROUTINE, nb_walk_sp(walk),
                                                goroutine_field(walk, G_STACK_HIGH), 0});
}

/* Moves to the frame that a goroutine was in when it asked for a larger stack. That frame has not
 * been made yet, so its caller is still in the link register. */
static void enter_saved_frame(struct nb_walk *walk, const struct nb_rule *rule)
{
    const struct nb_arch *arch = walk->arch;
    const uint8_t link = arch->tracked[NB_TRACKED_LINK];
    const uint64_t saved_link = goroutine_field(walk, G_SAVED_LINK);
    walk->registers.pc = goroutine_field(walk, G_SAVED_PC);
    walk->registers.value[link] = saved_link ? saved_link : goroutine_field(walk, G_SAVED_LINK + 1);
    walk->registers.known = 1U << arch->sp | (uint32_t)arch->has_link << link;
    walk->interrupted = false;
    walk->last = *rule;
}

/* Notes whether the CFA is on another stack. False if it can be no caller's. */
static bool check_cfa(struct nb_walk *walk, const struct nb_rule *rule)
{
    const uint64_t sp = nb_walk_sp(walk);
    const bool is_far = walk->cfa - sp > LARGEST_SIGNAL_FRAME;
    if (rule->go_switch == NB_GO_BY_RULE &&
        (is_far || is_on_goroutine_stack(walk, walk->cfa) > is_on_goroutine_stack(walk, sp)))
        enter_goroutine(walk);
    else if (rule->signal && is_far)
        leave_stack(walk, (struct nb_missing_stack){NB_MISSING_INTERRUPTED,
                                                    sp + (uint64_t)(int64_t)rule->cfa.offset,
                                                    walk->cfa, 0});
    else if (walk->cfa < sp ||
             (walk->cfa == sp && rule->pc.load && !rule->signal && walk->depth > 1))
        return nb_walk_stop(walk, NB_UNWIND_BAD_UNWIND_DATA);
    return true;
}

/* ---- A step ---- */

static void note_handler(struct nb_handlers *handlers, struct nb_user_place interrupted)
{
    handlers->outermost = interrupted;
    if (handlers->innermost.sp == 0)
        handlers->innermost = interrupted;
}

bool nb_walk_step(struct nb_walk *walk, const struct nb_rule *rule)
{
    if (rule->pc.base == NB_BASE_UNDEFINED)
        return nb_walk_stop(walk, NB_UNWIND_WHOLE);
    if (rule->go_switch >= NB_GO_SAVED_SP && !is_on_goroutine_stack(walk, nb_walk_sp(walk))) {
        /* A goroutine may be preempted as it asks for more stack, and then the thread has none. */
        if (rule->go_switch == NB_GO_SAVED_FRAME && walk->capture->goroutine.size > 0 &&
            goroutine_field(walk, G_STACK_HIGH) == 0)
            return nb_walk_stop(walk, NB_UNWIND_WHOLE);
        enter_goroutine(walk);
        if (!is_on_goroutine_stack(walk, goroutine_field(walk, G_SAVED_SP)))
            return nb_walk_stop(walk, NB_UNWIND_STACK_UNREADABLE);
        walk->registers.value[walk->arch->sp] = goroutine_field(walk, G_SAVED_SP);
        if (rule->go_switch == NB_GO_SAVED_FRAME) {
            enter_saved_frame(walk, rule);
            return true;
        }
    }

    uint64_t pc;
    if (!find_cfa(walk, rule) || !check_cfa(walk, rule) || !evaluate(walk, rule->pc, 0, &pc))
        return false;
    restore_registers(walk, rule);
    walk->registers.pc = pc &= ~walk->capture->signature_bits;

    const bool was_interrupted = walk->interrupted;
    walk->interrupted = rule->signal;
    if (rule->signal)
        note_handler(&walk->handlers, (struct nb_user_place){pc, nb_walk_sp(walk)});
    walk->last = *rule;
    /* Code that starts a program or a fiber may zero the return address and the frame pointer, and
     * then jump to a function. That function has no caller. On x86-64, a wrong guess often reads
     * two zeros. */
    const bool is_trusted = walk->arch->has_link ? !was_interrupted : !rule->guessed;
    return !(is_trusted && !rule->signal && pc == 0 && frame_pointer_is_null(walk)) ||
           nb_walk_stop(walk, NB_UNWIND_WHOLE);
}
