#include "collect/deaths.h"

#include "collect/culprits.h"
#include "incident/describe.h"
#include "os/clock.h"
#include "process/death_reports.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>

#define LONGEST_HANDLER_NS (60 * NB_NS_PER_S)

/* In bytes. To restart a system call, the kernel moves the pc back by one instruction. */
#define LONGEST_CALL_INSTRUCTION 4

/* Within this time, further reports for one pid are about the other threads of the same process. */
#define SAME_DEATH_NS (2 * NB_NS_PER_S)

static bool has_initial_pids(void)
{
    errno = ENOTSUP;
    return nb_pid_namespace_of(0).inode == 0;
}

int nb_deaths_open_log(void)
{
    return has_initial_pids() ? nb_kernel_log_open() : -1;
}

int nb_deaths_open_exits(void)
{
    return has_initial_pids() ? nb_exit_reports_open() : -1;
}

static uint64_t count_oom_kills(void)
{
    uint64_t count;
    return nb_procfs_number("/proc/vmstat", "oom_kill ", &count) ? count : 0;
}

void nb_deaths_init(struct nb_deaths *deaths)
{
    const struct nb_sampler *sampler = deaths->builder->sampler;
    deaths->exits_fd = sampler->programs.fds[NB_ON_SIGNAL] < 0 ? nb_deaths_open_exits() : -1;
    deaths->oom_kills = deaths->log_fd < 0 ? count_oom_kills() : 0;
    epoll_ctl(sampler->polls.others, EPOLL_CTL_ADD, deaths->log_fd,
              &(struct epoll_event){.events = EPOLLIN});
    epoll_ctl(sampler->polls.others, EPOLL_CTL_ADD, deaths->exits_fd,
              &(struct epoll_event){.events = EPOLLIN});
}

void nb_deaths_deinit(struct nb_deaths *deaths)
{
    nb_close(&deaths->log_fd);
    nb_close(&deaths->exits_fd);
}

/* ---- One death ---- */

static bool is_first_report(struct nb_deaths *deaths, uint32_t pid, uint64_t time_ns)
{
    for (struct nb_recent_death *it = deaths->recent;
         it < deaths->recent + NB_COUNT(deaths->recent); it++) {
        if (it->pid == pid && it->time_ns + SAME_DEATH_NS > time_ns) {
            it->time_ns = time_ns;
            return false;
        }
    }
    deaths->recent[deaths->recent_count++ % NB_COUNT(deaths->recent)] =
        (struct nb_recent_death){time_ns, pid};
    return true;
}

/* The inventory has the names of a process that was never sampled, and the sample those of one that
 * is too young to be listed, or has called exec since. Such a victim of an OOM kill is listed now,
 * so that its size is stored. */
static void name_process(const struct nb_deaths *deaths, const struct nb_observation *seen,
                         struct nb_incident *incident)
{
    struct nb_inventory *inventory = deaths->inventory;
    const struct nb_listed_process *listed = nb_inventory_find(inventory, incident->pid);
    const char *program = seen->names[NB_EXECUTABLE_NAME];
    const char *script = seen->names[NB_SCRIPT_NAME];
    const char *service = seen->service;
    if (listed && !(listed->has_ended && listed->mappings.is_stale && program)) {
        program = nb_inventory_name(inventory, listed->program);
        script = nb_inventory_name(inventory, listed->script);
        service = nb_inventory_name(inventory, listed->service);
        incident->resident_bytes =
            incident->kind == NB_INCIDENT_OOM ? (uint64_t)listed->kib * NB_KIB : 0;
    } else if (incident->kind == NB_INCIDENT_OOM && program) {
        nb_inventory_add_dead(inventory, incident->pid, service, program, script ? script : "");
    }
    snprintf(incident->service, sizeof(incident->service), "%s", service);
    nb_name_process(program ? program : seen->names[NB_THREAD_NAME], script, incident->process,
                    sizeof(incident->process));
}

/* Returns NULL if the queue is full. */
static struct nb_queued_incident *add_death(struct nb_deaths *deaths, uint32_t pid, uint32_t signal,
                                            const struct nb_observation *seen)
{
    struct nb_queued_incident *entry = nb_incident_queue_add(
        deaths->queue, signal == SIGKILL ? NB_INCIDENT_OOM : NB_INCIDENT_CRASH, seen->time_ns);
    if (entry) {
        entry->incident.pid = pid;
        entry->incident.signal = signal;
        name_process(deaths, seen, &entry->incident);
    }
    return entry;
}

/* Merges the newest entry into a like one that is still waiting, so that a crash loop takes one
 * place. */
static void merge_repeat(struct nb_incident_queue *queue)
{
    const struct nb_queued_incident *new = nb_incident_queue_at(queue, queue->end - 1);
    for (uint32_t place = queue->first_waiting; place != queue->end - 1; place++) {
        struct nb_queued_incident *old = nb_incident_queue_at(queue, place);
        if (old->incident.signal == new->incident.signal &&
            old->stack.stack ==
                new->stack.stack &&strcmp(old->incident.service, new->incident.service) == 0 &&
            strcmp(old->incident.process, new->incident.process) == 0) {
            old->incident.state.count++;
            queue->end--;
            return;
        }
    }
}

static void list_largest(struct nb_deaths *deaths, struct nb_incident *incident)
{
    struct nb_listed_process *victim = nb_inventory_find(deaths->inventory, incident->pid);
    const uint32_t kib = (uint32_t)NB_MIN(incident->resident_bytes / NB_KIB, UINT32_MAX);
    if (victim)
        victim->peak_kib = NB_MAX(victim->peak_kib, kib);
    nb_culprits_by_size(deaths->inventory, incident->pid, &incident->culprits);
    struct nb_culprit *place = nb_culprits_add(&incident->culprits, incident->pid, kib);
    if (place)
        nb_name_process(incident->process, NULL, place->name, sizeof(place->name));
}

/* ---- Signals ---- */

static bool is_sent(const struct nb_bpf_signal *signal)
{
    return signal->code == SI_USER || signal->code == SI_QUEUE || signal->code == SI_TKILL;
}

static void note_origin(struct nb_incident *incident, const struct nb_bpf_signal *signal)
{
    incident->origin = signal->number == SIGKILL    ? NB_SIGNAL_UNEXPLAINED
                       : is_sent(signal)            ? NB_SIGNAL_SENT
                       : nb_signal_is_fault(signal) ? NB_SIGNAL_FAULT
                                                    : NB_SIGNAL_UNEXPLAINED;
    incident->origin_value = is_sent(signal) ? (uint32_t)signal->origin : signal->origin;
}

/* After the tracepoint, the kernel discards a signal that was sent to the first process of a pid
 * namespace and has no handler. That process may have ended since, but its own raise() shows pid 1.
 */
static bool is_discarded(const struct nb_raw_sample *sample)
{
    const struct nb_bpf_signal *signal = &sample->record.signal;
    uint64_t own_pid;
    return signal->is_fatal && signal->number != SIGKILL && is_sent(signal) &&
           ((signal->code == SI_TKILL && (uint32_t)signal->origin == 1) ||
            (nb_procfs_status(sample->pid, "NSpid:", &own_pid) && own_pid == 1));
}

/* Returns the thread's place among the taken signals; or else the oldest. */
static struct nb_taken_signal *place_for(struct nb_deaths *deaths, uint32_t tid)
{
    struct nb_taken_signal *oldest = deaths->taken;
    for (struct nb_taken_signal *it = deaths->taken; it < deaths->taken + NB_COUNT(deaths->taken);
         it++) {
        if (it->tid == tid)
            return it;
        oldest = it->time_ns < oldest->time_ns ? it : oldest;
    }
    return oldest;
}

static bool is_same_place(struct nb_user_place a, struct nb_user_place b)
{
    return a.sp != 0 && a.sp == b.sp &&
           NB_MAX(a.pc, b.pc) - NB_MIN(a.pc, b.pc) <= LONGEST_CALL_INSTRUCTION;
}

/* Whether a handler has interrupted the place of `old`, or of the latest signal within it. A fault
 * is known by its pc alone, since Go may move the stack while it handles one. */
static bool is_within(struct nb_user_place interrupted, const struct nb_taken_signal *old)
{
    return is_same_place(interrupted, old->place) || is_same_place(interrupted, old->last_place) ||
           (nb_signal_is_fault(&old->signal) && interrupted.sp != 0 &&
            interrupted.pc == old->place.pc);
}

/* A handler that raises its signal with kill() may have it delivered to any thread of the process.
 * Returns the signal that another thread was handling when it sent `new`, or NULL. */
static const struct nb_taken_signal *find_repeated(const struct nb_deaths *deaths,
                                                   const struct nb_taken_signal *new)
{
    const struct nb_bpf_signal *signal = &new->signal;
    if (!signal->is_fatal || signal->sender == signal->thread ||
        (signal->code != SI_USER && signal->code != SI_QUEUE))
        return NULL;
    for (const struct nb_taken_signal *it = deaths->taken;
         it < deaths->taken + NB_COUNT(deaths->taken); it++) {
        if (it->pid == new->pid && it->signal.thread == signal->sender &&
            it->signal.number == signal->number &&new->time_ns - it->time_ns < LONGEST_HANDLER_NS)
            return it;
    }
    return NULL;
}

/* Returns the signal that has led to `new`, with new's time, count and last place; or else `new`.
 *
 * A signal follows from its thread's previous one if it comes within that one's handler. A signal
 * that a handler raises while it is blocked comes where the handler has returned to. But all calls
 * of raise() from one frame are in the same place too, so there, a different signal follows only
 * from a fault. A fault in the same place is the same fault once more, or else one of its own. */
static struct nb_taken_signal first_of(struct nb_deaths *deaths, struct nb_taken_signal new,
                                       struct nb_handlers handlers)
{
    const struct nb_taken_signal *old = place_for(deaths, new.tid);
    const bool is_next =
        old->tid == new.tid &&
        old->handled == new.signal.handled_before &&new.time_ns - old->time_ns < LONGEST_HANDLER_NS;
    if (is_next && is_same_place(old->place, new.place) && !nb_signal_is_fault(&new.signal) &&
        (!is_sent(&old->signal) || old->signal.number == new.signal.number)) {
        if (!is_sent(&old->signal)) /* after an overflow, the ring may lack room for a second */
            new.stack = old->stack;
        new.signal = old->signal;
        return new;
    }
    if (!is_next || !(is_within(handlers.innermost, old) || is_within(handlers.outermost, old)))
        old = find_repeated(deaths, &new);
    struct nb_taken_signal first = old ? *old : new;
    first.time_ns = new.time_ns;
    first.handled = new.handled;
    first.last_place = new.place;
    return first;
}

static void restore_if_gone(struct nb_deaths *deaths, const struct nb_raw_sample *sample)
{
    struct nb_processes *table = &deaths->builder->processes;
    const struct nb_listed_process *listed = nb_inventory_find(deaths->inventory, sample->pid);
    if (!listed || (!sample->record.signal.is_fatal &&
                    nb_procfs_resident_kib(deaths->inventory->proc, sample->tid) > 0))
        return;
    nb_processes_get(table, sample->pid, sample->tid);
    nb_archived_mappings_restore(&deaths->inventory->archive, listed->mappings, table, sample->pid);
}

/* The kernel counts an OOM kill before it sends the signal. */
static bool take_oom_kill(struct nb_deaths *deaths)
{
    const bool is_counted = count_oom_kills() > deaths->oom_kills;
    deaths->oom_kills += is_counted;
    return is_counted;
}

void nb_deaths_add_signal(struct nb_deaths *deaths, const struct nb_raw_sample *sample, bool in_gap)
{
    const struct nb_bpf_signal *signal = &sample->record.signal;
    struct nb_observed seen;
    if (sample->pid == 0 || (signal->number == SIGKILL && !take_oom_kill(deaths)) ||
        is_discarded(sample) ||
        (signal->is_fatal && !is_first_report(deaths, sample->pid, sample->time_ns)))
        return;
    restore_if_gone(deaths, sample);
    struct nb_taken_signal first = {
        sample->time_ns,
        sample->pid,
        sample->tid,
        signal->handled_before + 1,
        *signal,
        .stack = nb_stack_builder_add_signal(deaths->builder, sample, in_gap, &seen)};
    first.place = first.last_place = seen.place;
    memcpy(first.thread, seen.thread, sizeof(first.thread));
    if (signal->number != SIGKILL)
        first = first_of(deaths, first, seen.handlers);
    if (!signal->is_fatal) {
        *place_for(deaths, sample->tid) = first;
        return;
    }

    struct nb_queued_incident *entry =
        add_death(deaths, sample->pid, first.signal.number, &seen.observation);
    if (!entry)
        return;
    struct nb_incident *incident = &entry->incident;
    entry->stack = first.stack;
    incident->tid = first.tid;
    snprintf(incident->thread, sizeof(incident->thread), "%s", first.thread);
    note_origin(incident, &first.signal);
    if (first.signal.number != signal->number)
        snprintf(incident->text, sizeof(incident->text), "its handler ended in %s",
                 nb_signal_name(signal->number));
    if (incident->kind == NB_INCIDENT_OOM) {
        snprintf(incident->text, sizeof(incident->text),
                 "the kernel's log cannot be read, so the size is from an earlier reading");
        list_largest(deaths, incident);
    }
    merge_repeat(deaths->queue);
}

void nb_deaths_change_window(struct nb_deaths *deaths, const struct nb_window *old)
{
    for (struct nb_taken_signal *it = deaths->taken; it < deaths->taken + NB_COUNT(deaths->taken);
         it++) {
        if (it->tid != 0 && old->end_ns < it->time_ns + LONGEST_HANDLER_NS)
            it->stack = nb_stack_builder_copy(deaths->builder, old, it->stack);
        else
            *it = (struct nb_taken_signal){0};
    }
    if (deaths->log_fd < 0 && old->end_ns - old->start_ns > NB_NS_PER_S)
        deaths->oom_kills = count_oom_kills(); /* the rest were outside the target */
}

/* ---- The kernel's reports ---- */

static void add_report(struct nb_deaths *deaths, const struct nb_death_report *report,
                       uint64_t now_ns)
{
    struct nb_stack_builder *builder = deaths->builder;
    struct nb_observed seen;
    const bool is_target = builder->sampler->config.target.scope == NB_SCOPE_SYSTEM ||
                           nb_process_table_find(&builder->processes, report->pid) ||
                           nb_inventory_find(deaths->inventory, report->pid);
    if (!is_target || !is_first_report(deaths, report->pid, now_ns))
        return;
    nb_stack_builder_identify(builder, report->pid, report->name, &seen);
    seen.observation.time_ns = now_ns;
    struct nb_queued_incident *entry =
        add_death(deaths, report->pid, report->signal, &seen.observation);
    if (!entry)
        return;
    struct nb_incident *incident = &entry->incident;
    snprintf(incident->text, sizeof(incident->text), "%s",
             report->signal != SIGKILL ? "there is no stack, since that needs eBPF and tracepoints"
             : report->is_in_cgroup    ? "its cgroup ran out of memory"
                                       : "");
    if (report->signal == SIGKILL) {
        incident->resident_bytes = report->resident_bytes;
        list_largest(deaths, incident);
    }
    merge_repeat(deaths->queue);
}

void nb_deaths_read_reports(struct nb_deaths *deaths, uint64_t now_ns)
{
    struct nb_death_report report;
    while (deaths->log_fd >= 0 && nb_kernel_log_next_victim(deaths->log_fd, &report))
        add_report(deaths, &report, now_ns);
    while (deaths->exits_fd >= 0 && nb_exit_reports_next(deaths->exits_fd, &report)) {
        if (report.signal != SIGKILL && nb_signal_name(report.signal)[0])
            add_report(deaths, &report, now_ns);
    }
}
