#include "otlp/response.h"

#include "base/text.h"
#include "otlp.pb.h"

#include <pb_decode.h>

/* A buffer for the start of a string or bytes field, which is cut to fit and terminated. */
struct excerpt {
    char *bytes;
    size_t capacity, size;
};

static bool parse_excerpt(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    (void)field;
    struct excerpt *excerpt = *argument;
    excerpt->size = NB_MIN(stream->bytes_left, excerpt->capacity - 1);
    excerpt->bytes[excerpt->size] = '\0';
    return pb_read(stream, (pb_byte_t *)excerpt->bytes, excerpt->size) &&
           pb_read(stream, NULL, stream->bytes_left);
}

static pb_callback_t into(struct excerpt *excerpt)
{
    return (pb_callback_t){.funcs.decode = parse_excerpt, .arg = excerpt};
}

static bool decode(const void *bytes, size_t size, const pb_msgdesc_t *fields, void *message)
{
    pb_istream_t stream = pb_istream_from_buffer(bytes, size);
    return pb_decode(&stream, fields, message);
}

bool nb_otlp_decode(const uint8_t *bytes, size_t size, struct nb_otlp_response *response)
{
    *response = (struct nb_otlp_response){0};
    struct excerpt reason = {response->reason, sizeof(response->reason), 0};
    otlp_Response message = {.shortfall.reason = into(&reason)};
    bool ok = decode(bytes, size, otlp_Response_fields, &message);
    response->rejected_profiles = message.shortfall.rejected_profiles;
    return ok;
}

static bool parse_detail(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    (void)field;
    char texts[2][64] = {""};
    struct excerpt type = {texts[0], sizeof(texts[0]), 0};
    struct excerpt value = {texts[1], sizeof(texts[1]), 0};
    if (!pb_decode(stream, otlp_Detail_fields, &(otlp_Detail){into(&type), into(&value)}))
        return false;

    struct nb_otlp_response *response = *argument;
    otlp_RetryInfo retry = {0};
    if (nb_text_ends_with(type.bytes, "/google.rpc.RetryInfo") &&
        decode(value.bytes, value.size, otlp_RetryInfo_fields, &retry)) {
        response->has_delay = true;
        response->delay_ms = (uint64_t)NB_MIN(NB_MAX(retry.delay.seconds, 0), INT32_MAX) * 1000 +
                             (uint64_t)NB_MAX(retry.delay.nanoseconds, 0) / NB_NS_PER_MS;
    }
    return true;
}

bool nb_otlp_decode_status(const uint8_t *bytes, size_t size, struct nb_otlp_response *response)
{
    *response = (struct nb_otlp_response){0};
    struct excerpt reason = {response->reason, sizeof(response->reason), 0};
    otlp_Status status = {into(&reason), {.funcs.decode = parse_detail, .arg = response}};
    return decode(bytes, size, otlp_Status_fields, &status);
}
