#include "sampler/bpf_unwind_rules.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

_Static_assert(sizeof(struct nb_stack_word) == sizeof(struct nb_bpf_word), "one layout");
_Static_assert(NB_SPAN_COUNT == NB_BPF_SPAN_COUNT && NB_SPAN_BITS == NB_BPF_SPAN_BITS, "one scale");
_Static_assert(NB_BPF_STEP_LIMIT == NB_USER_FRAME_LIMIT - 1, "the root takes no step");

void nb_kernel_rules_init(struct nb_kernel_rules *rules, int map_fd, uint32_t set_count)
{
    void *sets =
        mmap(NULL, set_count * sizeof(*rules->sets), PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
    *rules = (struct nb_kernel_rules){0};
    if (sets != MAP_FAILED)
        *rules = (struct nb_kernel_rules){sets, set_count, {set_count * NB_BPF_WAY_COUNT, 0, 0}};
}

void nb_kernel_rules_deinit(struct nb_kernel_rules *rules)
{
    if (rules->sets)
        munmap(rules->sets, rules->set_count * sizeof(*rules->sets));
    rules->sets = NULL;
}

/* Stores how far below the CFA a value is saved, if it is. False if a BPF rule cannot say that. */
static bool find_depth(const struct nb_arch *arch, struct nb_value value, uint16_t *depth)
{
    if (!value.load)
        return true;
    *depth = (uint16_t)-value.offset;
    return value.base == NB_BASE_CFA && *depth == -value.offset && *depth > 0 &&
           *depth % arch->word_size == 0;
}

static bool translate(const struct nb_arch *arch, const struct nb_unwind_step *step,
                      union nb_bpf_rule *bpf_rule)
{
    const struct nb_rule *rule = step->rule;
    if (rule->pc.base == NB_BASE_UNDEFINED) {
        bpf_rule->cfa = NB_BPF_ROOT;
        return true;
    }
    const size_t fp = arch->machine == EM_ARM ? 1 : 0; /* as in bpf/registers.h */
    const struct nb_value link = nb_value_of(arch->tracked[NB_TRACKED_LINK], 0, false);
    bool is_from_fp = rule->cfa.base == arch->tracked[fp];
    bpf_rule->cfa = (uint16_t)(rule->cfa.offset | (is_from_fp ? NB_BPF_FROM_FP : 0));

    bool changes_next_rule = rule->signal || rule->go_switch != NB_GO_NO_SWITCH ||
                             (rule->chained && arch->isa->fp_gives_no_cfa);
    bool cfa_fits = (is_from_fp || rule->cfa.base == arch->sp) && !rule->cfa.load &&
                    rule->cfa_addend == 0 && rule->cfa_scale == 0 &&
                    rule->cfa.offset == (bpf_rule->cfa & ~3);
    bool pc_fits =
        rule->pc.load || (arch->has_link && step->is_leaf && nb_value_equals(rule->pc, link));
    return !changes_next_rule && cfa_fits && pc_fits &&
           find_depth(arch, rule->pc, &bpf_rule->pc_depth) &&
           find_depth(arch, rule->tracked[fp], &bpf_rule->fp_depth);
}

static union nb_bpf_rule *find(const struct nb_kernel_rules *rules, struct nb_bpf_slot slot)
{
    union nb_bpf_rule *ways = rules->sets[slot.set].ways;
    for (union nb_bpf_rule *it = ways; it < ways + NB_BPF_WAY_COUNT; it++) {
        if (it->tag == slot.tag)
            return it;
    }
    return NULL;
}

/* The kernel tries a leaf's widest span first, so a stale wider rule would hide the new rule. */
static void invalidate_wider(const struct nb_kernel_rules *rules, uint32_t pid,
                             const struct nb_unwind_step *step)
{
    for (unsigned span = step->span + 1U; span < NB_BPF_SPAN_COUNT; span++) {
        union nb_bpf_rule *old = find(rules, nb_bpf_slot_of(pid, step->pc, span, rules->set_count));
        if (old)
            *old = (union nb_bpf_rule){.tag = NB_BPF_INVALID_TAG};
    }
}

/* The kernel may read a set meanwhile. A torn rule does no more harm than a stale one. */
void nb_kernel_rules_add(struct nb_kernel_rules *rules, const struct nb_arch *arch, uint32_t pid,
                         const struct nb_unwind_step *step)
{
    struct nb_bpf_slot slot =
        nb_bpf_slot_of(pid, step->pc, step->is_leaf ? step->span : NB_BPF_CALLER, rules->set_count);
    union nb_bpf_rule bpf_rule = {.tag = slot.tag};
    union nb_bpf_rule *ways = rules->sets[slot.set].ways;
    union nb_bpf_rule *old = find(rules, slot);
    bool fits = translate(arch, step, &bpf_rule);
    if (step->is_leaf)
        invalidate_wider(rules, pid, step);
    if (old && (!fits || old->all != bpf_rule.all)) /* other code is now at this address */
        *old = fits ? bpf_rule : (union nb_bpf_rule){.tag = NB_BPF_INVALID_TAG};
    if (old || !fits)
        return;
    if (ways[NB_BPF_WAY_COUNT - 1].tag == 0)
        rules->gauge.peak++;
    else
        rules->gauge.overflows++;
    memmove(ways + 1, ways, (NB_BPF_WAY_COUNT - 1) * sizeof(*ways));
    ways[0] = bpf_rule;
}
