/* The single waits of one window, beside its off-CPU totals. The list lives in an arena. When it is
 * full, it keeps the longest waits, and counts the others. */
#pragma once

#include "base/arena.h"

/* These numbers are written to the store. */
enum nb_wait_kind {
    NB_WAIT_BLOCKED,
    NB_WAIT_RUNNABLE,   /* the thread was ready, and had no CPU */
    NB_WAIT_UNFINISHED, /* it lasted beyond the run, so its kind is unknown */
    NB_WAIT_KIND_COUNT,
};

/* A shorter wait is left out, and a shorter wait for a CPU counts with the block before it. */
#define NB_SHORTEST_WAIT_NS 100000

struct nb_wait {
    uint64_t end_ns; /* on the steady clock */
    uint64_t length_ns : 48;
    uint64_t account : 14; /* in the stack totals */
    uint64_t kind : 2;
};

struct nb_wait_list {
    struct nb_wait *waits;
    uint32_t count;
    struct nb_gauge gauge;
};

void nb_wait_list_init(struct nb_wait_list *list, struct nb_arena *arena, uint32_t capacity);

/* Adds a span off the CPU, of which the last `runnable_ns` were spent waiting for a CPU. */
void nb_wait_list_add(struct nb_wait_list *list, struct nb_wait wait, uint64_t runnable_ns);

/* ---- A wait as a sample's value ---- */

struct nb_stored_wait {
    int64_t end_us; /* after its profile's start; a wait may be noticed a little late */
    uint64_t length_us;
    enum nb_wait_kind kind;
};

/* Returns 0 if the wait ended too far from the start. A length is cut to about six hours. */
uint64_t nb_wait_pack(struct nb_stored_wait wait);
struct nb_stored_wait nb_wait_unpack(uint64_t value);
