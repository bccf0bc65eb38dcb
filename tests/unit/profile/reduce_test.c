#include "profile/reduce.h"
#include "random_profile.h"

static struct bench bench;

static uint32_t total_under(const struct nb_profile *profile, const char *prefix)
{
    uint32_t total = 0;
    for (const struct nb_sample *it = profile->samples; it < profile->samples + profile->count;
         it++)
        total += strncmp(path_of(profile, it), prefix, strlen(prefix)) == 0 ? it->count : 0;
    return total;
}

TEST(folding_keeps_every_total_that_remains_and_ends_in_one_frame)
{
    static struct bench whole;
    bench_init(&bench);
    bench_init(&whole);
    for (uint32_t round = 0; round < 5; round++) {
        struct nb_profile *profile = &bench.profile;
        uint64_t seed = pick_seed;
        make_profile(&whole, 0, 300);
        pick_seed = seed;
        make_profile(&bench, 0, 300);
        if (round % 2)
            nb_profile_coarsen(profile);

        uint32_t nodes = profile->nodes.count;
        for (uint32_t least = 0; nb_profile_fold_more(profile, &least);
             nodes = profile->nodes.count) {
            assert_true(profile->nodes.count <= nodes && total_of(profile) == 300);
            char caller[512];
            snprintf(caller, sizeof(caller), "%s",
                     path_of(profile, &profile->samples[pick(profile->count)]));
            *strrchr(caller, ';') = '\0';
            assert_int_equal(total_under(profile, caller), total_under(&whole.profile, caller));
        }
        assert_true(profile->nodes.count == 1 && profile->locations.count == 1);
        assert_int_equal(nb_profile_dropped(profile), 300);
    }
}

TEST(halving_ends_with_the_first_sample)
{
    bench_init(&bench);
    make_profile(&bench, 1000, 101);
    struct nb_profile *profile = &bench.profile;
    nb_profile_cut(profile, 3, profile->duration_ms);
    assert_true(profile->count == 100 && nb_profile_halve(profile));
    assert_true(profile->count == 50 && profile->duration_ms == 149);
    while (nb_profile_halve(profile))
        continue;
    assert_true(profile->count == 1 && profile->samples[0].time_ms == 0);
    assert_int_equal(profile->start_ns, 1003 * NB_NS_PER_MS);
}

RUN(T(folding_keeps_every_total_that_remains_and_ends_in_one_frame),
    T(halving_ends_with_the_first_sample))
