#include "export/merge.h"
#include "profile/random_profile.h"

static struct bench bench;
static struct nb_gzip gzip;
static struct nb_queue queue;

static void start(size_t size)
{
    struct nb_arena arena = test_arena(NB_GZIP_MEMORY + size);
    bench_init(&bench);
    nb_gzip_init(&gzip, &arena);
    nb_queue_init(&queue, &arena, &gzip);
}

static enum nb_admission push(uint32_t start_ms, uint32_t count, bool may_evict)
{
    make_profile(&bench, start_ms, count);
    return nb_queue_push(&queue, &bench.profile, NULL, may_evict);
}

static uint64_t queued_samples(void)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < queue.count; i++)
        total += nb_queue_at(&queue, i)->samples;
    return total;
}

TEST(a_profile_comes_back_the_same_whatever_has_become_of_the_lexicon)
{
    uint64_t digests[20];
    start(64 * NB_KIB);
    for (uint32_t i = 0; i < NB_COUNT(digests); i++) {
        assert_int_equal(push(5000 * i, 1 + pick(400), false), NB_ADMITTED);
        digests[i] = digest_of(&bench.profile, true);
    }
    for (uint32_t i = 0; i < NB_COUNT(digests); i++) {
        char text[16];
        nb_string_table_clear(&bench.string_table);
        for (uint32_t n = pick(2) ? 9999 : pick(50); n > 0; n--) {
            snprintf(text, sizeof(text), "%u", n);
            nb_string_set_intern(&bench.string_table.strings, text);
        }
        assert_true(nb_queue_load(&queue, 0, &bench.profile));
        assert_int_equal(digest_of(&bench.profile, true), digests[i]);
        nb_queue_remove(&queue, 0);
    }
    assert_true(queue.count == 0 && queue.used == 0);
}

TEST(a_full_queue_drops_the_oldest_but_not_the_one_that_is_out)
{
    start(4 * NB_KIB);
    assert_int_equal(push(0, 600, true), NB_ADMISSION_TOO_LARGE);
    uint32_t pushed = 0;
    while (push(1000 * pushed, 40, false) == NB_ADMITTED)
        pushed++;
    assert_true(pushed > 3 && queue.evicted == 0);

    queue.first_is_out = true;
    for (uint32_t i = 0; i < 20; i++, pushed++)
        assert_int_equal(push(1000 * pushed, 40, true), NB_ADMITTED);
    assert_int_equal(queue.evicted + queued_samples(), 40 * pushed);
    assert_int_equal(nb_queue_at(&queue, 0)->start_ns, 0);
    assert_int_equal(nb_queue_at(&queue, 1)->start_ns, (pushed + 1 - queue.count) * NB_NS_PER_S);
}

static uint64_t merge(uint32_t start_ms, uint32_t count)
{
    make_profile(&bench, start_ms, count);
    uint64_t digest = digest_of(&bench.profile, false);
    assert_int_equal(nb_merge_partner(&queue, NB_TYPE_CPU), 0);
    nb_merge_prepare(&bench.profile);
    assert_int_equal(nb_queue_push(&queue, &bench.profile, NULL, false), NB_ADMITTED);
    nb_merge_newest(&queue, &bench.profile);
    return digest;
}

TEST(merged_profiles_lose_only_their_times_and_then_only_rare_stacks)
{
    start(64 * NB_KIB);
    assert_int_equal(push(1000, 100, false), NB_ADMITTED);
    uint64_t digest = digest_of(&bench.profile, false);
    digest += merge(2000, 100);
    digest += merge(3000, 100);
    assert_true(queue.count == 1 && nb_queue_load(&queue, 0, &bench.profile));
    assert_int_equal(digest_of(&bench.profile, false), digest);
    assert_true(bench.profile.start_ns == NB_NS_PER_S && bench.profile.duration_ms == 2298);

    for (uint32_t i = 0; i < 40; i++)
        merge(4000 + 1000 * i, 300);
    assert_true(queue.count == 1 && nb_queue_load(&queue, 0, &bench.profile));
    assert_int_equal(total_of(&bench.profile), 300 + 40 * 300);
    assert_in_range(nb_profile_dropped(&bench.profile), 1, 40 * 300 * 3 / 4);

    nb_queue_at(&queue, 0)->may_have_arrived = true;
    assert_int_equal(nb_merge_partner(&queue, NB_TYPE_CPU), NB_NONE);
}

RUN(T(a_profile_comes_back_the_same_whatever_has_become_of_the_lexicon),
    T(a_full_queue_drops_the_oldest_but_not_the_one_that_is_out),
    T(merged_profiles_lose_only_their_times_and_then_only_rare_stacks))
