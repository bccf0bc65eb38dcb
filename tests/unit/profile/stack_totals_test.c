#include "profile/reduce.h"
#include "profile/stack_totals.h"
#include "random_profile.h"

static struct bench bench;
static struct nb_stack_totals stack_totals;

static void start(void)
{
    struct nb_arena arena = test_arena(40 * NB_KIB);
    bench_init(&bench);
    nb_window_start(&bench.window, 0);
    nb_stack_totals_init(&stack_totals, &arena, &bench.window, 50, 0);
}

static uint32_t open_at(uint64_t leaf, enum nb_type type)
{
    const struct nb_frame frames[] = {{.address = leaf}, {.address = 0x1000}};
    return nb_stack_totals_open(
        &stack_totals,
        &(struct nb_observation){0, "a", {NULL, "main"}, 0, 0, NB_ANY_CPU, frames, 2, false, false},
        type);
}

static void close_window(void)
{
    nb_window_start(&bench.window, 0);
    nb_stack_totals_close(&stack_totals, &bench.window, NB_ALL_TYPES);
}

static uint64_t sum_of(enum nb_type type)
{
    uint64_t sum = 0;
    struct nb_sample_range run = nb_window_range_of(&bench.window, type);
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        assert_int_equal(nb_window_type_at(&bench.window, i), type);
        sum += nb_window_value(&bench.window, i);
    }
    return sum;
}

TEST(totals_of_a_type_that_is_left_out_go_to_the_next_window)
{
    start();
    uint32_t account = open_at(0x1004, NB_TYPE_ALLOC_OBJECTS);
    nb_stack_totals_add(&stack_totals, account, NB_TYPE_ALLOC_SPACE, 5);
    nb_stack_totals_add(&stack_totals, account, NB_TYPE_INUSE_SPACE, 3);
    nb_stack_totals_close(&stack_totals, &bench.window, NB_ALL_TYPES & ~nb_snapshot_types());
    assert_true(sum_of(NB_TYPE_ALLOC_SPACE) == 5 && sum_of(NB_TYPE_INUSE_SPACE) == 0);
    close_window();
    assert_true(sum_of(NB_TYPE_ALLOC_SPACE) == 0 && sum_of(NB_TYPE_INUSE_SPACE) == 3);
    assert_int_equal(stack_totals.accounts.count, 0);
}

TEST(only_a_held_account_outlasts_its_window_and_it_starts_at_nothing)
{
    start();
    uint32_t passing = open_at(0x1002, NB_TYPE_EVENTS);
    uint32_t held = open_at(0x1004, NB_TYPE_ALLOC_OBJECTS);
    nb_stack_totals_add(&stack_totals, passing, NB_TYPE_EVENTS, 3);
    nb_stack_totals_add(&stack_totals, held, NB_TYPE_INUSE_SPACE, UINT64_C(10) << 30);
    nb_stack_totals_hold(&stack_totals, held);
    close_window();
    assert_true(sum_of(NB_TYPE_EVENTS) == 3 && sum_of(NB_TYPE_INUSE_SPACE) == UINT64_C(10) << 30);
    assert_int_equal(nb_stack_totals_renumber(&stack_totals, passing), NB_NONE);

    held = nb_stack_totals_renumber(&stack_totals, held);
    assert_int_equal(held, open_at(0x1004, NB_TYPE_ALLOC_OBJECTS));
    nb_stack_totals_add(&stack_totals, held, NB_TYPE_ALLOC_SPACE, 5);
    close_window();
    assert_true(bench.window.count == 1 && sum_of(NB_TYPE_ALLOC_SPACE) == 5);
}

TEST(a_full_stack_totals_warns_and_then_loses_stacks_but_no_value)
{
    start();
    uint64_t total = 0;
    for (uint64_t leaf = 0; leaf < 5000; leaf++) {
        uint64_t value = 1 + pick(1000);
        nb_stack_totals_add(&stack_totals, open_at(0x2000 + leaf, NB_TYPE_EVENTS), NB_TYPE_EVENTS,
                            value);
        total += value;
    }
    assert_true(nb_stack_totals_is_filling(&stack_totals) &&
                stack_totals.accounts.gauge.overflows > 0);
    close_window();
    assert_true(sum_of(NB_TYPE_EVENTS) == total && stack_totals.lost == 0 &&
                !nb_stack_totals_is_filling(&stack_totals));
}

TEST(more_threads_than_there_is_room_for_lose_their_names_but_no_value)
{
    const uint32_t stack_counts[] = {1, 50};
    for (size_t i = 0; i < NB_COUNT(stack_counts); i++) {
        start();
        for (uint32_t n = 0; n < 3000; n++) {
            char thread[16];
            const struct nb_frame frame = {.address = 0x1000 + n % stack_counts[i]};
            snprintf(thread, sizeof(thread), "thread-%u", n / stack_counts[i]);
            const struct nb_observation stack = {0,      "a", {NULL, thread}, 0,    0, NB_ANY_CPU,
                                                 &frame, 1,   false,          false};
            nb_stack_totals_add(&stack_totals,
                                nb_stack_totals_open(&stack_totals, &stack, NB_TYPE_EVENTS),
                                NB_TYPE_EVENTS, 2);
        }
        assert_true(stack_totals.accounts.gauge.overflows > 0);
        close_window();
        assert_true(sum_of(NB_TYPE_EVENTS) == 6000 && stack_totals.lost == 0);
        assert_int_not_equal(nb_string_set_find(&bench.window.strings, "[dropped]"), NB_NONE);
    }
}

TEST(threads_that_share_a_few_stacks_keep_the_stacks)
{
    start();
    for (uint32_t n = 0; n < 2000; n++) {
        char thread[16];
        const struct nb_frame frame = {.address = 0x1000 + n % 5};
        snprintf(thread, sizeof(thread), "thread-%u", n / 5);
        const struct nb_observation stack = {0,      "a", {NULL, thread}, 0,    0, NB_ANY_CPU,
                                             &frame, 1,   false,          false};
        nb_stack_totals_add(&stack_totals,
                            nb_stack_totals_open(&stack_totals, &stack, NB_TYPE_EVENTS),
                            NB_TYPE_EVENTS, 1);
    }
    close_window();
    assert_int_equal(sum_of(NB_TYPE_EVENTS), 2000);
    for (uint32_t i = 0; i < bench.window.count; i++)
        assert_int_not_equal(bench.window.samples[i].stack, NB_DROPPED_STACK);
}

/* Builds the profile of the closed window's allocated bytes. */
static void build_profile(void)
{
    struct nb_function named[FUNCTIONS + 2];
    for (uint32_t id = 1; id < bench.window.frames.count; id++)
        named[id] =
            function_at(&bench.string_table,
                        ((struct nb_frame *)nb_table_at(&bench.window.frames, id))->address);
    assert_true(nb_profile_build(&bench.profile, &bench.window,
                                 nb_window_range_of(&bench.window, NB_TYPE_ALLOC_SPACE), named));
}

/* Adds each of the profile's samples to it again. */
static void double_profile(void)
{
    static struct nb_sample copies[256];
    const uint32_t count = bench.profile.count;
    memcpy(copies, bench.profile.samples, count * sizeof(*copies));
    for (uint32_t i = 0; i < count; i++)
        assert_true(nb_profile_add(&bench.profile, copies[i]));
    nb_profile_sort(&bench.profile);
}

TEST(a_total_of_any_width_is_one_sample)
{
    const unsigned widths[] = {31, 32, 44, 62};
    for (size_t i = 0; i < NB_COUNT(widths) * 3; i++) {
        uint64_t value = (UINT64_C(1) << widths[i / 3]) - 1 + i % 3;
        start();
        uint32_t account = open_at(0x1002, NB_TYPE_ALLOC_OBJECTS);
        nb_stack_totals_add(&stack_totals, account, NB_TYPE_ALLOC_SPACE, value);
        nb_stack_totals_add(&stack_totals, account, NB_TYPE_INUSE_SPACE, value + 1);
        close_window();
        assert_true(bench.window.count == 2 && stack_totals.made == 2 && stack_totals.lost == 0);
        assert_int_equal(sum_of(NB_TYPE_INUSE_SPACE), value + 1);
        build_profile();
        double_profile();
        assert_true(bench.profile.count == 1 && bench.profile.samples[0].count == 2);
        assert_int_equal(bench.profile.samples[0].value, 2 * value);
    }
}

TEST(merged_counts_stay_true_past_sixteen_bits)
{
    start();
    nb_stack_totals_add(&stack_totals, open_at(0x1002, NB_TYPE_ALLOC_OBJECTS), NB_TYPE_ALLOC_SPACE,
                        7);
    close_window();
    build_profile();
    bench.profile.samples[0].count = UINT16_MAX / 2;
    for (uint32_t times = 2; times <= 8; times *= 2) {
        double_profile();
        assert_int_equal(total_of(&bench.profile), UINT16_MAX / 2 * times);
        assert_int_equal(nb_profile_value(&bench.profile, nb_profile_alike(&bench.profile, 0)),
                         7 * times);
    }
}

TEST(values_come_through_merging_and_folding)
{
    struct nb_profile *profile = &bench.profile;
    start();
    for (int i = 0; i < 200; i++)
        nb_stack_totals_add(&stack_totals, open_at(0x1000 + pick(FUNCTIONS), NB_TYPE_ALLOC_OBJECTS),
                            NB_TYPE_ALLOC_SPACE, (uint64_t)pick(1000) << pick(44));
    close_window();
    build_profile();
    double_profile();
    assert_true(!nb_profile_halve(profile) && profile->type == NB_TYPE_ALLOC_SPACE);
    uint32_t least = 0;
    do
        assert_int_equal(nb_profile_value(profile, nb_profile_all(profile)),
                         2 * sum_of(NB_TYPE_ALLOC_SPACE));
    while (nb_profile_fold_more(profile, &least));
    assert_true(nb_profile_dropped(profile) > 0);
}

RUN(T(only_a_held_account_outlasts_its_window_and_it_starts_at_nothing),
    T(a_full_stack_totals_warns_and_then_loses_stacks_but_no_value),
    T(totals_of_a_type_that_is_left_out_go_to_the_next_window),
    T(a_total_of_any_width_is_one_sample), T(merged_counts_stay_true_past_sixteen_bits),
    T(more_threads_than_there_is_room_for_lose_their_names_but_no_value),
    T(threads_that_share_a_few_stacks_keep_the_stacks), T(values_come_through_merging_and_folding))
