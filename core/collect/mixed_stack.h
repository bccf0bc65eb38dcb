/* Puts an interpreter's frames in their places among the native frames of the same sample.
 *
 * Each goes inside the native frame of the interpreter's loop that runs it. If the two stacks do
 * not agree, the native stack is left as it is. The caller owns all memory. */
#pragma once

#include "collect/interpreters.h"
#include "profile/window.h"

/* Names and lines that have been looked up in the processes' memory. An entry lasts until its
 * window is started again. Start it zeroed. */
struct nb_frame_cache {
    struct nb_cached_frame {
        uint64_t key;
        uint64_t names; /* the `address` of a frame that is named in `window`; or 0 */
        const struct nb_window *window;
        uint32_t window_starts;
        uint32_t line;
    } entries[384];
};

/* The user frames of a sample, leaf first, with no mark at the root. */
struct nb_native_stack {
    struct nb_frame *frames;
    size_t count, capacity;
    const uint64_t *stack_pointers; /* by frame */
    bool is_whole;
};

struct nb_mixing {
    const struct nb_interpreted_process *process;
    const struct nb_executables *executables;
    const struct nb_raw_sample *sample;
    struct nb_window *window; /* takes the names */
    struct nb_frame_cache *cache;
    bool keeps_lines, leaves_out_native;
};

enum nb_mixed {
    NB_MIXED_NONE, /* the thread was not running the interpreter's code */
    NB_MIXED_WHOLE,
    NB_MIXED_TRUNCATED,
    NB_MIXED_MISSED, /* the loop was running, but its frames were not sent, or do not fit the stack
                      */
    NB_MIXED_COUNT,
};

enum nb_mixed nb_mix_stack(const struct nb_mixing *mixing, struct nb_native_stack *stack);

/* Whether a native frame is in the interpreter's loop. */
bool nb_frame_is_in_loop(const struct nb_frame *frame, const struct nb_interpreted_process *process,
                         const struct nb_executables *executables);
