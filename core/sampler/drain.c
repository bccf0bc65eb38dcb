/* The sampler's reading side. */
#include "os/clock.h"
#include "sampler/sampler.h"

static void peek(struct nb_feed *feed)
{
    const struct nb_ring *ring = &feed->ring;
    feed->next_ns = NB_NEVER;
    if (!ring->control || ring->tail == nb_ring_head(ring))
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

static void take_sample(struct nb_sampler *sampler, struct nb_feed *feed, struct nb_cursor record,
                        const struct nb_sampler_handlers *handlers)
{
    bool by_programs = sampler->bpf_failure == 0;
    size_t register_count = (size_t)__builtin_popcountll(sampler->config.register_mask);
    struct nb_raw_sample sample;
    struct nb_far_stack page;
    uint64_t tick;
    feed->has_pages = nb_record_page(record, &tick, &page);
    if (feed->has_pages) {
        take_page(sampler, feed->cpu, tick, page);
    } else if (nb_record_sample(record, register_count, by_programs, &sample)) {
        if (sample.cause == NB_BPF_TICK && feed->cpu == sampler->far_cpu &&
            sample.numbers[2] == sampler->far_tick)
            sample.far = sampler->far;
        sample.cpu = feed->cpu;
        sample.weight = sample.cause == NB_BPF_TICK ? sampler->weight : 1;
        if (sample.cause == NB_BPF_BLOCK && nb_sample_detail(&sample) != NB_BPF_SHOWN &&
            sampler->programs.wakes_late)
            sample.kernel_depth = 0;
        if (by_programs || nb_sieve_keep(&sampler->sieve, &sample))
            handlers->on_sample(handlers->context, &sample);
    } else { /* whose they were is not known, so they count as the target's */
        uint64_t lost = nb_record_lost(record);
        sampler->sieve.counts.taken += lost;
        sampler->sieve.counts.lost += lost;
    }
    nb_gauge_note(&sampler->sample_gauge, (size_t)(nb_ring_head(&feed->ring) - feed->ring.tail));
    nb_ring_consume(&feed->ring, feed->next.size);
}

static void take_change(struct nb_sampler *sampler, struct nb_feed *feed, struct nb_cursor record,
                        const struct nb_sampler_handlers *handlers)
{
    struct nb_task_event event;
    struct nb_change change;
    if (sampler->bpf_failure != 0 && nb_record_task(record, &event))
        nb_sieve_note(&sampler->sieve, &event);
    if (feed->next_ns > sampler->blind_until_ns && nb_record_change(record, &change))
        handlers->on_change(handlers->context, &change);

    bool overflowed = may_have_overflowed(&feed->ring);
    nb_gauge_note(&sampler->change_gauge, (size_t)(nb_ring_head(&feed->ring) - feed->ring.tail));
    nb_ring_consume(&feed->ring, feed->next.size);
    if (overflowed) {
        sampler->change_gauge.overflows += feed->next_ns > sampler->blind_until_ns;
        sampler->blind_until_ns = nb_clock_now_ns();
        sampler->sieve.gaps++;
        handlers->on_blindness(handlers->context);
    }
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
        peek(&watch->changes);
        peek(&watch->samples);
    }
    for (;;) {
        struct nb_watch *oldest = sampler->watches;
        for (struct nb_watch *watch = oldest + 1; watch < end; watch++)
            oldest = next_ns_of(watch, now_ns) < next_ns_of(oldest, now_ns) ? watch : oldest;
        if (next_ns_of(oldest, now_ns) > now_ns)
            return;

        bool is_sample = oldest->samples.next_ns < oldest->changes.next_ns;
        struct nb_feed *feed = is_sample ? &oldest->samples : &oldest->changes;
        struct nb_cursor record = nb_ring_view(&feed->ring, feed->ring.tail, feed->next.size,
                                               sampler->scratch, sampler->scratch_size);
        feed->in_hand = feed->next.size;
        (is_sample ? take_sample : take_change)(sampler, feed, record, handlers);
        feed->in_hand = 0;
        peek(feed);
    }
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

struct nb_unread_changes nb_sampler_backlog(struct nb_sampler *sampler)
{
    return (struct nb_unread_changes){each_pending, sampler};
}
