#include "sampler/plain/thread_table.h"

/* Pools hold waits of similar length: under 2^14 ns, and from there on a factor of four each. */
#define POOL_COUNT 8
#define FIRST_POOL_LOG2 14

struct thread {
    uint32_t tid, cause; /* the key */
    struct nb_bpf_thread state;
    uint64_t pools_ns[POOL_COUNT];
    uint32_t weight;        /* how many switches the present wait's stack stands for */
    bool awaits_switch_out; /* a sample has begun the wait, and the switch's record will follow */
    bool is_assumed;        /* after a gap, the thread may in fact be running */
    bool is_claimed, is_preempted;
    bool is_deleted;
};

size_t nb_thread_table_size(uint32_t capacity)
{
    return capacity * (sizeof(struct thread) + 4) + NB_KIB;
}

void nb_thread_table_init(struct nb_thread_table *threads, struct nb_arena *arena,
                          uint32_t capacity, const struct nb_tracing *tracing)
{
    threads->tracing = tracing;
    nb_table_init(&threads->table, arena, nb_thread_table_size(capacity), capacity,
                  sizeof(struct thread), offsetof(struct thread, state));
}

static struct thread *find(const struct nb_thread_table *threads, uint32_t tid,
                           enum nb_bpf_cause cause)
{
    const uint32_t id = nb_table_find(&threads->table, (uint32_t[]){tid, cause});
    return id == NB_NONE ? NULL : nb_table_at(&threads->table, id);
}

static struct thread *find_or_add(struct nb_thread_table *threads, uint32_t pid, uint32_t tid,
                                  enum nb_bpf_cause cause, uint64_t time_ns)
{
    const uint32_t id = nb_table_intern(&threads->table, (uint32_t[]){tid, cause});
    struct thread *thread = id == NB_NONE ? NULL : nb_table_at(&threads->table, id);
    if (thread && thread->state.tid == 0)
        thread->state =
            (struct nb_bpf_thread){.first_ns = time_ns, .pid = pid, .tid = tid, .cause = cause};
    return thread;
}

/* ---- Waits ---- */

/* If the thread seems to be waiting already, that wait was only assumed, and is left out. */
static void begin_wait(struct thread *thread, uint64_t time_ns, uint64_t weight)
{
    thread->state.since_ns = time_ns;
    thread->state.is_captured = thread->awaits_switch_out = weight > 0;
    thread->weight = (uint32_t)NB_MIN(weight, UINT16_MAX);
    thread->is_assumed = thread->is_claimed = thread->is_preempted = false;
}

static uint64_t *pool_for(struct thread *thread, uint64_t wait_ns)
{
    size_t pool = 0;
    for (wait_ns >>= FIRST_POOL_LOG2; wait_ns > 0 && pool < POOL_COUNT - 1; wait_ns >>= 2)
        pool++;
    return &thread->pools_ns[pool];
}

static void end_wait(const struct nb_tracing *tracing, struct thread *thread, uint64_t time_ns)
{
    struct nb_bpf_thread *state = &thread->state;
    const uint64_t wait_ns = time_ns - NB_MIN(state->since_ns, time_ns);
    uint64_t *pool_ns = pool_for(thread, wait_ns);
    state->since_ns = 0;
    thread->awaits_switch_out = false;
    if (wait_ns < tracing->min_wait_ns || wait_ns > tracing->max_wait_ns)
        return;
    if (!state->is_captured) {
        state->totals[NB_BPF_LONG] += thread->is_claimed ? wait_ns : 0;
        *pool_ns += thread->is_claimed ? 0 : wait_ns;
        return;
    }
    uint64_t share_ns;
    if (__builtin_mul_overflow(wait_ns, thread->weight - 1, &share_ns) || share_ns > *pool_ns)
        share_ns = *pool_ns;
    *pool_ns -= share_ns;
    state->totals[NB_BPF_SHORT] += share_ns;
    state->totals[NB_BPF_CAPTURED] += wait_ns;
    state->runnable = thread->is_preempted
                          ? (uint32_t)NB_MIN((wait_ns >> NB_BPF_RUNNABLE_SHIFT) + 1, UINT32_MAX)
                          : 0;
}

static void assume_wait(struct thread *thread, uint64_t time_ns)
{
    begin_wait(thread, time_ns, 0);
    thread->is_assumed = true;
}

void nb_thread_table_add_gap(struct nb_thread_table *threads, uint64_t start_ns, uint64_t end_ns)
{
    end_ns = NB_MAX(end_ns, threads->gap_end_ns);
    threads->gaps_ns += end_ns - NB_MIN(NB_MAX(start_ns, threads->gap_end_ns), end_ns);
    threads->gap_end_ns = end_ns;
    for (uint32_t id = 0; id < threads->table.count; id++) {
        struct thread *thread = nb_table_at(&threads->table, id);
        if (thread->cause != NB_BPF_WAIT || thread->state.has_ended)
            continue;
        if (thread->state.since_ns != 0 && !thread->is_assumed)
            end_wait(threads->tracing, thread, start_ns);
        assume_wait(thread, end_ns);
    }
}

void nb_thread_table_add_switch(struct nb_thread_table *threads, const struct nb_switch *record)
{
    struct thread *thread = record->is_out ? find_or_add(threads, record->pid, record->tid,
                                                         NB_BPF_WAIT, record->time_ns)
                                           : find(threads, record->tid, NB_BPF_WAIT);
    if (!thread || thread->state.has_ended)
        return;
    if (record->time_ns <= threads->gap_end_ns) {
        assume_wait(thread, threads->gap_end_ns);
        return;
    }
    if (!record->is_out) {
        if (thread->state.since_ns != 0)
            end_wait(threads->tracing, thread, record->time_ns);
        return;
    }
    if (!thread->awaits_switch_out)
        begin_wait(thread, record->time_ns, 0);
    thread->awaits_switch_out = false;
    thread->is_preempted = record->is_preempted;
}

/* An exited thread keeps its entry, so that its last switch-out begins no wait. */
void nb_thread_table_add_task_event(struct nb_thread_table *threads,
                                    const struct nb_task_event *event)
{
    struct thread *thread =
        event->kind == NB_TASK_ENDED
            ? find_or_add(threads, event->pid, event->tid, NB_BPF_WAIT, event->time_ns)
            : find(threads, event->tid, NB_BPF_WAIT);
    if (!thread)
        return;
    /* A thread that calls exec takes over the id of its process's first thread, which has exited.
     */
    thread->state.has_ended = event->kind == NB_TASK_ENDED ? NB_BPF_EXITED : 0;
    if (event->kind != NB_TASK_NAMED)
        thread->state.since_ns = 0;
}

bool nb_thread_table_claim_wait(struct nb_thread_table *threads, uint64_t key, bool has_stack)
{
    struct thread *thread = nb_table_at(&threads->table, (uint32_t)key);
    thread->is_assumed &= !has_stack;
    thread->is_claimed = !thread->is_assumed;
    return thread->is_claimed;
}

/* ---- Samples ---- */

bool nb_thread_table_add_sample(struct nb_thread_table *threads, struct nb_raw_sample *sample,
                                uint64_t events)
{
    struct thread *thread =
        find_or_add(threads, sample->pid, sample->tid, sample->cause, sample->time_ns);
    if (!thread || thread->state.has_ended ||
        (sample->cause == NB_BPF_WAIT && sample->time_ns <= threads->gap_end_ns))
        return false;
    struct nb_bpf_thread *state = &thread->state;
    state->stacks++;
    if (sample->cause == NB_BPF_FAULT) {
        state->totals[NB_BPF_CAPTURED] += events;
        sample->record.event =
            (struct nb_bpf_event){state->totals[NB_BPF_CAPTURED], events, .stacks = state->stacks};
        return true;
    }
    begin_wait(thread, sample->time_ns, NB_MAX(events, 1));
    sample->record.wait =
        (struct nb_bpf_wait){state->totals[NB_BPF_CAPTURED], .runnable = state->runnable,
                             .stacks = state->stacks, .which = NB_BPF_CAPTURED};
    sample->short_total_ns = state->totals[NB_BPF_SHORT];
    return true;
}

void nb_thread_table_add_faults(struct nb_thread_table *threads, uint32_t tid, uint64_t faults)
{
    struct thread *thread = find(threads, tid, NB_BPF_FAULT);
    if (thread)
        thread->state.totals[NB_BPF_CAPTURED] += faults;
}

/* ---- Visiting ---- */

static void remove_deleted(struct nb_table *table)
{
    const uint32_t count = table->count;
    nb_table_clear(table);
    for (uint32_t id = 0; id < count; id++) {
        const struct thread old = *(struct thread *)nb_table_at(table, id);
        if (!old.is_deleted)
            *(struct thread *)nb_table_at(table, nb_table_intern(table, &old)) = old;
    }
}

static void empty_pools(struct thread *thread)
{
    for (size_t i = 0; i < POOL_COUNT; i++) {
        thread->state.stackless_ns += thread->pools_ns[i];
        thread->state.stackless_waits += thread->pools_ns[i] > 0;
        thread->pools_ns[i] = 0;
    }
}

void nb_thread_table_each(struct nb_thread_table *threads, const struct nb_thread_table_visit *how)
{
    for (uint32_t id = 0; id < threads->table.count; id++) {
        struct thread *thread = nb_table_at(&threads->table, id);
        struct nb_bpf_thread *state = &thread->state;
        if (thread->cause == NB_BPF_WAIT && how->is_gone(how->gone_context, thread->tid)) {
            state->has_ended = NB_BPF_FREED;
            state->since_ns = 0;
        }
        if (how->empties_pools || state->has_ended)
            empty_pools(thread);
        thread->is_deleted = how->visit(how->context, id, state);
    }
    remove_deleted(&threads->table);
    threads->count_after_visit = threads->table.count;
}
