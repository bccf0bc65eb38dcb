/* The order in which a store's batches go to the receiver. */
#include "export/rig.h"

static struct path path;
static struct nb_store *store;
static uint32_t arrivals[WINDOW_LIMIT];

static void start_run(void)
{
    store = open_store(setup_for(&path), 64 * NB_KIB);
    start_export(&store->spool, store, 0);
}

static void add(uint32_t window)
{
    now_ns = NB_MAX(now_ns, end_ns_of(window));
    nb_replay_begin_window(&replay, policy.backoff.failures > 0, now_ns);
    assert_int_equal(add_window(store, window, SAMPLES_EACH), NB_WRITTEN);
}

TEST(after_an_outage_the_live_batch_goes_first_and_then_the_backlog_at_its_rate)
{
    path = new_folder();
    start_run();
    for (uint32_t window = 0; window < 6; window++) {
        add(window);
        attempt(be_unreachable);
    }
    now_ns = nb_delivery_policy_due_ns(&policy);
    assert_int_equal(attempt(accept_all), 5);
    for (int batch = 0; batch < 5; batch++) {
        assert_int_equal(attempt(accept_all), batch);
        assert_int_equal(digest_of(policy.builder.profile, true), digests[batch]);
        now_ns += (policy.builder.size + NB_REQUEST_OVERHEAD) * NB_NS_PER_S / config.replay_bytes -
                  NB_NS_PER_MS;
        assert_int_equal(attempt(accept_all), NOTHING_SENT);
        now_ns += 2 * NB_NS_PER_MS;
    }
    assert_true(replay.counts.replayed == UINT64_C(5) * SAMPLES_EACH &&
                nb_replay_backlog_due_ns(&replay) == NB_NEVER);
    close_store(store);
    remove_folder(path);
}

static enum nb_outcome fail_on_the_second(uint32_t batch)
{
    arrivals[batch]++;
    return batch == 1 ? NB_OUTCOME_FAILED : NB_OUTCOME_DELIVERED;
}

TEST(a_batch_that_always_fails_blocks_none_is_tried_ever_more_rarely_and_outlasts_the_run)
{
    path = new_folder();
    start_run();
    for (uint32_t window = 0; window < 300; window++) {
        add(window);
        while (attempt(fail_on_the_second) != NOTHING_SENT)
            continue;
        assert_int_equal(arrivals[window], 1);
    }
    assert_in_range(arrivals[1], 3, 15);
    assert_int_equal(store->spool.counts.unsent, SAMPLES_EACH);
    close_store(store);

    start_run();
    add(300);
    assert_int_equal(attempt(accept_all), 300);
    assert_int_equal(attempt(accept_all), 1);
    assert_true(policy.counts.delivered == SAMPLES_EACH && replay.counts.replayed == SAMPLES_EACH);
    close_store(store);
    remove_folder(path);
}

static enum nb_outcome answer_by_chance(uint32_t batch)
{
    static const enum nb_outcome failures[] = {NB_OUTCOME_UNREACHABLE, NB_OUTCOME_BUSY,
                                               NB_OUTCOME_FAILED};
    if (pick(4) == 0)
        return failures[pick(NB_COUNT(failures))];
    arrivals[batch]++;
    return NB_OUTCOME_DELIVERED;
}

TEST(every_batch_arrives_once_through_any_failures_and_restarts)
{
    const uint32_t windows = 200;
    memset(arrivals, 0, sizeof(arrivals));
    path = new_folder();
    start_run();
    for (uint32_t window = 0; window < windows; window++) {
        if (pick(30) == 0) {
            close_store(store);
            start_run();
        }
        add(window);
        for (uint32_t tries = pick(4); tries > 0; tries--)
            attempt(answer_by_chance);
    }
    for (int i = 0; i < 2000; i++, now_ns += 600 * NB_NS_PER_S)
        attempt(answer_by_chance);
    for (uint32_t window = 0; window < windows; window++)
        assert_int_equal(arrivals[window], 1);
    assert_int_equal(store->spool.counts.unsent, 0);
    close_store(store);
    remove_folder(path);
}

RUN(T(after_an_outage_the_live_batch_goes_first_and_then_the_backlog_at_its_rate),
    T(a_batch_that_always_fails_blocks_none_is_tried_ever_more_rarely_and_outlasts_the_run),
    T(every_batch_arrives_once_through_any_failures_and_restarts))
