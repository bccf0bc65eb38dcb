/* A batch is one profile as it lies in a spool: the samples of one type and one span of time, of
 * any number of services. A batch gets the same profile ids each time that it is sent. These
 * functions find and load batches, in the caller's reader and loader. */
#pragma once

#include "symdb/loader.h"

struct nb_batch {
    uint32_t offset, end; /* the extent of its records, from the first record of samples */
    enum nb_type type;
    uint32_t number;
    uint64_t start_ms;
    uint32_t duration_ms;
    uint32_t samples;
    bool is_coarse; /* its samples have no times, so the batch cannot be sliced */
};

/* A part of a batch. The times count from the batch's start, and `to_ms` is not included. */
struct nb_slice {
    uint32_t from_ms, to_ms;
    const char *service; /* NULL for all */
};

/* Finds the first batch at or after `offset` in the reader's open segment. */
NB_MUST_CHECK bool nb_batch_find(struct nb_reader *reader, uint32_t offset, struct nb_batch *batch);

/* Appends the slice's samples to the loader's profile, and leaves the profile unsorted. */
void nb_batch_add(struct nb_loader *loader, const struct nb_batch *batch, struct nb_slice slice);

/* Replaces the loader's profile with the slice, sorted. Clears the string table if it is full. */
void nb_batch_load(struct nb_loader *loader, const struct nb_batch *batch, struct nb_slice slice);

/* Computes the batch's profile id. The caller mixes the service into the first four bytes, and the
 * slice's start into the last four. */
void nb_batch_id(const struct nb_batch *batch, const struct nb_segment_header *header,
                 uint8_t id[16]);
