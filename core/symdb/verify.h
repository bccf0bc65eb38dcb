/* Reads every byte of a store, and decodes every record. The reader reports what is damaged. */
#pragma once

#include "symdb/reader.h"

struct nb_verified {
    uint64_t segments, records, samples, bytes;
};

struct nb_verified nb_verify(struct nb_reader *reader);
