#include "profile/wait_list.h"
#include "unit.h"

#define MS NB_NS_PER_MS

static struct nb_wait_list list_of(uint32_t capacity)
{
    struct nb_arena arena = test_arena(NB_KIB);
    struct nb_wait_list list;
    nb_wait_list_init(&list, &arena, capacity);
    return list;
}

TEST(a_wait_is_split_where_its_thread_was_woken)
{
    struct nb_wait_list list = list_of(8);
    nb_wait_list_add(&list, (struct nb_wait){100 * MS, 30 * MS, 7, NB_WAIT_BLOCKED}, 10 * MS);
    nb_wait_list_add(&list, (struct nb_wait){200 * MS, 30 * MS, 7, NB_WAIT_BLOCKED}, 31 * MS);
    nb_wait_list_add(&list, (struct nb_wait){300 * MS, 30 * MS, 7, NB_WAIT_BLOCKED}, 1000);
    const struct nb_wait expected[] = {{90 * MS, 20 * MS, 7, NB_WAIT_BLOCKED},
                                       {100 * MS, 10 * MS, 7, NB_WAIT_RUNNABLE},
                                       {200 * MS, 30 * MS, 7, NB_WAIT_RUNNABLE},
                                       {300 * MS, 30 * MS, 7, NB_WAIT_BLOCKED}};
    assert_int_equal(list.count, NB_COUNT(expected));
    assert_memory_equal(list.waits, expected, sizeof(expected));
}

TEST(a_full_list_keeps_the_longest_and_counts_the_rest)
{
    struct nb_wait_list list = list_of(8);
    for (uint64_t i = 0; i < 101; i++)
        nb_wait_list_add(&list, (struct nb_wait){.length_ns = (1 + i * 37 % 101) * MS}, 0);
    assert_int_equal(list.gauge.overflows, 93);
    for (uint32_t i = 0; i < list.count; i++)
        assert_in_range(list.waits[i].length_ns, 94 * MS, 101 * MS);
}

TEST(a_wait_is_stored_to_ten_microseconds_or_not_at_all)
{
    for (int round = 0; round < 1000; round++) {
        const struct nb_stored_wait wait = {10 * ((int64_t)pick(2000000000) - 900000),
                                            10 * (uint64_t)(1 + pick(INT32_MAX)),
                                            pick(NB_WAIT_KIND_COUNT)};
        const struct nb_stored_wait read = nb_wait_unpack(nb_wait_pack(wait));
        assert_true(read.end_us == wait.end_us && read.length_us == wait.length_us &&
                    read.kind == wait.kind);
    }
    assert_int_equal(nb_wait_pack((struct nb_stored_wait){INT64_C(86400000000), .length_us = 100}),
                     0);
    assert_int_equal(nb_wait_pack((struct nb_stored_wait){-60000000, .length_us = 100}), 0);
}

RUN(T(a_wait_is_split_where_its_thread_was_woken),
    T(a_full_list_keeps_the_longest_and_counts_the_rest),
    T(a_wait_is_stored_to_ten_microseconds_or_not_at_all))
