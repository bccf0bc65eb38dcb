/* Which batches are still unsent to a receiver. Live data goes before the backlog, so every outage
 * leaves a gap of its own. */
#pragma once

#include "symdb/format/record.h"

#define NB_BATCH_RANGE_LIMIT 24

/* One type's batches. */
struct nb_unsent {
    uint32_t next; /* the number that the next will get */
    uint32_t count;
    struct nb_batch_range {
        uint32_t first, end;   /* the last gap's end is NB_NONE */
        uint32_t done_ms;      /* what lies before this in the first batch is not unsent */
        uint32_t done_samples; /* that lie there, if this run sent them; it is not stored */
    } ranges[NB_BATCH_RANGE_LIMIT];
};

struct nb_backlog {
    struct nb_unsent types[NB_TYPE_COUNT];
};

/* Everything is unsent. */
void nb_backlog_init(struct nb_backlog *backlog);

/* Whether any batch that has been stored is unsent. */
bool nb_backlog_is_empty(const struct nb_backlog *backlog);

/* Whether each type has room for the gap that an outage leaves, and for one that a replay leaves.
 */
bool nb_backlog_has_room(const struct nb_backlog *backlog);

/* Whether any batch from `first` up to `end` is unsent. */
bool nb_unsent_any(const struct nb_unsent *unsent, uint32_t first, uint32_t end);

/* From what time on a batch is unsent; NB_NONE if it is not. */
uint32_t nb_unsent_from_ms(const struct nb_unsent *unsent, uint32_t batch);

/* The gap that starts at a batch, or NULL. */
struct nb_batch_range *nb_unsent_range_at(struct nb_unsent *unsent, uint32_t batch);

/* How many batches from `first` up to the next are unsent. */
uint32_t nb_unsent_count(const struct nb_unsent *unsent, uint32_t first);

/* Those from `first` up to `end` are no longer unsent; nor is `end` itself, before `done_ms`.
 * If that would take one gap too many they stay unsent, and will be sent again. */
void nb_unsent_remove(struct nb_unsent *unsent, uint32_t first, uint32_t end, uint32_t done_ms);

void nb_backlog_put(const struct nb_backlog *backlog, const struct nb_segment *segment,
                    struct nb_writer *out);

/* It is left as after nb_backlog_init on failure. */
NB_MUST_CHECK bool nb_backlog_take(struct nb_backlog *backlog, const struct nb_segment *segment,
                                   struct nb_cursor *cursor);
