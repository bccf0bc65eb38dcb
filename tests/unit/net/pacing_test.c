#include "net/backoff.h"
#include "net/data_budget.h"
#include "os/clock.h"
#include "unit.h"

#define DAY_S 86400
#define BYTES UINT64_C(20000000)

static uint64_t some_of(uint64_t allowance)
{
    return pick(2) ? allowance : pick((uint32_t)allowance + 1);
}

TEST(no_day_passes_its_budget_and_profiles_keep_half_their_rate)
{
    struct nb_data_budget budget;
    uint64_t spent[5][2] = {0};
    nb_data_budget_init(&budget, BYTES, DAY_S * NB_NS_PER_S, 0);
    for (uint64_t now_s = 0; now_s < NB_COUNT(spent) * DAY_S; now_s += 1 + pick(300)) {
        uint64_t *today = spent[now_s / DAY_S];
        nb_data_budget_advance(&budget, now_s * NB_NS_PER_S);
        uint64_t on_upload = now_s / DAY_S % 2 ? some_of(nb_data_budget_for_upload(&budget)) : 0;
        nb_data_budget_spend(&budget, 0, on_upload);
        uint64_t on_profile = some_of(nb_data_budget_for_profile(&budget));
        nb_data_budget_spend(&budget, on_profile, 0);
        today[0] += on_profile;
        today[1] += on_upload;
    }
    for (size_t day = 0; day < NB_COUNT(spent); day++) {
        assert_in_range(spent[day][0] + spent[day][1], BYTES / 100 * 97, BYTES);
        assert_true(spent[day][0] > BYTES / 100 * 48);
    }
}

TEST(restarts_share_one_periods_budget)
{
    struct nb_data_budget budget;
    uint64_t spent = 0;
    for (uint64_t age_s = 0; age_s < DAY_S; age_s += 1 + pick(60)) {
        nb_data_budget_init(&budget, BYTES, DAY_S * NB_NS_PER_S, pick(1000) * NB_NS_PER_S);
        nb_data_budget_resume(&budget, spent, age_s * NB_NS_PER_S);
        uint64_t cost = nb_data_budget_for_profile(&budget);
        nb_data_budget_spend(&budget, cost, 0);
        assert_int_equal(nb_data_budget_spent(&budget), spent += cost);
    }
    assert_in_range(spent, BYTES / 100 * 99, BYTES);
    nb_data_budget_resume(&budget, BYTES + 500, DAY_S * NB_NS_PER_S);
    assert_int_equal(nb_data_budget_spent(&budget), 500);
}

TEST(an_overdraft_is_paid_back_even_in_the_next_period)
{
    struct nb_data_budget budget;
    nb_data_budget_init(&budget, 100000, 100 * NB_NS_PER_S, 0);
    nb_data_budget_spend(&budget, 150000, 0);
    nb_data_budget_advance(&budget, 99 * NB_NS_PER_S);
    assert_true(nb_data_budget_for_profile(&budget) == 0 &&
                nb_data_budget_for_upload(&budget) == 0);
    nb_data_budget_advance(&budget, 150 * NB_NS_PER_S);
    assert_in_range(nb_data_budget_for_profile(&budget), 24999, 25000);
}

TEST(pauses_double_to_half_a_minute_and_are_spread_over_their_second_half)
{
    struct nb_backoff earliest = {0};
    struct nb_backoff latest = {0};
    for (uint64_t round = 0, pause_ms = 500; round < 100; round++) {
        nb_backoff_start(&earliest, 0, NB_NEVER, 0);
        nb_backoff_start(&latest, 0, NB_NEVER, UINT32_MAX);
        assert_int_equal(earliest.retry_ns / NB_NS_PER_MS, pause_ms / 2);
        assert_int_equal(latest.retry_ns / NB_NS_PER_MS, pause_ms - 1);
        pause_ms = NB_MIN(2 * pause_ms, 30000);
    }
    nb_backoff_reset(&latest, true);
    nb_backoff_start(&latest, 0, 8 * NB_NS_PER_S, UINT32_MAX);
    assert_int_equal(latest.retry_ns / NB_NS_PER_MS, 9999);
}

TEST(a_secret_that_a_server_echoes_is_hidden_even_in_part)
{
    static const char *const headers[] = {"authorization", "Bearer s3cr3t-t0k3n-42", "x", "abc",
                                          NULL};
    struct nb_backoff backoff = {"export to", "exporting to", "a:1", .headers = headers};
    nb_backoff_log_failure(
        &backoff, &(struct nb_error){"it said: no s3cr3t-t0k3n-42 or abc, s3cr3t-t0"}, true);
    assert_string_equal(backoff.last.message, "it said: no *************** or ***, *********");
}

RUN(T(restarts_share_one_periods_budget),
    T(no_day_passes_its_budget_and_profiles_keep_half_their_rate),
    T(an_overdraft_is_paid_back_even_in_the_next_period),
    T(pauses_double_to_half_a_minute_and_are_spread_over_their_second_half),
    T(a_secret_that_a_server_echoes_is_hidden_even_in_part))
