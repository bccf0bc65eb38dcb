/* Reads every byte of a store, and parses every record. The caller's reader reports the damage. */
#pragma once

#include "symdb/segment_reader.h"

struct nb_verify_counts {
    uint64_t segments, records, samples, bytes;
};

struct nb_verify_counts nb_verify(struct nb_reader *reader);
