#include "collect/watch.h"

size_t nb_watch_overhead(bool has_incidents)
{
    return nb_round_up(sizeof(struct nb_watch), NB_ARENA_ALIGN) +
           has_incidents * nb_round_up(sizeof(struct nb_incident_queue), NB_ARENA_ALIGN);
}

/* The kernel must know of an interpreter before the crash, to send its frames. */
static void inspect_if_interpreter(void *context, uint32_t pid, const char *path)
{
    struct nb_stack_builder *builder = context;
    if (NB_WITH_PYTHON && nb_interpreters_would_inspect(&builder->interpreters, pid, path))
        nb_interpreters_inspect_all(&builder->interpreters,
                                    nb_processes_get(&builder->processes, pid, pid));
}

struct nb_watch *nb_watch_new(struct nb_arena *arena, struct nb_stack_builder *builder,
                              bool has_incidents, int log_fd)
{
    struct nb_watch *watch = nb_arena_take(arena, sizeof(*watch));
    const bool has_stacks = has_incidents && builder->sampler->programs.fds[NB_ON_SIGNAL] >= 0;
    watch->queue = has_incidents ? nb_arena_take(arena, sizeof(*watch->queue)) : NULL;
    nb_inventory_init(
        &watch->inventory, arena, &builder->processes, builder->service,
        (struct nb_file_visitor){has_stacks ? inspect_if_interpreter : NULL, builder});
    watch->triggers =
        (struct nb_trigger_watch){builder->sampler, &watch->inventory, .queue = watch->queue};
    watch->deaths =
        (struct nb_deaths){builder, &watch->inventory, watch->queue, log_fd, .exits_fd = -1};
    if (has_incidents) {
        watch->queue->gauge.capacity = NB_INCIDENT_QUEUE_SIZE;
        nb_deaths_init(&watch->deaths);
    }
    return watch;
}

void nb_watch_deinit(struct nb_watch *watch)
{
    nb_deaths_deinit(&watch->deaths);
    nb_inventory_deinit(&watch->inventory);
}
