/* Where a segment's samples came from: the boot, its clock, the periods and the labels. */
#pragma once

#include "profile/label.h"
#include "symdb/format/record.h"

#define NB_STORED_LABEL_LIMIT 29
#define NB_STORED_LABEL_BYTES (3 * NB_KIB) /* with their terminators */

/* The wall clock, as a boot knew it. */
struct nb_boot {
    uint8_t id[16];
    uint64_t clock_ms; /* Unix time less steady time, modulo 2^64 */
    bool is_dated;     /* the clock had been set */
};

/* It points into itself once it has been taken. */
struct nb_segment_header {
    uint8_t id[16]; /* random; the ids of the segment's profiles are made from it */
    struct nb_boot boot;
    uint64_t period_ns, heap_period_bytes;
    uint32_t
        first_batches[NB_TYPE_COUNT + 1]; /* by type; the last entry takes those of unknown types */
    struct nb_label labels[NB_STORED_LABEL_LIMIT];
    size_t label_count;
    char text[NB_STORED_LABEL_BYTES];
};

/* Whether the labels are within both limits. */
bool nb_segment_header_can_hold(const struct nb_label *labels, size_t count);

void nb_segment_header_put(const struct nb_segment_header *header, const struct nb_segment *segment,
                           struct nb_writer *out);
NB_MUST_CHECK bool nb_segment_header_parse(struct nb_segment_header *header,
                                           const struct nb_segment *segment,
                                           struct nb_cursor *cursor);

/* This machine's; and the same with its clock as it is now. */
struct nb_boot nb_boot_current(void);
struct nb_boot nb_boot_now(struct nb_boot boot);

static inline bool nb_boot_is(const struct nb_boot *a, const struct nb_boot *b)
{
    return memcmp(a->id, b->id, sizeof(a->id)) == 0;
}

/* Whether the clock was set or stepped between two readings of one boot. A smaller difference is
 * only that of reading two clocks one after the other. */
static inline bool nb_boot_has_stepped(const struct nb_boot *a, const struct nb_boot *b)
{
    const uint64_t least_ms = 500;
    return a->is_dated != b->is_dated || a->clock_ms - b->clock_ms + least_ms > 2 * least_ms;
}

/* A steady time as Unix time; 0 for one before 1970. */
static inline uint64_t nb_boot_wall_ms(const struct nb_boot *boot, uint64_t steady_ms)
{
    return (uint64_t)NB_MAX((int64_t)(steady_ms + boot->clock_ms), 0);
}
