#include "calltree/live_trees.h"

#define DECAYING_WEIGHT 256

void nb_live_trees_init(struct nb_live_trees *live, struct nb_arena *arena, uint32_t types,
                        enum nb_update_mode mode, bool is_by_service)
{
    pthread_mutex_init(&live->lock, NULL);
    nb_trees_by_type_init(&live->trees, arena, types, is_by_service);
    live->mode = mode;
    live->is_by_service = is_by_service;
    live->weight = mode == NB_UPDATE_DECAY ? DECAYING_WEIGHT : 1;
}

/* The last round stays on show until the next has begun. */
static struct nb_call_tree *begin_round(struct nb_live_trees *live, enum nb_type type)
{
    struct nb_call_tree *tree = &live->trees.of[type];
    if (!nb_types_have(live->shown, type))
        return tree;
    live->shown &= ~(1U << type);
    if (live->mode == NB_UPDATE_RESET || nb_type_is_snapshot(type))
        nb_call_tree_clear(tree);
    else if (live->mode == NB_UPDATE_DECAY)
        nb_call_tree_decay(tree);
    return tree;
}

void nb_live_trees_add(struct nb_live_trees *live, const struct nb_profile *profile)
{
    struct nb_call_tree *tree = begin_round(live, profile->type);
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count;) {
        run = nb_profile_partition(profile, run.first + run.count);
        const char *service =
            nb_string_table_at(profile->string_table, profile->samples[run.first].service);
        nb_call_tree_add_profile(tree, profile, run, live->is_by_service ? service : NB_LIVE_STACKS,
                                 live->weight);
    }
}

void nb_live_trees_add_processes(struct nb_live_trees *live, const struct nb_window *window,
                                 uint32_t first)
{
    char process[NB_NAME_SIZE];
    for (uint32_t i = first; i < window->count; i++) {
        const struct nb_origin *origin = nb_table_at(&window->origins, window->samples[i].origin);
        enum nb_type type = nb_window_type_at(window, i);
        nb_window_name_process(window, origin, process);
        const struct nb_call_tree_name path[] = {
            nb_call_tree_group(NB_LIVE_PROCESSES), nb_call_tree_group(process),
            nb_call_tree_group(
                nb_string_set_at(&window->strings, origin->task.names[NB_THREAD_NAME]))};
        uint64_t value = type == NB_TYPE_CPU ? 1 : nb_window_value(window, i);
        nb_call_tree_add(begin_round(live, type), path, NB_COUNT(path), value * live->weight);
    }
}

void nb_live_trees_publish(struct nb_live_trees *live, uint32_t types)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(types & live->trees.types, type))
            begin_round(live, type); /* if it has had no samples */
    }
    live->shown |= types;
}
