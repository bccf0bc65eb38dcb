#include "agent/threads.h"

#include "os/random.h"
#include "os/thread.h"

#include <errno.h>
#include <signal.h>

#define STACK_SIZE (16 * NB_KIB)

enum role {
    LATEST,  /* the last stack that the kernel sent */
    TYPICAL, /* of the short blocks */
    READ,    /* the last that was read from /proc */
    FIRST,   /* of the block that began before the run, while that lasts */
    ROLE_COUNT,
};

struct thread {
    uint32_t tid, cause; /* the key */
    uint32_t pid;
    uint32_t stacks, halvings;
    bool has_ended;
    uint32_t accounts[ROLE_COUNT];
    uint64_t totals[NB_BPF_TOTAL_COUNT]; /* as far as they have been shared out */
    uint64_t latest_ns;                  /* the length of that block */
    uint64_t typical_ns;                 /* what the recent ones stand for */
    uint64_t read_since_ns;              /* when the block that was read began */
    uint64_t first_ns, first_cpu_ns;     /* up to when the first is counted; its CPU time then */
};

size_t nb_threads_size(uint32_t capacity)
{
    return capacity == 0 ? 0 : STACK_SIZE + capacity * (sizeof(struct thread) + 4) + NB_KIB;
}

void nb_threads_init(struct nb_threads *threads, struct nb_arena *arena,
                     struct nb_collector *collector, const struct nb_sampler *sampler)
{
    uint32_t capacity = sampler->config.sizes.maps.threads;
    *threads = (struct nb_threads){collector, .sampler = sampler};
    if (capacity == 0)
        return;
    threads->stack = nb_arena_take(arena, STACK_SIZE);
    nb_table_init(&threads->table, arena, nb_threads_size(capacity) - STACK_SIZE, capacity,
                  sizeof(struct thread), offsetof(struct thread, pid));
}

static struct thread *thread_at(const struct nb_threads *threads, uint32_t id)
{
    return nb_table_at(&threads->table, id);
}

static struct thread *thread_for(struct nb_threads *threads, uint32_t pid, uint32_t tid,
                                 uint32_t cause)
{
    struct thread new = {tid, cause, pid, .accounts = {NB_NONE, NB_NONE, NB_NONE, NB_NONE}};
    uint32_t count = threads->table.count;
    uint32_t id = nb_table_intern(&threads->table, &new);
    if (id == count)
        *thread_at(threads, id) = new;
    return id == NB_NONE ? NULL : thread_at(threads, id);
}

static void forget_ended(struct nb_threads *threads)
{
    uint32_t count = threads->table.count;
    nb_table_clear(&threads->table);
    for (uint32_t id = 0; id < count; id++) {
        struct thread old = *thread_at(threads, id);
        if (!old.has_ended)
            *thread_at(threads, nb_table_intern(&threads->table, &old)) = old;
    }
}

/* ---- Sharing out ---- */

static enum nb_type type_of(const struct thread *thread)
{
    return thread->cause == NB_BPF_BLOCK ? NB_TYPE_OFF_CPU : NB_TYPE_EVENTS;
}

/* Where it has no stack in that role, one in an earlier role will do. */
static void credit(const struct nb_threads *threads, struct thread *thread, enum role role,
                   uint64_t value)
{
    if (value == 0)
        return;
    while (role > LATEST && thread->accounts[role] == NB_NONE)
        role--;
    if (thread->accounts[role] == NB_NONE)
        thread->accounts[role] =
            nb_collector_open_bare(threads->collector, thread->pid, thread->tid, type_of(thread));
    nb_ledger_add(&threads->collector->ledger, thread->accounts[role], type_of(thread), value);
}

static uint64_t advance(struct thread *thread, enum nb_bpf_total which, const uint64_t *totals)
{
    uint64_t step = totals[which] - NB_MIN(thread->totals[which], totals[which]);
    thread->totals[which] += step;
    return step;
}

static void settle_latest(const struct nb_threads *threads, struct thread *thread,
                          const uint64_t *totals)
{
    uint64_t step = advance(thread, NB_BPF_SHOWN, totals);
    thread->latest_ns += step;
    credit(threads, thread, LATEST, step);
}

static void settle_others(const struct nb_threads *threads, struct thread *thread,
                          const uint64_t *totals)
{
    credit(threads, thread, READ, advance(thread, NB_BPF_LONG, totals));
    credit(threads, thread, TYPICAL, advance(thread, NB_BPF_SHORT, totals));
}

/* A reservoir of one, with a short memory. */
static void draw_typical(struct thread *thread)
{
    if (thread->latest_ns >= NB_BPF_LONG_NS || thread->latest_ns == 0)
        return;
    uint64_t weight = thread->latest_ns << thread->halvings;
    thread->typical_ns += weight - thread->typical_ns / 16;
    if (thread->accounts[TYPICAL] == NB_NONE || nb_random_below(thread->typical_ns) < weight)
        thread->accounts[TYPICAL] = thread->accounts[LATEST];
}

void nb_threads_add(struct nb_threads *threads, const struct nb_raw_sample *sample,
                    uint32_t account)
{
    struct thread *thread = thread_for(threads, sample->pid, sample->tid, sample->cause);
    if (!thread)
        return;
    if (sample->cause == NB_BPF_EVENT)
        thread->accounts[LATEST] = account;
    settle_latest(threads, thread, sample->numbers);
    if (sample->cause == NB_BPF_BLOCK) {
        draw_typical(thread);
        settle_others(threads, thread, sample->numbers);
    }
    thread->accounts[LATEST] = account;
    thread->stacks = (uint32_t)sample->numbers[NB_BPF_TOTAL_COUNT];
    thread->halvings = (uint32_t)(sample->numbers[NB_BPF_TOTAL_COUNT] >> 32);
    thread->latest_ns = 0;
}

/* ---- Stacks from /proc ---- */

static uint32_t read_stack(const struct nb_threads *threads, uint32_t pid, uint32_t tid)
{
    struct nb_resting_thread resting;
    if (!nb_thread_read_resting(tid, threads->stack, STACK_SIZE, &resting))
        return NB_NONE;
    const uint64_t registers[] = {resting.sp, resting.pc};
    struct nb_raw_sample sample = {
        .time_ns = threads->now_ns,
        .pid = pid,
        .tid = tid,
        .cause = NB_BPF_BLOCK,
        .in_kernel = true,
        .registers = resting.sp ? registers : NULL,
        .has_only_sp_and_pc = true,
        .registers_are_64 = sizeof(long) == 8,
        .stack = threads->stack,
        .stack_size = resting.stack_size,
        .stack_was_cut = resting.stack_size == STACK_SIZE,
    };
    nb_procfs_thread_name(tid, sample.thread, sizeof(sample.thread));
    return nb_collector_open(threads->collector, &sample, false);
}

static void add_sleeper(void *context, uint32_t pid, uint32_t tid)
{
    struct nb_threads *threads = context;
    uint32_t account = read_stack(threads, pid, tid);
    struct thread *thread = account == NB_NONE ? NULL : thread_for(threads, pid, tid, NB_BPF_BLOCK);
    if (thread && nb_thread_cpu_ns(tid, &thread->first_cpu_ns)) {
        thread->accounts[FIRST] = account;
        thread->first_ns = threads->now_ns;
    }
}

void nb_threads_start(struct nb_threads *threads, uint64_t now_ns)
{
    const struct nb_sampler_config *config = &threads->sampler->config;
    threads->now_ns = now_ns;
    if (!config->tracing->off_cpu || config->tracing->most_block_ns != UINT64_MAX)
        return;
    if (config->target.scope == NB_SCOPE_CGROUP)
        nb_threads_of_cgroup(config->target.cgroup_fd, add_sleeper, threads);
    else if (config->target.scope != NB_SCOPE_FAMILY)
        nb_threads_of_process(config->target.pid, add_sleeper, threads);
}

/* The kernel did not see it wake, so it was away for all the time that it did not run. */
static void settle_first(const struct nb_threads *threads, struct thread *thread, uint64_t until_ns)
{
    uint64_t cpu_ns;
    if (thread->accounts[FIRST] == NB_NONE)
        return;
    if (!nb_thread_cpu_ns(thread->tid, &cpu_ns))
        cpu_ns = thread->first_cpu_ns;
    uint64_t busy_until_ns = thread->first_ns + (cpu_ns - thread->first_cpu_ns);
    credit(threads, thread, FIRST, until_ns - NB_MIN(busy_until_ns, until_ns));
    thread->first_ns = until_ns;
    if (cpu_ns != thread->first_cpu_ns)
        thread->accounts[FIRST] = NB_NONE;
}

/* ---- The kernel's totals ---- */

/* A block that goes on counts as far as it has come, unless it may yet prove too long. */
static void settle_blocks(const struct nb_threads *threads, struct thread *thread,
                          const struct nb_bpf_thread *state)
{
    const struct nb_tracing *tracing = threads->sampler->config.tracing;
    uint64_t totals[] = {state->totals[0], state->totals[1], state->totals[2]};
    uint64_t away_ns =
        state->since_ns ? threads->now_ns - NB_MIN(state->since_ns, threads->now_ns) : 0;
    settle_others(threads, thread, totals);

    bool is_long = !state->is_shown && away_ns >= NB_BPF_LONG_NS;
    if (is_long && thread->read_since_ns != state->since_ns) {
        thread->read_since_ns = state->since_ns;
        thread->accounts[READ] = read_stack(threads, thread->pid, thread->tid);
    }
    if ((state->is_shown || is_long) && away_ns >= tracing->least_block_ns &&
        tracing->most_block_ns == UINT64_MAX)
        totals[is_long ? NB_BPF_LONG : NB_BPF_SHOWN] += away_ns;
    settle_latest(threads, thread, totals);
    settle_others(threads, thread, totals);
}

/* Returns whether the kernel may forget it. */
static bool visit(void *context, const struct nb_bpf_thread *state)
{
    struct nb_threads *threads = context;
    if (state->tid == 0 && state->has_ended)
        return false;
    bool has_ended = state->cause == NB_BPF_BLOCK
                         ? state->has_ended
                         : kill((pid_t)state->tid, 0) != 0 && errno == ESRCH;
    struct thread *thread = thread_for(threads, state->pid, state->tid, state->cause);
    if (!thread)
        return has_ended;
    settle_first(threads, thread, state->first_ns);
    thread->accounts[FIRST] = NB_NONE;
    if (thread->stacks != state->stacks) /* one is still in a ring */
        return false;

    if (state->cause == NB_BPF_BLOCK)
        settle_blocks(threads, thread, state);
    else if (has_ended || threads->is_closing)
        settle_latest(threads, thread, (const uint64_t[]){state->totals[NB_BPF_SHOWN]});
    thread->has_ended = has_ended;
    return has_ended;
}

void nb_threads_survey(struct nb_threads *threads, uint64_t now_ns)
{
    if (threads->table.gauge.capacity == 0)
        return;
    threads->now_ns = now_ns;
    nb_programs_each_thread(&threads->sampler->programs, visit, threads);
    forget_ended(threads);
}

void nb_threads_close(struct nb_threads *threads, uint64_t now_ns)
{
    threads->is_closing = true;
    nb_threads_survey(threads, now_ns);
    threads->is_closing = false;
    for (uint32_t id = 0; id < threads->table.count; id++) {
        struct thread *thread = thread_at(threads, id);
        settle_first(threads, thread, now_ns);
        for (size_t role = 0; role < ROLE_COUNT; role++)
            nb_ledger_hold(&threads->collector->ledger, thread->accounts[role]);
    }
}

void nb_threads_renumber(struct nb_threads *threads)
{
    for (uint32_t id = 0; id < threads->table.count; id++) {
        uint32_t *accounts = thread_at(threads, id)->accounts;
        for (size_t role = 0; role < ROLE_COUNT; role++)
            accounts[role] = nb_ledger_renumber(&threads->collector->ledger, accounts[role]);
    }
}
