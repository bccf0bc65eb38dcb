/* Measures what the triggers are about, about once a second, and queues an incident when one fires.
 * The caller owns the struct, which borrows the rest. */
#pragma once

#include "collect/culprits.h"
#include "incident/trigger.h"
#include "report/incident_queue.h"
#include "sampler/sampler.h"

struct nb_trigger_watch {
    const struct nb_sampler *sampler;
    struct nb_inventory *inventory;
    struct nb_incident_queue *queue;
    struct nb_triggers triggers;
    struct nb_trigger_state states[NB_TRIGGER_LIMIT];
    uint64_t
        stalled_us[NB_TRIGGER_LIMIT]; /* for a pressure: the kernel's total at the last check */
    struct nb_busy_processes busy;    /* since the last check */
    uint64_t checked_ns;
    uint64_t fired_ns; /* 0 until a trigger has fired */
};

/* Replaces the triggers. Fails, and keeps the old ones, if this system cannot measure one. */
NB_MUST_CHECK bool nb_trigger_watch_set(struct nb_trigger_watch *watch,
                                        const struct nb_triggers *triggers, struct nb_error *error);

/* Returns when the next check is due. Without triggers, it waits for a step that comes anyway. */
uint64_t nb_trigger_watch_due_ns(const struct nb_trigger_watch *watch);

/* A check also reads the sizes of the processes that have been running, with or without triggers.
 */
void nb_trigger_watch_step(struct nb_trigger_watch *watch, uint64_t now_ns);
