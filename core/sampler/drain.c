/* The sampler's reading side. */
#include "os/clock.h"
#include "sampler/sampler.h"

#include <sched.h>

/* A record that claims to come from further in the future than this is taken to be corrupt. It
 * would otherwise hold up its ring until that time. */
#define FUTURE_LIMIT_NS (10 * NB_NS_PER_S)

/* How often the kernel's count and the rings are read, while a tick is between the two. */
#define COUNT_ATTEMPTS 4

static void go_blind(struct nb_sampler *sampler, const struct nb_sampler_handlers *handlers)
{
    sampler->blind_until_ns = nb_clock_now_ns();
    sampler->sieve.gaps++;
    handlers->on_blindness(handlers->context);
}

/* Nothing tells where the next record starts, so all that is unread is discarded. */
static void reset(struct nb_sampler *sampler, struct nb_feed *feed, bool has_changes,
                  const struct nb_sampler_handlers *handlers)
{
    nb_ring_consume(&feed->ring, nb_ring_unread_bytes(&feed->ring));
    feed->next_ns = NB_NEVER;
    sampler->ring_resets++;
    if (has_changes)
        go_blind(sampler, handlers);
}

/* Reads the header and the time of the ring's oldest record. False if the record is impossible. */
static bool peek(struct nb_feed *feed, uint64_t now_ns)
{
    const struct nb_ring *ring = &feed->ring;
    enum nb_ring_content content =
        ring->control ? nb_ring_header(ring, 0, &feed->next) : NB_RING_END;
    feed->next_ns = NB_NEVER;
    if (content != NB_RING_RECORD)
        return content == NB_RING_END;
    nb_ring_copy(ring, (uint32_t)nb_record_time_offset(&feed->next), &feed->next_ns,
                 sizeof(feed->next_ns));
    return feed->next_ns <= now_ns || feed->next_ns <= nb_clock_now_ns() + FUTURE_LIMIT_NS;
}

/* The kernel reports a loss only with its next record, by when samples could have been misread.
 * But only we make room, so a ring that has lost anything is still nearly full when we look. */
static bool may_have_overflowed(const struct nb_ring *ring)
{
    return nb_ring_unread_bytes(ring) + NB_CHANGE_SIZE_LIMIT > ring->size;
}

static void take_page(struct nb_sampler *sampler, uint32_t cpu, uint64_t tick,
                      struct nb_far_stack page)
{
    struct nb_far_stack *far = &sampler->far;
    if (cpu != sampler->far_cpu || tick != sampler->far_tick ||
        page.address != far->address + far->size)
        *far = (struct nb_far_stack){page.address, sampler->far_bytes, 0};
    sampler->far_cpu = cpu;
    sampler->far_tick = tick;
    if (far->size / page.size < sampler->config.sizes.maps.far_pages) {
        memcpy(sampler->far_bytes + far->size, page.bytes, page.size);
        far->size += page.size;
    }
}

static bool parse_sample(const struct nb_sampler *sampler, struct nb_cursor record,
                         struct nb_raw_sample *sample)
{
    return nb_record_sample(record, (size_t)__builtin_popcountll(sampler->config.register_mask),
                            sampler->bpf_failure == 0, sample);
}

static void pass_on(struct nb_sampler *sampler, const struct nb_feed *feed,
                    struct nb_raw_sample *sample, const struct nb_sampler_handlers *handlers)
{
    const bool is_tick = sample->cause == NB_BPF_TICK;
    if (is_tick && feed->cpu == sampler->far_cpu && sample->numbers[2] == sampler->far_tick)
        sample->far = sampler->far;
    sample->cpu = feed->cpu;
    sample->weight = is_tick ? sampler->weight : 1;
    if (sample->cause == NB_BPF_BLOCK && nb_sample_detail(sample) != NB_BPF_SHOWN &&
        sampler->programs.wakes_late)
        sample->kernel_depth = 0;
    if (sampler->bpf_failure != 0 && !nb_sieve_keep(&sampler->sieve, sample))
        return;
    handlers->on_sample(handlers->context, sample);
    sampler->sieve.counts.taken += sampler->bpf_failure != 0;
    sampler->ticks_read += is_tick ? sample->weight : 0;
}

/* The kernel stops a clock that passes kernel.perf_event_max_sample_rate, until the scheduler's
 * next tick. An idle CPU has no such ticks, and so passes it at any rate; that matters only if idle
 * time is sampled. */
static void take_throttling(struct nb_sampler *sampler, struct nb_feed *feed,
                            struct nb_cursor record)
{
    const struct nb_target *target = &sampler->config.target;
    if (feed->next.type == PERF_RECORD_THROTTLE) {
        bool matters = nb_record_current_tid(record) != 0 ||
                       (target->scope == NB_SCOPE_SYSTEM && !target->skip_idle);
        sampler->throttles += matters;
        feed->throttled_since_ns = matters ? feed->next_ns : 0;
    } else if (feed->throttled_since_ns != 0) {
        sampler->throttled_ns += feed->next_ns - NB_MIN(feed->throttled_since_ns, feed->next_ns);
        feed->throttled_since_ns = 0;
    }
}

/* False if the record says that it is a sample, and cannot be read as one. */
static bool take_sample(struct nb_sampler *sampler, struct nb_feed *feed, struct nb_cursor record,
                        const struct nb_sampler_handlers *handlers)
{
    const uint32_t type = feed->next.type;
    struct nb_raw_sample sample;
    struct nb_far_stack page;
    uint64_t tick;
    feed->has_pages = nb_record_page(record, &tick, &page);
    if (feed->has_pages) {
        take_page(sampler, feed->cpu, tick, page);
    } else if (type == PERF_RECORD_SAMPLE) {
        if (!parse_sample(sampler, record, &sample))
            return false;
        pass_on(sampler, feed, &sample, handlers);
    } else if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE) {
        take_throttling(sampler, feed, record);
    } else { /* whose they were is not known, so they count as the target's */
        uint64_t lost = nb_record_lost(record);
        sampler->sieve.counts.taken += lost;
        sampler->sieve.counts.lost += lost;
    }
    nb_gauge_note(&sampler->sample_gauge,
                  NB_MIN(nb_ring_unread_bytes(&feed->ring), feed->ring.size));
    feed->bytes_read += feed->next.size;
    sampler->sample_bytes = NB_MAX(sampler->sample_bytes, feed->bytes_read);
    nb_ring_consume(&feed->ring, feed->next.size);
    return true;
}

static bool take_change(struct nb_sampler *sampler, struct nb_feed *feed, struct nb_cursor record,
                        const struct nb_sampler_handlers *handlers)
{
    struct nb_task_event event;
    struct nb_change change;
    if (sampler->bpf_failure != 0 && nb_record_task(record, &event))
        nb_sieve_note(&sampler->sieve, &event);
    if (feed->next_ns > sampler->blind_until_ns && nb_record_change(record, &change))
        handlers->on_change(handlers->context, &change);

    bool overflowed = may_have_overflowed(&feed->ring);
    nb_gauge_note(&sampler->change_gauge,
                  NB_MIN(nb_ring_unread_bytes(&feed->ring), feed->ring.size));
    nb_ring_consume(&feed->ring, feed->next.size);
    if (overflowed) {
        sampler->change_gauge.overflows += feed->next_ns > sampler->blind_until_ns;
        go_blind(sampler, handlers);
    }
    return true;
}

/* Pages and their sample are of one tick, and there is room for only one CPU's at a time. */
static uint64_t next_ns_of(const struct nb_watch *watch, uint64_t now_ns)
{
    return watch->samples.has_pages && watch->samples.next_ns <= now_ns
               ? 0
               : NB_MIN(watch->changes.next_ns, watch->samples.next_ns);
}

/* A change that a sample depends on was published before that sample was taken. So of the records
 * up to a time that has already passed, none that matters can still be on its way. */
void nb_sampler_drain(struct nb_sampler *sampler, uint64_t now_ns,
                      const struct nb_sampler_handlers *handlers)
{
    struct nb_watch *const end = sampler->watches + sampler->config.cpu_capacity;
    for (struct nb_watch *watch = sampler->watches; watch < end; watch++) {
        if (!peek(&watch->changes, now_ns))
            reset(sampler, &watch->changes, true, handlers);
        if (!peek(&watch->samples, now_ns))
            reset(sampler, &watch->samples, false, handlers);
    }
    for (;;) {
        struct nb_watch *oldest = sampler->watches;
        for (struct nb_watch *watch = oldest + 1; watch < end; watch++)
            oldest = next_ns_of(watch, now_ns) < next_ns_of(oldest, now_ns) ? watch : oldest;
        if (next_ns_of(oldest, now_ns) > now_ns)
            return;

        bool is_sample = oldest->samples.next_ns < oldest->changes.next_ns;
        struct nb_feed *feed = is_sample ? &oldest->samples : &oldest->changes;
        struct nb_cursor record =
            nb_ring_view(&feed->ring, 0, feed->next.size, sampler->scratch, sampler->scratch_size);
        feed->in_hand = feed->next.size;
        bool is_taken = (is_sample ? take_sample : take_change)(sampler, feed, record, handlers);
        feed->in_hand = 0;
        if (!is_taken || !peek(feed, now_ns))
            reset(sampler, feed, !is_sample, handlers);
    }
}

/* ---- What is still in the rings ---- */

static uint64_t count_unread_ticks(const struct nb_sampler *sampler)
{
    _Alignas(uint64_t) uint8_t scratch[NB_SAMPLE_OVERHEAD];
    struct perf_event_header header;
    uint64_t ticks = 0;
    for (uint32_t i = 0; sampler->bpf_failure == 0 && i < sampler->config.cpu_capacity; i++) {
        const struct nb_ring *ring = &sampler->watches[i].samples.ring;
        for (uint32_t at = 0; ring->control && nb_ring_header(ring, at, &header) == NB_RING_RECORD;
             at += header.size)
            ticks +=
                nb_record_is_tick(nb_ring_view(ring, at, header.size, scratch, sizeof(scratch)));
    }
    return ticks * sampler->weight;
}

struct nb_sample_counts nb_sampler_account(const struct nb_sampler *sampler)
{
    struct nb_sample_counts counts;
    uint64_t seen;
    int attempts = COUNT_ATTEMPTS;
    do {
        uint64_t unread = count_unread_ticks(sampler);
        counts = nb_sampler_count(sampler);
        counts.unread = unread;
        seen = counts.lost + sampler->ticks_read + unread;
    } while (counts.taken != seen && --attempts > 0 && sched_yield() == 0);
    /* What a reset discards cannot be read, and so cannot be counted in any other way. */
    counts.discarded = sampler->ring_resets > 0 ? counts.taken - NB_MIN(seen, counts.taken) : 0;
    return counts;
}

static bool each_pending(void *context, void (*visit)(void *, const struct nb_change *),
                         void *visitor)
{
    const struct nb_sampler *sampler = context;
    _Alignas(uint64_t) uint8_t scratch[NB_CHANGE_SIZE_LIMIT];
    bool complete = true;
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++) {
        const struct nb_feed *feed = &sampler->watches[i].changes;
        if (!feed->ring.control)
            continue;
        struct perf_event_header header;
        struct nb_change change;
        enum nb_ring_content content;
        for (uint32_t at = feed->in_hand;
             (content = nb_ring_header(&feed->ring, at, &header)) == NB_RING_RECORD;
             at += header.size) {
            if (nb_record_change(
                    nb_ring_view(&feed->ring, at, header.size, scratch, sizeof(scratch)), &change))
                visit(visitor, &change);
        }
        complete &= content == NB_RING_END && !may_have_overflowed(&feed->ring);
    }
    return complete;
}

struct nb_unread_changes nb_sampler_backlog(struct nb_sampler *sampler)
{
    return (struct nb_unread_changes){each_pending, sampler};
}
