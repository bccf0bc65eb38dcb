/* The kernel programs: loading them, and asking them things. libbpf's objects are let go once the
 * programs are in, and only descriptors are kept. */
#pragma once

#include "sampler/target.h"

struct nb_programs {
    int on_tick, rings, counts;
    int family_links[2];
    int namer, answer; /* -1 if the kernel cannot name its addresses */
};

#define NB_NO_PROGRAMS ((struct nb_programs){-1, -1, -1, {-1, -1}, -1, -1})

/* What the programs and their maps cost the kernel. */
size_t nb_programs_size(uint32_t possible_cpus, uint32_t family_capacity);

/* Sets errno and undoes itself if it fails. */
NB_MUST_CHECK bool nb_programs_init(struct nb_programs *programs, const struct nb_target *target,
                                    uint32_t family_capacity);
void nb_programs_deinit(struct nb_programs *programs);

/* Sends a CPU's samples to a BPF_OUTPUT event. Sets errno on failure. */
NB_MUST_CHECK bool nb_programs_set_ring(const struct nb_programs *programs, uint32_t cpu, int fd);
void nb_programs_clear_ring(const struct nb_programs *programs, uint32_t cpu);

struct nb_sample_counts nb_programs_count(const struct nb_programs *programs);

/* Stores "name", "name [module]" or "". */
void nb_programs_name(const struct nb_programs *programs, uint64_t address, char *name,
                      size_t capacity);
