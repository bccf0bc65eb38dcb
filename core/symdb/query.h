/* What a query asks for, and the segments that may have some of it. */
#pragma once

#include "symdb/batch.h"

struct nb_query {
    const char *service;     /* NULL for all */
    uint32_t types;          /* a bit for each */
    uint64_t from_ms, to_ms; /* Unix time; the end is not included */
    uint32_t boots_back;     /* from the store's newest; NB_NONE for all */
};

struct nb_segment_iterator {
    struct nb_reader *reader;
    const struct nb_query *query;
    bool is_reverse;
    uint32_t number;
    struct nb_boot query_boot, cached_boot;
    struct nb_segment_header header; /* of the open segment, and dated */
};

/* How many boots the store has. If `back` is fewer, that one is stored. */
uint32_t nb_count_boots(struct nb_reader *reader, uint32_t back, struct nb_boot *boot);

void nb_segment_iterator_start(struct nb_segment_iterator *segments, struct nb_reader *reader,
                               const struct nb_query *query, bool is_reverse);

/* Opens the next segment that belongs to the range's boot. False after the last. */
NB_MUST_CHECK bool nb_segment_iterator_next(struct nb_segment_iterator *segments);

/* The part of a span of the open segment that lies in the range; it may be empty. */
struct nb_slice nb_segment_iterator_slice(const struct nb_segment_iterator *segments,
                                          uint64_t start_ms, uint64_t duration_ms);

/* Whether a span of the open segment is over before the range starts. */
bool nb_segment_iterator_is_past(const struct nb_segment_iterator *segments, uint64_t end_ms);
