/* Attaches the BPF programs for --event and --heap. nb_probes owns the perf events' descriptors. */
#pragma once

#include "sampler/bpf_programs.h"

#define NB_TRACEPOINT_LIMIT 64
#define NB_SITE_LIMIT 1024

/* Adds two descriptors for each of our tracefs events: one event for each --event, and seven for
 * --heap. */
#define NB_PROBE_FILES (NB_TRACEPOINT_LIMIT + 2 * (NB_EVENT_LIMIT + 7))

struct nb_probes {
    struct nb_tracefs tracefs;
    uint32_t count;
    int fds[NB_PROBE_FILES];
    uint64_t ids[NB_PROBE_FILES];
};

/* Needs nb_probes_deinit even if it fails. */
NB_MUST_CHECK bool nb_probes_init(struct nb_probes *probes, const struct nb_programs *programs,
                                  const struct nb_target *target, const struct nb_tracing *tracing,
                                  struct nb_error *error);
void nb_probes_deinit(struct nb_probes *probes);
