/* Samples and process changes from every CPU, as one stream in time order.
 *
 * A CPU has two rings. Samples are large and can wait, so theirs wakes the reader only as it fills.
 * Changes wake it at once, since a file must be opened while its process lives, and a flood of
 * samples cannot crowd them out. */
#pragma once

#include "sampler/attach_probes.h"
#include "sampler/cpu_events.h"
#include "sampler/kernel_rules.h"
#include "sampler/sample_filter.h"
#include "unwind/unwind.h"

struct nb_sampler_handlers {
    void (*on_sample)(void *context, const struct nb_raw_sample *sample);
    void (*on_change)(void *context, const struct nb_change *change);
    /* Changes may have been lost. None is passed on until sampler->gap_end_ns. */
    void (*on_gap)(void *context);
    void *context;
};

struct nb_sampler {
    struct nb_sampler_config config;
    struct nb_programs programs;
    struct nb_probes probes;
    struct nb_kernel_rules kernel_rules;
    int bpf_failure; /* the errno that keeps eBPF out of use, and the filter in; or 0 */
    struct nb_sample_filter filter;
    bool lock_refused; /* why nb_sampler_init failed: smaller rings might do */

    uint32_t weight;                                 /* how many periods a tick stands for */
    struct nb_sample_counts raw_base, weighted_base; /* when that last changed */

    struct nb_cpu_events *cpus;
    bool running;
    int hotplug_fd;
    uint64_t next_check_ns, slept_ns;
    uint64_t cpus_joined;    /* times that a CPU came online, or back from a suspend */
    uint32_t cpus_unwatched; /* the most that were online and could not be watched */

    int fd; /* readable when it is time to drain */
    uint8_t *scratch;
    size_t scratch_size;

    /* The pages that have come for the next sample of one CPU. */
    uint8_t *far_bytes;
    struct nb_far_stack far;
    uint32_t far_cpu;
    uint64_t far_tick;

    uint64_t gap_end_ns;
    uint64_t ticks_read;              /* that were passed to the handler, each by its weight */
    uint64_t sample_bytes;            /* the most that one sample ring has carried */
    uint64_t ring_resets;             /* after an impossible record */
    uint64_t throttles, throttled_ns; /* of all the clocks, by the kernel */
    struct nb_gauge sample_gauge, change_gauge; /* of the fullest ring, in bytes */
};

/* How much of an arena it takes. */
size_t nb_sampler_size(uint32_t cpus, const struct nb_sampler_sizes *sizes);

/* Follows changes from here on; sampling waits for nb_sampler_run. Undoes itself if it fails. */
NB_MUST_CHECK bool nb_sampler_init(struct nb_sampler *sampler, struct nb_arena *arena,
                                   const struct nb_sampler_config *config, struct nb_error *error);
void nb_sampler_deinit(struct nb_sampler *sampler);

void nb_sampler_run(struct nb_sampler *sampler, bool on);

/* Lets go of CPUs that have gone, and takes on those that have come, and a cgroup that has been
 * made again. May drain. */
void nb_sampler_tend(struct nb_sampler *sampler, uint64_t now_ns,
                     const struct nb_sampler_handlers *handlers);

/* Each tick counts by its weight. */
struct nb_sample_counts nb_sampler_count(const struct nb_sampler *sampler);

/* The same, and also says how many ticks are in the rings, or were discarded from them. */
struct nb_sample_counts nb_sampler_account(const struct nb_sampler *sampler);

/* Slows the clocks to 1/`weight` of the frequency that was asked for. Drains. */
void nb_sampler_set_weight(struct nb_sampler *sampler, uint32_t weight,
                           const struct nb_sampler_handlers *handlers);

/* From the unwinding of a tick: how much of its thread's stack to copy in future. */
void nb_sampler_update_stack_end(const struct nb_sampler *sampler,
                                 const struct nb_raw_sample *sample, struct nb_stack_extent extent);

/* Hands over all that happened up to `now_ns`, which must not lie in the future. */
void nb_sampler_drain(struct nb_sampler *sampler, uint64_t now_ns,
                      const struct nb_sampler_handlers *handlers);

struct nb_unread_changes nb_sampler_backlog(struct nb_sampler *sampler);
