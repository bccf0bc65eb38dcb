#include "collect/change_pause.h"
#include "unit.h"

#define RING_BYTES 32768

/* Returns how often a second of changes wakes the collector. They come evenly. */
static unsigned wakeups(struct nb_change_pause *pause, uint64_t *now_ns, uint64_t bytes_per_ms,
                        bool are_targets)
{
    unsigned count = 0;
    uint64_t due_ns = 0;
    for (const uint64_t end_ns = *now_ns + NB_NS_PER_S; *now_ns < end_ns; count++) {
        const uint64_t wait_ns = NB_MAX(due_ns, *now_ns + NB_NS_PER_MS / 10) - *now_ns;
        const uint64_t fill = bytes_per_ms * wait_ns / NB_NS_PER_MS;
        assert_true(fill < RING_BYTES / 2);
        *now_ns += wait_ns;
        due_ns = nb_change_pause_step(
            pause, *now_ns, (struct nb_changes_read){true, are_targets, fill > RING_BYTES / 3});
    }
    return count;
}

TEST(others_changes_wake_the_collector_only_as_often_as_the_ring_needs)
{
    for (uint64_t bytes_per_ms = 10; bytes_per_ms < 4000; bytes_per_ms *= 2) {
        struct nb_change_pause pause = {0};
        uint64_t now_ns = 100 * NB_NS_PER_S;
        assert_in_range(wakeups(&pause, &now_ns, bytes_per_ms, false), 16,
                        35 + bytes_per_ms * 1000 / (RING_BYTES / 5));
    }
}

TEST(the_targets_changes_end_a_long_pause_and_so_does_quiet)
{
    struct nb_change_pause pause = {0};
    uint64_t now_ns = 100 * NB_NS_PER_S;
    wakeups(&pause, &now_ns, 10, false);
    assert_in_range(wakeups(&pause, &now_ns, 10, true), 480, 510);
    wakeups(&pause, &now_ns, 10, false);
    now_ns += NB_NS_PER_S;
    assert_int_equal(
        nb_change_pause_step(&pause, now_ns, (struct nb_changes_read){true, false, false}), now_ns);
}

RUN(T(others_changes_wake_the_collector_only_as_often_as_the_ring_needs),
    T(the_targets_changes_end_a_long_pause_and_so_does_quiet))
