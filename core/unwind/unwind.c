#include "unwind/unwind.h"

#include "unwind/unwinding.h"

#include <elf.h>

/* In bytes: the most that a function's first instruction, or a return probe, takes off sp. */
#define LARGEST_PROBE_FRAME 512

/* In bytes: the least that lies between argc and the arguments' text. */
#define MIN_AUXILIARY_SIZE 256

/* ---- Frames that are in no file ---- */

/* While a probed function's first instruction runs, and as the function returns, the pc is on a
 * page of the kernel's. The rule borrows register 0 for the return address. */
static struct nb_rule probe_rule(struct nb_walk *walk)
{
    const struct nb_arch *arch = walk->arch;
    const struct nb_probed_call *calls = walk->capture->probed_calls;
    const struct nb_probed_call *call =
        &calls[calls[0].cfa - nb_walk_sp(walk) > LARGEST_PROBE_FRAME];
    struct nb_rule rule = nb_frameless_rule(arch);
    if (call->cfa - nb_walk_sp(walk) <= LARGEST_PROBE_FRAME) {
        rule.cfa = nb_value_of(arch->sp, (int64_t)(call->cfa - nb_walk_sp(walk)), false);
        rule.pc = nb_value_of(0, 0, false);
        walk->registers.value[0] = call->return_address;
        walk->registers.known |= 1;
    } else if (arch->has_link) { /* the link register may be right while sp is not */
        rule.cfa.base = NB_BASE_UNSUPPORTED;
    }
    return rule;
}

/* A return probe replaces the return address with the start of the kernel's page. */
static void undo_return_probe(struct nb_walk *walk)
{
    const struct nb_probed_call *call = &walk->capture->probed_calls[1];
    if (!walk->interrupted && call->cfa == nb_walk_sp(walk) &&
        walk->registers.pc % (4 * NB_KIB) == 0)
        walk->registers.pc = call->return_address & ~walk->capture->signature_bits;
}

/* On x86-64, a trampoline either sets up a frame pointer, or only moves sp down by a word. */
static struct nb_rule trampoline_rule(const struct nb_walk *walk)
{
    const struct nb_arch *arch = walk->arch;
    if (arch->has_link || walk->registers.value[arch->tracked[0]] == nb_walk_sp(walk))
        return arch->frame_pointer_rule();
    struct nb_rule rule = nb_frameless_rule(arch);
    rule.cfa.offset += arch->word_size;
    return rule;
}

/* ---- One frame ---- */

static void report_step(const struct nb_unwinding *self, const struct nb_rule *rule, uint8_t span)
{
    const struct nb_walk *walk = &self->walk;
    if (self->space.on_step && (walk->depth == 0 || !walk->interrupted))
        self->space.on_step(
            self->space.context,
            &(struct nb_unwind_step){walk->registers.pc, walk->depth == 0, span, rule});
}

static void describe(const struct nb_walk *walk, const struct nb_cached_rule *known,
                     const struct nb_code_site *site, struct nb_frame *frame)
{
    frame->function_offset = nb_rule_cache_function_offset(known, site);
    if (known->rule.signal && !walk->interrupted) { /* such a return address follows no call */
        frame->address++;
        frame->function_offset = frame->function_offset ? frame->function_offset + 1 : 0;
    }
    if (walk->capture->keeps_only_functions && frame->function_offset < known->function_size) {
        frame->address += known->function_size - 1U - frame->function_offset;
        frame->function_offset = known->function_size - 1U;
        frame->is_whole_function = true;
    }
}

/* A guessed rule can yield any word that points into code, such as a function pointer. So a guessed
 * return address is accepted only if it follows a call, or is one that no call leaves: that of a
 * signal handler, or that at the root of a stack. A guess in generated code can also pass over a
 * frame, and its caller has then called something else. */
static bool is_plausible_caller(struct nb_unwinding *self, const struct nb_code_site *site,
                                const struct nb_rule *rule)
{
    const struct nb_rule *last = &self->walk.last;
    if (!last->guessed || (rule->pc.base == NB_BASE_UNDEFINED ? !last->assumed : rule->signal))
        return true;
    return (self->is_generated ? nb_rule_cache_may_call_generated
                               : nb_rule_cache_follows_call)(self->rules, site);
}

/* A thread that has called through a bad pointer is at the first instruction of no function. Its
 * caller is checked like that of generated code. */
static bool locate_bad_call(struct nb_unwinding *self, struct nb_frame *frame, struct nb_rule *rule)
{
    struct nb_walk *walk = &self->walk;
    if (walk->depth > 0 || !walk->capture->has_faulted_at_pc)
        return nb_walk_stop(walk, walk->last.guessed ? NB_UNWIND_NO_UNWIND_DATA
                                                     : NB_UNWIND_UNKNOWN_MAPPING);
    *frame = nb_frame_mark(NB_FRAME_UNKNOWN);
    *rule = nb_frameless_rule(walk->arch);
    rule->guessed = rule->assumed = walk->interrupted = self->is_generated = true;
    self->site = (struct nb_code_site){.arch = walk->arch};
    return true;
}

/* Identifies the current frame, and finds the rule for leaving it. */
static bool locate_frame(struct nb_unwinding *self, struct nb_frame *frame, struct nb_rule *rule)
{
    struct nb_walk *walk = &self->walk;
    struct nb_resolved_address place;
    struct nb_code_site site;
    undo_return_probe(walk);
    if (!nb_unwinding_locate(self, walk->registers.pc, walk->interrupted, &place, &site))
        return locate_bad_call(self, frame, rule);
    *frame = place.frame;
    const bool is_generated = frame->kind != NB_FRAME_ELF;
    if (frame->kind == NB_FRAME_PROBE) {
        *rule = probe_rule(walk);
    } else if (nb_is_kernel_helper(walk->arch, walk->registers.pc)) {
        *rule = nb_frameless_rule(walk->arch);
    } else if (!site.elf || place.is_trampoline ||
               (is_generated && self->is_generated && self->has_followed_chain)) {
        *rule = place.is_trampoline ? trampoline_rule(walk) : walk->arch->frame_pointer_rule();
        report_step(self, rule, 0);
    } else {
        const struct nb_cached_rule *known = nb_rule_cache_get(self->rules, &site);
        *rule = known->rule;
        report_step(self, rule, known->span);
        walk->has_go_frame |= site.elf->gopclntab.size > 0;
        if (!is_generated)
            describe(walk, known, &site, frame);
        if (!is_generated && !is_plausible_caller(self, &site, rule))
            return nb_walk_stop(walk, NB_UNWIND_NO_UNWIND_DATA);
    }
    self->is_generated = is_generated && site.elf;
    self->site = site;
    return true;
}

/* ---- The whole stack ---- */

/* Whether sp is where the kernel has left argc and argv. musl on RISC-V jumps from its entry point
 * to a function, and leaves in the link register whatever the previous program had there. */
static bool is_at_arguments(struct nb_walk walk)
{
    const uint64_t sp = nb_walk_sp(&walk);
    const uint64_t word = walk.arch->word_size;
    uint64_t count;
    uint64_t first;
    uint64_t after_last;
    return nb_walk_load(&walk, sp, &count) && count - 1 < NB_KIB &&
           nb_walk_load(&walk, sp + word, &first) &&
           first - sp - MIN_AUXILIARY_SIZE < 64 * NB_KIB &&
           nb_walk_load(&walk, sp + (count + 1) * word, &after_last) && after_last == 0;
}

/* A guessed rule that fails is most likely wrong, unless it only needed a word further up the
 * stack. */
static enum nb_unwind_end end_of(const struct nb_walk *walk)
{
    const struct nb_rule *rule = &walk->last;
    if (walk->end != NB_UNWIND_WHOLE && walk->arch->machine == EM_RISCV && is_at_arguments(*walk))
        return NB_UNWIND_WHOLE;
    const bool is_explained =
        walk->end == NB_UNWIND_WHOLE || walk->end == NB_UNWIND_STACK_TOO_DEEP ||
        (walk->end == NB_UNWIND_STACK_UNREADABLE &&
         (rule->cfa.base == walk->arch->sp || rule->go_switch != NB_GO_NO_SWITCH ||
          (!rule->assumed && walk->needed - nb_walk_sp(walk) < NB_LARGEST_STACK)));
    return rule->guessed && !is_explained ? NB_UNWIND_NO_UNWIND_DATA : walk->end;
}

static struct nb_stack_extent extent_of(const struct nb_walk *walk, enum nb_unwind_end end)
{
    const struct nb_stack_capture *capture = walk->capture;
    /* A copy may stop a little short of the page that it cannot read. */
    const uint64_t copy_end = capture->registers.value[walk->arch->sp] + capture->stack_size;
    const uint64_t hole = (copy_end + 4 * NB_KIB - 1) & -(uint64_t)(4 * NB_KIB);
    struct nb_stack_extent extent = {walk->first_stack_end, walk->first_stack_end != 0,
                                     .handlers = walk->handlers};
    if (!extent.is_whole && (end == NB_UNWIND_WHOLE || end == NB_UNWIND_STACK_TOO_DEEP))
        extent = (struct nb_stack_extent){nb_walk_sp(walk), end == NB_UNWIND_WHOLE,
                                          .handlers = walk->handlers};
    if (walk->has_go_frame && capture->goroutine.size == 0)
        extent.missing.kind = NB_MISSING_GOROUTINE;
    if (end != NB_UNWIND_STACK_UNREADABLE || capture->trail.steps)
        return extent;
    if (walk->first_stack_end != 0)
        extent.missing = walk->other_stack;
    else if (walk->needed - copy_end < NB_LARGEST_STACK)
        extent.missing = (struct nb_missing_stack){NB_MISSING_PAST_HOLE, hole, 0, 0};
    extent.missing.address = walk->needed;
    return extent;
}

enum nb_unwind_end nb_unwind(struct nb_rule_cache *rules, const struct nb_stack_capture *capture,
                             struct nb_address_space space, struct nb_frame *frames, size_t *count,
                             struct nb_stack_extent *extent)
{
    const struct nb_arch *arch = capture->arch;
    struct nb_unwinding self;
    self.rules = rules;
    self.space = space;
    self.walk = (struct nb_walk){capture, arch, capture->registers,
                                 .interrupted = !(capture->in_kernel && arch->in_system_call &&
                                                  arch->in_system_call(&capture->registers))};
    self.is_generated = self.has_followed_chain = self.has_failed = false;
    self.tries_left = 0;

    *extent = (struct nb_stack_extent){0};
    for (*count = 0; *count < NB_USER_FRAME_LIMIT;) {
        struct nb_rule rule;
        if (locate_frame(&self, &frames[*count], &rule)) {
            if (space.stack_pointers)
                space.stack_pointers[*count] = nb_walk_sp(&self.walk);
            ++*count;
            if (nb_unwinding_step(&self, &rule))
                continue;
        }
        if (!nb_unwinding_step_again(&self)) {
            const enum nb_unwind_end end = end_of(&self.walk);
            *extent = extent_of(&self.walk, end);
            return end;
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
