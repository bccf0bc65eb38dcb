/* Without eBPF, perf samples every process. The filter then does the BPF programs' work: it picks
 * the target's samples, counts them, and names their threads. Its tables are in an arena. */
#pragma once

#include "base/arena.h"
#include "sampler/perf_record.h"
#include "sampler/target.h"

struct nb_sample_filter {
    const struct nb_target *target;
    struct nb_sample_counts counts;

    /* The descendants. Samples can follow an exit, so an exited one stays until room is short. */
    struct nb_descendant {
        unsigned pid : 31;
        unsigned exited : 1;
    } * family;
    uint32_t family_count, family_capacity;

    uint32_t gaps; /* times that forks may have been missed */

    /* A direct-mapped cache of thread names. A miss is read from /proc. */
    struct nb_thread_name {
        uint32_t tid;
        uint32_t gaps; /* the filter's `gaps` when /proc was last asked about this process */
        char name[NB_THREAD_NAME_SIZE];
    } * names;
};

/* Returns the bytes that nb_sample_filter_init takes from its arena. */
size_t nb_sample_filter_size(uint32_t family_capacity);

void nb_sample_filter_init(struct nb_sample_filter *filter, struct nb_arena *arena,
                           const struct nb_target *target, uint32_t family_capacity);

/* Events and samples must come in time order. A sample is kept if it is the target's. */
void nb_sample_filter_note(struct nb_sample_filter *filter, const struct nb_task_event *event);
NB_MUST_CHECK bool nb_sample_filter_keep(struct nb_sample_filter *filter,
                                         struct nb_raw_sample *sample);

bool nb_sample_filter_is_target(const struct nb_sample_filter *filter, uint32_t pid);

/* The name may be that of a thread which has exited. */
struct nb_thread_name nb_sample_filter_name_of(struct nb_sample_filter *filter, uint32_t tid);
