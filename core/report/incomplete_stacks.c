#include "report/incomplete_stacks.h"

struct nb_marks nb_marks_of_profile(struct nb_profile *profile)
{
    struct nb_marks marks = {0};
    uint16_t *is_truncated = profile->by_node;
    const uint32_t mark =
        nb_strings_find(&profile->lexicon->strings, nb_frame_mark_name(NB_FRAME_TRUNCATED));
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(profile, id);
        is_truncated[id] = nb_profile_location(profile, node->item)->function.name == mark ||
                           (node->parent != NB_ROOT && is_truncated[node->parent]);
    }
    for (uint32_t i = 0; i < profile->count; i++) {
        const uint16_t leaf = profile->samples[i].stack;
        const uint64_t value = nb_profile_value(profile, (struct nb_run){i, 1});
        marks.total += value;
        marks.truncated += is_truncated[leaf] ? value : 0;
        marks.dropped += nb_profile_node(profile, leaf)->item == NB_LOCATION_DROPPED ? value : 0;
    }
    return marks;
}

static bool has_caller_named(const struct nb_tally *tally, const struct nb_tally_node *node,
                             uint32_t name)
{
    while (node->parent != NB_TALLY_TOP) {
        node = nb_tally_node(tally, node->parent);
        if (node->name == name)
            return true;
    }
    return false;
}

struct nb_marks nb_marks_of_tally(const struct nb_tally *tally)
{
    struct nb_marks marks = {tally->samples, 0, nb_tally_dropped(tally)};
    const uint32_t mark = nb_tally_find_name(
        tally, (struct nb_tally_name){nb_frame_mark_name(NB_FRAME_TRUNCATED), NB_FUNCTION_MARK, 0});
    for (uint32_t id = 0; id < tally->nodes.count; id++) {
        const struct nb_tally_node *node = nb_tally_node(tally, id);
        if (node->name == mark && !has_caller_named(tally, node, mark))
            marks.truncated += node->total;
    }
    return marks;
}
