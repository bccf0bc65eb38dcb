/* Decodes a receiver's export response or google.rpc.Status into the caller's struct. */
#pragma once

#include "base/error.h"

struct nb_otlp_response {
    int64_t rejected_profiles;
    bool has_delay; /* the status carries a RetryInfo */
    uint64_t delay_ms;
    char reason[NB_REASON_SIZE]; /* the receiver's bytes, cut to fit */
};

NB_MUST_CHECK bool nb_otlp_decode(const uint8_t *bytes, size_t size,
                                  struct nb_otlp_response *response);
NB_MUST_CHECK bool nb_otlp_decode_status(const uint8_t *bytes, size_t size,
                                         struct nb_otlp_response *response);
