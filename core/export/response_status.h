/* What a receiver's answer means, by the OTLP specification. */
#pragma once

#include "compress/gzip.h"
#include "net/protocol/grpc.h"
#include "net/protocol/http1.h"
#include "otlp/response.h"

struct nb_response_status {
    enum nb_outcome {
        NB_OUTCOME_DELIVERED, /* the error may hold a warning */
        NB_OUTCOME_REJECTED,  /* in a partial success */
        NB_OUTCOME_REFUSED,   /* for good */
        NB_OUTCOME_FAILED,    /* at the receiver, or at its rate limit; a later try may do */
        NB_OUTCOME_TOO_LARGE,
        NB_OUTCOME_WRONG_COMPRESSION,
        NB_OUTCOME_BUSY, /* this and the rest are worth another try */
        NB_OUTCOME_UNREACHABLE,
        NB_OUTCOME_TOO_SLOW, /* the time ran out before the request was all across */
        NB_OUTCOME_UNANSWERED,
    } outcome;
    bool has_timed_out;
    bool is_bad_request; /* HTTP 400, which is also the answer of some to a compression they lack */
    bool blames_client;  /* for its token or its address, so any request would be refused */
    uint64_t delay_ns;   /* that the receiver asks for, or NB_NEVER */
    struct nb_error error;
};

/* Room to expand a compressed reply in. */
struct nb_expander {
    struct nb_gzip *gzip;
    uint8_t *buffer;
    size_t capacity;
};

void nb_response_status_of_grpc(const struct nb_grpc_call *call, struct nb_expander expander,
                                struct nb_response_status *result);
void nb_response_status_of_reset(uint32_t http2_error, struct nb_response_status *result);
void nb_response_status_of_http(const struct nb_http_reply *reply, struct nb_expander expander,
                                struct nb_response_status *result);
