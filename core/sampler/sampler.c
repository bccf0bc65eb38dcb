#include "sampler/sampler.h"

#include "os/clock.h"
#include "profile/frame.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static size_t scratch_size(uint32_t stack_copy)
{
    return nb_round_up(NB_MAX(stack_copy + NB_SAMPLE_OVERHEAD, NB_CHANGE_SIZE_LIMIT),
                       NB_ARENA_ALIGN);
}

size_t nb_sampler_size(uint32_t cpus, uint32_t stack_copy)
{
    return scratch_size(stack_copy) +
           nb_round_up(2 * sizeof(struct nb_feed) * cpus, NB_ARENA_ALIGN);
}

/* ---- Opening the events ---- */

static int open_event(struct perf_event_attr event, uint32_t cpu)
{
    event.size = sizeof(event);
    event.type = PERF_TYPE_SOFTWARE;
    event.use_clockid = 1;
    event.clockid = NB_STEADY_CLOCK;
    return (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct nb_feed *add_feed(struct nb_sampler *sampler, struct perf_event_attr event,
                                uint32_t cpu, size_t size)
{
    struct nb_feed *feed = &sampler->feeds[sampler->feed_count++];
    *feed = (struct nb_feed){.cpu = cpu, .clock = -1};
    event.sample_id_all = 1;
    event.watermark = 1;
    struct epoll_event readable = {.events = EPOLLIN};
    return nb_ring_init(&feed->ring, open_event(event, cpu), size) &&
                   epoll_ctl(sampler->fd, EPOLL_CTL_ADD, feed->ring.fd, &readable) == 0
               ? feed
               : NULL;
}

static bool follow_changes(struct nb_sampler *sampler, const struct nb_sampler_config *config,
                           uint32_t cpu)
{
    struct perf_event_attr event = {
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = NB_CHANGE_FIELDS,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .wakeup_watermark = 1,
    };
    return add_feed(sampler, event, cpu, config->sizes.change_ring);
}

static bool sample_cpu(struct nb_sampler *sampler, const struct nb_sampler_config *config,
                       uint32_t cpu)
{
    struct perf_event_attr output = {
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type = NB_SAMPLE_FIELDS,
        .exclude_callchain_user = 1,
        .sample_max_stack = NB_KERNEL_FRAME_LIMIT,
        .sample_regs_user = config->register_mask,
        .sample_stack_user = config->sizes.stack_copy,
        .wakeup_watermark = (uint32_t)config->sizes.sample_ring / 4,
    };
    struct nb_feed *feed = add_feed(sampler, output, cpu, config->sizes.sample_ring);
    if (!feed && errno == EOVERFLOW) { /* kernel.perf_event_max_stack is lower: take that */
        sampler->feed_count--;
        output.sample_max_stack = 0;
        feed = add_feed(sampler, output, cpu, config->sizes.sample_ring);
    }
    if (!feed || !nb_programs_set_ring(&sampler->programs, cpu, feed->ring.fd))
        return false;

    struct perf_event_attr clock = {
        .config = PERF_COUNT_SW_CPU_CLOCK, .sample_period = config->period_ns, .disabled = 1};
    feed->clock = open_event(clock, cpu);
    return feed->clock >= 0 &&
           ioctl(feed->clock, PERF_EVENT_IOC_SET_BPF, sampler->programs.on_tick) == 0;
}

static bool open_events(struct nb_sampler *sampler, const struct nb_sampler_config *config,
                        struct nb_error *error)
{
    sampler->fd = epoll_create1(EPOLL_CLOEXEC);
    bool ok = sampler->fd >= 0;
    for (uint32_t i = 0; ok && i < config->cpus->count; i++) {
        uint32_t cpu = config->cpus->ids[i];
        bool sampled = config->only_cpu == NB_NONE || config->only_cpu == cpu;
        ok = follow_changes(sampler, config, cpu) && (!sampled || sample_cpu(sampler, config, cpu));
    }
    int cause = errno;
    if (ok)
        return true;
    const struct nb_ring *last = &sampler->feeds[NB_MAX(sampler->feed_count, 1) - 1].ring;
    if (cause == EPERM && last->fd >= 0 && !last->control)
        return NB_FAIL(error, "cannot lock the sample rings in memory; grant CAP_IPC_LOCK, raise "
                              "ulimit -l, or lower --memory");
    return NB_FAIL(error, "cannot open perf events: %s; %s", strerror(cause),
                   nb_sampler_remedy(cause));
}

bool nb_sampler_init(struct nb_sampler *sampler, struct nb_arena *arena,
                     const struct nb_sampler_config *config, struct nb_error *error)
{
    *sampler = (struct nb_sampler){
        .fd = -1,
        .register_count = (size_t)__builtin_popcountll(config->register_mask),
        .scratch_size = scratch_size(config->sizes.stack_copy),
        .sample_gauge.capacity = (uint32_t)config->sizes.sample_ring,
        .change_gauge.capacity = (uint32_t)config->sizes.change_ring,
    };
    sampler->feeds = nb_arena_take(arena, 2 * sizeof(*sampler->feeds) * config->cpus->count);
    sampler->scratch = nb_arena_take(arena, sampler->scratch_size);
    if (nb_programs_init(&sampler->programs, &config->target, config->sizes.family_capacity,
                         error) &&
        open_events(sampler, config, error))
        return true;
    nb_sampler_deinit(sampler);
    return false;
}

void nb_sampler_deinit(struct nb_sampler *sampler)
{
    while (sampler->feed_count > 0) {
        struct nb_feed *feed = &sampler->feeds[--sampler->feed_count];
        nb_close(&feed->clock);
        nb_ring_deinit(&feed->ring);
    }
    nb_close(&sampler->fd);
    nb_programs_deinit(&sampler->programs);
}

void nb_sampler_run(struct nb_sampler *sampler, bool on)
{
    for (uint32_t i = 0; i < sampler->feed_count; i++) {
        if (sampler->feeds[i].clock >= 0)
            ioctl(sampler->feeds[i].clock, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
}

/* ---- Reading them ---- */

static void peek(struct nb_feed *feed)
{
    const struct nb_ring *ring = &feed->ring;
    feed->next_ns = NB_NEVER;
    if (ring->tail == nb_ring_head(ring))
        return;
    nb_ring_copy(ring, ring->tail, &feed->next, sizeof(feed->next));
    nb_ring_copy(ring, ring->tail + nb_record_time_offset(&feed->next), &feed->next_ns,
                 sizeof(feed->next_ns));
}

/* The kernel reports a loss only with its next record, by when samples could have been misread.
 * But only we make room, so a ring that has lost anything is still nearly full when we look. */
static bool may_have_overflowed(const struct nb_ring *ring)
{
    return nb_ring_head(ring) - ring->tail + NB_CHANGE_SIZE_LIMIT > ring->size;
}

static void take_sample(struct nb_sampler *sampler, struct nb_feed *feed, struct nb_cursor record,
                        const struct nb_sampler_handlers *handlers)
{
    struct nb_raw_sample sample;
    if (nb_record_sample(record, sampler->register_count, &sample)) {
        sample.cpu = feed->cpu;
        handlers->on_sample(handlers->context, &sample);
    }
    nb_gauge_note(&sampler->sample_gauge, (size_t)(nb_ring_head(&feed->ring) - feed->ring.tail));
    nb_ring_consume(&feed->ring, feed->next.size);
}

static void take_change(struct nb_sampler *sampler, struct nb_feed *feed, struct nb_cursor record,
                        const struct nb_sampler_handlers *handlers)
{
    struct nb_change change;
    if (feed->next_ns > sampler->blind_until_ns && nb_record_change(record, &change))
        handlers->on_change(handlers->context, &change);

    bool overflowed = may_have_overflowed(&feed->ring);
    nb_gauge_note(&sampler->change_gauge, (size_t)(nb_ring_head(&feed->ring) - feed->ring.tail));
    nb_ring_consume(&feed->ring, feed->next.size);
    if (overflowed) {
        sampler->change_gauge.overflows += feed->next_ns > sampler->blind_until_ns;
        sampler->blind_until_ns = nb_clock_now_ns();
        handlers->on_blindness(handlers->context);
    }
}

/* A change that a sample depends on was published before that sample was taken. So of the records
 * up to a time that has already passed, none that matters can still be on its way. */
void nb_sampler_drain(struct nb_sampler *sampler, uint64_t now_ns,
                      const struct nb_sampler_handlers *handlers)
{
    struct nb_feed *const end = sampler->feeds + sampler->feed_count;
    for (struct nb_feed *feed = sampler->feeds; feed < end; feed++)
        peek(feed);
    for (;;) {
        struct nb_feed *oldest = sampler->feeds;
        for (struct nb_feed *feed = oldest + 1; feed < end; feed++)
            oldest = feed->next_ns < oldest->next_ns ? feed : oldest;
        if (oldest->next_ns > now_ns)
            return;

        struct nb_cursor record = nb_ring_view(&oldest->ring, oldest->ring.tail, oldest->next.size,
                                               sampler->scratch, sampler->scratch_size);
        oldest->in_hand = oldest->next.size;
        (oldest->clock >= 0 ? take_sample : take_change)(sampler, oldest, record, handlers);
        oldest->in_hand = 0;
        peek(oldest);
    }
}

static bool each_pending(void *context, void (*visit)(void *, const struct nb_change *),
                         void *visitor)
{
    const struct nb_sampler *sampler = context;
    _Alignas(uint64_t) uint8_t scratch[NB_CHANGE_SIZE_LIMIT];
    bool complete = true;
    for (const struct nb_feed *feed = sampler->feeds; feed < sampler->feeds + sampler->feed_count;
         feed++) {
        if (feed->clock >= 0)
            continue;
        struct perf_event_header header;
        struct nb_change change;
        uint64_t head = nb_ring_head(&feed->ring);
        for (uint64_t at = feed->ring.tail + feed->in_hand; at < head; at += header.size) {
            nb_ring_copy(&feed->ring, at, &header, sizeof(header));
            if (nb_record_change(
                    nb_ring_view(&feed->ring, at, header.size, scratch, sizeof(scratch)), &change))
                visit(visitor, &change);
        }
        complete &= !may_have_overflowed(&feed->ring);
    }
    return complete;
}

struct nb_backlog nb_sampler_backlog(struct nb_sampler *sampler)
{
    return (struct nb_backlog){each_pending, sampler};
}
