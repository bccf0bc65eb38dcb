/* Turns raw samples into a window's stacks. It runs on the main thread, and waits for nothing but
 * the files that it unwinds through. */
#pragma once

#include "process/processes.h"
#include "profile/stack_totals.h"
#include "report/stats.h"
#include "sampler/sampler.h"

struct nb_stack_builder {
    const struct nb_config *config;
    char service[NB_LABEL_SIZE]; /* for every sample; "" to go by each one's process */
    uint32_t attributes;         /* of a sample's task, that are kept */
    struct nb_processes processes;
    struct nb_rule_cache rules;
    struct nb_kernel_rules *kernel_rules; /* the sampler's */
    struct nb_reach reach;                /* of the latest sample */

    struct nb_window *window;
    uint8_t pin;                         /* the window's bit in the table of executables */
    struct nb_stack_totals stack_totals; /* empty unless some type has totals */
    struct nb_stats stats;
};

void nb_stack_builder_init(struct nb_stack_builder *builder, const struct nb_config *config,
                           struct nb_arena *for_processes, struct nb_arena *for_unwinding,
                           struct nb_sampler *sampler, uint32_t file_limit);
void nb_stack_builder_deinit(struct nb_stack_builder *builder);

/* Starts on an empty window. */
void nb_stack_builder_use(struct nb_stack_builder *builder, struct nb_window *window, uint8_t pin);

/* With `blind`, what was mapped at the sample's time cannot be known. It is added as often as its
 * weight says. */
void nb_stack_builder_add(struct nb_stack_builder *builder, const struct nb_raw_sample *sample,
                          bool blind);

/* The table of totals's account for the stack of a probe's sample; and for a thread whose stack is
 * unknown.
 */
uint32_t nb_stack_builder_open(struct nb_stack_builder *builder, const struct nb_raw_sample *sample,
                               bool blind);
uint32_t nb_stack_builder_open_bare(struct nb_stack_builder *builder, uint32_t pid, uint32_t tid,
                                    enum nb_type type);

/* Whether the window is down to its last 1/`fraction`, or holds too many files open. */
bool nb_stack_builder_is_filling(const struct nb_stack_builder *builder, uint32_t fraction);

/* At a window's end: brings `stats` up to date, and notices rewritten files. */
void nb_stack_builder_update_stats(struct nb_stack_builder *builder);
