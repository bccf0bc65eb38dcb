#include "unwind/unwinding.h"

/* In bytes: how far up the stack a return address is looked for. Generated code may put sp 1 KiB
 * below its interpreter's frame. */
#define SEARCH_LIMIT 1280

/* The rules that may be tried for a frame, in their order, as bits of a mask. */
enum {
    TRY_LOST_LINK = 1,
    TRY_BEFORE_TRAP = 2,
    TRY_CODE = 4,
    TRY_FRAME_POINTER = 8,
    TRY_INTERPRETER = 16,
};

bool nb_unwinding_locate(const struct nb_unwinding *self, uint64_t pc, bool interrupted,
                         struct nb_resolved_address *place, struct nb_code_site *site)
{
    const struct nb_arch *arch = self->walk.arch;
    const uint64_t address = (pc & ~(uint64_t)arch->thumb_bit) - !interrupted;
    *place = (struct nb_resolved_address){0};
    if (interrupted &&
        nb_is_kernel_helper(arch, pc)) /* the kernel reports no mapping for that page */
        place->frame = nb_frame_mark(NB_FRAME_ANONYMOUS);
    else if (!self->space.locate(self->space.context, address, place))
        return false;
    const uint64_t bias = place->frame.kind == NB_FRAME_ELF ? address - place->frame.address : 0;
    *site = (struct nb_code_site){
        arch, place->elf && place->elf->machine == arch->machine ? place->elf : NULL, place->serial,
        pc - bias, interrupted};
    return true;
}

/* ---- Searching the stack ---- */

struct stack_search {
    int32_t offset; /* from sp; start it at minus a word */
    struct nb_code_site site;
};

/* Moves up to the next word that follows a call in some file. It may be left from an
 * earlier call. */
static bool find_return_address(struct nb_unwinding *self, struct stack_search *search)
{
    struct nb_walk *walk = &self->walk;
    struct nb_resolved_address place;
    uint64_t pc;
    while ((search->offset += walk->arch->word_size) < SEARCH_LIMIT &&
           nb_walk_load(walk, nb_walk_sp(walk) + (uint64_t)search->offset, &pc)) {
        if (nb_unwinding_locate(self, pc & ~walk->capture->signature_bits, false, &place,
                                &search->site) &&
            search->site.elf && place.frame.kind == NB_FRAME_ELF &&
            nb_rule_cache_follows_call(self->rules, &search->site))
            return true;
    }
    return false;
}

/* Generated code that never returns runs in the frame of its interpreter. This gives up at a return
 * address in a second file, since there may then be live frames between. */
static bool find_interpreter(struct nb_unwinding *self, struct nb_rule *rule)
{
    const struct nb_arch *arch = self->walk.arch;
    struct stack_search search = {.offset = -arch->word_size};
    for (uint32_t serial = 0;
         find_return_address(self, &search) && (serial == 0 || serial == search.site.serial);
         serial = search.site.serial) {
        *rule = nb_rule_cache_get_other(self->rules, &search.site);
        if (rule->cfa.base == arch->sp && search.offset - rule->pc.offset >= rule->cfa.offset) {
            rule->cfa.offset = search.offset - rule->pc.offset;
            return true;
        }
    }
    return false;
}

/* /proc shows only the pc and sp of a waiting thread. The caller of a leaf that has not saved its
 * link register is then found from the return address of that caller. */
static bool find_lost_link(struct nb_unwinding *self, struct nb_rule *rule)
{
    struct nb_registers *registers = &self->walk.registers;
    const struct nb_arch *arch = self->walk.arch;
    const uint8_t link = arch->tracked[NB_TRACKED_LINK];
    *rule = nb_rule_cache_get(self->rules, &self->site)->rule;
    for (struct stack_search search = {.offset = -arch->word_size};
         rule->cfa.base == arch->sp && find_return_address(self, &search);) {
        const uint64_t found =
            search.site.serial != self->site.serial
                ? 0
                : nb_rule_sources_find_link(&self->rules->sources, &search.site, self->site.pc,
                                            search.offset - rule->cfa.offset);
        if (found != 0) {
            registers->value[link] = found + (registers->pc - self->site.pc);
            registers->known |= 1U << link;
            return true;
        }
    }
    return false;
}

/* ---- Steps ---- */

static unsigned tries_for(const struct nb_unwinding *self, const struct nb_rule *rule)
{
    const struct nb_walk *walk = &self->walk;
    if (self->is_generated && !self->site.elf) /* there is no code, so there is no other rule */
        return 0;
    const bool is_leaf_in_file =
        walk->depth == 0 && walk->interrupted && self->site.elf && !self->is_generated;
    const bool is_doubtful =
        self->is_generated ||
        (!walk->arch->has_link && (rule->assumed || (rule->guessed && self->has_followed_chain)));
    const uint8_t link = walk->arch->tracked[NB_TRACKED_LINK];
    if (is_leaf_in_file && !(walk->registers.known >> link & 1) &&
        nb_value_equals(rule->pc, nb_value_of(link, 0, false)))
        return TRY_LOST_LINK;
    return (is_leaf_in_file && walk->capture->in_kernel && walk->arch->trap_size ? TRY_BEFORE_TRAP
                                                                                 : 0) |
           (is_leaf_in_file && !rule->guessed ? TRY_CODE : 0) |
           (is_doubtful && !rule->chained ? TRY_FRAME_POINTER : 0) |
           (self->is_generated ? TRY_INTERPRETER : 0);
}

static bool take_step(struct nb_unwinding *self, const struct nb_rule *rule)
{
    const uint64_t frame_pointer = self->walk.registers.value[self->walk.arch->tracked[0]];
    const struct nb_value saved = rule->tracked[0];
    const bool has_moved = nb_walk_step(&self->walk, rule);
    self->has_followed_chain =
        rule->chained || (saved.load && saved.base == NB_BASE_CFA &&
                          frame_pointer == self->walk.cfa + (uint64_t)(int64_t)saved.offset);
    self->walk.last = *rule;
    self->walk.depth += has_moved;
    return has_moved;
}

bool nb_unwinding_step(struct nb_unwinding *self, const struct nb_rule *rule)
{
    self->tries_left = tries_for(self, rule);
    self->has_failed = false;
    if (self->tries_left != 0)
        self->before_step = self->walk;
    return take_step(self, rule);
}

static bool find_other_rule(struct nb_unwinding *self, unsigned try, struct nb_rule *rule)
{
    struct nb_code_site site = self->site;
    if (try == TRY_INTERPRETER || try == TRY_LOST_LINK)
        return (try == TRY_INTERPRETER ? find_interpreter : find_lost_link)(self, rule);
    site.pc -= try == TRY_BEFORE_TRAP ? site.arch->trap_size : 0;
    *rule = try == TRY_BEFORE_TRAP ? nb_rule_cache_get(self->rules, &site)->rule
            : try == TRY_CODE      ? nb_rule_cache_get_other(self->rules, &site)
                                   : site.arch->frame_pointer_rule();
    rule->guessed = true;
    return rule->pc.base != NB_BASE_UNDEFINED;
}

/* A rule that only lacks bytes of the stack is not wrong, so only a weak guess is then replaced. A
 * leaf that seems to have no caller may have a table that omits its frame. */
bool nb_unwinding_step_again(struct nb_unwinding *self)
{
    const bool lacks_bytes =
        self->walk.end == NB_UNWIND_STACK_TOO_DEEP || self->walk.end == NB_UNWIND_STACK_UNREADABLE;
    if (self->walk.end == NB_UNWIND_WHOLE &&
        (self->walk.registers.pc != 0 || !(self->tries_left & TRY_CODE)))
        return false;
    if (!self->has_failed && lacks_bytes)
        self->tries_left &= self->walk.last.chained || self->walk.last.assumed
                                ? TRY_FRAME_POINTER | TRY_INTERPRETER
                                : 0;
    if (!self->has_failed)
        self->first_failure = self->walk;
    self->has_failed = true;
    while (self->tries_left != 0) {
        const unsigned try = self->tries_left & -self->tries_left;
        struct nb_rule rule;
        self->tries_left -= try;
        self->walk = self->before_step;
        if (find_other_rule(self, try, &rule) && take_step(self, &rule))
            return true;
    }
    self->walk = self->first_failure;
    return false;
}
