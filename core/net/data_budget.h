/* Limits the bytes on the wire in each period (--upload-budget). Periods count from the start of
 * the first run. The caller owns the struct, and passes in the time.
 *
 * A period's bytes begin in `reserve`, and move evenly to `credit`, which profiles spend. A symbol
 * upload cannot be spread over time, so it spends directly from `reserve`. */
#pragma once

#include "base/base.h"

struct nb_data_budget {
    uint64_t bytes; /* 0 for no limit */
    uint64_t period_ns;
    uint64_t now_ns, end_ns; /* the latest time passed in, and the end of its period */
    double credit, reserve;
};

void nb_data_budget_init(struct nb_data_budget *budget, uint64_t bytes, uint64_t period_ns,
                         uint64_t now_ns);
void nb_data_budget_advance(struct nb_data_budget *budget, uint64_t now_ns);

/* Takes over from an earlier run, which spent `bytes` in a period that is now `age_ns` old. */
void nb_data_budget_resume(struct nb_data_budget *budget, uint64_t bytes, uint64_t age_ns);

/* Returns the bytes spent in this period, including any debt from the period before. */
uint64_t nb_data_budget_spent(const struct nb_data_budget *budget);

/* Moves up to 16 KiB to `credit` early: for the first connection, and for the last profile. */
void nb_data_budget_release_early(struct nb_data_budget *budget);

/* Each returns the bytes that may be spent now. An upload must leave profiles half their rate. */
uint64_t nb_data_budget_for_profile(const struct nb_data_budget *budget);
uint64_t nb_data_budget_for_upload(const struct nb_data_budget *budget);

void nb_data_budget_spend(struct nb_data_budget *budget, uint64_t on_profiles, uint64_t on_uploads);

/* Returns the bytes that profiles have spent beyond their credit. */
uint64_t nb_data_budget_debt(const struct nb_data_budget *budget);
