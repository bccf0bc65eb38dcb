#include "report/incomplete_stacks.h"

void nb_incomplete_stacks_add_profile(struct nb_incomplete_stacks *sum,
                                      const struct nb_profile *profile)
{
    uint16_t *is_truncated = profile->by_node;
    const uint32_t mark =
        nb_string_set_find(&profile->string_table->strings, nb_frame_mark_name(NB_FRAME_TRUNCATED));
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(profile, id);
        is_truncated[id] = nb_profile_location(profile, node->item)->function.name == mark ||
                           (node->parent != NB_ROOT && is_truncated[node->parent]);
    }
    for (uint32_t i = 0; i < profile->count; i++) {
        const uint16_t leaf = profile->samples[i].stack;
        const uint64_t value = nb_profile_value(profile, (struct nb_sample_range){i, 1});
        sum->total += value;
        sum->truncated += is_truncated[leaf] ? value : 0;
        sum->dropped += nb_profile_node(profile, leaf)->item == NB_LOCATION_DROPPED ? value : 0;
    }
}

static bool has_caller_named(const struct nb_call_tree *tree, const struct nb_call_tree_node *node,
                             uint32_t name)
{
    while (node->parent != NB_CALL_TREE_TOP) {
        node = nb_call_tree_node(tree, node->parent);
        if (node->name == name)
            return true;
    }
    return false;
}

struct nb_incomplete_stacks nb_incomplete_stacks_of_tree(const struct nb_call_tree *tree)
{
    struct nb_incomplete_stacks incomplete = {tree->samples, 0, nb_call_tree_dropped(tree)};
    const uint32_t mark = nb_call_tree_find_name(
        tree,
        (struct nb_call_tree_name){nb_frame_mark_name(NB_FRAME_TRUNCATED), NB_FUNCTION_MARK, 0, 0});
    for (uint32_t id = 0; id < tree->nodes.count; id++) {
        const struct nb_call_tree_node *node = nb_call_tree_node(tree, id);
        if (node->name == mark && !has_caller_named(tree, node, mark))
            incomplete.truncated += node->total;
    }
    return incomplete;
}
