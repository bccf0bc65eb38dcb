/* How the memory budget is divided. This happens once, and nothing grows afterwards. */
#pragma once

#include "agent/config.h"
#include "net/resolver.h"
#include "sampler/sampler.h"

enum nb_share {
    /* Set by the build and the machine. */
    NB_SHARE_IMAGE, /* code and static data, the libraries' heap among them */
    NB_SHARE_STACKS,
    NB_SHARE_BPF,
    NB_SHARE_RINGS,
    /* The fixed region. */
    NB_SHARE_STATE,
    NB_SHARE_HEAP, /* the reporter's */
    NB_SHARE_PROCESSES,
    NB_SHARE_UNWIND,
    NB_SHARE_WINDOWS,
    NB_SHARE_STACK_TOTALS,
    NB_SHARE_NAMES,
    NB_SHARE_PROFILE,
    NB_SHARE_EXPORT,
    NB_SHARE_QUEUE,
    NB_SHARE_UPLOADS,
    NB_SHARE_STORE,
    NB_SHARE_TREE,
    NB_SHARE_VIEWS,
    NB_SHARE_COUNT,
};

#define NB_REPORTER_STACK_SIZE ((NB_WITH_DEMANGLING ? 120 : 72) * NB_KIB + NB_RESOLVER_STACK_SIZE)

#define NB_LARGEST_STACK_COPY (62 * NB_KIB) /* a perf record's size has 16 bits */

struct nb_machine {
    uint32_t present_cpus; /* online or not: each may need rings later */
    uint32_t possible_cpus;
    size_t page_size;
    size_t image_size;
    size_t state_size;     /* of the agent's own structure */
    size_t arguments_size; /* the command line and the environment */
    size_t ring_limit;     /* 0 unless a larger sample ring could not be locked in memory */
};

struct nb_plan {
    size_t budget;
    size_t shares[NB_SHARE_COUNT];
    struct nb_sampler_sizes sampler;
    bool rings_can_grow; /* with a larger budget */
};

/* Fails, naming the least that would do, if the budget is too small. */
NB_MUST_CHECK bool nb_plan_make(const struct nb_config *config, const struct nb_machine *machine,
                                struct nb_plan *plan, struct nb_error *error);

/* Lowers the machine's ring limit and plans again. False if the rings are at their smallest. */
NB_MUST_CHECK bool nb_plan_shrink_rings(const struct nb_config *config, struct nb_machine *machine,
                                        struct nb_plan *plan);

/* The sum of the shares from `first` on. */
size_t nb_plan_sum(const struct nb_plan *plan, enum nb_share first);

const char *nb_share_name(enum nb_share share);
