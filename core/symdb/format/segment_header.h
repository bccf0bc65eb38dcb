/* The payload of a segment's header record. It says where the segment's samples came from: the boot
 * and its wall clock, the sampling periods, and the labels. The caller owns the struct. */
#pragma once

#include "profile/label.h"
#include "symdb/format/record.h"

#define NB_STORED_LABEL_LIMIT 29
#define NB_STORED_LABEL_BYTES (3 * NB_KIB) /* all keys and values, with their terminators */

/* One boot of the system, and the setting of its wall clock at some moment. */
struct nb_boot {
    uint8_t id[16];
    uint64_t clock_ms; /* Unix time minus steady time, modulo 2^64 */
    bool is_dated;     /* the wall clock had been set */
};

/* After parsing, the labels point into `text`, so the struct must not be moved. */
struct nb_segment_header {
    uint8_t id[16]; /* random; the ids of the segment's profiles are made from it */
    struct nb_boot boot;
    uint64_t period_ns, heap_period_bytes;
    uint32_t first_batches[NB_TYPE_COUNT + 1]; /* by type; the extra entry is for unknown types */
    struct nb_label labels[NB_STORED_LABEL_LIMIT];
    size_t label_count;
    char text[NB_STORED_LABEL_BYTES];
};

/* Whether the labels are within NB_STORED_LABEL_LIMIT and NB_STORED_LABEL_BYTES. */
bool nb_segment_header_can_hold(const struct nb_label *labels, size_t count);

void nb_segment_header_put(const struct nb_segment_header *header, const struct nb_segment *segment,
                           struct nb_writer *out);
NB_MUST_CHECK bool nb_segment_header_parse(struct nb_segment_header *header,
                                           const struct nb_segment *segment,
                                           struct nb_cursor *cursor);

/* nb_boot_current describes the running system. nb_boot_now only reads its wall clock again. */
struct nb_boot nb_boot_current(void);
struct nb_boot nb_boot_now(struct nb_boot boot);

static inline bool nb_boot_equals(const struct nb_boot *a, const struct nb_boot *b)
{
    return memcmp(a->id, b->id, sizeof(a->id)) == 0;
}

/* The id is random, so a part of it serves as a hash. */
static inline uint32_t nb_boot_hash(const struct nb_boot *boot)
{
    return (uint32_t)nb_little_endian(boot->id, sizeof(uint32_t));
}

/* Whether the wall clock was set or stepped between two readings in one boot. A difference of up to
 * half a second is put down to reading two clocks one after the other. */
static inline bool nb_boot_has_stepped(const struct nb_boot *a, const struct nb_boot *b)
{
    const uint64_t least_ms = 500;
    return a->is_dated != b->is_dated || a->clock_ms - b->clock_ms + least_ms > 2 * least_ms;
}

/* Converts a steady time to Unix time. A time before 1970 becomes 0. */
static inline uint64_t nb_boot_wall_ms(const struct nb_boot *boot, uint64_t steady_ms)
{
    return (uint64_t)NB_MAX((int64_t)(steady_ms + boot->clock_ms), 0);
}
