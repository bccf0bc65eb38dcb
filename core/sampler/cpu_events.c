#include "sampler/cpu_events.h"

#include "os/clock.h"
#include "os/file.h"
#include "profile/frame.h"
#include "sampler/perf_record.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without eBPF, at least this many page faults lie between two stacks: 68 KiB, like the heap's. */
#define LEAST_FAULT_PERIOD 17

static int open_event(struct perf_event_attr event, uint32_t cpu, int cgroup_fd)
{
    event.size = sizeof(event);
    event.type = PERF_TYPE_SOFTWARE;
    event.use_clockid = 1;
    event.clockid = NB_STEADY_CLOCK;
    event.sample_id_all = 1;
    event.watermark = 1;
    unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
    return (int)syscall(SYS_perf_event_open, &event, cgroup_fd, cpu, -1, flags);
}

static enum nb_cpu_events_result add_ring(struct nb_ring_reader *reader, int fd, size_t size,
                                          int epoll_fd)
{
    if (!nb_perf_ring_init(&reader->ring, fd, size))
        return fd < 0 ? NB_CPU_EVENTS_NO_EVENT : NB_CPU_EVENTS_NO_RING;
    struct epoll_event readable = {.events = EPOLLIN};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &readable) == 0 ? NB_CPU_EVENTS_OPEN
                                                                  : NB_CPU_EVENTS_NO_EVENT;
}

static int open_changes(uint32_t cpu)
{
    struct perf_event_attr event = {
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = NB_CHANGE_FIELDS,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .wakeup_watermark = 1,
    };
    return open_event(event, cpu, -1);
}

/* Opens an event that carries samples: an output for the BPF programs, or an event that counts. */
static int open_samples(const struct nb_sampler_config *config, uint32_t cpu, uint64_t kind,
                        uint64_t period, uint32_t stack_copy)
{
    const bool by_programs = kind == PERF_COUNT_SW_BPF_OUTPUT;
    struct perf_event_attr event = {
        .config = kind,
        .sample_period = by_programs ? 1 : period,
        .sample_type = NB_SAMPLE_FIELDS | (by_programs ? PERF_SAMPLE_RAW : PERF_SAMPLE_READ),
        .read_format = PERF_FORMAT_ID,
        .disabled = !by_programs,
        .exclude_idle =
            !by_programs && (config->target.skip_idle || config->target.scope != NB_SCOPE_SYSTEM),
        .exclude_callchain_user = 1,
        .sample_max_stack = NB_KERNEL_FRAME_LIMIT,
        .sample_regs_user = config->register_mask,
        .sample_stack_user = stack_copy,
        .wakeup_watermark = config->sizes.wakeup_bytes,
    };
    int cgroup_fd = by_programs ? -1 : config->target.cgroup.fd;
    int fd = open_event(event, cpu, cgroup_fd);
    if (fd >= 0 || (errno != EOVERFLOW && errno != EINVAL))
        return fd;
    /* kernel.perf_event_max_stack is lower; or the kernel, before 4.8, does not know the field. */
    event.sample_max_stack = 0;
    return open_event(event, cpu, cgroup_fd);
}

static bool add_tiers(const struct nb_cpu_events *events, const struct nb_sampler_config *config)
{
    const int ring = events->samples.ring.fd;
    bool is_added = nb_programs_set_ring(events->programs, events->cpu, NB_BPF_DEFAULT_TIER, ring);
    const struct perf_event_attr pages = {
        .config = PERF_COUNT_SW_BPF_OUTPUT, .sample_period = 1, .sample_type = NB_PAGE_FIELDS};
    for (uint32_t tier = NB_BPF_PAGE_TIER; is_added && tier < NB_BPF_TIER_COUNT; tier++) {
        uint32_t copy = tier < NB_BPF_DEEPEST_TIER ? 0 : nb_copy_size(&config->sizes.maps, tier);
        int fd = tier == NB_BPF_PAGE_TIER
                     ? open_event(pages, events->cpu, -1)
                     : open_samples(config, events->cpu, PERF_COUNT_SW_BPF_OUTPUT, 1, copy);
        is_added = fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring) == 0 &&
                   nb_programs_set_ring(events->programs, events->cpu, tier, fd);
        nb_close(&fd);
    }
    return is_added;
}

static enum nb_cpu_events_result add_clock(struct nb_cpu_events *events,
                                           const struct nb_sampler_config *config,
                                           const struct nb_programs *programs)
{
    struct perf_event_attr clock = {.config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = config->period_ns,
                                    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                    .disabled = 1};
    events->clock = programs ? open_event(clock, events->cpu, -1)
                             : fcntl(events->samples.ring.fd, F_DUPFD_CLOEXEC, 0);
    if (events->clock < 0)
        return NB_CPU_EVENTS_NO_EVENT;
    /* The program keeps the clock's own samples out of the ring, but not its throttling records. */
    bool attached =
        !programs ||
        (add_tiers(events, config) &&
         ioctl(events->clock, PERF_EVENT_IOC_SET_OUTPUT, events->samples.ring.fd) == 0 &&
         ioctl(events->clock, PERF_EVENT_IOC_SET_BPF, programs->fds[NB_ON_TICK]) == 0);
    return attached ? NB_CPU_EVENTS_OPEN : NB_CPU_EVENTS_NO_PROGRAM;
}

static enum nb_cpu_events_result add_fault_program(struct nb_cpu_events *events)
{
    const struct perf_event_attr faults = {
        .config = PERF_COUNT_SW_PAGE_FAULTS, .sample_period = 1, .disabled = 1};
    const int fd = events->sampled[NB_SAMPLED_FAULTS].fd = open_event(faults, events->cpu, -1);
    return fd < 0 ? NB_CPU_EVENTS_NO_EVENT
           : ioctl(fd, PERF_EVENT_IOC_SET_BPF, events->programs->fds[NB_ON_FAULT]) == 0
               ? NB_CPU_EVENTS_OPEN
               : NB_CPU_EVENTS_NO_PROGRAM;
}

static bool add_sampled(struct nb_cpu_events *events, const struct nb_sampler_config *config,
                        size_t which)
{
    struct nb_sampled_event *event = &events->sampled[which];
    event->period = event->least_period = event->longest_period =
        which == NB_SAMPLED_FAULTS ? LEAST_FAULT_PERIOD : 1;
    event->mark_ns = nb_clock_now_ns();
    event->fd = open_samples(config, events->cpu,
                             which == NB_SAMPLED_FAULTS ? PERF_COUNT_SW_PAGE_FAULTS
                                                        : PERF_COUNT_SW_CONTEXT_SWITCHES,
                             event->period, config->sizes.maps.default_copy);
    return event->fd >= 0 && ioctl(event->fd, PERF_EVENT_IOC_ID, &event->id) == 0 &&
           ioctl(event->fd, PERF_EVENT_IOC_SET_OUTPUT, events->samples.ring.fd) == 0;
}

/* The switches have a ring of their own, so that a flood of stacks cannot spoil the totals. */
static enum nb_cpu_events_result add_plain_tracing(struct nb_cpu_events *events,
                                                   const struct nb_sampler_config *config,
                                                   int epoll_fd)
{
    const struct nb_tracing *tracing = config->tracing;
    const struct perf_event_attr switches = {.config = PERF_COUNT_SW_DUMMY,
                                             .sample_type = NB_SWITCH_FIELDS,
                                             .disabled = 1,
                                             .context_switch = 1,
                                             .wakeup_watermark = (uint32_t)config->switch_ring / 4};
    if ((tracing->page_faults && !add_sampled(events, config, NB_SAMPLED_FAULTS)) ||
        (tracing->off_cpu && !add_sampled(events, config, NB_SAMPLED_SWITCHES)))
        return NB_CPU_EVENTS_NO_EVENT;
    return !tracing->off_cpu ? NB_CPU_EVENTS_OPEN
                             : add_ring(&events->switches,
                                        open_event(switches, events->cpu, config->target.cgroup.fd),
                                        config->switch_ring, epoll_fd);
}

enum nb_cpu_events_result nb_cpu_events_init(struct nb_cpu_events *events, uint32_t cpu,
                                             const struct nb_sampler_config *config,
                                             const struct nb_programs *programs,
                                             struct nb_sampler_polls polls)
{
    const struct nb_ring_reader no_ring = {.ring.fd = -1, .cpu = cpu};
    *events = (struct nb_cpu_events){cpu,
                                     no_ring,
                                     no_ring,
                                     no_ring,
                                     {{.fd = -1}, {.fd = -1}},
                                     .clock = -1,
                                     .programs = programs};
    enum nb_cpu_events_result result =
        add_ring(&events->changes, open_changes(cpu), config->sizes.change_ring, polls.changes);
    events->checked_ns = nb_clock_now_ns();

    bool sampled = config->only_cpu == NB_NONE || config->only_cpu == cpu;
    if (result == NB_CPU_EVENTS_OPEN && sampled)
        result = add_ring(
            &events->samples,
            open_samples(config, cpu, programs ? PERF_COUNT_SW_BPF_OUTPUT : PERF_COUNT_SW_CPU_CLOCK,
                         config->period_ns, config->sizes.maps.default_copy),
            config->sizes.sample_ring, polls.others);
    if (result == NB_CPU_EVENTS_OPEN && sampled)
        result = add_clock(events, config, programs);
    if (result == NB_CPU_EVENTS_OPEN && !programs)
        result = add_plain_tracing(events, config, polls.others);
    else if (result == NB_CPU_EVENTS_OPEN && config->tracing->page_faults)
        result = add_fault_program(events);
    if (result != NB_CPU_EVENTS_OPEN)
        nb_cpu_events_deinit(events);
    return result;
}

void nb_cpu_events_deinit(struct nb_cpu_events *events)
{
    if (events->cpu == NB_NONE)
        return;
    int cause = errno;
    if (events->programs) /* or their map would keep the events open */
        nb_programs_clear_rings(events->programs, events->cpu);
    nb_close(&events->clock);
    for (size_t i = 0; i < NB_SAMPLED_COUNT; i++)
        nb_close(&events->sampled[i].fd);
    nb_perf_ring_deinit(&events->switches.ring);
    nb_perf_ring_deinit(&events->samples.ring);
    nb_perf_ring_deinit(&events->changes.ring);
    events->cpu = NB_NONE;
    errno = cause;
}

static void run(const struct nb_cpu_events *events, int fd, bool on)
{
    if (events->cpu != NB_NONE && fd >= 0)
        ioctl(fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void nb_cpu_events_run(const struct nb_cpu_events *events, bool on)
{
    run(events, events->clock, on);
}

void nb_cpu_events_trace(const struct nb_cpu_events *events, bool on)
{
    run(events, events->switches.ring.fd, on);
    for (size_t i = 0; i < NB_SAMPLED_COUNT; i++)
        run(events, events->sampled[i].fd, on);
}

void nb_cpu_events_set_period(const struct nb_cpu_events *events, uint64_t period_ns)
{
    if (events->cpu != NB_NONE && events->clock >= 0)
        ioctl(events->clock, PERF_EVENT_IOC_PERIOD, &period_ns);
}

bool nb_cpu_events_is_alive(struct nb_cpu_events *events)
{
    struct {
        uint64_t count, enabled_ns;
    } event;
    uint64_t elapsed_ns = nb_clock_now_ns() - events->checked_ns;
    if (read(events->changes.ring.fd, &event, sizeof(event)) != sizeof(event))
        return false;
    uint64_t aged_ns = event.enabled_ns - events->enabled_ns;
    events->enabled_ns = event.enabled_ns;
    events->checked_ns = nb_clock_now_ns();
    return aged_ns >= elapsed_ns - elapsed_ns / 8;
}

bool nb_cpu_events_is_permitted(void)
{
    struct perf_event_attr event = {.config = PERF_COUNT_SW_DUMMY, .disabled = 1};
    int fd = open_event(event, (uint32_t)NB_MAX(sched_getcpu(), 0), -1);
    bool permitted = fd >= 0;
    nb_close(&fd);
    return permitted;
}
