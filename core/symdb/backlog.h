/* Which batches are still owed to a receiver. Live data goes before the backlog, so every outage
 * leaves a gap of its own. */
#pragma once

#include "symdb/record.h"

#define NB_GAP_LIMIT 24

/* One type's batches. */
struct nb_owed {
    uint32_t next; /* the number that the next will get */
    uint32_t count;
    struct nb_gap {
        uint32_t first, end;   /* the last gap's end is NB_NONE */
        uint32_t done_ms;      /* what lies before this in the first batch is not owed */
        uint32_t done_samples; /* that lie there, if this run sent them; it is not stored */
    } gaps[NB_GAP_LIMIT];
};

struct nb_backlog {
    struct nb_owed types[NB_TYPE_COUNT];
};

/* Everything is owed. */
void nb_backlog_init(struct nb_backlog *backlog);

/* Whether any batch that has been stored is owed. */
bool nb_backlog_is_empty(const struct nb_backlog *backlog);

/* Whether each type has room for the gap that an outage leaves, and for one that a replay leaves.
 */
bool nb_backlog_has_room(const struct nb_backlog *backlog);

/* Whether any batch from `first` up to `end` is owed. */
bool nb_owed_any(const struct nb_owed *owed, uint32_t first, uint32_t end);

/* From what time on a batch is owed; NB_NONE if it is not. */
uint32_t nb_owed_from_ms(const struct nb_owed *owed, uint32_t batch);

/* The gap that starts at a batch, or NULL. */
struct nb_gap *nb_owed_gap_at(struct nb_owed *owed, uint32_t batch);

/* How many batches from `first` up to the next are owed. */
uint32_t nb_owed_count(const struct nb_owed *owed, uint32_t first);

/* Those from `first` up to `end` are no longer owed; nor is `end` itself, before `done_ms`.
 * If that would take one gap too many they stay owed, and will be sent again. */
void nb_owed_settle(struct nb_owed *owed, uint32_t first, uint32_t end, uint32_t done_ms);

void nb_backlog_put(const struct nb_backlog *backlog, struct nb_pen *pen);

/* It is left as after nb_backlog_init on failure. */
NB_MUST_CHECK bool nb_backlog_take(struct nb_backlog *backlog, struct nb_cursor *cursor);
