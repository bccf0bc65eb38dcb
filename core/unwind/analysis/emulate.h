/* Executes machine code symbolically: each register's value is kept in terms of the registers'
 * values at the start. The state is on the caller's stack, and the work is bounded.
 *
 * Both sides of every branch are followed, and each instruction is run once. A call might
 * never return, and the code after it then means nothing, so the path with the fewest
 * calls goes first. */
#pragma once

#include "unwind/analysis/code_reader.h"

struct nb_code_path {
    uint64_t pc;
    uint32_t calls;      /* how many the path has passed */
    uint64_t after_call; /* the return address of the last */
    struct nb_value value[NB_REGISTER_COUNT];
    struct nb_value loaded; /* what NB_BASE_LOADED stands for */
    /* On x86-64, sp is aligned alike at every call, and at the return. A path on which it is not
     * has probably run past a call that never returns, into another function. */
    struct nb_value sp_at_call;
    bool is_misaligned;
    /* For each tracked register, the stack slot that it was saved in, and the value saved. */
    struct {
        struct nb_value address, value;
    } saved[NB_TRACKED_COUNT];
};

struct nb_emulation {
    struct nb_code_reader *reader;
    struct nb_code_path path; /* the path being followed */
    bool on_path;
    bool has_forked;
    bool has_gaps; /* some reachable code has been left out */
    uint32_t steps_left;
    uint32_t pending_count;
    struct nb_code_path pending[32];
    uint8_t visited[2048]; /* a bit for each instruction; those 16,384 places apart share a bit */
};

/* At a return address, the link register starts out unknown. */
void nb_emulation_init(struct nb_emulation *emulation, struct nb_code_position start,
                       uint32_t step_limit);

/* Whether the path would be misaligned if it made a call, or had returned, with its present sp. */
bool nb_code_path_is_misaligned(const struct nb_arch *arch, const struct nb_code_path *path);

/* Moves `path` to an instruction that has not run. False if no instruction or step is left. */
NB_MUST_CHECK bool nb_emulation_resume(struct nb_emulation *emulation);

/* Runs the instruction at `path.pc`. `path` shows its effects until the next resume. */
struct nb_instruction nb_emulation_step(struct nb_emulation *emulation);
