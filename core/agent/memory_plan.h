/* How the memory budget is divided. This happens once, and nothing grows afterwards. */
#pragma once

#include "agent/config.h"
#include "report/sink.h"
#include "sampler/sampler.h"

/* The agent's own shares. The sinks' shares follow them. */
enum {
    /* The build and the machine set the sizes of these. */
    NB_SHARE_IMAGE, /* the code that the run needs and static data, the libraries' heap among them
                     */
    NB_SHARE_STACKS,
    NB_SHARE_BPF,
    NB_SHARE_RINGS,
    /* The rest lie in one region of memory. */
    NB_SHARE_STATE,
    NB_SHARE_HEAP, /* the reporter's malloc heap */
    NB_SHARE_INCIDENTS,
    NB_SHARE_WATCH,
    NB_SHARE_INTERPRETERS,
    NB_SHARE_PROCESSES,
    NB_SHARE_UNWIND,
    NB_SHARE_WINDOWS,
    NB_SHARE_STACK_TOTALS,
    NB_SHARE_NAMES,
    NB_SHARE_PROFILE,
    NB_FIRST_SINK_SHARE,
};

struct nb_machine {
    uint32_t present_cpus; /* online or not: each may need rings later */
    uint32_t possible_cpus;
    size_t page_size;
    size_t image_size;
    size_t state_size;     /* of struct nb_pipeline */
    size_t arguments_size; /* the command line and the environment */
    size_t ring_limit;     /* 0 unless a larger sample ring could not be locked in memory */
    size_t code_part_sizes[NB_CODE_PART_COUNT]; /* these are included in `image_size` */
};

struct nb_plan {
    size_t budget;
    struct nb_needs needs; /* its shares have their final sizes */
    struct nb_sampler_sizes sampler;
    size_t reporter_stack_bytes;
    bool records_rss;
    bool rings_can_grow; /* with a larger budget */
};

/* Fails if the budget is too small, with a message that gives the smallest budget that would do. */
NB_MUST_CHECK bool nb_plan_make(const struct nb_agent_config *config,
                                const struct nb_machine *machine, struct nb_plan *plan,
                                struct nb_error *error);

/* Lowers the machine's ring limit and plans again. False if the rings are at their smallest. */
NB_MUST_CHECK bool nb_plan_shrink_rings(const struct nb_agent_config *config,
                                        struct nb_machine *machine, struct nb_plan *plan);

/* The sum of the shares from `first` on. */
size_t nb_plan_sum(const struct nb_plan *plan, size_t first);
