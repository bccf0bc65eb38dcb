#include "random_profile.h"

static struct nb_window new_window(void)
{
    struct nb_window window;
    struct nb_arena arena = test_arena(8 * NB_KIB);
    nb_window_init(&window, &arena, false);
    nb_window_start(&window, NB_NS_PER_S);
    return window;
}

static enum nb_window_result add(struct nb_window *window, const char *service, uint64_t leaf,
                                 uint64_t time_ms)
{
    const struct nb_frame frames[] = {{.address = leaf}, {.address = 1}};
    struct nb_observation sample = {NB_NS_PER_S + time_ms * NB_NS_PER_MS,
                                    service,
                                    {NULL, "thread"},
                                    0,
                                    0,
                                    NB_ANY_CPU,
                                    frames,
                                    2,
                                    false,
                                    false};
    return nb_window_add(window, nb_window_intern(window, &sample), sample.time_ns);
}

TEST(a_full_window_warns_then_loses_stacks_and_only_then_samples)
{
    struct nb_window window = new_window();
    uint32_t count = 0;
    bool warned = false;
    for (; add(&window, "a", 2 + count, 0) == NB_WINDOW_KEPT; count++)
        warned = nb_window_is_filling(&window, 8);
    assert_true(warned && count > 100);
    assert_int_equal(add(&window, "a", 2, 0), NB_WINDOW_KEPT);
    while (add(&window, "a", 9999, 0) == NB_WINDOW_KEPT_NO_STACK)
        continue;
    assert_int_equal(window.count, window.gauge.capacity);
    assert_int_equal(add(&window, "a", 2, 0), NB_WINDOW_LOST);
}

TEST(wide_totals_fill_a_window_from_both_ends_and_overwrite_nothing)
{
    struct nb_window window = new_window();
    const struct nb_stack_ref ref = {NB_DROPPED_STACK, 0};
    const uint64_t first = (UINT64_C(1) << 31) - 3;
    while (nb_window_add_total(&window, NB_TYPE_EVENTS, ref, first + window.count))
        continue;
    assert_int_equal(window.count, 3 + (window.gauge.capacity - 3) / 2);
    assert_int_equal(window.gauge.overflows, 1);
    for (uint32_t i = 0; i < window.count; i++)
        assert_int_equal(nb_window_value(&window, i), first + i);
}

TEST(no_time_wraps_in_a_window_that_lasts_fifty_days)
{
    const uint64_t fifty_days_ms = UINT64_C(50) * 24 * 3600 * 1000;
    struct nb_window window = new_window();
    assert_int_equal(add(&window, "a", 2, INT32_MAX - 1), NB_WINDOW_KEPT);
    assert_false(nb_window_is_filling(&window, 5));
    assert_int_equal(add(&window, "a", 2, UINT64_C(1) << 31), NB_WINDOW_KEPT);
    assert_true(nb_window_is_filling(&window, 5));
    assert_int_equal(add(&window, "a", 2, NB_SPAN_LIMIT_MS - 1), NB_WINDOW_KEPT);
    assert_int_equal(add(&window, "a", 2, fifty_days_ms), NB_WINDOW_LOST);
    assert_true(nb_window_add_total(&window, NB_TYPE_EVENTS, (struct nb_stack_ref){0, 0}, 1));

    static struct bench bench;
    struct nb_profile *profile = &bench.profile;
    bench_init(&bench);
    assert_true(nb_profile_build(profile, &window, (struct nb_sample_range){0, 3}, NULL));
    assert_true(profile->start_ns == window.start_ns && profile->duration_ms == NB_SPAN_LIMIT_MS);
    assert_int_equal(profile->samples[1].time_ms, UINT32_C(1) << 31);
    assert_int_equal(profile->samples[2].time_ms, NB_SPAN_LIMIT_MS - 1);
    assert_true(nb_profile_build(profile, &window, (struct nb_sample_range){3, 1}, NULL));
    assert_int_equal(profile->start_ns + profile->duration_ms * NB_NS_PER_MS, window.end_ns);
}

TEST(a_profile_holds_just_its_run_by_service_with_addresses_merged_into_functions)
{
    struct nb_window window = new_window();
    add(&window, "a", 50, 5);
    add(&window, "a", 10, 10);
    add(&window, "b", 10, 20);
    add(&window, "a", 11, 30);
    add(&window, "a", 60, 40);

    struct nb_arena arena = test_arena(32 * NB_KIB);
    struct nb_arena for_lexicon = test_arena(8 * NB_KIB);
    struct nb_string_table string_table;
    struct nb_profile profile;
    struct nb_function named[8];
    nb_string_table_init(&string_table, &for_lexicon);
    nb_profile_init(&profile, &arena, window.gauge.capacity, &string_table);
    for (uint32_t id = 0; id < window.frames.count; id++) {
        char name[24];
        snprintf(name, sizeof(name), "f%u",
                 (unsigned)((struct nb_frame *)nb_table_at(&window.frames, id))->address / 10);
        named[id] =
            (struct nb_function){(uint16_t)nb_string_set_intern(&string_table.strings, name),
                                 NB_FILE_NONE, NB_FUNCTION_NATIVE, NB_STRING_EMPTY};
    }

    assert_true(nb_profile_build(&profile, &window, (struct nb_sample_range){1, 3}, named));
    assert_true(profile.start_ns == 1010 * NB_NS_PER_MS && profile.duration_ms == 30);
    assert_true(profile.locations.count == 1 + 2 && profile.nodes.count == 2);
    assert_int_equal(nb_profile_alike(&profile, 0).count, 2);
    assert_int_equal(nb_profile_partition(&profile, 2).count, 1);
    assert_string_equal(nb_string_table_at(&string_table, profile.samples[2].service), "b");
}

RUN(T(a_full_window_warns_then_loses_stacks_and_only_then_samples),
    T(wide_totals_fill_a_window_from_both_ends_and_overwrite_nothing),
    T(no_time_wraps_in_a_window_that_lasts_fifty_days),
    T(a_profile_holds_just_its_run_by_service_with_addresses_merged_into_functions))
