#include "calltree/live_trees.h"
#include "profile/random_profile.h"

/* After rounds of 400, 0 and 100 samples, the last of which comes in two parts. */
static uint64_t shown_in(enum nb_update_mode mode)
{
    static struct bench bench;
    struct nb_live_trees live = {0};
    struct nb_arena arena = test_arena(96 * NB_KIB);
    if (!bench.profile.string_table)
        bench_init(&bench);
    nb_live_trees_init(&live, &arena, 1, mode, true);
    make_profile(&bench, 0, 400);
    nb_live_trees_add(&live, &bench.profile);
    nb_live_trees_publish(&live, 1);
    nb_live_trees_publish(&live, 1);
    make_profile(&bench, 0, 50);
    nb_live_trees_add(&live, &bench.profile);
    nb_live_trees_add(&live, &bench.profile);
    nb_live_trees_publish(&live, 1);

    struct nb_call_tree copy;
    arena = test_arena(32 * NB_KIB);
    nb_call_tree_init(&copy, &arena);
    nb_call_tree_copy_branch(&copy, live.trees.of, "a");
    nb_call_tree_copy_branch(&copy, live.trees.of, "b");
    assert_int_equal(copy.samples, live.trees.of[0].samples);
    return copy.samples / live.weight;
}

TEST(each_mode_keeps_its_part_of_the_earlier_rounds)
{
    assert_int_equal(shown_in(NB_UPDATE_ACCUMULATE), 500);
    assert_int_equal(shown_in(NB_UPDATE_RESET), 100);
    assert_int_equal(shown_in(NB_UPDATE_DECAY), 400 * 9 / 16 + 100);
}

RUN(T(each_mode_keeps_its_part_of_the_earlier_rounds))
