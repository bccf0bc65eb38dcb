/* Watches the target's processes, beside sampling them: their sizes, their deaths and the triggers.
 * It lives in an arena, and borrows the stack builder. */
#pragma once

#include "collect/deaths.h"
#include "collect/trigger_watch.h"

struct nb_watch {
    struct nb_inventory inventory;
    struct nb_trigger_watch triggers;
    struct nb_incident_queue *queue; /* NULL if only sizes are recorded */
    struct nb_deaths deaths;
};

/* Returns the bytes that nb_watch_new needs beside the inventory's tables. */
size_t nb_watch_overhead(bool has_incidents);

/* Takes all of the arena. `log_fd` is from nb_deaths_open_log, and is then the watch's to close. */
struct nb_watch *nb_watch_new(struct nb_arena *arena, struct nb_stack_builder *builder,
                              bool has_incidents, int log_fd);
void nb_watch_deinit(struct nb_watch *watch);

/* Whether some incidents have not yet been given to a job. */
static inline bool nb_watch_has_incidents(const struct nb_watch *watch)
{
    return watch && watch->queue && watch->queue->first_waiting != watch->queue->end;
}
