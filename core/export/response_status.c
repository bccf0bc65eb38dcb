#include "export/response_status.h"

#include "base/text.h"
#include "compress/zstd.h"
#include "os/clock.h"

#include <stdio.h>
#include <string.h>

#define HTTP2_CANCEL 8

static bool contains_any(const char *text, const char *const *phrases)
{
    while (*phrases && !strcasestr(text, *phrases))
        phrases++;
    return *phrases != NULL;
}

/* Finds a refusal of the size or of the compression by its text. gRPC has no status code for
 * either, and an OpenTelemetry Collector answers both with HTTP 400. */
static enum nb_outcome classify_refusal(const char *reason)
{
    static const char *const sizes[] = {"larger than max", "too large", "exceeds the size", NULL};
    static const char *const codings[] = {"decompress", "compression", "grpc-encoding",
                                          "content-encoding", NULL};
    return contains_any(reason, sizes)     ? NB_OUTCOME_TOO_LARGE
           : contains_any(reason, codings) ? NB_OUTCOME_WRONG_COMPRESSION
                                           : NB_OUTCOME_REFUSED;
}

/* Go's gRPC replies to zstd with zstd, whatever the client accepts. A plain success is too short to
 * compress, so unwrapping its zstd frame is enough. */
static bool decompress(struct nb_grpc_message *message, struct nb_inflater inflater)
{
    const uint8_t *bytes = message->bytes;
    if (!message->compressed || nb_zstd_unwrap(&message->bytes, &message->size))
        return true;
    struct nb_writer output = nb_writer_over(inflater.buffer, inflater.capacity);
    const bool is_decompressed = nb_gzip_decompress(inflater.gzip, bytes, message->size, &output);
    *message = (struct nb_grpc_message){output.bytes, output.size, false};
    return is_decompressed;
}

/* The receiver does not say which profiles it rejected, so one rejection counts for the request. */
static void classify_success(bool is_whole, struct nb_grpc_message message,
                             struct nb_inflater inflater, struct nb_response_status *result)
{
    struct nb_otlp_response response;
    result->outcome = NB_OUTCOME_REJECTED;
    if (!is_whole || !decompress(&message, inflater) ||
        !nb_otlp_decode(message.bytes, message.size, &response)) {
        nb_error_set(&result->error,
                     "its reply is malformed, too long or in zstd; see the receiver's log");
    } else if (response.rejected_profiles > 0) {
        nb_error_set(&result->error, "it rejected profiles: %s; see the receiver's log",
                     response.reason);
    } else {
        result->outcome = NB_OUTCOME_DELIVERED;
        nb_error_set(&result->error, "%s", response.reason);
    }
}

static bool is_about_the_client(uint32_t http_status)
{
    return http_status / 100 == 3 || (http_status >= 401 && http_status <= 407);
}

static bool is_retryable(const struct nb_grpc_call *call, bool has_delay)
{
    switch (call->status) {
    case NB_GRPC_CANCELLED:
    case NB_GRPC_DEADLINE_EXCEEDED:
    case NB_GRPC_ABORTED:
    case NB_GRPC_OUT_OF_RANGE:
    case NB_GRPC_UNAVAILABLE:
    case NB_GRPC_DATA_LOSS:
        return true;
    case NB_GRPC_RESOURCE_EXHAUSTED:
        return has_delay;
    default:
        return call->status == NB_NONE && nb_http_is_retryable(call->http_status);
    }
}

/* Pyroscope's rate limit is RESOURCE_EXHAUSTED with no delay. The other cases are like HTTP 500. */
static bool is_the_receivers_fault(const struct nb_grpc_call *call)
{
    return call->status == NB_GRPC_RESOURCE_EXHAUSTED || call->status == NB_GRPC_INTERNAL ||
           call->status == NB_GRPC_UNKNOWN || call->http_status / 100 == 5;
}

void nb_response_status_of_grpc(const struct nb_grpc_call *call, struct nb_inflater inflater,
                                struct nb_response_status *result)
{
    struct nb_grpc_message reply = {0};
    struct nb_otlp_response status;
    result->delay_ns = NB_NEVER;
    if (call->reply_size > sizeof(call->reply) || nb_grpc_check(call, &result->error)) {
        bool is_whole = nb_grpc_reply(call, &reply);
        classify_success(is_whole, reply, inflater, result);
        return;
    }
    /* Details that were cut short may still have had a delay at their start. */
    bool decoded = nb_otlp_decode_status(call->details, call->details_size, &status);
    (void)decoded;
    if (status.has_delay)
        result->delay_ns = status.delay_ms * NB_NS_PER_MS;
    bool blames_request = call->status == NB_GRPC_INVALID_ARGUMENT ||
                          call->status == NB_GRPC_RESOURCE_EXHAUSTED ||
                          call->status == NB_GRPC_UNIMPLEMENTED || call->status == NB_GRPC_INTERNAL;
    result->outcome = call->http_status == 413 ? NB_OUTCOME_TOO_LARGE
                      : blames_request         ? classify_refusal(call->status_text)
                                               : NB_OUTCOME_REFUSED;
    result->blames_client =
        call->status == NB_GRPC_UNAUTHENTICATED || call->status == NB_GRPC_PERMISSION_DENIED ||
        call->status == NB_GRPC_UNIMPLEMENTED || is_about_the_client(call->http_status);
    result->blames_token = call->status == NB_GRPC_UNAUTHENTICATED || call->http_status == 401;
    if (is_retryable(call, status.has_delay))
        result->outcome = NB_OUTCOME_BUSY;
    else if (result->outcome == NB_OUTCOME_REFUSED && call->coding_is_unknown)
        result->outcome = NB_OUTCOME_WRONG_COMPRESSION;
    else if (result->outcome == NB_OUTCOME_REFUSED && is_the_receivers_fault(call))
        result->outcome = NB_OUTCOME_FAILED;
}

void nb_response_status_of_reset(uint32_t http2_error, struct nb_response_status *result)
{
    result->outcome = http2_error == HTTP2_CANCEL ? NB_OUTCOME_UNANSWERED : NB_OUTCOME_FAILED;
    result->delay_ns = NB_NEVER;
    nb_error_set(&result->error, "it reset the request (HTTP/2 error %u); see the receiver's log",
                 http2_error);
}

static const char *hint_for(uint32_t http_status)
{
    if (http_status == 401 || http_status == 403)
        return "check --otlp-header";
    if (http_status / 100 == 3)
        return "redirects are not followed, so check the address";
    return http_status == 404 ? "check the path, and that the receiver has a pipeline for such "
                                "data (profiles also need a Collector's "
                                "--feature-gates=service.profilesSupport)"
                              : "see the receiver's log";
}

void nb_response_status_of_http(const struct nb_http_reply *reply, struct nb_inflater inflater,
                                struct nb_response_status *result)
{
    struct nb_grpc_message body = {reply->body, reply->body_size, reply->is_gzipped};
    struct nb_otlp_response status = {0};
    result->delay_ns =
        reply->retry_after_s == NB_HTTP_NO_DELAY ? NB_NEVER : reply->retry_after_s * NB_NS_PER_S;
    if (reply->status / 100 == 2) {
        /* Some receivers say "{}" or "OK". */
        classify_success(
            true, reply->is_protobuf ? body : (struct nb_grpc_message){reply->body, 0, false},
            inflater, result);
        if (nb_http_is_html(reply)) {
            result->outcome = NB_OUTCOME_BUSY;
            nb_error_set(&result->error, "it answered with a web page; check the address");
        }
        return;
    }

    if (decompress(&body, inflater) &&
        !(reply->is_protobuf && nb_otlp_decode_status(body.bytes, body.size, &status)))
        snprintf(status.reason, sizeof(status.reason), "%.*s", (int)body.size, body.bytes);
    const char *reason = nb_http_is_html(reply) ? "" : nb_text_trim(status.reason);
    nb_error_set(&result->error, "it answered HTTP %u%s%s; %s", reply->status,
                 reason[0] ? ": " : "", reason, hint_for(reply->status));
    result->blames_client = is_about_the_client(reply->status);
    result->blames_token = reply->status == 401;
    result->is_bad_request = reply->status == 400;
    result->outcome = nb_http_is_retryable(reply->status) ? NB_OUTCOME_BUSY
                      : reply->status == 413              ? NB_OUTCOME_TOO_LARGE
                      : reply->status == 415              ? NB_OUTCOME_WRONG_COMPRESSION
                      : reply->status == 400              ? classify_refusal(status.reason)
                      : reply->status / 100 == 5          ? NB_OUTCOME_FAILED
                                                          : NB_OUTCOME_REFUSED;
}
