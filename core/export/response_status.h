/* Classifies a receiver's answer by the OTLP specification, so that the delivery policy need not
 * know whether it came by gRPC or HTTP. The caller owns all the memory. */
#pragma once

#include "compress/gzip.h"
#include "net/protocol/grpc.h"
#include "net/protocol/http1.h"
#include "otlp/response.h"

struct nb_response_status {
    enum nb_outcome {
        NB_OUTCOME_DELIVERED, /* `error` may hold a warning */
        NB_OUTCOME_REJECTED,  /* a partial success that rejected profiles */
        NB_OUTCOME_REFUSED,   /* permanently: the same request would be refused again */
        NB_OUTCOME_FAILED,    /* a server error or a rate limit; a later try may work */
        NB_OUTCOME_TOO_LARGE,
        NB_OUTCOME_WRONG_COMPRESSION,
        NB_OUTCOME_BUSY, /* this outcome and those below are always retried */
        NB_OUTCOME_UNREACHABLE,
        NB_OUTCOME_TOO_SLOW, /* the time ran out before the whole request was sent */
        NB_OUTCOME_UNANSWERED,
    } outcome;
    bool has_timed_out;
    bool is_bad_request; /* HTTP 400, which some receivers also give for an unknown compression */
    bool blames_client;  /* our token or address is wrong, so any request would be refused */
    bool blames_token;
    uint64_t delay_ns; /* the pause that the receiver asks for, or NB_NEVER */
    struct nb_error error;
};

/* Borrowed memory for decompressing a reply. */
struct nb_inflater {
    struct nb_gzip *gzip;
    uint8_t *buffer;
    size_t capacity;
};

void nb_response_status_of_grpc(const struct nb_grpc_call *call, struct nb_inflater inflater,
                                struct nb_response_status *result);
void nb_response_status_of_reset(uint32_t http2_error, struct nb_response_status *result);
void nb_response_status_of_http(const struct nb_http_reply *reply, struct nb_inflater inflater,
                                struct nb_response_status *result);
