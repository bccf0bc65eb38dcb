#include "sampler/bpf_unwind_rules.h"
#include "unit.h"

#define SET_COUNT 64
#define PID 7

static const struct nb_arch *const arch = &nb_arch_x86_64;

static struct nb_kernel_rules empty_cache(void)
{
    struct nb_kernel_rules rules;
    int fd = memfd_create("rules", 0);
    assert_int_equal(ftruncate(fd, SET_COUNT * sizeof(*rules.sets)), 0);
    nb_kernel_rules_init(&rules, fd, SET_COUNT);
    close(fd);
    assert_non_null(rules.sets);
    return rules;
}

static struct nb_rule frame_of(int32_t size)
{
    return (struct nb_rule){.cfa = nb_value_of(arch->sp, size, false),
                            .pc = nb_value_of(NB_BASE_CFA, -8, true),
                            .tracked = {nb_value_of(NB_BASE_CFA, -16, true)}};
}

static void add(struct nb_kernel_rules *rules, uint64_t pc, struct nb_rule rule)
{
    nb_kernel_rules_add(rules, arch, PID, &(struct nb_unwind_step){.pc = pc, .rule = &rule});
}

static union nb_bpf_rule find_in(const struct nb_kernel_rules *rules, struct nb_bpf_slot slot)
{
    for (size_t way = 0; way < NB_BPF_WAY_COUNT; way++) {
        if (rules->sets[slot.set].ways[way].tag == slot.tag)
            return rules->sets[slot.set].ways[way];
    }
    return (union nb_bpf_rule){0};
}

static union nb_bpf_rule find(const struct nb_kernel_rules *rules, uint32_t pid, uint64_t pc)
{
    return find_in(rules, nb_bpf_slot_of(pid, pc, NB_BPF_CALLER, SET_COUNT));
}

TEST(a_leaf_rule_removes_the_wider_ones_that_would_hide_it)
{
    struct nb_kernel_rules rules = empty_cache();
    const struct nb_rule rule = frame_of(48);
    for (uint8_t span = NB_SPAN_COUNT; span-- > 0;) {
        nb_kernel_rules_add(&rules, arch, PID, &(struct nb_unwind_step){0x1234, true, span, &rule});
        for (unsigned it = 0; it < NB_SPAN_COUNT; it++)
            assert_int_equal(find_in(&rules, nb_bpf_slot_of(PID, 0x1234, it, SET_COUNT)).cfa,
                             it == span ? 48 : 0);
    }
    nb_kernel_rules_deinit(&rules);
}

TEST(a_rule_is_for_one_process_and_follows_its_code)
{
    struct nb_kernel_rules rules = empty_cache();
    add(&rules, 0x1000, frame_of(48));
    union nb_bpf_rule found = find(&rules, PID, 0x1000);
    assert_true(found.cfa == 48 && found.pc_depth == 8 && found.fp_depth == 16);
    assert_int_equal(find(&rules, PID + 1, 0x1000).all, 0);

    add(&rules, 0x1000, frame_of(96));
    assert_int_equal(find(&rules, PID, 0x1000).cfa, 96);
    assert_int_equal(rules.gauge.peak, 1);
    nb_kernel_rules_deinit(&rules);
}

TEST(a_rule_that_the_kernel_cannot_say_removes_the_old_one)
{
    struct nb_rule unfit[] = {frame_of(1 << 16), frame_of(-16), frame_of(50),
                              frame_of(48),      frame_of(48),  frame_of(48)};
    unfit[3].signal = true;
    unfit[4].cfa.load = true;
    unfit[5].pc.offset = 8;
    struct nb_kernel_rules rules = empty_cache();
    for (size_t i = 0; i < NB_COUNT(unfit); i++) {
        add(&rules, 0x1000, frame_of(48));
        assert_int_equal(find(&rules, PID, 0x1000).cfa, 48);
        add(&rules, 0x1000, unfit[i]);
        assert_int_equal(find(&rules, PID, 0x1000).all, 0);
    }
    nb_kernel_rules_deinit(&rules);
}

TEST(callers_fill_half_of_it_and_then_evict)
{
    struct nb_kernel_rules rules = empty_cache();
    for (int32_t i = 1; i <= 2000; i++) {
        uint64_t pc = pick(1 << 30);
        add(&rules, pc, frame_of(8 * i));
        assert_int_equal(find(&rules, PID, pc).cfa, 8 * i);
    }
    assert_int_equal(rules.gauge.peak, rules.gauge.capacity / 2);
    assert_in_range(rules.gauge.overflows, 1990 - rules.gauge.peak, 2000 - rules.gauge.peak);
    nb_kernel_rules_deinit(&rules);
}

RUN(T(a_leaf_rule_removes_the_wider_ones_that_would_hide_it),
    T(a_rule_is_for_one_process_and_follows_its_code),
    T(a_rule_that_the_kernel_cannot_say_removes_the_old_one),
    T(callers_fill_half_of_it_and_then_evict))
