/* Incidents on their way from the collector to the reporter. The collector adds them, gives all
 * that are waiting to its next job, and has their places back once the reporter is idle. */
#pragma once

#include "incident/incident.h"
#include "profile/window.h"

#define NB_INCIDENT_QUEUE_SIZE 16 /* a power of two */

struct nb_queued_incident {
    struct nb_incident incident; /* the reporter adds its boot, and its last time */
    struct nb_stack_ref stack;   /* in the job's window; its origin is NB_ROOT if there is none */
    int client_fd;               /* of a control client that waits for it; or -1 */
};

struct nb_incident_queue {
    struct nb_queued_incident entries[NB_INCIDENT_QUEUE_SIZE];
    uint32_t first, first_waiting, end; /* these wrap */
    struct nb_gauge gauge;
};

static inline struct nb_queued_incident *nb_incident_queue_at(struct nb_incident_queue *queue,
                                                              uint32_t place)
{
    return &queue->entries[place % NB_INCIDENT_QUEUE_SIZE];
}

static inline bool nb_incident_queue_is_full(const struct nb_incident_queue *queue)
{
    return queue->end - queue->first == NB_INCIDENT_QUEUE_SIZE;
}

/* Adds an incident with no stack, for the caller to fill in. Returns NULL if the queue is full. */
static inline struct nb_queued_incident *
nb_incident_queue_add(struct nb_incident_queue *queue, enum nb_incident_kind kind, uint64_t time_ns)
{
    queue->gauge.overflows += nb_incident_queue_is_full(queue);
    if (nb_incident_queue_is_full(queue))
        return NULL;
    struct nb_queued_incident *entry = nb_incident_queue_at(queue, queue->end++);
    *entry = (struct nb_queued_incident){
        {.kind = kind, .state = {.count = 1, .is_unsent = true}, .time_ms = time_ns / NB_NS_PER_MS},
        {NB_DROPPED_STACK, NB_ROOT},
        -1};
    nb_gauge_note(&queue->gauge, queue->end - queue->first);
    return entry;
}
