/* Turns a raw sample into a stack and its origin, and stores both in the caller's window. It finds
 * the process, unwinds the stack, and waits only for files. Its tables are in arenas. */
#pragma once

#include "collect/config.h"
#include "collect/generated_code.h"
#include "collect/mixed_stack.h"
#include "profile/label.h"
#include "profile/stack_totals.h"
#include "sampler/sampler.h"
#include "symbolize/debug_file.h"

/* What became of the stacks, counted in samples. */
struct nb_stack_counts {
    uint64_t stack_ends[NB_UNWIND_END_COUNT];
    uint64_t walked; /* the whole stacks that were walked in the kernel */
    uint64_t kernel_only;
    uint64_t cut_short; /* too deep stacks, whose copy a larger budget would lengthen */
    uint64_t probed_stacks;
    uint64_t mixed[NB_MIXED_COUNT]; /* of processes whose interpreter can be read */
    uint64_t without_stack;         /* kept as [dropped], without a stack */
    uint64_t left_out;              /* ticks in processes that are not selected */
    uint64_t window_full;           /* not kept at all */
};

struct nb_stack_builder {
    const struct nb_collect_config *config;
    char service[NB_LABEL_SIZE]; /* for every sample; "" to use each sample's process */
    uint32_t attributes;         /* the mask of a task's attributes that are kept */
    bool is_pid_optional, is_tid_optional, keeps_addresses, keeps_lines;
    struct nb_processes processes;
    struct nb_interpreters interpreters;
    struct nb_frame_cache *frame_cache;
    struct nb_rule_cache rules;
    struct nb_debug_files debug_files;
    struct nb_generated_code generated; /* the latest that a frame was in */
    struct nb_sampler *sampler;         /* borrowed */

    struct nb_window *window;
    uint8_t pin;                         /* the window's bit in the table of executables */
    struct nb_stack_totals stack_totals; /* empty unless some type has totals */
    struct nb_stack_counts counts;
};

struct nb_stack_builder_setup {
    const struct nb_collect_config *config;
    uint32_t attributes;          /* the mask of a task's attributes that the sinks want */
    uint32_t optional_attributes; /* those that they take if there is room */
    uint32_t file_limit;          /* how many executables may be held open */
    struct nb_arena for_processes, for_unwinding;
    bool keeps_addresses; /* the sinks want each frame's own address, and not only its function */
    bool keeps_lines;
    struct nb_arena for_interpreters;
    const char *const *debug_folders; /* as in nb_debug_files */
};

/* Returns the bytes that `for_interpreters` must have. */
size_t nb_stack_builder_interpreters_size(const struct nb_collect_config *config,
                                          const struct nb_map_sizes *maps);

void nb_stack_builder_init(struct nb_stack_builder *builder, struct nb_stack_builder_setup setup,
                           struct nb_sampler *sampler);
void nb_stack_builder_deinit(struct nb_stack_builder *builder);

/* Switches to an empty window. `pin` is the bit that keeps the window's executables open. */
void nb_stack_builder_use(struct nb_stack_builder *builder, struct nb_window *window, uint8_t pin);

/* Adds a tick to the window, once for each unit of its weight. With `in_gap`, changes have been
 * lost around the sample's time. */
void nb_stack_builder_add(struct nb_stack_builder *builder, const struct nb_raw_sample *sample,
                          bool in_gap);

/* These return an account in `stack_totals`: for the stack of a probe's sample, and for [dropped]
 * in a thread whose stack is unknown. `event` is an index, for that type. */
uint32_t nb_stack_builder_open_account(struct nb_stack_builder *builder,
                                       const struct nb_raw_sample *sample, bool in_gap,
                                       enum nb_type type);
uint32_t nb_stack_builder_open_dropped(struct nb_stack_builder *builder, uint32_t pid, uint32_t tid,
                                       enum nb_type type, uint32_t event);

#define NB_SHOWN_THREAD_SIZE 72 /* for a thread's name: 16 bytes, each escaped */

/* What the stack builder has made of a sample. `observation` points into the rest. */
struct nb_observed {
    struct nb_observation observation;
    struct nb_user_place place;
    struct nb_handlers handlers;
    char thread[NB_SHOWN_THREAD_SIZE];
    struct nb_frame frames[NB_FRAME_LIMIT];
};

/* Whether the thread's own instruction has caused the signal, and `origin` is an address. */
bool nb_signal_is_fault(const struct nb_bpf_signal *signal);

/* Stores a signal's user stack in the window, as no sample's. `seen` gets all of the task's names.
 */
struct nb_stack_ref nb_stack_builder_add_signal(struct nb_stack_builder *builder,
                                                const struct nb_raw_sample *sample, bool in_gap,
                                                struct nb_observed *seen);

/* Fills in the names of a process for which there is no sample. */
void nb_stack_builder_identify(struct nb_stack_builder *builder, uint32_t pid, const char *thread,
                               struct nb_observed *seen);

/* Copies a stack from the previous window, and keeps its files open. */
struct nb_stack_ref nb_stack_builder_copy(struct nb_stack_builder *builder,
                                          const struct nb_window *from, struct nb_stack_ref ref);

/* Whether the window is in its last 1/`fraction`, or has too many open files or totals. */
bool nb_stack_builder_is_filling(const struct nb_stack_builder *builder, uint32_t fraction);
