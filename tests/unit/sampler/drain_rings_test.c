/* The reading of rings, with this file in the kernel's place. */
#include "os/clock.h"
#include "sampler/sampler.h"
#include "unit.h"

#define RING_SIZE (16 * NB_KIB)

static struct fake_ring {
    struct perf_event_mmap_page control;
    uint64_t head, head_mask; /* a 32-bit kernel counts only the low half */
    _Alignas(8) uint8_t data[RING_SIZE];
} samples, changes;

static struct nb_cpu_events events;
static struct nb_sampler sampler;
static uint64_t written, received, blind_times;

static void on_sample(void *context, const struct nb_raw_sample *sample)
{
    (void)context;
    assert_true(sample->time_ns > received);
    assert_int_equal((uintptr_t)sample->kernel_stack % sizeof(uint64_t), 0);
    received = sample->time_ns;
}

static void on_change(void *context, const struct nb_change *change)
{
    (void)context, (void)change;
}

static void on_gap(void *context)
{
    (void)context;
    blind_times++;
}

static void drain(void)
{
    nb_sampler_drain(&sampler, nb_clock_now_ns(),
                     &(struct nb_sampler_handlers){on_sample, on_change, on_gap, NULL});
}

static struct nb_ring_reader feed_over(struct fake_ring *ring, uint64_t head, uint64_t head_mask)
{
    *ring = (struct fake_ring){{.data_head = head, .data_tail = head}, head, head_mask, {0}};
    return (struct nb_ring_reader){
        .ring = {-1, &ring->control, ring->data, RING_SIZE, (uint32_t)head}};
}

static void start(uint64_t head, uint64_t head_mask)
{
    static const struct nb_target everything = {.scope = NB_SCOPE_SYSTEM};
    static const struct nb_tracing cpu_only;
    static _Alignas(8) uint8_t scratch[8 * NB_KIB];
    struct nb_arena arena = test_arena(nb_sample_filter_size(0));
    events = (struct nb_cpu_events){0, feed_over(&changes, head, head_mask),
                                    feed_over(&samples, head, head_mask), .clock = -1};
    sampler = (struct nb_sampler){.config = {.cpu_capacity = 1, .tracing = &cpu_only},
                                  .bpf_failure = 1,
                                  .weight = 1,
                                  .cpus = &events,
                                  .scratch = scratch,
                                  .scratch_size = sizeof(scratch)};
    nb_sample_filter_init(&sampler.filter, &arena, &everything, 0);
    written = received = blind_times = 0;
}

/* It checks for room as the kernel does. */
static void put(struct fake_ring *ring, const void *bytes, size_t size)
{
    assert_true(((ring->control.data_tail - ring->head - 1) & (RING_SIZE - 1)) >= size);
    const size_t start = ring->head % RING_SIZE;
    const size_t before_end = NB_MIN(size, RING_SIZE - start);
    memcpy(ring->data + start, bytes, before_end);
    memcpy(ring->data, (const uint8_t *)bytes + before_end, size - before_end);
    ring->head += size;
    ring->control.data_head = ring->head & ring->head_mask;
}

struct record {
    struct perf_event_header header;
    uint64_t words[255];
};

/* Its time is its number. It has no kernel stack and no registers. */
static struct record next_sample(uint16_t stack_words)
{
    return (struct record){{PERF_RECORD_SAMPLE, 0, (uint16_t)(8 * (9 + stack_words))},
                           {0, ++written, 0, 0, 0, 0, UINT64_C(8) * stack_words}};
}

static void put_samples(uint32_t count)
{
    while (count-- > 0) {
        struct record record = next_sample((uint16_t)(1 + pick(200)));
        put(&samples, &record, record.header.size);
    }
}

static void read_across(uint64_t edge, uint64_t head_mask)
{
    start(edge - 8 * (1 + (uint64_t)pick(3 * RING_SIZE / 8)), head_mask);
    while (sampler.sample_bytes < 6 * RING_SIZE) {
        put_samples(pick(9));
        drain();
        assert_int_equal(sampler.ticks_read, written);
    }
    assert_true(samples.head > edge);
    assert_int_equal(sampler.ring_resets, 0);
    assert_in_range(sampler.sample_gauge.peak, 1, RING_SIZE);
}

TEST(every_sample_is_read_once_across_2_and_4_gib_on_either_kernel)
{
    for (int round = 0; round < 40; round++) {
        read_across(UINT64_C(1) << 31, UINT32_MAX);
        read_across(UINT64_C(1) << 32, UINT32_MAX);
        read_across(UINT64_C(1) << 32, UINT64_MAX);
    }
}

/* As on 32-bit ARM, when a stack pointer near the top of the address space is an odd word. */
TEST(a_record_whose_size_is_no_multiple_of_eight_is_read_and_so_are_those_after_it)
{
    start(0, UINT32_MAX);
    for (int round = 0; round < 200; round++) {
        struct record record = next_sample(9);
        const uint16_t cut = (uint16_t)pick(8);
        record.header.size -= cut;
        record.words[6] -= cut;
        put(&samples, &record, record.header.size);
        put_samples(2);
        drain();
        assert_int_equal(sampler.ticks_read, written);
    }
    assert_int_equal(sampler.ring_resets, 0);
}

TEST(an_impossible_record_resets_its_ring_and_reading_goes_on)
{
    const struct record impossible[] = {
        {{PERF_RECORD_SAMPLE, 0, 0}, {0}},
        {{PERF_RECORD_SAMPLE, 0, 4}, {0}},
        {{PERF_RECORD_LOST, 0, 8}, {0}},
        {{PERF_RECORD_SAMPLE, 0, 65528}, {0}},              /* it ends past the head */
        {{PERF_RECORD_SAMPLE, 0, 64}, {0, UINT64_MAX - 1}}, /* it is from the far future */
        {{PERF_RECORD_SAMPLE, 0, 64}, {0, 1, 0, 0, 4000}},  /* its kernel stack is larger than it */
    };
    start(UINT32_MAX - 1023, UINT32_MAX);
    for (size_t i = 0; i < NB_COUNT(impossible); i++) {
        put_samples(2);
        put(&samples, &impossible[i], 64);
        put_samples(3);
        drain();
        assert_int_equal(received, written - 3);
        assert_int_equal(sampler.ring_resets, i + 1);
        assert_int_equal(nb_perf_ring_unread_bytes(&events.samples.ring), 0);
    }
    assert_int_equal(blind_times, 0);
}

TEST(so_does_a_head_that_is_behind_the_tail)
{
    start(4096, UINT64_MAX);
    samples.control.data_head = samples.head = 1024;
    drain();
    put_samples(1);
    drain();
    assert_int_equal(sampler.ring_resets, 1);
    assert_int_equal(received, 1);
}

static void visit_change(void *visitor, const struct nb_change *change)
{
    (void)change;
    ++*(int *)visitor;
}

TEST(unread_changes_are_seen_across_the_wrap_and_an_impossible_one_is_a_gap)
{
    const struct record fork = {{PERF_RECORD_FORK, 0, 40}, {7, 7, 0, 1}};
    struct nb_unread_changes unread = nb_sampler_unread_changes(&sampler);
    int seen = 0;
    start(UINT32_MAX - 63, UINT32_MAX);
    for (int i = 0; i < 4; i++)
        put(&changes, &fork, fork.header.size);
    assert_true(unread.each(unread.context, visit_change, &seen));
    assert_int_equal(seen, 4);
    put(&changes, &(struct record){{0}, {0}}, 16);
    assert_false(unread.each(unread.context, visit_change, &seen));
    drain();
    assert_int_equal(sampler.ring_resets, 1);
    assert_int_equal(blind_times, 1);
}

static void throttle(uint64_t tid, uint64_t from_ns, uint64_t to_ns)
{
    put(&samples, &(struct record){{PERF_RECORD_THROTTLE, 0, 48}, {[3] = tid << 32, from_ns}}, 48);
    put(&samples, &(struct record){{PERF_RECORD_UNTHROTTLE, 0, 48}, {[4] = to_ns}}, 48);
    drain();
}

TEST(throttling_is_counted_and_timed_but_on_an_idle_cpu_only_if_idle_time_is_sampled)
{
    start(0, UINT64_MAX);
    throttle(7, 1000, 1070);
    throttle(0, 2000, 2005);
    sampler.config.target.skip_idle = true;
    throttle(0, 3000, 3900);
    throttle(7, 4000, 4100);
    assert_int_equal(sampler.throttles, 3);
    assert_int_equal(sampler.throttled_ns, 175);
}

RUN(T(every_sample_is_read_once_across_2_and_4_gib_on_either_kernel),
    T(a_record_whose_size_is_no_multiple_of_eight_is_read_and_so_are_those_after_it),
    T(an_impossible_record_resets_its_ring_and_reading_goes_on),
    T(so_does_a_head_that_is_behind_the_tail),
    T(unread_changes_are_seen_across_the_wrap_and_an_impossible_one_is_a_gap),
    T(throttling_is_counted_and_timed_but_on_an_idle_cpu_only_if_idle_time_is_sampled))
