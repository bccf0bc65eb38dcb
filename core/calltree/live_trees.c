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

/* Resets or decays a published tree. This is put off until now, to keep the last round on show. */
static struct nb_call_tree *begin_round(struct nb_live_trees *live, enum nb_type type)
{
    struct nb_call_tree *tree = &live->trees.of[type];
    if (!nb_types_have(live->published, type))
        return tree;
    live->published &= ~(1U << type);
    if (live->mode == NB_UPDATE_RESET || nb_type_is_snapshot(type))
        nb_call_tree_clear(tree);
    else if (live->mode == NB_UPDATE_DECAY)
        nb_call_tree_decay(tree);
    return tree;
}

static void add_processes(const struct nb_live_trees *live, struct nb_call_tree *tree,
                          const struct nb_profile *profile)
{
    char process[NB_NAME_SIZE];
    for (struct nb_sample_range alike = {0}; alike.first + alike.count < profile->count;) {
        alike = nb_profile_alike(profile, alike.first + alike.count);
        const struct nb_sample *sample = &profile->samples[alike.first];
        nb_task_name_process(nb_profile_task(profile, sample->task),
                             &profile->string_table->strings, process);
        const struct nb_call_tree_name path[] = {
            nb_call_tree_group(NB_LIVE_PROCESSES), nb_call_tree_group(process),
            nb_call_tree_group(nb_profile_thread_name(profile, sample))};
        nb_call_tree_add(tree, path, NB_COUNT(path),
                         nb_profile_value(profile, alike) * live->weight);
    }
}

void nb_live_trees_add(struct nb_live_trees *live, const struct nb_profile *profile)
{
    pthread_mutex_lock(&live->lock);
    struct nb_call_tree *tree = begin_round(live, profile->type);
    if (!live->is_by_service)
        add_processes(live, tree, profile);
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count;) {
        run = nb_profile_partition(profile, run.first + run.count);
        const char *service =
            nb_string_table_at(profile->string_table, profile->samples[run.first].service);
        nb_call_tree_add_profile(tree, profile, run, live->is_by_service ? service : NB_LIVE_STACKS,
                                 live->weight);
    }
    pthread_mutex_unlock(&live->lock);
}

void nb_live_trees_publish(struct nb_live_trees *live, uint32_t types)
{
    pthread_mutex_lock(&live->lock);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(types & live->trees.types, type))
            begin_round(live, type); /* in case the round has had no samples */
    }
    live->published |= types;
    pthread_mutex_unlock(&live->lock);
}
