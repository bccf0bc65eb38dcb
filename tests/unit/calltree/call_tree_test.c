#include "calltree/call_tree.h"
#include "unit.h"

struct sums {
    uint64_t self, dropped, under_hot, next_leaf_at;
};

static void add_up(void *context, const struct nb_call_tree_visit *node)
{
    struct sums *sums = context;
    const char *name = node->path[node->depth - 1].text;
    assert_true(node->self <= node->total && node->total > 0);
    assert_true(node->before >= sums->next_leaf_at);
    if (node->self == node->total)
        sums->next_leaf_at = node->before + node->total;
    sums->self += node->self;
    if (strcmp(name, "[dropped]") == 0)
        sums->dropped += node->self;
    if (node->depth == 2 && strcmp(name, "hot") == 0)
        sums->under_hot += node->total;
}

/* Returns the samples that lost some of their stack. */
static uint64_t fill(size_t size, uint32_t distinct_names, uint32_t most_depth)
{
    static char texts[NB_FRAME_LIMIT][64];
    struct nb_call_tree tree;
    struct nb_arena arena = test_arena(size);
    nb_call_tree_init(&tree, &arena);

    struct sums expected = {0};
    for (int round = 0; round < 2000; round++) {
        bool hot = pick(3) == 0;
        struct nb_call_tree_name path[NB_FRAME_LIMIT] = {{.text = "main"},
                                                         {.text = hot ? "hot" : "cold"}};
        size_t depth = 2 + pick(most_depth - 1);
        for (size_t i = 2; i < depth; i++) {
            snprintf(texts[i], sizeof(texts[i]), "%040u", pick(distinct_names));
            path[i].text = texts[i];
        }
        uint64_t samples = 1 + pick(3);
        nb_call_tree_add(&tree, path, depth, samples);
        expected.self += samples;
        expected.under_hot += hot ? samples : 0;
    }

    struct sums sums = {0};
    nb_call_tree_walk(&tree, add_up, &sums);
    assert_int_equal(sums.self, expected.self);
    assert_int_equal(sums.under_hot, expected.under_hot);
    assert_int_equal(sums.dropped, nb_call_tree_dropped(&tree));

    uint64_t by_function = 0;
    for (uint32_t id = 0; id < tree.names.count; id++) {
        assert_true(tree.counts[id].total <= tree.samples);
        by_function += tree.counts[id].self;
    }
    assert_int_equal(by_function, expected.self);
    return sums.dropped;
}

TEST(with_room_nothing_is_folded)
{
    assert_int_equal(fill(NB_MIB, 50, 10), 0);
}

TEST(totals_stay_true_when_the_nodes_run_out)
{
    assert_true(fill(48 * NB_KIB, 50, 10) > 0);
}

TEST(totals_stay_true_when_the_names_run_out)
{
    assert_true(fill(48 * NB_KIB, 100000, 4) > 0);
}

TEST(totals_stay_true_when_one_stack_outgrows_the_names)
{
    assert_true(fill(24 * NB_KIB, 100000, NB_FRAME_LIMIT) > 0);
}

TEST(the_largest_of_many_terabyte_totals_is_not_folded)
{
    struct nb_call_tree tree;
    struct nb_arena arena = test_arena(48 * NB_KIB);
    nb_call_tree_init(&tree, &arena);
    for (uint32_t i = 0; i < 5000; i++) {
        char text[16];
        snprintf(text, sizeof(text), "f%u", i);
        nb_call_tree_add(&tree, &(struct nb_call_tree_name){.text = text}, 1,
                         UINT64_C(1) << (i == 2500 ? 50 : 40));
    }
    assert_true(nb_call_tree_has_folded(&tree));
    uint32_t id = nb_call_tree_find_child(&tree, NB_CALL_TREE_TOP,
                                          (struct nb_call_tree_name){.text = "f2500"});
    assert_true(id != NB_NONE && nb_call_tree_node(&tree, id)->total == UINT64_C(1) << 50);
}

TEST(a_function_is_counted_once_a_stack_when_the_stamps_wrap)
{
    const struct nb_call_tree_name names[] = {{.text = "a"}, {.text = "b"}, {.text = "c"}};
    struct nb_call_tree tree;
    struct nb_arena arena = test_arena(48 * NB_KIB);
    nb_call_tree_init(&tree, &arena);
    nb_call_tree_add(&tree, &names[0], 1, 1);
    tree.stamp = UINT32_MAX - 1;
    nb_call_tree_add(&tree, &names[1], 1, 2);
    nb_call_tree_add(&tree, &names[2], 1, 2);
    nb_call_tree_add(&tree, &names[0], 1, 1);
    for (size_t i = 0; i < NB_COUNT(names); i++)
        assert_int_equal(tree.counts[nb_call_tree_find_name(&tree, names[i])].total, 2);
}

RUN(T(a_function_is_counted_once_a_stack_when_the_stamps_wrap),
    T(the_largest_of_many_terabyte_totals_is_not_folded), T(with_room_nothing_is_folded),
    T(totals_stay_true_when_the_nodes_run_out), T(totals_stay_true_when_the_names_run_out),
    T(totals_stay_true_when_one_stack_outgrows_the_names))
