/* Which batches have not yet been sent to the receiver, as ranges of batch numbers. New batches are
 * sent before old ones, so each outage leaves a range of its own. The caller owns the struct. */
#pragma once

#include "symdb/format/record.h"

#define NB_BATCH_RANGE_LIMIT 24

/* The unsent batches of one sample type, as `count` ranges in rising order. */
struct nb_unsent {
    uint32_t next; /* the number that the next batch will get */
    uint32_t count;
    struct nb_batch_range {
        uint32_t first, end;   /* `end` is not included, and is NB_NONE in the last range */
        uint32_t done_ms;      /* the first batch has been dealt with up to this time */
        uint32_t done_samples; /* the samples before `done_ms` that this run sent; not stored */
    } ranges[NB_BATCH_RANGE_LIMIT];
};

struct nb_backlog {
    struct nb_unsent types[NB_TYPE_COUNT];
};

/* Starts with every batch unsent, including those that are yet to be written. */
void nb_backlog_init(struct nb_backlog *backlog);

/* True if no batch that has been written is unsent. */
bool nb_backlog_is_empty(const struct nb_backlog *backlog);

/* Whether each type has room for two more ranges: one from an outage, and one from a replay. */
bool nb_backlog_has_room(const struct nb_backlog *backlog);

/* Whether any batch from `first` up to `end` is unsent. */
bool nb_unsent_any(const struct nb_unsent *unsent, uint32_t first, uint32_t end);

/* Returns the time within a batch from which it is unsent, or NB_NONE if none of it is unsent. */
uint32_t nb_unsent_from_ms(const struct nb_unsent *unsent, uint32_t batch);

/* Returns the range that starts at `batch`, or NULL. */
struct nb_batch_range *nb_unsent_range_at(struct nb_unsent *unsent, uint32_t batch);

/* Counts the unsent batches that have been written, from number `first` on. */
uint32_t nb_unsent_count(const struct nb_unsent *unsent, uint32_t first);

/* Removes the batches from `first` up to `end`, and the part of batch `end` before `done_ms`. If
 * that would need more than NB_BATCH_RANGE_LIMIT ranges, they stay, and will be sent again. */
void nb_unsent_remove(struct nb_unsent *unsent, uint32_t first, uint32_t end, uint32_t done_ms);

void nb_backlog_put(const struct nb_backlog *backlog, const struct nb_segment *segment,
                    struct nb_writer *out);

/* On failure, the backlog is left as after nb_backlog_init. */
NB_MUST_CHECK bool nb_backlog_parse(struct nb_backlog *backlog, const struct nb_segment *segment,
                                    struct nb_cursor *cursor);
