/* Unwinds a copy of a user stack. The result depends only on the registers, the stack's bytes and
 * the mapped files, so a recorded capture unwinds the same anywhere. The caller owns all memory. */
#pragma once

#include "unwind/capture.h"

/* Stores up to NB_USER_FRAME_LIMIT frames, leaf first. */
enum nb_unwind_end nb_unwind(struct nb_rule_cache *rules, const struct nb_stack_capture *capture,
                             struct nb_address_space space, struct nb_frame *frames, size_t *count,
                             struct nb_stack_extent *extent);

/* Returns the reason's key in the statistics. */
const char *nb_unwind_end_name(enum nb_unwind_end end);
