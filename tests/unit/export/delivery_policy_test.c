/* The delivery policy's policy, over the spool in RAM. */
#include "export/rig.h"

static struct nb_ram_spool *ram;

static void start(size_t ram_bytes, uint64_t budget_bytes_a_minute)
{
    struct nb_arena arena = test_arena(nb_codec_size() + nb_ram_spool_overhead() + ram_bytes);
    ram = nb_ram_spool_new(&arena, nb_codec_new(&arena), 1, 0);
    start_export(&ram->spool, NULL, budget_bytes_a_minute);
    if (!bench.profile.string_table)
        bench_init(&bench);
}

static enum nb_write_result add(uint32_t window, bool may_expire)
{
    make_profile(&bench, window * WINDOW_MS, SAMPLES_EACH);
    digests[window] = digest_of(&bench.profile, true);
    return nb_ram_spool_add(ram, &bench.profile, may_expire);
}

TEST(a_failed_request_is_repeated_byte_for_byte_after_growing_pauses)
{
    static uint8_t first[16 * NB_KIB];
    uint64_t pauses_ns[6];
    start(64 * NB_KIB, 0);
    assert_true(add(0, false) == NB_WRITTEN && add(1, false) == NB_WRITTEN);
    for (size_t i = 0; i < NB_COUNT(pauses_ns); i++) {
        assert_int_equal(attempt(be_unreachable), 0);
        if (i == 0)
            memcpy(first, nb_request_builder_body(&policy.builder), policy.builder.size);
        assert_memory_equal(first, nb_request_builder_body(&policy.builder), policy.builder.size);
        pauses_ns[i] = nb_delivery_policy_due_ns(&policy) - now_ns;
        now_ns += pauses_ns[i] - 1;
        assert_int_equal(attempt(accept_all), NOTHING_SENT);
        now_ns++;
    }
    assert_true(pauses_ns[0] < pauses_ns[2] && pauses_ns[2] < pauses_ns[5]);
    for (int batch = 0; batch < 2; batch++) {
        assert_int_equal(attempt(accept_all), batch);
        assert_int_equal(digest_of(policy.builder.profile, true), digests[batch]);
    }
    assert_int_equal(attempt(accept_all), NOTHING_SENT);
    assert_true(policy.counts.delivered == UINT64_C(2) * SAMPLES_EACH &&
                policy.counts.retries == 6 && ram->spool.counts.unsent == 0);
}

static enum nb_outcome take_only_small_ones(uint32_t batch)
{
    (void)batch;
    return policy.builder.plain_size > 2500 ? NB_OUTCOME_TOO_LARGE : NB_OUTCOME_DELIVERED;
}

TEST(a_batch_that_is_too_large_goes_in_slices_and_loses_nothing)
{
    uint64_t digest = 0;
    start(64 * NB_KIB, 0);
    assert_int_equal(add(0, false), NB_WRITTEN);
    for (uint64_t delivered = 0; attempt(take_only_small_ones) == 0;
         delivered = policy.counts.delivered)
        digest += policy.counts.delivered > delivered ? digest_of(policy.builder.profile, true) : 0;
    assert_true(policy.counts.failed_requests > 0 && policy.counts.delivered == SAMPLES_EACH);
    assert_int_equal(digest, digests[0]);
}

static enum nb_outcome refuse_the_first(uint32_t batch)
{
    return batch == 0   ? NB_OUTCOME_REFUSED
           : batch == 1 ? NB_OUTCOME_REJECTED
                        : NB_OUTCOME_DELIVERED;
}

TEST(a_refused_batch_is_counted_and_the_next_goes_at_once)
{
    start(64 * NB_KIB, 0);
    for (int batch = 0; batch < 3; batch++) {
        assert_int_equal(add((uint32_t)batch, false), NB_WRITTEN);
        assert_int_equal(attempt(refuse_the_first), batch);
        assert_int_equal(policy.failing, batch < 2);
    }
    assert_true(policy.counts.failed == SAMPLES_EACH && policy.counts.rejected == SAMPLES_EACH &&
                policy.counts.delivered == SAMPLES_EACH);
}

TEST(a_data_budget_merges_batches_and_costs_no_sample)
{
    start(512 * NB_KIB, 30000);
    for (uint32_t window = 0; window < 50; window++) {
        now_ns = end_ns_of(window);
        assert_int_equal(add(window, false), NB_WRITTEN);
        nb_delivery_policy_reconsider_hold(&policy);
        attempt(accept_all);
    }
    assert_in_range(nb_data_budget_spent(&budget), 10000, 30000);
    assert_in_range(policy.counts.requests, 2, 15);
    for (policy.is_ending = true; ram->spool.counts.unsent > 0; now_ns += NB_NS_PER_S)
        attempt(accept_all);
    assert_int_equal(policy.counts.delivered, 50 * SAMPLES_EACH);
}

TEST(a_full_spool_waits_or_counts_the_oldest_as_expired)
{
    uint32_t window = 0;
    start(24 * NB_KIB, 0);
    while (add(window, false) == NB_WRITTEN)
        window++;
    assert_int_equal(ram->spool.counts.expired, 0);
    for (; window < 100; window++)
        assert_int_equal(add(window, true), NB_WRITTEN);
    for (int batch = (int)(ram->spool.counts.expired / SAMPLES_EACH); batch < 100; batch++) {
        assert_int_equal(attempt(accept_all), batch);
        assert_int_equal(digest_of(policy.builder.profile, true), digests[batch]);
    }
    assert_true(policy.counts.delivered > 0 && ram->spool.counts.unsent == 0);
    assert_int_equal(policy.counts.delivered + ram->spool.counts.expired, 100 * SAMPLES_EACH);
}

RUN(T(a_failed_request_is_repeated_byte_for_byte_after_growing_pauses),
    T(a_batch_that_is_too_large_goes_in_slices_and_loses_nothing),
    T(a_refused_batch_is_counted_and_the_next_goes_at_once),
    T(a_data_budget_merges_batches_and_costs_no_sample),
    T(a_full_spool_waits_or_counts_the_oldest_as_expired))
