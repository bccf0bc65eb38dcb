/* The reporter's work on incidents: it names their stacks, and has them recorded or printed. The
 * caller owns the struct, whose context must have a log. */
#pragma once

#include "report/sink.h"

struct nb_incident_reporter {
    struct nb_sink_context *context;
    bool has_noted_start; /* see incident/reset.h */
    bool is_failing;      /* that has been logged */
};

/* Records a reset, if there was one. If the store cannot be written yet, each job tries again. */
void nb_incident_reporter_start(struct nb_incident_reporter *reporter);

/* Overwrites the context's profile. */
void nb_incident_reporter_take(struct nb_incident_reporter *reporter, const struct nb_job *job);

/* Writes the counts of crash loops if that is due, and returns when it next is. */
uint64_t nb_incident_reporter_step(struct nb_incident_reporter *reporter, uint64_t now_ns);

/* Notes the clean stop. The store must still be open. */
void nb_incident_reporter_finish(struct nb_incident_reporter *reporter);
