/* Tells the BPF programs what unwinding has found out about a thread's stacks: where its stack
 * ends, which sizes its later copies, and where else it has frames. A wrong hint costs only time or
 * frames. */
#pragma once

#include "sampler/sampler.h"

void nb_stack_hints_update(const struct nb_sampler *sampler, const struct nb_raw_sample *sample,
                           const struct nb_arch *arch, struct nb_stack_extent extent);
