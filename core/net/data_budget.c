#include "net/data_budget.h"

#define EARLY_RELEASE_LIMIT (16.0 * NB_KIB)

void nb_data_budget_init(struct nb_data_budget *budget, uint64_t bytes, uint64_t period_ns,
                         uint64_t now_ns)
{
    *budget =
        (struct nb_data_budget){bytes, period_ns, now_ns, now_ns + period_ns, 0, (double)bytes};
    nb_data_budget_release_early(budget);
}

static void release(struct nb_data_budget *budget, double bytes)
{
    budget->reserve -= bytes;
    budget->credit += bytes;
}

void nb_data_budget_advance(struct nb_data_budget *budget, uint64_t now_ns)
{
    if (budget->bytes == 0 || now_ns <= budget->now_ns)
        return;
    if (now_ns >= budget->end_ns) {
        /* What was not spent is lost, and a debt is kept. */
        double left = budget->credit + budget->reserve;
        budget->now_ns = now_ns - (now_ns - budget->end_ns) % budget->period_ns;
        budget->end_ns = budget->now_ns + budget->period_ns;
        budget->reserve = (double)budget->bytes + NB_MIN(left, 0);
        budget->credit = 0;
    }
    release(budget, budget->reserve * (double)(now_ns - budget->now_ns) /
                        (double)(budget->end_ns - budget->now_ns));
    budget->now_ns = now_ns;
}

void nb_data_budget_resume(struct nb_data_budget *budget, uint64_t bytes, uint64_t age_ns)
{
    const double left = (double)budget->bytes - (double)bytes;
    const bool is_over = age_ns >= budget->period_ns;
    budget->end_ns = budget->now_ns + budget->period_ns - (is_over ? 0 : age_ns);
    budget->reserve = is_over ? (double)budget->bytes + NB_MIN(left, 0) : left;
    budget->credit = 0;
    nb_data_budget_release_early(budget);
}

uint64_t nb_data_budget_spent(const struct nb_data_budget *budget)
{
    return (uint64_t)NB_MAX((double)budget->bytes - budget->credit - budget->reserve + 0.5, 0);
}

void nb_data_budget_release_early(struct nb_data_budget *budget)
{
    release(budget, NB_MIN(budget->reserve / 2, EARLY_RELEASE_LIMIT));
}

static uint64_t allowance(const struct nb_data_budget *budget, double bytes)
{
    return budget->bytes == 0 ? UINT64_MAX : (uint64_t)NB_MAX(bytes, 0);
}

uint64_t nb_data_budget_for_profile(const struct nb_data_budget *budget)
{
    return allowance(budget, budget->credit + NB_MIN(budget->reserve, 0));
}

uint64_t nb_data_budget_for_upload(const struct nb_data_budget *budget)
{
    double prorated = (double)budget->bytes * (double)(budget->end_ns - budget->now_ns) /
                      (double)NB_MAX(budget->period_ns, 1);
    return allowance(budget, budget->reserve + NB_MIN(budget->credit, 0) - prorated / 2);
}

void nb_data_budget_spend(struct nb_data_budget *budget, uint64_t on_profiles, uint64_t on_uploads)
{
    budget->credit -= (double)on_profiles;
    budget->reserve -= (double)on_uploads;
}

uint64_t nb_data_budget_debt(const struct nb_data_budget *budget)
{
    return budget->bytes == 0 ? 0 : (uint64_t)NB_MAX(-budget->credit, 0);
}
