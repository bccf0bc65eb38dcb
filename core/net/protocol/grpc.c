#include "net/protocol/grpc.h"

#include "base/base64.h"
#include "base/cursor.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

static uint32_t parse_number(const struct nb_header *header)
{
    char digits[8] = "";
    const char *at = digits;
    uint64_t number;
    memcpy(digits, header->value, NB_MIN(header->value_size, sizeof(digits) - 1));
    return nb_text_number(&at, 10, &number) && *at == '\0' ? (uint32_t)number : NB_NONE;
}

static void on_header(void *context, const struct nb_header *header)
{
    struct nb_grpc_call *call = context;
    if (nb_header_is(header, ":status"))
        call->http_status = parse_number(header);
    else if (nb_header_is(header, "grpc-status"))
        call->status = parse_number(header);
    else if (nb_header_is(header, "grpc-message"))
        nb_text_percent_decode(header->value, header->value_size, call->status_text,
                               sizeof(call->status_text));
    else if (nb_header_is(header, "grpc-status-details-bin"))
        call->details_size = nb_base64_decode(header->value, header->value_size, call->details,
                                              sizeof(call->details));
    else if (nb_header_is(header, "grpc-accept-encoding") && call->coding)
        call->coding_is_unknown =
            !memmem(header->value, header->value_size, call->coding, strlen(call->coding));
}

static void on_data(void *context, const uint8_t *bytes, size_t size)
{
    struct nb_grpc_call *call = context;
    if (call->reply_size + size <= sizeof(call->reply))
        memcpy(call->reply + call->reply_size, bytes, size);
    call->reply_size = NB_MIN(call->reply_size + size, sizeof(call->reply) + 1);
}

void nb_grpc_start(struct nb_grpc_call *call, struct nb_h2 *h2,
                   const struct nb_grpc_request *request)
{
    call->http_status = call->status = NB_NONE;
    call->status_text[0] = '\0';
    call->reply_size = call->details_size = 0;
    call->coding = request->coding;
    call->coding_is_unknown = false;

    request->buffer[0] = request->coding != NULL;
    for (size_t i = 1; i < NB_GRPC_PREFIX_SIZE; i++)
        request->buffer[i] = (uint8_t)(request->message_size >> 8 * (NB_GRPC_PREFIX_SIZE - 1 - i));

    char timeout[16];
    snprintf(timeout, sizeof(timeout), "%um", request->timeout_ms);
    static const char agent[] = "nanobee/" NB_VERSION;
    /* clang-format off */
    const char *fields[2 * (10 + NB_GRPC_HEADER_LIMIT) + 1] = {
        ":method", "POST",
        ":scheme", request->is_secure ? "https" : "http",
        ":path", request->method,
        ":authority", request->authority,
        "te", "trailers",
        "grpc-timeout", timeout,
        "content-type", "application/grpc",
        "grpc-encoding", request->coding ? request->coding : "identity",
        "grpc-accept-encoding", "gzip",
        "user-agent", agent,
    };
    /* clang-format on */
    const char **next = fields;
    while (*next)
        next++;
    for (const char *const *more = request->headers; more && *more;)
        *next++ = *more++;
    nb_h2_request(h2, &(struct nb_h2_request){fields, request->buffer,
                                              NB_GRPC_PREFIX_SIZE + request->message_size,
                                              on_header, on_data, call});
}

static const char *remedy_for(uint32_t status)
{
    if (status == NB_GRPC_UNAUTHENTICATED || status == NB_GRPC_PERMISSION_DENIED)
        return "check --otlp-header";
    return status == NB_GRPC_UNIMPLEMENTED
               ? "add a pipeline for such data there (profiles also need a Collector's "
                 "--feature-gates=service.profilesSupport)"
               : "see the receiver's log";
}

bool nb_grpc_check(const struct nb_grpc_call *call, struct nb_error *error)
{
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    if (call->status == NB_GRPC_OK && call->http_status == 200)
        return true;
    if (call->status == NB_GRPC_OK || call->status == NB_NONE)
        return NB_FAIL(error, "it answered HTTP %d and not as gRPC; use the receiver's gRPC port",
                       (int)call->http_status);
    return NB_FAIL(error, "it answered %s%s%s; %s",
                   names[call->status < NB_COUNT(names) ? call->status : NB_GRPC_UNKNOWN],
                   call->status_text[0] ? ": " : "", call->status_text, remedy_for(call->status));
}

bool nb_grpc_reply(const struct nb_grpc_call *call, struct nb_grpc_message *message)
{
    if (call->reply_size > sizeof(call->reply))
        return false;
    struct nb_cursor cursor = nb_cursor_over(call->reply, call->reply_size);
    message->compressed = nb_cursor_u8(&cursor);
    message->size = nb_cursor_be(&cursor, 4);
    message->bytes = nb_cursor_view(&cursor, message->size);
    return message->bytes && nb_cursor_left(&cursor) == 0;
}
