/* Without eBPF, this table does the work of the BPF programs' map `threads`: it adds up each
 * thread's waits and page faults from perf's records, which must come in time order. It is in an
 * arena.
 *
 * Perf reports every context switch, so the sum of a thread's waits is exact. It takes a stack for
 * only one switch in N, whatever the length of the wait that follows. The waits with no stack go
 * into pools by their length, and a wait with a stack takes N - 1 times its own length from the
 * pool of its kind. So a storm of short waits never gets the time of a long one that had no stack.
 */
#pragma once

#include "base/hash_table.h"
#include "sampler/bpf_programs.h"
#include "sampler/perf_record.h"

struct nb_thread_table {
    struct nb_table table;
    const struct nb_tracing *tracing;
    uint32_t count_after_visit;
    uint64_t gap_end_ns; /* no switch up to this time is taken */
    uint64_t gaps_ns;    /* the length of all the gaps */
};

size_t nb_thread_table_size(uint32_t capacity);
void nb_thread_table_init(struct nb_thread_table *threads, struct nb_arena *arena,
                          uint32_t capacity, const struct nb_tracing *tracing);

/* Takes a target's sample of a switch-out or a page fault, which stands for `events` of them, and
 * fills in its `record` as a BPF program would. False if the table has no room for the thread. */
NB_MUST_CHECK bool nb_thread_table_add_sample(struct nb_thread_table *threads,
                                              struct nb_raw_sample *sample, uint64_t events);

/* Adds page faults for which the thread's latest stack will stand. */
void nb_thread_table_add_faults(struct nb_thread_table *threads, uint32_t tid, uint64_t faults);

/* These two take the records of the target's threads. */
void nb_thread_table_add_switch(struct nb_thread_table *threads, const struct nb_switch *record);
void nb_thread_table_add_task_event(struct nb_thread_table *threads,
                                    const struct nb_task_event *event);

/* Says that switches were lost between two times, of which the first has just been reached. No wait
 * counts in that gap. After the gap, each thread is taken to be waiting until a record says
 * otherwise. */
void nb_thread_table_add_gap(struct nb_thread_table *threads, uint64_t start_ns, uint64_t end_ns);

/* Whether so many threads have been added that a visit should remove those which have ended. */
static inline bool nb_thread_table_is_crowded(const struct nb_thread_table *threads)
{
    return threads->table.count > threads->count_after_visit + threads->table.gauge.capacity / 8;
}

struct nb_thread_table_visit {
    /* Whether a thread no longer exists, and all of its switches have been added. */
    bool (*is_gone)(const void *context, uint32_t tid);
    const void *gone_context;
    bool empties_pools; /* what is left in a pool becomes the thread's `stackless_ns` */
    nb_bpf_thread_visitor *visit;
    void *context;
};

/* As nb_programs_each_thread. */
void nb_thread_table_each(struct nb_thread_table *threads, const struct nb_thread_table_visit *how);

/* During a visit, keeps the thread's present wait out of the pools: its time goes to the total
 * NB_BPF_LONG. False for a wait that is only assumed after a gap, unless /proc `has_stack` for it.
 */
NB_MUST_CHECK bool nb_thread_table_claim_wait(struct nb_thread_table *threads, uint64_t key,
                                              bool has_stack);
