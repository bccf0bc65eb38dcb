/* The perf events and rings of one CPU, which nb_cpu_events owns. The kernel ends the events for
 * good when the CPU goes offline. */
#pragma once

#include "sampler/bpf_programs.h"
#include "sampler/perf_ring.h"
#include "sampler/plain/sampled_event.h"

struct nb_sampler_sizes {
    size_t sample_ring, change_ring; /* bytes for each CPU; powers of two */
    uint32_t wakeup_bytes;           /* the fill of a sample ring that wakes the collector */
    struct nb_map_sizes maps;
};

struct nb_sampler_config {
    struct nb_target target;
    uint32_t cpu_capacity; /* how many CPUs can have events at once */
    uint32_t only_cpu;     /* to sample; or NB_NONE. Changes are followed on every CPU. */
    uint64_t period_ns;
    uint64_t register_mask;
    struct nb_sampler_sizes sizes;
    const struct nb_tracing *tracing;
    size_t switch_ring; /* bytes for each CPU; the sampler sets it, if it has no eBPF */
};

/* Two epoll descriptors. Either is readable when it is time to drain. */
struct nb_sampler_polls {
    int changes, others;
};

struct nb_ring_reader {
    struct nb_perf_ring ring; /* its `control` is NULL if there is no ring */
    uint32_t cpu;
    bool has_pieces; /* the last record was a piece of a stack */
    struct perf_event_header next;
    uint64_t next_ns;      /* NB_NEVER if the ring is empty */
    uint32_t current_size; /* the size of the record that a handler is looking at */
    uint64_t bytes_read;
    uint64_t previous_ns;        /* the time of the last record that was read */
    uint64_t gap_end_ns;         /* when a ring of switches was last found full; or 0 */
    uint32_t gap_position;       /* where its head was when it was first found so */
    uint64_t throttled_since_ns; /* 0 while the CPU's clock runs freely */
};

/* The events that write to the ring of samples beside the clock. With eBPF only the page faults are
 * in use, and they call a program. */
enum {
    NB_SAMPLED_SWITCHES,
    NB_SAMPLED_FAULTS,
    NB_SAMPLED_COUNT,
};

#define NB_CPU_TRACING_FILES (NB_SAMPLED_COUNT + 1) /* with the ring of switches */

struct nb_cpu_events {
    uint32_t cpu; /* NB_NONE while unused */
    struct nb_ring_reader changes, samples;
    struct nb_ring_reader switches; /* only for off-CPU time without eBPF */
    struct nb_sampled_event sampled[NB_SAMPLED_COUNT];
    int clock;
    const struct nb_programs *programs;
    bool ended;
    uint64_t checked_ns, enabled_ns; /* when the time enabled was last read, and its value */
};

enum nb_cpu_events_result {
    NB_CPU_EVENTS_OPEN,
    NB_CPU_EVENTS_NO_EVENT, /* these three set errno */
    NB_CPU_EVENTS_NO_RING,
    NB_CPU_EVENTS_NO_PROGRAM,
};

/* The rings are added to `polls`. With no `programs`, perf records each tick by itself. The
 * clock starts out stopped. Undoes itself if it fails. */
enum nb_cpu_events_result nb_cpu_events_init(struct nb_cpu_events *events, uint32_t cpu,
                                             const struct nb_sampler_config *config,
                                             const struct nb_programs *programs,
                                             struct nb_sampler_polls polls);
void nb_cpu_events_deinit(struct nb_cpu_events *events);

/* The first starts or stops the clock, and the second the events for switches and page faults. */
void nb_cpu_events_run(const struct nb_cpu_events *events, bool on);
void nb_cpu_events_trace(const struct nb_cpu_events *events, bool on);
void nb_cpu_events_set_period(const struct nb_cpu_events *events, uint64_t period_ns);

/* Whether the events' time enabled has kept up with the clock since the last call. */
bool nb_cpu_events_is_alive(struct nb_cpu_events *events);

/* Whether this thread may open events at all. Sets errno. */
bool nb_cpu_events_is_permitted(void);
