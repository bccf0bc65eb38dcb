/* Samples and process changes from every CPU, as one stream in time order.
 *
 * A CPU has two rings. Samples are large and can wait, so theirs wakes the reader only as it fills.
 * Changes wake it at once, since a file must be opened while its process lives, and a flood of
 * samples cannot crowd them out. */
#pragma once

#include "base/arena.h"
#include "sampler/programs.h"
#include "sampler/record.h"
#include "sampler/ring.h"

struct nb_sampler_sizes {
    size_t sample_ring, change_ring; /* for each CPU; powers of two */
    uint32_t stack_copy;             /* a multiple of 8 */
    uint32_t family_capacity;
};

struct nb_sampler_config {
    struct nb_target target;
    const struct nb_cpus *cpus; /* changes are followed on all of them */
    uint32_t only_cpu;          /* or NB_NONE to sample them all */
    uint64_t period_ns;
    uint64_t register_mask;
    struct nb_sampler_sizes sizes;
};

struct nb_sampler_handlers {
    void (*on_sample)(void *context, const struct nb_raw_sample *sample);
    void (*on_change)(void *context, const struct nb_change *change);
    /* Changes may have been lost. None is passed on until sampler->blind_until_ns. */
    void (*on_blindness)(void *context);
    void *context;
};

struct nb_feed {
    struct nb_ring ring;
    uint32_t cpu;
    int clock; /* -1 for a ring of changes */
    struct perf_event_header next;
    uint64_t next_ns; /* NB_NEVER if the ring is empty */
    size_t in_hand;   /* the size of the record that a handler is looking at */
};

struct nb_sampler {
    struct nb_programs programs;
    struct nb_feed *feeds;
    uint32_t feed_count;
    int fd; /* readable when it is time to drain */
    size_t register_count;
    uint8_t *scratch;
    size_t scratch_size;
    uint64_t blind_until_ns;
    struct nb_gauge sample_gauge, change_gauge; /* of the fullest ring, in bytes */
};

/* How much of an arena it takes. */
size_t nb_sampler_size(uint32_t cpus, uint32_t stack_copy);

/* Follows changes from here on; sampling waits for nb_sampler_run. Undoes itself if it fails. */
NB_MUST_CHECK bool nb_sampler_init(struct nb_sampler *sampler, struct nb_arena *arena,
                                   const struct nb_sampler_config *config, struct nb_error *error);
void nb_sampler_deinit(struct nb_sampler *sampler);

void nb_sampler_run(struct nb_sampler *sampler, bool on);

/* Hands over all that happened up to `now_ns`, which must not lie in the future. */
void nb_sampler_drain(struct nb_sampler *sampler, uint64_t now_ns,
                      const struct nb_sampler_handlers *handlers);

struct nb_backlog nb_sampler_backlog(struct nb_sampler *sampler);
