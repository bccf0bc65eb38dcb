/* Without eBPF, perf records every tick. This does afterwards what the kernel programs would have
 * done: it picks the target's samples, counts them, and gives each its thread's name. */
#pragma once

#include "base/arena.h"
#include "sampler/perf_record.h"
#include "sampler/target.h"

struct nb_sample_filter {
    const struct nb_target *target;
    struct nb_sample_counts counts;

    /* The descendants. Samples follow an exit, so one that has exited stays until room is short. */
    struct nb_descendant {
        unsigned pid : 31;
        unsigned exited : 1;
    } * family;
    uint32_t family_count, family_capacity;

    uint32_t gaps; /* times that forks may have been missed */

    /* Direct-mapped; /proc has those that are missing. */
    struct nb_thread_name {
        uint32_t tid;
        uint32_t gaps; /* when it was last found to be no descendant */
        char name[NB_THREAD_NAME_SIZE];
    } * names;
};

/* How much of an arena it takes. */
size_t nb_sample_filter_size(uint32_t family_capacity);

void nb_sample_filter_init(struct nb_sample_filter *filter, struct nb_arena *arena,
                           const struct nb_target *target, uint32_t family_capacity);

/* Each takes what it is given in time order. */
void nb_sample_filter_note(struct nb_sample_filter *filter, const struct nb_task_event *event);
NB_MUST_CHECK bool nb_sample_filter_keep(struct nb_sample_filter *filter,
                                         struct nb_raw_sample *sample);
