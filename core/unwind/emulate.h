/* Runs machine code on symbols: each register's value is kept in terms of those at the start.
 *
 * Both sides of every branch are followed, and each instruction is run once. A call might never
 * return, and what comes after it then means nothing, so the path with fewest calls goes first.
 * It lives on the caller's stack, and its work is bounded. */
#pragma once

#include "unwind/code_reader.h"

struct nb_code_path {
    uint64_t pc;
    uint32_t calls;
    struct nb_value value[NB_REGISTER_COUNT];
    /* For each tracked register, where on the stack it has been put, and what it held then. */
    struct {
        struct nb_value address, value;
    } saved[NB_TRACKED_COUNT];
};

struct nb_emulation {
    struct nb_code_reader *reader;
    struct nb_code_path path; /* the one being followed */
    bool on_path;
    bool has_forked;
    bool has_gaps; /* some code that can be reached has been left out */
    uint32_t steps_left;
    uint32_t pending_count;
    struct nb_code_path pending[32];
    uint8_t visited[2048]; /* a bit for each halfword; those 32 KiB apart share one */
};

/* Unless `link_is_live`, the link register starts out unknown. */
void nb_emulation_init(struct nb_emulation *emulation, struct nb_code_reader *reader, uint64_t pc,
                       bool link_is_live, uint32_t step_limit);

/* Puts `path` before an instruction that has yet to run. False when there is none. */
NB_MUST_CHECK bool nb_emulation_resume(struct nb_emulation *emulation);

/* Runs that instruction. `path` shows its effects until the next resume. */
struct nb_instruction nb_emulation_step(struct nb_emulation *emulation);
