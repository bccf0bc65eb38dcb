/* Waits and page faults without eBPF, with this file in perf's place. */
#include "sampler/plain/sampled_event.h"
#include "sampler/plain/thread_table.h"
#include "unit.h"

#define TID 7

static const struct nb_tracing tracing = {.max_wait_ns = UINT64_MAX};
static struct nb_thread_table threads;
static struct nb_bpf_thread seen;
static uint64_t now_ns;
static bool is_gone, claims;

static void start(void)
{
    struct nb_arena arena = test_arena(nb_thread_table_size(4));
    threads = (struct nb_thread_table){0};
    nb_thread_table_init(&threads, &arena, 4, &tracing);
    now_ns = 1;
    is_gone = claims = false;
}

static bool answer_gone(const void *context, uint32_t tid)
{
    (void)context, (void)tid;
    return is_gone;
}

static bool note(void *context, uint64_t key, const struct nb_bpf_thread *thread)
{
    (void)context;
    seen = *thread;
    claims = claims && nb_thread_table_claim_wait(&threads, key, false);
    return thread->has_ended == NB_BPF_FREED;
}

static void visit(bool empties_pools)
{
    nb_thread_table_each(
        &threads, &(struct nb_thread_table_visit){answer_gone, NULL, empties_pools, note, NULL});
}

static void switch_after(uint64_t elapsed_ns, bool is_out)
{
    now_ns += elapsed_ns;
    nb_thread_table_add_switch(&threads, &(struct nb_switch){now_ns, TID, TID, .is_out = is_out});
}

static void take_sample(uint64_t switches)
{
    struct nb_raw_sample sample = {now_ns, TID, TID, .cause = NB_BPF_WAIT};
    assert_true(nb_thread_table_add_sample(&threads, &sample, switches));
}

/* A profile by count would give the two kinds of wait equal shares. */
TEST(time_is_conserved_and_goes_to_stacks_by_the_length_of_their_waits)
{
    const uint32_t period = 7;
    uint64_t truth[2] = {0};
    uint64_t credited[2] = {0};
    start();
    for (uint32_t i = 1; i < 30000; i++) {
        const uint32_t kind = pick(2);
        const uint64_t wait_ns = 1 + pick(kind ? 9000 : 1000);
        const uint64_t before_ns =
            i == 1 ? 0 : seen.totals[NB_BPF_CAPTURED] + seen.totals[NB_BPF_SHORT];
        if (i % period == 0)
            take_sample(period);
        switch_after(0, true);
        switch_after(wait_ns, false);
        now_ns += pick(5000);
        visit(false);
        truth[kind] += wait_ns;
        credited[kind] += seen.totals[NB_BPF_CAPTURED] + seen.totals[NB_BPF_SHORT] - before_ns;
    }
    visit(true);
    assert_int_equal(credited[0] + credited[1] + seen.stackless_ns, truth[0] + truth[1]);
    for (size_t kind = 0; kind < 2; kind++)
        assert_in_range(credited[kind], truth[kind] * 9 / 10, truth[kind] * 11 / 10);
}

TEST(a_claimed_wait_goes_to_no_other_stack)
{
    start();
    switch_after(0, true);
    claims = true;
    visit(false);
    claims = false;
    switch_after(5000, false);
    take_sample(100);
    switch_after(0, true);
    switch_after(30, false);
    visit(true);
    assert_int_equal(seen.totals[NB_BPF_LONG], 5000);
    assert_int_equal(seen.totals[NB_BPF_CAPTURED], 30);
    assert_int_equal(seen.totals[NB_BPF_SHORT] + seen.stackless_ns, 0);
}

TEST(a_wait_whose_end_was_lost_and_the_last_switch_of_a_thread_count_for_nothing)
{
    start();
    switch_after(0, true);
    switch_after(9000, true);
    switch_after(40, false);
    nb_thread_table_add_task_event(&threads,
                                   &(struct nb_task_event){NB_TASK_ENDED, TID, .tid = TID});
    switch_after(10, true);
    visit(false);
    assert_true(seen.since_ns == 0 && seen.stackless_ns == 40 && threads.table.count == 1);
    is_gone = true;
    visit(false);
    assert_int_equal(threads.table.count, 0);
}

TEST(no_wait_spans_a_gap_and_one_that_is_assumed_after_it_needs_evidence)
{
    start();
    switch_after(0, true);
    nb_thread_table_add_gap(&threads, now_ns + 100, now_ns + 5000);
    switch_after(3000, false); /* on another CPU, whose ring lost nothing */
    claims = true;
    visit(false);
    assert_false(claims);
    switch_after(2020, false);
    visit(true);
    assert_int_equal(seen.stackless_ns, 100 + 20);
    assert_int_equal(threads.gaps_ns, 4900);
}

TEST(a_period_keeps_to_500_samples_a_second_and_has_no_small_factor)
{
    assert_int_equal(nb_sampled_event_period_for(0, NB_NS_PER_S), 1);
    assert_int_equal(nb_sampled_event_period_for(500, NB_NS_PER_S), 1);
    for (int round = 0; round < 1000; round++) {
        const uint32_t rate = 1 + pick(10000000);
        const uint32_t period = nb_sampled_event_period_for(rate, NB_NS_PER_S);
        assert_in_range(period, (rate + 499) / 500, rate / 500 + 7);
        assert_true(period % 2 && period % 3 && period % 5);
    }
}

RUN(T(no_wait_spans_a_gap_and_one_that_is_assumed_after_it_needs_evidence),
    T(time_is_conserved_and_goes_to_stacks_by_the_length_of_their_waits),
    T(a_claimed_wait_goes_to_no_other_stack),
    T(a_wait_whose_end_was_lost_and_the_last_switch_of_a_thread_count_for_nothing),
    T(a_period_keeps_to_500_samples_a_second_and_has_no_small_factor))
