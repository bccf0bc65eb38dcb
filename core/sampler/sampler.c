#include "sampler/sampler.h"

#include "os/clock.h"
#include "sampler/cpu_hotplug.h"
#include "sampler/errno_hint.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

/* How often the CPUs' events are checked for being alive. A check interrupts the CPU, so it is rare
 * unless uevents are unavailable. */
#define CHECK_NS (30 * NB_NS_PER_S)
#define CHECK_WITHOUT_UEVENTS_NS (900 * NB_NS_PER_MS)
#define MIN_SUSPEND_NS (100 * NB_NS_PER_MS)

static size_t scratch_size(const struct nb_sampler_sizes *sizes)
{
    uint32_t stack_copy = NB_MAX(sizes->maps.default_copy, sizes->maps.deepest_copy);
    return nb_round_up(NB_MAX(stack_copy + NB_SAMPLE_OVERHEAD, NB_CHANGE_SIZE_LIMIT),
                       NB_ARENA_ALIGN);
}

size_t nb_sampler_size(uint32_t cpus, const struct nb_sampler_sizes *sizes)
{
    return scratch_size(sizes) + nb_sampler_piece_room(sizes) +
           nb_sample_filter_size(sizes->maps.family) +
           nb_round_up(sizeof(struct nb_cpu_events) * cpus, NB_ARENA_ALIGN);
}

/* ---- Events for each CPU that is online ---- */

/* Returns a CPU's events, or NULL. For NB_NONE, it returns an unused entry. */
static struct nb_cpu_events *events_of(const struct nb_sampler *sampler, uint32_t cpu)
{
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++) {
        if (sampler->cpus[i].cpu == cpu)
            return &sampler->cpus[i];
    }
    return NULL;
}

/* Opens events on online CPUs that lack them. Returns the first failure other than ENODEV. */
static enum nb_cpu_events_result open_new_cpus(struct nb_sampler *sampler, uint32_t *joined)
{
    struct nb_cpus online;
    uint32_t unwatched = 0;
    enum nb_cpu_events_result result = NB_CPU_EVENTS_OPEN;
    if (!nb_cpus_read("online", &online))
        online.count = 0;
    for (uint32_t i = 0; i < online.count; i++) {
        if (events_of(sampler, online.ids[i]))
            continue;
        struct nb_cpu_events *events = events_of(sampler, NB_NONE);
        if (events && result == NB_CPU_EVENTS_OPEN)
            result = nb_cpu_events_init(events, online.ids[i], &sampler->config,
                                        sampler->bpf_failure ? NULL : &sampler->programs,
                                        sampler->polls);
        if (result != NB_CPU_EVENTS_OPEN && errno == ENODEV)
            result = NB_CPU_EVENTS_OPEN;
        else if (events && result == NB_CPU_EVENTS_OPEN)
            ++*joined;
        else
            unwatched++;
    }
    sampler->cpus_unwatched = NB_MAX(sampler->cpus_unwatched, unwatched);
    return result;
}

static void schedule_check(struct nb_sampler *sampler, uint64_t now_ns)
{
    sampler->next_check_ns =
        now_ns + (sampler->hotplug_fd < 0 ? CHECK_WITHOUT_UEVENTS_NS : CHECK_NS);
    sampler->slept_ns = NB_MAX(sampler->slept_ns, nb_clock_slept_ns());
}

/* Marks the events whose CPU has gone. Returns whether any may need closing or opening. */
static bool mark_ended_cpus(struct nb_sampler *sampler, uint64_t now_ns)
{
    bool needs_update = false;
    for (uint32_t cpu; nb_hotplug_next(sampler->hotplug_fd, &cpu); needs_update = true) {
        struct nb_cpu_events *events = events_of(sampler, cpu);
        if (events)
            events->ended = true;
    }
    const bool has_slept = nb_clock_slept_ns() > sampler->slept_ns + MIN_SUSPEND_NS;
    if (now_ns < sampler->next_check_ns && !has_slept)
        return needs_update;

    schedule_check(sampler, now_ns);
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++) {
        struct nb_cpu_events *events = &sampler->cpus[i];
        events->ended |= events->cpu != NB_NONE && (has_slept || !nb_cpu_events_is_alive(events));
        needs_update |= events->cpu == NB_NONE || events->ended;
    }
    return needs_update;
}

/* Follows a recreated cgroup. Returns whether events need reopening, as they do without eBPF. */
static bool follow_cgroup(struct nb_sampler *sampler)
{
    struct nb_cgroup *cgroup = &sampler->config.target.cgroup;
    if (!nb_cgroup_follow(cgroup))
        return false;
    if (sampler->bpf_failure == 0)
        return !nb_programs_set_cgroup(&sampler->programs, cgroup->fd);
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++)
        sampler->cpus[i].ended = true;
    return true;
}

void nb_sampler_update_cpus(struct nb_sampler *sampler, uint64_t now_ns,
                            const struct nb_sampler_handlers *handlers)
{
    const bool has_new_cgroup = follow_cgroup(sampler);
    if (!mark_ended_cpus(sampler, now_ns) && !has_new_cgroup)
        return;
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++) {
        struct nb_cpu_events *events = &sampler->cpus[i];
        if (events->cpu != NB_NONE && events->ended) {
            nb_cpu_events_run(events, false);
            nb_sampler_drain(sampler, nb_clock_now_ns(), handlers);
            nb_cpu_events_deinit(events);
        }
    }

    uint32_t joined = 0;
    open_new_cpus(sampler, &joined);
    if (joined == 0)
        return;
    sampler->cpus_joined += has_new_cgroup ? 0 : joined;
    sampler->gap_end_ns = nb_clock_now_ns(); /* the new CPU's changes so far were missed */
    sampler->filter.gaps++;
    handlers->on_gap(handlers->context);
    nb_sampler_run(sampler, sampler->running);
}

/* ---- Starting and ending ---- */

/* Raises RLIMIT_MEMLOCK. Rings count against it, and before Linux 5.11 so do BPF objects. */
static void allow_locked_memory(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool fail_to_open(struct nb_sampler *sampler, enum nb_cpu_events_result result,
                         struct nb_error *error)
{
    int cause = errno;
    sampler->lock_refused = result == NB_CPU_EVENTS_NO_RING && cause == EPERM;
    if (sampler->lock_refused)
        return NB_FAIL(error, "cannot lock the sample rings in memory; grant CAP_IPC_LOCK, or "
                              "raise ulimit -l or kernel.perf_event_mlock_kb");
    if (sampler->bpf_failure && sampler->config.target.cgroup.fd >= 0 &&
        (cause == EINVAL || cause == ENOENT || cause == EBADF))
        return NB_FAIL(
            error,
            "cannot sample a cgroup without eBPF; that needs Linux 4.11, CONFIG_CGROUP_PERF, "
            "perf_event in no version 1 hierarchy, and any controller in the "
            "root's cgroup.subtree_control");
    return NB_FAIL(error, "cannot open perf events: %s; %s", strerror(cause),
                   result == NB_CPU_EVENTS_NO_PROGRAM ? nb_errno_hint_for_bpf(cause)
                                                      : nb_errno_hint_for_perf(cause));
}

static bool open_events(struct nb_sampler *sampler, struct nb_error *error)
{
    allow_locked_memory();
    if (!nb_programs_init(&sampler->programs, &sampler->config.target, sampler->config.tracing,
                          &sampler->config.sizes.maps))
        /* ENOSPC only says that the verifier's reasons for a refusal did not fit into our log. */
        sampler->bpf_failure = errno && errno != ENOSPC ? errno : EINVAL;
    const struct nb_tracing *tracing = sampler->config.tracing;
    if (sampler->bpf_failure && nb_tracing_needs_bpf(tracing))
        return NB_FAIL(error, "%s needs eBPF, which is unavailable: %s; %s%s",
                       tracing->heap ? "--heap" : "--event", strerror(sampler->bpf_failure),
                       nb_errno_hint_for_bpf(sampler->bpf_failure),
                       tracing->heap ? "; --page-faults works without it" : "");
    if (sampler->bpf_failure && nb_tracing_is_on(tracing) && !nb_sampler_init_thread_table(sampler))
        return NB_FAIL(error, "cannot reserve memory: %s; lower --memory", strerror(errno));

    nb_kernel_rules_init(&sampler->kernel_rules, sampler->programs.rules,
                         sampler->config.sizes.maps.rule_sets);

    sampler->polls.changes = epoll_create1(EPOLL_CLOEXEC);
    sampler->polls.others = epoll_create1(EPOLL_CLOEXEC);
    if (sampler->polls.changes < 0 || sampler->polls.others < 0)
        return NB_FAIL(error, "cannot wait for samples: %s; %s", strerror(errno),
                       errno == ENOSYS ? "the kernel needs CONFIG_EPOLL"
                                       : nb_errno_hint_for_perf(errno));
    sampler->hotplug_fd = nb_hotplug_open(); /* if this fails, the periodic check will do */
    epoll_ctl(sampler->polls.others, EPOLL_CTL_ADD, sampler->hotplug_fd,
              &(struct epoll_event){.events = EPOLLIN});
    epoll_ctl(sampler->polls.others, EPOLL_CTL_ADD, sampler->config.target.cgroup.notify_fd,
              &(struct epoll_event){.events = EPOLLIN});

    enum nb_cpu_events_result result = open_new_cpus(sampler, &(uint32_t){0});
    schedule_check(sampler, nb_clock_now_ns());
    return (result == NB_CPU_EVENTS_OPEN || fail_to_open(sampler, result, error)) &&
           nb_probes_init(&sampler->probes, &sampler->programs, &sampler->config.target,
                          sampler->config.tracing, error);
}

bool nb_sampler_init(struct nb_sampler *sampler, struct nb_arena *arena,
                     const struct nb_sampler_config *config, struct nb_error *error)
{
    *sampler = (struct nb_sampler){
        .config = *config,
        .probes.tracefs = NB_NO_TRACEFS,
        .hotplug_fd = -1,
        .polls = {-1, -1},
        .scratch_size = scratch_size(&config->sizes),
        .weight = 1,
        .sample_gauge.capacity = (uint32_t)config->sizes.sample_ring,
        .change_gauge.capacity = (uint32_t)config->sizes.change_ring,
    };
    nb_programs_clear(&sampler->programs);
    sampler->scratch = nb_arena_take(arena, sampler->scratch_size);
    sampler->piece_bytes = nb_arena_take(arena, nb_sampler_piece_room(&config->sizes));
    sampler->cpus = nb_arena_take(arena, sizeof(*sampler->cpus) * config->cpu_capacity);
    for (uint32_t i = 0; i < config->cpu_capacity; i++)
        sampler->cpus[i] = (struct nb_cpu_events){.cpu = NB_NONE};
    nb_sample_filter_init(&sampler->filter, arena, &sampler->config.target,
                          config->sizes.maps.family);

    if (nb_target_init(&sampler->config.target, error) && open_events(sampler, error))
        return true;
    nb_sampler_deinit(sampler);
    return false;
}

void nb_sampler_deinit(struct nb_sampler *sampler)
{
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++)
        nb_cpu_events_deinit(&sampler->cpus[i]);
    nb_close(&sampler->polls.changes);
    nb_close(&sampler->polls.others);
    nb_close(&sampler->hotplug_fd);
    nb_probes_deinit(&sampler->probes);
    nb_kernel_rules_deinit(&sampler->kernel_rules);
    nb_programs_deinit(&sampler->programs);
    nb_region_deinit(&sampler->thread_memory);
    nb_target_deinit(&sampler->config.target);
}

void nb_sampler_trace(const struct nb_sampler *sampler, bool on)
{
    nb_programs_run(&sampler->programs, on);
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++)
        nb_cpu_events_trace(&sampler->cpus[i], on);
}

void nb_sampler_run(struct nb_sampler *sampler, bool on)
{
    sampler->running = on;
    nb_sampler_trace(sampler, on);
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++)
        nb_cpu_events_run(&sampler->cpus[i], on && !sampler->config.tracing->skips_cpu);
}

static struct nb_sample_counts count_ticks(const struct nb_sampler *sampler)
{
    return sampler->bpf_failure ? sampler->filter.counts : nb_programs_count(&sampler->programs);
}

struct nb_sample_counts nb_sampler_count(const struct nb_sampler *sampler)
{
    struct nb_sample_counts counts = count_ticks(sampler);
    counts.untracked_hits += sampler->threads.table.gauge.overflows;
    counts.taken =
        sampler->weighted_base.taken + (counts.taken - sampler->raw_base.taken) * sampler->weight;
    counts.lost =
        sampler->weighted_base.lost + (counts.lost - sampler->raw_base.lost) * sampler->weight;
    return counts;
}

/* The clocks are stopped meanwhile, so that every sample has the weight that it was taken at. */
void nb_sampler_set_rate(struct nb_sampler *sampler, uint64_t period_ns, uint32_t weight,
                         const struct nb_sampler_handlers *handlers)
{
    struct nb_cpu_events *const end = sampler->cpus + sampler->config.cpu_capacity;
    for (const struct nb_cpu_events *it = sampler->cpus; it < end; it++)
        nb_cpu_events_run(it, false);
    nb_sampler_drain(sampler, nb_clock_now_ns(), handlers);
    sampler->weighted_base = nb_sampler_count(sampler);
    sampler->raw_base = count_ticks(sampler);
    sampler->config.period_ns = period_ns * weight;
    sampler->weight = weight;
    for (const struct nb_cpu_events *it = sampler->cpus; it < end; it++)
        nb_cpu_events_set_period(it, sampler->config.period_ns);
    nb_sampler_run(sampler, sampler->running);
}
