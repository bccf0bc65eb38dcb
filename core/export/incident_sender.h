/* Sends incidents as OTLP logs, one to a request, over the connection that profiles use. It has its
 * own backoff, so a receiver that takes no logs still gets profiles. The caller owns the struct. */
#pragma once

#include "export/delivery_policy.h"
#include "incident/incident_log.h"

struct nb_incident_sender {
    struct nb_incident_log *log; /* NULL if incidents are not sent */
    struct nb_delivery_policy *policy;
    const struct nb_segment_header *origin; /* for its labels */
    struct nb_backoff backoff;
    uint32_t id, count; /* of the incident in the request that is under way; or 0 */
};

/* Returns when a request could start, or NB_NEVER. */
uint64_t nb_incident_sender_due_ns(const struct nb_incident_sender *sender);

/* Starts a request, unless the data budget holds it back. `clock` is this boot's. */
void nb_incident_sender_start(struct nb_incident_sender *sender, const struct nb_boot *clock,
                              uint64_t now_ns);

void nb_incident_sender_conclude(struct nb_incident_sender *sender,
                                 const struct nb_response_status *status, uint64_t now_ns);
