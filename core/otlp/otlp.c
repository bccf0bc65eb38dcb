#include "otlp/otlp.h"

#include "otlp.pb.h"

#include <pb_decode.h>
#include <pb_encode.h>

enum word {
    SAMPLES,
    COUNT,
    CPU,
    NANOSECONDS,
    FRAME_TYPE,
    THREAD_NAME,
    WORD_COUNT
};

static const char *const words[WORD_COUNT] = {
    "samples", "count", "cpu", "nanoseconds", "profile.frame.type", "thread.name",
};

/* devfiler ignores names on "native" frames, so named user frames claim to be Go. */
static const char *const frame_types[] = {"go", "kernel"};

/* Functions, locations and stacks keep the profile's ids, plus one for the empty entry. */
struct encoder {
    const struct nb_otlp_request *request;
    const struct nb_profile *profile;
    int32_t word_ids[WORD_COUNT];
    int32_t frame_type_ids[NB_COUNT(frame_types)]; /* among the attributes; 0 if unused */
    int32_t first_thread_id;                       /* likewise */
};

/* What a callback works on. */
struct part {
    const struct encoder *encoder;
    struct nb_run run;
};

typedef bool put_function(pb_ostream_t *stream, const pb_field_t *field, void *const *argument);

static pb_callback_t callback(put_function *put, const void *argument)
{
    return (pb_callback_t){.funcs.encode = put, .arg = (void *)argument};
}

static bool put_message(pb_ostream_t *stream, const pb_field_t *field, const void *message)
{
    return pb_encode_tag_for_field(stream, field) &&
           pb_encode_submessage(stream, field->submsg_desc, message);
}

static bool put_empty_message(pb_ostream_t *stream, const pb_field_t *field)
{
    return pb_encode_tag_for_field(stream, field) && pb_encode_varint(stream, 0);
}

static bool put_string(pb_ostream_t *stream, const pb_field_t *field, const char *text)
{
    return pb_encode_tag_for_field(stream, field) &&
           pb_encode_string(stream, (const pb_byte_t *)text, strlen(text));
}

static bool put_text(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    return put_string(stream, field, *argument);
}

static otlp_Value value_of(const char *text)
{
    return (otlp_Value){callback(put_text, text)};
}

/* ---- The dictionary ---- */

static size_t frame_type_of(const struct nb_profile *profile, uint32_t id)
{
    const struct nb_function *function = nb_table_at(&profile->functions, id);
    return function->kind == NB_FUNCTION_KERNEL;
}

static bool put_locations(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct encoder *encoder = *argument;
    bool ok = put_empty_message(stream, field);
    for (uint32_t id = 0; ok && id < encoder->profile->functions.count; id++) {
        otlp_Location location = {
            .has_line = true,
            .line.function = (int32_t)id + 1,
            .attributes_count = 1,
            .attributes = {encoder->frame_type_ids[frame_type_of(encoder->profile, id)]},
        };
        ok = put_message(stream, field, &location);
    }
    return ok;
}

static bool put_functions(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_profile *profile = ((const struct encoder *)*argument)->profile;
    bool ok = put_empty_message(stream, field);
    for (uint32_t id = 0; ok && id < profile->functions.count; id++) {
        const struct nb_function *function = nb_table_at(&profile->functions, id);
        ok = put_message(stream, field, &(otlp_Function){function->name, function->file});
    }
    return ok;
}

static bool put_strings(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct encoder *encoder = *argument;
    uint32_t count = encoder->profile->strings.count;
    bool ok = true;
    for (uint32_t id = 0; ok && id < count; id++)
        ok = put_string(stream, field, nb_profile_string(encoder->profile, id));
    for (size_t word = 0; ok && word < WORD_COUNT; word++)
        ok = encoder->word_ids[word] < (int32_t)count || put_string(stream, field, words[word]);
    return ok;
}

static bool put_attribute(pb_ostream_t *stream, const pb_field_t *field, int32_t key,
                          const char *text)
{
    return put_message(stream, field, &(otlp_Attribute){key, true, value_of(text)});
}

static bool put_attributes(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct encoder *encoder = *argument;
    bool ok = put_empty_message(stream, field);
    for (size_t i = 0; ok && i < NB_COUNT(frame_types); i++)
        ok = encoder->frame_type_ids[i] == 0 ||
             put_attribute(stream, field, encoder->word_ids[FRAME_TYPE], frame_types[i]);
    for (uint32_t id = 0; ok && id < encoder->profile->threads.count; id++)
        ok = put_attribute(stream, field, encoder->word_ids[THREAD_NAME],
                           nb_profile_thread(encoder->profile, id));
    return ok;
}

struct path {
    uint16_t functions[NB_FRAME_LIMIT];
    size_t count;
};

static bool put_path(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct path *path = *argument;
    size_t size = 0;
    for (size_t i = 0; i < path->count; i++)
        size += 1U + (path->functions[i] + 1 >= 1 << 7) + (path->functions[i] + 1 >= 1 << 14);

    bool ok = pb_encode_tag(stream, PB_WT_STRING, field->tag) && pb_encode_varint(stream, size);
    for (size_t i = 0; ok && i < path->count; i++)
        ok = pb_encode_varint(stream, path->functions[i] + 1U);
    return ok;
}

static bool put_stacks(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_profile *profile = ((const struct encoder *)*argument)->profile;
    struct path path;
    bool ok = put_empty_message(stream, field);
    for (uint32_t id = 0; ok && id < profile->stacks.count; id++) {
        path.count = nb_profile_stack(profile, id, path.functions);
        ok = put_message(stream, field, &(otlp_Stack){callback(put_path, &path)});
    }
    return ok;
}

/* ---- The partitions ---- */

static uint64_t time_of(const struct encoder *encoder, uint32_t time_ms)
{
    return encoder->request->window_start_ns + time_ms * NB_NS_PER_MS;
}

static bool put_times(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct part *part = *argument;
    const struct nb_sample *samples = &part->encoder->profile->samples[part->run.first];
    bool ok = pb_encode_tag(stream, PB_WT_STRING, field->tag) &&
              pb_encode_varint(stream, part->run.count * sizeof(uint64_t));
    for (uint32_t i = 0; ok && i < part->run.count; i++)
        ok = pb_encode_fixed64(stream, &(uint64_t){time_of(part->encoder, samples[i].time_ms)});
    return ok;
}

static bool put_samples(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct part *partition = *argument;
    const struct encoder *encoder = partition->encoder;
    bool ok = true;
    for (uint32_t i = partition->run.first;
         ok && i < partition->run.first + partition->run.count;) {
        struct part alike = {encoder, nb_profile_alike(encoder->profile, i)};
        otlp_Sample sample = {
            .stack = encoder->profile->samples[i].stack + 1,
            .attributes_count = 1,
            .attributes = {encoder->first_thread_id + encoder->profile->samples[i].thread},
            .times_ns = callback(put_times, &alike),
        };
        ok = put_message(stream, field, &sample);
        i += alike.run.count;
    }
    return ok;
}

static bool put_label(pb_ostream_t *stream, const pb_field_t *field, struct nb_label label)
{
    return put_message(stream, field,
                       &(otlp_Label){callback(put_text, label.key), true, value_of(label.value)});
}

static bool put_labels(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct part *partition = *argument;
    const struct nb_otlp_request *request = partition->encoder->request;
    const char *service = nb_profile_service(
        request->profile, request->profile->samples[partition->run.first].service);
    bool ok = put_label(stream, field, (struct nb_label){"service.name", service});
    for (size_t i = 0; ok && i < request->label_count; i++)
        ok = put_label(stream, field, request->labels[i]);
    return ok;
}

static otlp_Profile profile_of(const struct part *partition)
{
    const struct encoder *encoder = partition->encoder;
    const struct nb_profile *profile = encoder->profile;
    otlp_Profile message = {
        .has_sample_type = true,
        .sample_type = {encoder->word_ids[SAMPLES], encoder->word_ids[COUNT]},
        .samples = callback(put_samples, partition),
        .start_ns = time_of(encoder, profile->start_ms),
        .duration_ns = (profile->end_ms - profile->start_ms) * NB_NS_PER_MS,
        .has_period_type = true,
        .period_type = {encoder->word_ids[CPU], encoder->word_ids[NANOSECONDS]},
        .period = (int64_t)encoder->request->period_ns,
    };
    memcpy(message.id, encoder->request->id, sizeof(message.id));
    message.id[0] ^= (uint8_t)partition->run.first;
    message.id[1] ^= (uint8_t)(partition->run.first >> 8);
    return message;
}

static bool put_partitions(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct encoder *encoder = *argument;
    bool ok = true;
    for (uint32_t i = 0; ok && i < encoder->profile->count;) {
        struct part partition = {encoder, nb_profile_partition(encoder->profile, i)};
        otlp_Partition message = {
            .has_resource = true,
            .resource.labels = callback(put_labels, &partition),
            .has_scoped = true,
            .scoped.has_scope = true,
            .scoped.scope = {callback(put_text, "nanobee"), callback(put_text, NB_VERSION)},
            .scoped.has_profile = true,
            .scoped.profile = profile_of(&partition),
        };
        ok = put_message(stream, field, &message);
        i += partition.run.count;
    }
    return ok;
}

/* ---- Whole messages ---- */

/* A function may well be called "count": its string is then shared, and not sent twice. */
static void assign_ids(struct encoder *encoder)
{
    const struct nb_profile *profile = encoder->profile;
    uint32_t next_string = profile->strings.count;
    for (size_t word = 0; word < WORD_COUNT; word++) {
        uint32_t id = nb_profile_find_string(profile, words[word]);
        encoder->word_ids[word] = (int32_t)(id != NB_NONE ? id : next_string++);
    }

    for (uint32_t id = 0; id < profile->functions.count; id++)
        encoder->frame_type_ids[frame_type_of(profile, id)] = 1;
    encoder->first_thread_id = 1;
    for (size_t i = 0; i < NB_COUNT(frame_types); i++) {
        if (encoder->frame_type_ids[i])
            encoder->frame_type_ids[i] = encoder->first_thread_id++;
    }
}

static bool write_out(pb_ostream_t *stream, const pb_byte_t *bytes, size_t size)
{
    const struct nb_otlp_output *output = stream->state;
    return output->write(output->context, bytes, size);
}

bool nb_otlp_encode(const struct nb_otlp_request *request, struct nb_otlp_output output)
{
    struct encoder encoder = {.request = request, .profile = request->profile};
    assign_ids(&encoder);
    otlp_Request message = {
        .partitions = callback(put_partitions, &encoder),
        .has_dictionary = true,
        .dictionary = {.has_mapping = true,
                       .locations = callback(put_locations, &encoder),
                       .functions = callback(put_functions, &encoder),
                       .has_link = true,
                       .strings = callback(put_strings, &encoder),
                       .attributes = callback(put_attributes, &encoder),
                       .stacks = callback(put_stacks, &encoder)},
    };
    pb_ostream_t stream = {.callback = write_out, .state = &output, .max_size = output.limit_bytes};
    return pb_encode(&stream, otlp_Request_fields, &message);
}

static bool take_reason(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    (void)field;
    struct nb_otlp_response *response = *argument;
    size_t size = NB_MIN(stream->bytes_left, sizeof(response->reason) - 1);
    response->reason[size] = '\0';
    return pb_read(stream, (pb_byte_t *)response->reason, size) &&
           pb_read(stream, NULL, stream->bytes_left);
}

bool nb_otlp_decode(const uint8_t *bytes, size_t size, struct nb_otlp_response *response)
{
    *response = (struct nb_otlp_response){0};
    otlp_Response message = {.shortfall.reason = {.funcs.decode = take_reason, .arg = response}};
    pb_istream_t stream = pb_istream_from_buffer(bytes, size);
    bool ok = pb_decode(&stream, otlp_Response_fields, &message);
    response->rejected_profiles = message.shortfall.rejected_profiles;
    return ok;
}
