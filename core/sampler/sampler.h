/* Samples and process changes from every CPU, as one stream in time order. The buffers are in the
 * caller's arena, and the sampler owns the rings.
 *
 * A CPU has two rings. Samples are large and can wait, so their ring wakes the reader only as it
 * fills. The ring of changes wakes the reader at once, since a file must be opened while its
 * process lives; and a flood of samples cannot crowd changes out. For off-CPU time without eBPF, a
 * third ring has the context switches. */
#pragma once

#include "os/memory.h"
#include "sampler/attach_probes.h"
#include "sampler/bpf_unwind_rules.h"
#include "sampler/cpu_events.h"
#include "sampler/plain/sample_filter.h"
#include "sampler/plain/thread_table.h"
#include "unwind/unwind.h"

struct nb_sampler_handlers {
    void (*on_sample)(void *context, const struct nb_raw_sample *sample);
    void (*on_change)(void *context, const struct nb_change *change);
    /* Changes may have been lost. No change up to sampler->gap_end_ns is passed on. */
    void (*on_gap)(void *context);
    void *context;
};

struct nb_sampler {
    struct nb_sampler_config config;
    struct nb_programs programs;
    struct nb_probes probes;
    struct nb_kernel_rules kernel_rules;
    int bpf_failure; /* the errno for which the filter is used in place of eBPF; or 0 */
    struct nb_sample_filter filter;
    struct nb_thread_table threads; /* for waits and page faults without eBPF; or all zero */
    struct nb_region thread_memory;
    uint64_t lost_faults; /* without eBPF, those of any process whose samples found a ring full */
    uint64_t lost_ns;     /* without eBPF, the time of full rings that is in no lost tick yet */
    bool lock_refused;    /* why nb_sampler_init failed: smaller rings might do */

    uint32_t weight;                                 /* how many periods a tick stands for */
    struct nb_sample_counts raw_base, weighted_base; /* the counts when the weight last changed */

    struct nb_cpu_events *cpus;
    bool running;
    int hotplug_fd;
    uint64_t next_check_ns, slept_ns;
    uint64_t cpus_joined;    /* times that a CPU came online, or back from a suspend */
    uint32_t cpus_unwatched; /* the most that were online and could not be watched */

    struct nb_sampler_polls polls;
    uint8_t *scratch;
    size_t scratch_size;

    /* The pieces that have arrived for the next sample of one CPU. */
    uint8_t *piece_bytes;
    struct nb_pieces pieces;
    uint32_t piece_cpu;
    uint32_t next_piece; /* the index that the next must have; NB_NONE once one has been lost */

    uint32_t drains; /* how often the rings have been read; it wraps */
    uint64_t gap_end_ns;
    uint32_t change_fill;  /* the most bytes found in a ring of changes; the caller may reset it */
    uint64_t ticks_read;   /* ticks passed to the handler, each by its weight */
    uint64_t sample_bytes; /* the most that one sample ring has carried */
    uint64_t ring_resets;  /* after an impossible record */
    uint64_t throttles, throttled_ns;           /* the kernel's throttling of all the clocks */
    struct nb_gauge sample_gauge, change_gauge; /* of the fullest ring, in bytes */
};

/* Returns the bytes that nb_sampler_init takes from its arena. */
size_t nb_sampler_size(uint32_t cpus, const struct nb_sampler_sizes *sizes);

/* Follows changes from here on; sampling waits for nb_sampler_run. Undoes itself if it fails. */
NB_MUST_CHECK bool nb_sampler_init(struct nb_sampler *sampler, struct nb_arena *arena,
                                   const struct nb_sampler_config *config, struct nb_error *error);
void nb_sampler_deinit(struct nb_sampler *sampler);

/* The first starts or stops everything, and the second everything but the clocks. */
void nb_sampler_run(struct nb_sampler *sampler, bool on);
void nb_sampler_trace(const struct nb_sampler *sampler, bool on);

/* Closes the events of CPUs that have gone offline, opens events on new CPUs, and follows a cgroup
 * that has been recreated. May drain the rings. */
void nb_sampler_update_cpus(struct nb_sampler *sampler, uint64_t now_ns,
                            const struct nb_sampler_handlers *handlers);

/* Returns the counts so far, in which each tick counts by its weight. */
struct nb_sample_counts nb_sampler_count(const struct nb_sampler *sampler);

/* Like nb_sampler_count, and also counts the ticks that are in the rings or were discarded. */
struct nb_sample_counts nb_sampler_count_with_unread(const struct nb_sampler *sampler);

/* Has the clocks tick once in `weight` periods. Drains the rings. */
void nb_sampler_set_rate(struct nb_sampler *sampler, uint64_t period_ns, uint32_t weight,
                         const struct nb_sampler_handlers *handlers);

static inline uint64_t nb_sampler_period_ns(const struct nb_sampler *sampler)
{
    return sampler->config.period_ns / sampler->weight;
}

/* Returns the bytes of the buffer `piece_bytes`. */
static inline size_t nb_sampler_piece_room(const struct nb_sampler_sizes *sizes)
{
    return sizes->maps.far_pages ? (size_t)(sizes->maps.far_pages + 1) * NB_BPF_PAGE_SIZE +
                                       (size_t)2 * NB_BPF_BEFORE_HOLE_SIZE
                                 : 0;
}

/* Passes the records up to `now_ns`, which must not lie in the future, to the handlers. */
void nb_sampler_drain(struct nb_sampler *sampler, uint64_t now_ns,
                      const struct nb_sampler_handlers *handlers);

struct nb_unread_changes nb_sampler_unread_changes(struct nb_sampler *sampler);

/* ---- In thread_counts.c ---- */

/* Visits each thread's totals, and deletes them if `visit` returns true. The rings must have been
 * drained up to `now_ns`. `is_closing` is true at the end of a window. */
void nb_sampler_each_thread(struct nb_sampler *sampler, uint64_t now_ns, bool is_closing,
                            nb_bpf_thread_visitor *visit, void *context);

/* During a visit, says that the caller has just tried to read a stack for the thread's wait. False
 * if the thread has woken meanwhile, so that the stack may be that of a later wait. */
NB_MUST_CHECK bool nb_sampler_claim_wait(struct nb_sampler *sampler, uint64_t key,
                                         const struct nb_bpf_thread *thread, bool has_stack);

/* These two are internal to the sampler, and only for a run without eBPF. The first sets errno on
 * failure. The second returns whether to pass the sample on. */
NB_MUST_CHECK bool nb_sampler_init_thread_table(struct nb_sampler *sampler);
NB_MUST_CHECK bool nb_sampler_count_plain_sample(struct nb_sampler *sampler,
                                                 struct nb_sampled_event *event,
                                                 struct nb_raw_sample *sample, bool is_target);
