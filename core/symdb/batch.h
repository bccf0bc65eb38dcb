/* A batch is one profile as it was stored: the samples of one type and one span, of any number of
 * services. It goes to a receiver as one request, under ids that are the same every time. */
#pragma once

#include "symdb/loader.h"

struct nb_batch {
    uint32_t offset, end; /* of its records, from the first that holds samples */
    enum nb_type type;
    uint32_t number;
    uint64_t start_ms;
    uint32_t duration_ms;
    uint32_t samples;
    bool is_coarse; /* its samples have no times, so it cannot be sliced */
};

/* A part of a batch. */
struct nb_slice {
    uint32_t from_ms, to_ms;
    const char *service; /* NULL for all */
};

/* The first in the open segment from an offset on. */
NB_MUST_CHECK bool nb_batch_find(struct nb_reader *reader, uint32_t offset, struct nb_batch *batch);

/* Appends the slice's samples to the loader's profile, and leaves the profile unsorted. */
void nb_batch_add(struct nb_loader *loader, const struct nb_batch *batch, struct nb_slice slice);

/* Into the loader's profile, whose string table it clears if it must. */
void nb_batch_load(struct nb_loader *loader, const struct nb_batch *batch, struct nb_slice slice);

/* It leaves the first and last four bytes for the service and the slice to vary. */
void nb_batch_id(const struct nb_batch *batch, const struct nb_segment_header *header,
                 uint8_t id[16]);
