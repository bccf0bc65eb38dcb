#include "collect/thread_totals.h"

#include "process/thread_state.h"

#include <errno.h>
#include <signal.h>

#define STACK_SIZE (16 * NB_KIB)

/* Between windows' ends, a block with no stack has one read from /proc once it is this long. */
#define READ_AFTER_NS (100 * NB_NS_PER_MS)

/* The rings are not read during a survey, so one survey reads from /proc only this many stacks, or
 * this fraction of the threads' stacks. A read takes 2 ms on an emulated ARM board. */
#define LEAST_READS 16
#define READ_FRACTION 32

/* A sample that has been sent and does not come for this long has been lost with its ring. */
#define GIVE_UP_NS (5 * NB_NS_PER_S)

/* A thread has the latest account for each of its totals, and two more: that of the block that
 * began before the run, and that of the block whose stack was read from /proc, while each lasts. */
#define FIRST NB_BPF_TOTAL_COUNT
#define READ (FIRST + 1)
#define ROLE_COUNT (READ + 1)

struct thread {
    uint32_t tid, cause; /* the key */
    uint32_t pid;
    uint16_t stacks, unsent_stacks; /* as in nb_bpf_thread */
    bool has_ended;
    bool first_counts; /* it has passed the least length */
    uint32_t accounts[ROLE_COUNT];
    uint64_t totals[NB_BPF_TOTAL_COUNT]; /* as far as they have been shared out */
    uint64_t unsent_ns;                  /* likewise */
    uint64_t awaited_since_ns;           /* when a stack was first found to be missing; or 0 */
    uint64_t read_since_ns;              /* when the block began whose stack was last read */
    uint64_t read_length_ns;             /* how long that block is known to have lasted */
    uint64_t read_total_ns;              /* the kernel's total of long blocks before that block */
    uint64_t first_ns, first_cpu_ns;     /* up to when the first is counted; its CPU time then */
};

size_t nb_thread_totals_size(uint32_t capacity)
{
    return capacity == 0 ? 0 : STACK_SIZE + capacity * (sizeof(struct thread) + 4) + NB_KIB;
}

void nb_thread_totals_init(struct nb_thread_totals *threads, struct nb_arena *arena,
                           struct nb_stack_builder *builder, const struct nb_sampler *sampler)
{
    uint32_t capacity = sampler->config.sizes.maps.threads;
    *threads = (struct nb_thread_totals){builder, .sampler = sampler};
    if (capacity == 0)
        return;
    threads->stack = nb_arena_take(arena, STACK_SIZE);
    nb_table_init(&threads->table, arena, nb_thread_totals_size(capacity) - STACK_SIZE, capacity,
                  sizeof(struct thread), offsetof(struct thread, pid));
}

static struct thread *thread_at(const struct nb_thread_totals *threads, uint32_t id)
{
    return nb_table_at(&threads->table, id);
}

static struct thread *thread_for(struct nb_thread_totals *threads, uint32_t pid, uint32_t tid,
                                 uint32_t cause)
{
    struct thread new = {tid, cause, pid,
                         .accounts = {NB_NONE, NB_NONE, NB_NONE, NB_NONE, NB_NONE}};
    uint32_t count = threads->table.count;
    uint32_t id = nb_table_intern(&threads->table, &new);
    if (id == count)
        *thread_at(threads, id) = new;
    return id == NB_NONE ? NULL : thread_at(threads, id);
}

static void forget_ended(struct nb_thread_totals *threads)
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

/* For short blocks with no stack of their own, the last that the thread left the CPU with will do.
 * Any other time with no stack goes under [dropped]. */
static void credit(const struct nb_thread_totals *threads, struct thread *thread, size_t role,
                   uint64_t value)
{
    if (value == 0)
        return;
    role = role == NB_BPF_SHORT && thread->accounts[role] == NB_NONE ? NB_BPF_SHOWN : role;
    if (thread->accounts[role] == NB_NONE) {
        thread->accounts[role] =
            nb_stack_builder_open_bare(threads->builder, thread->pid, thread->tid, type_of(thread));
        threads->builder->counts.bare++;
    }
    nb_stack_totals_add(&threads->builder->stack_totals, thread->accounts[role], type_of(thread),
                        value);
}

static void settle(const struct nb_thread_totals *threads, struct thread *thread,
                   enum nb_bpf_total which, uint64_t total)
{
    credit(threads, thread, which, total - NB_MIN(thread->totals[which], total));
    thread->totals[which] = NB_MAX(thread->totals[which], total);
}

void nb_thread_totals_add(struct nb_thread_totals *threads, const struct nb_raw_sample *sample,
                          uint32_t account)
{
    const struct nb_bpf_wait *wait = &sample->record.wait;
    const struct nb_bpf_event *event = &sample->record.event;
    const bool is_wait = sample->cause == NB_BPF_BLOCK;
    struct thread *thread = thread_for(threads, sample->pid, sample->tid, sample->cause);
    if (!thread)
        return;
    thread->stacks = (uint16_t)(is_wait ? wait->stacks : event->stacks);
    thread->awaited_since_ns = 0;
    const enum nb_bpf_total which = is_wait ? wait->total % NB_BPF_TOTAL_COUNT : NB_BPF_SHOWN;
    const uint64_t total = is_wait ? wait->totals[which] : event->hits;

    /* An event stands for as many as its chance says, and any more are the tail of a burst before
     * it. A thread that is leaving has only its earlier block to report. */
    const uint64_t own = !is_wait                ? UINT64_C(1) << event->halvings % 32
                         : which == NB_BPF_SHOWN ? 0
                                                 : total;
    if (thread->accounts[which] != NB_NONE || own == 0)
        settle(threads, thread, which, total - NB_MIN(own, total));
    thread->accounts[which] = account;
    settle(threads, thread, which, total);
}

/* ---- Stacks from /proc ---- */

static uint32_t read_stack(const struct nb_thread_totals *threads, uint32_t pid, uint32_t tid)
{
    struct nb_waiting_thread resting;
    if (!nb_waiting_thread_read(tid, threads->stack, STACK_SIZE, &resting) ||
        (resting.sp == 0 &&
         threads->sampler->config.target.scope != NB_SCOPE_SYSTEM)) /* a zombie */
        return NB_NONE;
    const uint64_t registers[] = {resting.sp, resting.pc};
    struct nb_raw_sample sample = {
        .time_ns = threads->now_ns,
        .pid = pid,
        .tid = tid,
        .cause = NB_BPF_BLOCK,
        .weight = 1,
        .in_kernel = true,
        .registers = resting.sp ? registers : NULL,
        .has_only_sp_and_pc = true,
        .registers_are_64 = sizeof(long) == 8,
        .stack = threads->stack,
        .stack_size = resting.stack_size,
        .stack_was_cut = resting.stack_size == STACK_SIZE,
    };
    nb_procfs_thread_name(tid, sample.thread, sizeof(sample.thread));
    return nb_stack_builder_open(threads->builder, &sample, false);
}

static void add_sleeper(void *context, uint32_t pid, uint32_t tid)
{
    struct nb_thread_totals *threads = context;
    uint32_t account = read_stack(threads, pid, tid);
    struct thread *thread = account == NB_NONE ? NULL : thread_for(threads, pid, tid, NB_BPF_BLOCK);
    if (thread && nb_thread_cpu_ns(tid, &thread->first_cpu_ns)) {
        thread->accounts[FIRST] = account;
        thread->first_ns = threads->now_ns;
    }
}

void nb_thread_totals_start(struct nb_thread_totals *threads, uint64_t now_ns)
{
    const struct nb_sampler_config *config = &threads->sampler->config;
    threads->now_ns = now_ns;
    if (config->tracing->most_block_ns != UINT64_MAX)
        return;
    if (config->target.scope == NB_SCOPE_CGROUP)
        nb_list_threads_of_cgroup(config->target.cgroup.fd, add_sleeper, threads);
    else if (config->target.scope != NB_SCOPE_FAMILY)
        nb_list_threads_of_process(config->target.pid, add_sleeper, threads);
}

/* The kernel did not see it wake, so it was away for all the time that it did not run. */
static void settle_first(const struct nb_thread_totals *threads, struct thread *thread,
                         uint64_t until_ns)
{
    uint64_t cpu_ns;
    if (thread->accounts[FIRST] == NB_NONE)
        return;
    if (!nb_thread_cpu_ns(thread->tid, &cpu_ns) || cpu_ns < thread->first_cpu_ns)
        cpu_ns = thread->first_cpu_ns;
    uint64_t busy_until_ns = thread->first_ns + (cpu_ns - thread->first_cpu_ns);
    uint64_t away_ns = until_ns - NB_MIN(busy_until_ns, until_ns);
    thread->first_counts |= away_ns >= threads->sampler->config.tracing->least_block_ns;
    if (thread->first_counts) {
        credit(threads, thread, FIRST, away_ns);
        thread->first_ns = until_ns;
    }
    if (cpu_ns != thread->first_cpu_ns)
        thread->accounts[FIRST] = NB_NONE;
}

/* ---- The kernel's totals ---- */

/* Whether a stack that the thread has sent is still in a ring. If one never comes, the stacks
 * before it must not stand for what it was for. */
static bool awaits_stack(const struct nb_thread_totals *threads, struct thread *thread,
                         const struct nb_bpf_thread *state)
{
    if (thread->stacks == state->stacks)
        return false;
    if (thread->awaited_since_ns == 0)
        thread->awaited_since_ns = threads->now_ns;
    if (threads->now_ns < thread->awaited_since_ns + GIVE_UP_NS)
        return true;
    thread->stacks = state->stacks;
    thread->awaited_since_ns = 0;
    thread->accounts[READ] = NB_NONE;
    for (size_t role = 0; role < NB_BPF_TOTAL_COUNT; role++)
        thread->accounts[role] = NB_NONE;
    return false;
}

/* Long blocks whose stacks found the ring full. The stack from /proc can serve for only one. */
static void settle_unsent(const struct nb_thread_totals *threads, struct thread *thread,
                          const struct nb_bpf_thread *state)
{
    uint16_t count = (uint16_t)(state->unsent_stacks - thread->unsent_stacks);
    if (count == 0 || state->unsent_ns <= thread->unsent_ns)
        return;
    uint64_t time_ns = state->unsent_ns - thread->unsent_ns;
    thread->unsent_ns = state->unsent_ns;
    thread->unsent_stacks = state->unsent_stacks;

    /* A block that went on at a window's end has been counted that far already. */
    uint64_t *long_ns = &thread->totals[NB_BPF_LONG];
    uint64_t counted_ns = NB_MIN(time_ns, *long_ns - NB_MIN(state->totals[NB_BPF_LONG], *long_ns));
    *long_ns -= counted_ns;

    /* The block that was read is the first of them if the kernel's total does not include it. */
    struct nb_stack_builder *builder = threads->builder;
    if (thread->accounts[READ] != NB_NONE &&
        state->totals[NB_BPF_LONG] < thread->read_total_ns + thread->read_length_ns) {
        uint64_t own_ns = --count == 0 ? time_ns : NB_MIN(thread->read_length_ns, time_ns);
        own_ns -= NB_MIN(counted_ns, own_ns);
        nb_stack_totals_add(&builder->stack_totals, thread->accounts[READ], NB_TYPE_OFF_CPU,
                            own_ns);
        counted_ns += own_ns;
    }
    if (count == 0)
        return;
    builder->counts.bare += count;
    nb_stack_totals_add(
        &builder->stack_totals,
        nb_stack_builder_open_bare(builder, thread->pid, thread->tid, NB_TYPE_OFF_CPU),
        NB_TYPE_OFF_CPU, time_ns - counted_ns);
}

/* A block that goes on gets a stack if it has none. At a window's end it counts as far as it has
 * come, unless it may yet prove too long. */
static void settle_ongoing(struct nb_thread_totals *threads, struct thread *thread, uint64_t key,
                           const struct nb_bpf_thread *state)
{
    const struct nb_tracing *tracing = threads->sampler->config.tracing;
    uint64_t away_ns = threads->now_ns - NB_MIN(state->since_ns, threads->now_ns);
    uint64_t least_ns = !threads->is_closing ? READ_AFTER_NS : state->is_shown ? 0 : NB_BPF_LONG_NS;
    if (state->since_ns < state->first_ns || tracing->most_block_ns != UINT64_MAX ||
        away_ns < NB_MAX(tracing->least_block_ns, least_ns))
        return;
    if (!state->is_shown && thread->read_since_ns != state->since_ns) {
        if (threads->reads_left == 0)
            return;
        threads->reads_left--;
        thread->read_since_ns = state->since_ns;
        uint32_t account = read_stack(threads, thread->pid, thread->tid);
        if (nb_programs_blocked_since_ns(&threads->sampler->programs, key) != state->since_ns)
            return; /* The thread has woken meanwhile, so the stack may be that of a later block. */
        settle(threads, thread, NB_BPF_LONG, state->totals[NB_BPF_LONG]);
        thread->accounts[NB_BPF_LONG] = thread->accounts[READ] = account;
        thread->read_total_ns = state->totals[NB_BPF_LONG];
    }
    thread->read_length_ns = away_ns;
    enum nb_bpf_total which = state->is_shown ? NB_BPF_SHOWN : NB_BPF_LONG;
    if (threads->is_closing)
        settle(threads, thread, which, state->totals[which] + away_ns);
}

/* Returns whether the kernel may forget it. */
static bool visit(void *context, uint64_t key, const struct nb_bpf_thread *state)
{
    struct nb_thread_totals *threads = context;
    bool has_ended = state->cause == NB_BPF_BLOCK
                         ? state->has_ended == NB_BPF_FREED
                         : kill((pid_t)state->tid, 0) != 0 && errno == ESRCH;
    struct thread *thread = thread_for(threads, state->pid, state->tid, state->cause);
    if (!thread)
        return has_ended;
    settle_first(threads, thread, state->first_ns);
    thread->accounts[FIRST] = NB_NONE;
    if (awaits_stack(threads, thread, state))
        return false;

    settle_unsent(threads, thread, state);
    if (state->since_ns != thread->read_since_ns)
        thread->accounts[READ] = NB_NONE;
    settle_ongoing(threads, thread, key, state);
    for (enum nb_bpf_total it = 0; (has_ended || threads->is_closing) && it < NB_BPF_TOTAL_COUNT;
         it++)
        settle(threads, thread, it, state->totals[it]);
    thread->has_ended = has_ended;
    return has_ended;
}

bool nb_thread_totals_survey(struct nb_thread_totals *threads, uint64_t now_ns)
{
    if (threads->table.gauge.capacity == 0)
        return true;
    threads->now_ns = now_ns;
    threads->reads_left = threads->is_closing
                              ? UINT32_MAX
                              : NB_MAX(LEAST_READS, threads->table.count / READ_FRACTION);
    nb_programs_each_thread(&threads->sampler->programs, threads->is_closing, visit, threads);
    forget_ended(threads);
    threads->surveyed = threads->table.count;
    return threads->reads_left > 0;
}

bool nb_thread_totals_are_crowded(const struct nb_thread_totals *threads)
{
    return threads->table.count > threads->surveyed + threads->table.gauge.capacity / 8;
}

void nb_thread_totals_close(struct nb_thread_totals *threads, uint64_t now_ns)
{
    threads->is_closing = true;
    nb_thread_totals_survey(threads, now_ns);
    threads->is_closing = false;
    for (uint32_t id = 0; id < threads->table.count; id++) {
        struct thread *thread = thread_at(threads, id);
        settle_first(threads, thread, now_ns);
        for (size_t role = 0; role < ROLE_COUNT; role++)
            nb_stack_totals_hold(&threads->builder->stack_totals, thread->accounts[role]);
    }
}

void nb_thread_totals_renumber(struct nb_thread_totals *threads)
{
    for (uint32_t id = 0; id < threads->table.count; id++) {
        uint32_t *accounts = thread_at(threads, id)->accounts;
        for (size_t role = 0; role < ROLE_COUNT; role++)
            accounts[role] =
                nb_stack_totals_renumber(&threads->builder->stack_totals, accounts[role]);
    }
}
