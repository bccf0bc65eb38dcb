#include "collect/thread_totals.h"

#include "process/thread_state.h"

#include <errno.h>
#include <signal.h>

#define STACK_SIZE (16 * NB_KIB) /* the most that is read of a waiting thread's stack */

/* Within a window, a wait's missing stack is read from /proc once the wait is this long. */
#define READ_AFTER_NS (100 * NB_NS_PER_MS)

/* The rings are not drained during a poll, so a poll reads from /proc only this many stacks, or
 * 1/READ_FRACTION of the threads if that is more. A read takes 2 ms on an emulated ARM board. */
#define MIN_READS 16
#define READ_FRACTION 32

/* A sample that was sent and has not arrived after this long was lost with its ring. */
#define GIVE_UP_NS (5 * NB_NS_PER_S)

/* A thread's slots for accounts. Each nb_bpf_total has the account of its latest stack. Two more
 * are for the wait that began before the run, and the wait whose stack was read from /proc. */
#define INITIAL_WAIT NB_BPF_TOTAL_COUNT
#define PROC_STACK (INITIAL_WAIT + 1)
#define SLOT_COUNT (PROC_STACK + 1)

struct thread {
    uint32_t tid;
    uint16_t cause, event; /* the key ends here */
    uint32_t pid;
    uint16_t stacks, stackless_waits; /* as in nb_bpf_thread */
    bool has_ended;
    bool initial_counts; /* the initial wait has reached min_wait_ns */
    uint32_t accounts[SLOT_COUNT];
    uint64_t totals[NB_BPF_TOTAL_COUNT]; /* how much has been credited to accounts */
    uint64_t stackless_ns;               /* likewise */
    uint64_t awaited_since_ns;           /* when a stack was first found to be missing; or 0 */
    uint64_t read_since_ns;              /* the start of the wait last read from /proc */
    uint64_t read_length_ns;             /* how long that wait is known to have lasted */
    uint64_t read_total_ns;              /* the kernel's total of long waits before that wait */
    uint64_t initial_ns, initial_cpu_ns; /* how far the initial wait is counted; CPU time then */
    uint64_t captured_ns; /* the start of the captured wait whose end is not known yet; or 0 */
    uint64_t captured_total_ns; /* the kernel's total of captured waits before that wait */
};

size_t nb_thread_totals_size(uint32_t capacity)
{
    return capacity == 0 ? 0 : STACK_SIZE + capacity * (sizeof(struct thread) + 4) + NB_KIB;
}

void nb_thread_totals_init(struct nb_thread_totals *threads, struct nb_arena *arena,
                           struct nb_stack_builder *builder, struct nb_sampler *sampler)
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
                                 uint32_t cause, uint32_t event)
{
    struct thread new = {tid, (uint16_t)cause, (uint16_t)(event % NB_EVENT_LIMIT), pid,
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

/* ---- Crediting totals to stacks ---- */

enum nb_type nb_thread_totals_type(enum nb_bpf_cause cause)
{
    return cause == NB_BPF_WAIT    ? NB_TYPE_OFF_CPU
           : cause == NB_BPF_FAULT ? NB_TYPE_PAGE_FAULTS
                                   : NB_TYPE_EVENTS;
}

/* Adds `value` to a slot's account. Short waits with no stack use the thread's last stack from a
 * switch-out. Any other value with no stack goes under [dropped]. */
static void credit(struct nb_thread_totals *threads, struct thread *thread, size_t slot,
                   uint64_t value)
{
    const enum nb_type type = nb_thread_totals_type(thread->cause);
    if (value == 0)
        return;
    slot = slot == NB_BPF_SHORT && thread->accounts[slot] == NB_NONE ? NB_BPF_CAPTURED : slot;
    if (thread->accounts[slot] == NB_NONE) {
        thread->accounts[slot] = nb_stack_builder_open_dropped(threads->builder, thread->pid,
                                                               thread->tid, type, thread->event);
        threads->builder->counts.without_stack += thread->accounts[slot] != NB_LEFT_OUT;
    }
    if (thread->cause == NB_BPF_EVENT && thread->accounts[slot] != NB_LEFT_OUT)
        threads->event_totals[thread->event] += value;
    nb_stack_totals_add(&threads->builder->stack_totals, thread->accounts[slot], type,
                        value * (thread->cause == NB_BPF_FAULT ? nb_page_size() : 1));
}

static void credit_up_to(struct nb_thread_totals *threads, struct thread *thread,
                         enum nb_bpf_total which, uint64_t total)
{
    credit(threads, thread, which, total - NB_MIN(thread->totals[which], total));
    thread->totals[which] = NB_MAX(thread->totals[which], total);
}

/* ---- Single waits ---- */

static void add_wait(const struct nb_thread_totals *threads, uint32_t account, uint64_t end_ns,
                     uint64_t length_ns, uint32_t runnable)
{
    nb_stack_totals_add_wait(&threads->builder->stack_totals, account,
                             (struct nb_wait){end_ns, length_ns, .kind = NB_WAIT_BLOCKED},
                             (uint64_t)runnable << NB_BPF_RUNNABLE_SHIFT);
}

/* A captured wait has ended once the kernel's total has grown, and the growth is its length. */
static void end_captured_wait(const struct nb_thread_totals *threads, struct thread *thread,
                              uint64_t total_ns, uint32_t runnable)
{
    if (thread->captured_ns == 0 || total_ns <= thread->captured_total_ns)
        return;
    const uint64_t length_ns = total_ns - thread->captured_total_ns;
    add_wait(threads, thread->accounts[NB_BPF_CAPTURED], thread->captured_ns + length_ns, length_ns,
             runnable);
    thread->captured_ns = 0;
}

static void note_wait(const struct nb_thread_totals *threads, struct thread *thread,
                      const struct nb_raw_sample *sample, uint32_t account)
{
    const struct nb_bpf_wait *wait = &sample->record.wait;
    if (wait->which != NB_BPF_CAPTURED) {
        add_wait(threads, account, wait->end_ns, wait->length_ns, wait->runnable);
        return;
    }
    end_captured_wait(threads, thread, wait->total, wait->runnable);
    thread->captured_ns = sample->time_ns;
    thread->captured_total_ns = wait->total;
}

static void update_wait(const struct nb_thread_totals *threads, struct thread *thread,
                        const struct nb_bpf_thread *state)
{
    const struct nb_tracing *tracing = threads->sampler->config.tracing;
    const uint64_t length_ns = threads->now_ns - NB_MIN(thread->captured_ns, threads->now_ns);
    end_captured_wait(threads, thread, state->totals[NB_BPF_CAPTURED], state->runnable);
    if (threads->is_closing && !threads->sampler->running && thread->captured_ns != 0 &&
        state->is_captured && state->since_ns != 0 && length_ns >= tracing->min_wait_ns &&
        tracing->max_wait_ns == UINT64_MAX)
        nb_stack_totals_add_wait(
            &threads->builder->stack_totals, thread->accounts[NB_BPF_CAPTURED],
            (struct nb_wait){threads->now_ns, length_ns, .kind = NB_WAIT_UNFINISHED}, 0);
}

/* ---- Samples ---- */

void nb_thread_totals_add(struct nb_thread_totals *threads, const struct nb_raw_sample *sample,
                          uint32_t account)
{
    const struct nb_bpf_wait *wait = &sample->record.wait;
    const struct nb_bpf_event *event = &sample->record.event;
    const bool is_wait = sample->cause == NB_BPF_WAIT;
    struct thread *thread = thread_for(threads, sample->pid, sample->tid, sample->cause,
                                       is_wait ? 0 : (uint32_t)event->index);
    if (!thread)
        return;
    thread->stacks = (uint16_t)(is_wait ? wait->stacks : event->stacks);
    thread->awaited_since_ns = 0;
    const enum nb_bpf_total which = is_wait ? wait->which % NB_BPF_TOTAL_COUNT : NB_BPF_CAPTURED;
    const uint64_t total = is_wait ? wait->total : event->total;
    if (is_wait)
        note_wait(threads, thread, sample, account);
    credit_up_to(threads, thread, NB_BPF_SHORT, sample->short_total_ns);

    /* `own` is the part of the total that this stack gets; the rest goes to the previous stack. An
     * event stands for 2^halvings hits. At switch-out, the total holds only earlier waits. */
    const uint64_t own = !is_wait                   ? event->weight << event->halvings % 32
                         : which == NB_BPF_CAPTURED ? 0
                                                    : total;
    if (thread->accounts[which] != NB_NONE || own == 0)
        credit_up_to(threads, thread, which, total - NB_MIN(own, total));
    thread->accounts[which] = account;
    credit_up_to(threads, thread, which, total);
}

/* ---- Stacks from /proc ---- */

static uint32_t read_stack(const struct nb_thread_totals *threads, uint32_t pid, uint32_t tid)
{
    struct nb_waiting_thread waiting;
    if (!nb_waiting_thread_read(tid, threads->stack, STACK_SIZE, &waiting) ||
        (waiting.sp == 0 &&
         threads->sampler->config.target.scope != NB_SCOPE_SYSTEM)) /* a zombie */
        return NB_NONE;
    const uint64_t registers[] = {waiting.sp, waiting.pc};
    struct nb_raw_sample sample = {
        .time_ns = threads->now_ns,
        .pid = pid,
        .tid = tid,
        .cause = NB_BPF_WAIT,
        .weight = 1,
        .in_kernel = true,
        .registers = waiting.sp ? registers : NULL,
        .has_only_sp_and_pc = true,
        .registers_are_64 = sizeof(long) == 8,
        .stack = threads->stack,
        .stack_size = waiting.stack_size,
        .stack_was_cut = waiting.stack_size == STACK_SIZE,
    };
    nb_procfs_thread_name(tid, sample.thread, sizeof(sample.thread));
    return nb_stack_builder_open_account(threads->builder, &sample, false, NB_TYPE_OFF_CPU);
}

static void add_waiting_thread(void *context, uint32_t pid, uint32_t tid)
{
    struct nb_thread_totals *threads = context;
    const struct nb_target *target = &threads->sampler->config.target;
    if (target->scope == NB_SCOPE_FAMILY && nb_target_membership(target, pid) != NB_MEMBER)
        return;
    uint32_t account = read_stack(threads, pid, tid);
    struct thread *thread =
        account == NB_NONE ? NULL : thread_for(threads, pid, tid, NB_BPF_WAIT, 0);
    if (thread && nb_thread_cpu_ns(tid, &thread->initial_cpu_ns)) {
        thread->accounts[INITIAL_WAIT] = account;
        thread->initial_ns = threads->now_ns;
    }
}

void nb_thread_totals_start(struct nb_thread_totals *threads, uint64_t now_ns)
{
    const struct nb_sampler_config *config = &threads->sampler->config;
    threads->now_ns = now_ns;
    if (config->tracing->max_wait_ns != UINT64_MAX)
        return;
    if (config->target.scope == NB_SCOPE_CGROUP)
        nb_list_threads_of_cgroup(config->target.cgroup.fd, add_waiting_thread, threads);
    else if (config->target.scope == NB_SCOPE_SYSTEM || threads->builder->config->has_descendants)
        nb_list_threads_of_process(0, add_waiting_thread, threads);
    for (size_t i = 0; config->target.scope == NB_SCOPE_PROCESS && i < config->target.process_count;
         i++)
        nb_list_threads_of_process(config->target.processes[i].pid, add_waiting_thread, threads);
}

/* The kernel saw no start of this wait, so it is the elapsed time less the thread's CPU time. */
static void credit_initial_wait(struct nb_thread_totals *threads, struct thread *thread,
                                uint64_t until_ns)
{
    uint64_t cpu_ns;
    if (thread->accounts[INITIAL_WAIT] == NB_NONE)
        return;
    if (!nb_thread_cpu_ns(thread->tid, &cpu_ns) || cpu_ns < thread->initial_cpu_ns)
        cpu_ns = thread->initial_cpu_ns;
    uint64_t busy_until_ns = thread->initial_ns + (cpu_ns - thread->initial_cpu_ns);
    uint64_t wait_ns = until_ns - NB_MIN(busy_until_ns, until_ns);
    thread->initial_counts |= wait_ns >= threads->sampler->config.tracing->min_wait_ns;
    if (thread->initial_counts) {
        credit(threads, thread, INITIAL_WAIT, wait_ns);
        thread->initial_ns = until_ns;
    }
    if (cpu_ns != thread->initial_cpu_ns)
        thread->accounts[INITIAL_WAIT] = NB_NONE;
}

/* ---- The kernel's totals ---- */

/* Whether a stack that the thread has sent is still in a ring. If the stack never arrives, the
 * thread's accounts are cleared, so that earlier stacks do not get its time. */
static bool awaits_stack(struct nb_thread_totals *threads, struct thread *thread,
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
    thread->accounts[PROC_STACK] = NB_NONE;
    for (size_t slot = 0; slot < NB_BPF_TOTAL_COUNT; slot++)
        thread->accounts[slot] = NB_NONE;
    return false;
}

/* Credits the long waits whose stacks found the ring full. A stack from /proc serves for one. */
static void credit_stackless_waits(struct nb_thread_totals *threads, struct thread *thread,
                                   const struct nb_bpf_thread *state)
{
    uint16_t count = (uint16_t)(state->stackless_waits - thread->stackless_waits);
    if (count == 0 || state->stackless_ns <= thread->stackless_ns)
        return;
    uint64_t time_ns = state->stackless_ns - thread->stackless_ns;
    thread->stackless_ns = state->stackless_ns;
    thread->stackless_waits = state->stackless_waits;

    /* A wait that spanned a window's end has been counted up to that end already. Without eBPF,
     * such a wait is always in the total of long waits, as is one whose stack was read from /proc.
     */
    const bool has_bpf = threads->sampler->bpf_failure == 0;
    uint64_t *long_ns = &thread->totals[NB_BPF_LONG];
    uint64_t counted_ns =
        has_bpf ? NB_MIN(time_ns, *long_ns - NB_MIN(state->totals[NB_BPF_LONG], *long_ns)) : 0;
    *long_ns -= counted_ns;

    /* If the kernel's total leaves out the wait whose stack was read from /proc, that wait was the
     * first to find the ring full. Its time goes to that stack. */
    struct nb_stack_builder *builder = threads->builder;
    if (has_bpf && thread->accounts[PROC_STACK] != NB_NONE &&
        state->totals[NB_BPF_LONG] < thread->read_total_ns + thread->read_length_ns) {
        uint64_t own_ns = --count == 0 ? time_ns : NB_MIN(thread->read_length_ns, time_ns);
        own_ns -= NB_MIN(counted_ns, own_ns);
        nb_stack_totals_add(&builder->stack_totals, thread->accounts[PROC_STACK], NB_TYPE_OFF_CPU,
                            own_ns);
        counted_ns += own_ns;
    }
    if (count == 0)
        return;
    const uint32_t dropped =
        nb_stack_builder_open_dropped(builder, thread->pid, thread->tid, NB_TYPE_OFF_CPU, 0);
    builder->counts.without_stack += dropped == NB_LEFT_OUT ? 0 : count;
    nb_stack_totals_add(&builder->stack_totals, dropped, NB_TYPE_OFF_CPU, time_ns - counted_ns);
}

/* Reads a stack for an unfinished wait that has none. At a window's end, credits the wait's time so
 * far. Does nothing with --max-block-time, since the wait may yet prove too long. */
static void credit_ongoing_wait(struct nb_thread_totals *threads, struct thread *thread,
                                uint64_t key, const struct nb_bpf_thread *state)
{
    const struct nb_tracing *tracing = threads->sampler->config.tracing;
    uint64_t wait_ns = threads->now_ns - NB_MIN(state->since_ns, threads->now_ns);
    uint64_t least_ns = !threads->is_closing ? READ_AFTER_NS
                        : state->is_captured ? 0
                                             : NB_BPF_LONG_NS;
    if (state->since_ns < state->first_ns || tracing->max_wait_ns != UINT64_MAX ||
        wait_ns < NB_MAX(tracing->min_wait_ns, least_ns))
        return;
    if (!state->is_captured && thread->read_since_ns != state->since_ns) {
        if (threads->reads_left == 0)
            return;
        threads->reads_left--;
        uint32_t account = read_stack(threads, thread->pid, thread->tid);
        if (!nb_sampler_claim_wait(threads->sampler, key, state, account != NB_NONE))
            return;
        thread->read_since_ns = state->since_ns;
        credit_up_to(threads, thread, NB_BPF_LONG, state->totals[NB_BPF_LONG]);
        thread->accounts[NB_BPF_LONG] = thread->accounts[PROC_STACK] = account;
        thread->read_total_ns = state->totals[NB_BPF_LONG];
    }
    thread->read_length_ns = wait_ns;
    enum nb_bpf_total which = state->is_captured ? NB_BPF_CAPTURED : NB_BPF_LONG;
    if (threads->is_closing)
        credit_up_to(threads, thread, which, state->totals[which] + wait_ns);
}

/* Catches up with one thread's entry in the kernel. Returns whether to delete the entry. */
static bool update_thread(void *context, uint64_t key, const struct nb_bpf_thread *state)
{
    struct nb_thread_totals *threads = context;
    bool has_ended = state->cause == NB_BPF_WAIT
                         ? state->has_ended == NB_BPF_FREED
                         : kill((pid_t)state->tid, 0) != 0 && errno == ESRCH;
    struct thread *thread = thread_for(threads, state->pid, state->tid, state->cause, state->event);
    if (!thread)
        return has_ended;
    credit_initial_wait(threads, thread, state->first_ns);
    thread->accounts[INITIAL_WAIT] = NB_NONE;
    if (awaits_stack(threads, thread, state))
        return false;

    update_wait(threads, thread, state);
    credit_stackless_waits(threads, thread, state);
    if (state->since_ns != thread->read_since_ns)
        thread->accounts[PROC_STACK] = NB_NONE;
    credit_ongoing_wait(threads, thread, key, state);
    for (enum nb_bpf_total it = 0; (has_ended || threads->is_closing) && it < NB_BPF_TOTAL_COUNT;
         it++)
        credit_up_to(threads, thread, it, state->totals[it]);
    thread->has_ended = has_ended;
    return has_ended;
}

bool nb_thread_totals_poll(struct nb_thread_totals *threads, uint64_t now_ns)
{
    if (threads->table.gauge.capacity == 0)
        return true;
    threads->now_ns = now_ns;
    threads->reads_left =
        threads->is_closing ? UINT32_MAX : NB_MAX(MIN_READS, threads->table.count / READ_FRACTION);
    nb_sampler_each_thread(threads->sampler, now_ns, threads->is_closing, update_thread, threads);
    forget_ended(threads);
    threads->count_after_poll = threads->table.count;
    return threads->reads_left > 0;
}

bool nb_thread_totals_are_crowded(const struct nb_thread_totals *threads)
{
    return threads->table.count > threads->count_after_poll + threads->table.gauge.capacity / 8 ||
           (threads->sampler && nb_thread_table_is_crowded(&threads->sampler->threads));
}

void nb_thread_totals_close(struct nb_thread_totals *threads, uint64_t now_ns)
{
    threads->is_closing = true;
    nb_thread_totals_poll(threads, now_ns);
    threads->is_closing = false;
    for (uint32_t id = 0; id < threads->table.count; id++) {
        struct thread *thread = thread_at(threads, id);
        credit_initial_wait(threads, thread, now_ns);
        for (size_t slot = 0; slot < SLOT_COUNT; slot++)
            nb_stack_totals_hold(&threads->builder->stack_totals, thread->accounts[slot]);
    }
}

void nb_thread_totals_renumber(struct nb_thread_totals *threads)
{
    for (uint32_t id = 0; id < threads->table.count; id++) {
        uint32_t *accounts = thread_at(threads, id)->accounts;
        for (size_t slot = 0; slot < SLOT_COUNT; slot++)
            accounts[slot] =
                nb_stack_totals_renumber(&threads->builder->stack_totals, accounts[slot]);
    }
}
