/* The bytes that may go over the link in each period, counted from the start of the first run.
 *
 * A period's bytes begin in the reserve, and are released evenly as credit, which profiles spend.
 * An upload cannot be spread out, so it takes from the reserve. It is told the time. */
#pragma once

#include "base/base.h"

struct nb_data_budget {
    uint64_t bytes; /* 0 for no limit */
    uint64_t period_ns;
    uint64_t now_ns, end_ns; /* of this period */
    double credit, reserve;
};

void nb_data_budget_init(struct nb_data_budget *budget, uint64_t bytes, uint64_t period_ns,
                         uint64_t now_ns);
void nb_data_budget_advance(struct nb_data_budget *budget, uint64_t now_ns);

/* Takes over from an earlier run, which spent `bytes` in a period that is now `age_ns` old. */
void nb_data_budget_resume(struct nb_data_budget *budget, uint64_t bytes, uint64_t age_ns);

/* What has been spent in this period, with any debt from the one before. */
uint64_t nb_data_budget_spent(const struct nb_data_budget *budget);

/* Releases a little ahead of time: for the first connection, and for the last profile. */
void nb_data_budget_lend(struct nb_data_budget *budget);

/* What a profile may cost now; and an upload, which must leave profiles half of their rate. */
uint64_t nb_data_budget_for_profile(const struct nb_data_budget *budget);
uint64_t nb_data_budget_for_upload(const struct nb_data_budget *budget);

void nb_data_budget_spend(struct nb_data_budget *budget, uint64_t on_profiles, uint64_t on_uploads);

/* What has been spent on profiles beyond their allowance. */
uint64_t nb_data_budget_debt(const struct nb_data_budget *budget);
