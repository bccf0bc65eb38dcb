#include "otlp/request.h"

#include "base/protobuf.h"
#include "otlp/callbacks.h"

#define LARGEST_TIME_UNIT_LOG2 23 /* of nanoseconds: 8.4 ms */

/* A callback's argument: the samples of one partition, or a run of alike samples. */
struct part {
    const struct nb_otlp_request *request;
    struct nb_sample_range run;
};

static bool counts_by_value(const struct nb_otlp_request *request)
{
    return !nb_type_has_times(request->profile->type) ||
           (request->counts_by_value && request->profile->is_coarse);
}

/* Rounds a CPU sample's time to a power of two below the sampling period, and within the profile.
 * The low bytes of a time tell nothing, and would be a fifth of a compressed request. */
static uint64_t rounded_ns(const struct nb_otlp_request *request, uint64_t time_ns)
{
    const uint64_t unit_ns =
        UINT64_C(1) << NB_MIN(63 - __builtin_clzll(request->period_ns | 1), LARGEST_TIME_UNIT_LOG2);
    const uint64_t nearest_ns = (time_ns + unit_ns / 2) & ~(unit_ns - 1);
    return nearest_ns - request->start_ns < request->profile->duration_ms * NB_NS_PER_MS
               ? nearest_ns
               : time_ns;
}

static bool put_times(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct part *alike = *argument;
    const struct nb_otlp_request *request = alike->request;
    const struct nb_sample *sample = &request->profile->samples[alike->run.first];
    uint32_t left =
        counts_by_value(request) ? 1 : nb_profile_sample_count(request->profile, alike->run);
    bool ok = pb_encode_tag(stream, PB_WT_STRING, field->tag) &&
              pb_encode_varint(stream, left * sizeof(uint64_t));
    for (; ok && left > 0; sample++) {
        uint32_t time_ms = nb_type_has_times(request->profile->type)
                               ? sample->time_ms
                               : request->profile->duration_ms - 1;
        uint64_t time_ns = request->start_ns + time_ms * NB_NS_PER_MS;
        time_ns = request->profile->is_coarse ? time_ns : rounded_ns(request, time_ns);
        for (uint32_t i = 0; ok && i < sample->count && left > 0; i++, left--)
            ok = pb_encode_fixed64(stream, &time_ns);
    }
    return ok;
}

static bool put_sample(pb_ostream_t *stream, const pb_field_t *field, const struct part *alike)
{
    const struct nb_otlp_request *request = alike->request;
    const struct nb_sample *first = &request->profile->samples[alike->run.first];
    otlp_Sample sample = {
        .stack = request->profile->by_node[first->stack],
        .values_count = counts_by_value(request),
        .values = {(int64_t)nb_profile_value(request->profile, alike->run) *
                   nb_type_export_factor(request->profile->type)},
        .times_ns = callback(put_times, alike),
    };
    for (enum nb_attribute it = 0; it < NB_ATTRIBUTE_COUNT; it++) {
        const uint32_t value =
            nb_task_attribute(nb_profile_task(request->profile, first->task), it);
        if (value != 0)
            sample.attributes[sample.attributes_count++] =
                nb_dictionary_attribute(request->dictionary, NB_FIXED_ATTRIBUTE + it, value);
    }
    if (request->version == NB_OTLP_1_10)
        return put_message(stream, field, &sample);
    otlp_OldSample old = {
        .stack = sample.stack,
        .attributes_count = sample.attributes_count,
        .values_count = sample.values_count,
        .values = {sample.values[0]},
        .times_ns = sample.times_ns,
    };
    memcpy(old.attributes, sample.attributes, sizeof(old.attributes));
    return pb_encode_tag_for_field(stream, field) &&
           pb_encode_submessage(stream, otlp_OldSample_fields, &old);
}

static bool put_samples(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct part *partition = *argument;
    bool ok = true;
    for (uint32_t i = partition->run.first;
         ok && i < partition->run.first + partition->run.count;) {
        struct part alike = {partition->request, nb_profile_alike(partition->request->profile, i)};
        ok = put_sample(stream, field, &alike);
        i += alike.run.count;
    }
    return ok;
}

static bool put_label(pb_ostream_t *stream, const pb_field_t *field, struct nb_label label)
{
    return put_message(stream, field,
                       &(otlp_Label){callback(put_text, label.key),
                                     true,
                                     {.text = callback(put_text, label.value)}});
}

static const char *service_of(const struct part *partition)
{
    const struct nb_profile *profile = partition->request->profile;
    return nb_string_table_at(profile->string_table,
                              profile->samples[partition->run.first].service);
}

static bool put_labels(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct part *partition = *argument;
    bool ok = put_label(stream, field, (struct nb_label){"service.name", service_of(partition)});
    for (size_t i = 0; ok && i < partition->request->label_count; i++)
        ok = put_label(stream, field, partition->request->labels[i]);
    return ok;
}

static otlp_Measure value_type(const struct nb_otlp_request *request, enum nb_fixed_string type,
                               enum nb_fixed_string unit)
{
    return (otlp_Measure){nb_dictionary_fixed(request->dictionary, type),
                          nb_dictionary_fixed(request->dictionary, unit)};
}

static otlp_Profile profile_of(const struct part *partition)
{
    const struct nb_otlp_request *request = partition->request;
    const uint64_t periods[] = {[NB_PERIOD_ONE] = 1,
                                [NB_PERIOD_CLOCK] = request->period_ns,
                                [NB_PERIOD_INTERVAL] = request->heap_period_bytes};
    const uint64_t period = periods[nb_sample_types[request->profile->type].period];
    otlp_Profile message = {
        .has_sample_type = true,
        .sample_type = value_type(request, NB_FIXED_TYPE, NB_FIXED_UNIT),
        .samples = callback(put_samples, partition),
        .start_ns = request->start_ns,
        .duration_ns = request->profile->duration_ms * NB_NS_PER_MS,
        .has_period_type = period > 0,
        .period_type = value_type(request, NB_FIXED_PERIOD_TYPE, NB_FIXED_PERIOD_UNIT),
        .period = (int64_t)period,
    };
    /* Derive the id from the service's name, since a retry may order the partitions differently. */
    uint32_t hash = nb_hash(service_of(partition), strlen(service_of(partition)));
    memcpy(message.id, request->id, sizeof(message.id));
    for (size_t i = 0; i < sizeof(hash); i++)
        message.id[i] ^= (uint8_t)(hash >> 8 * i);
    return message;
}

static bool put_partitions(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_otlp_request *request = *argument;
    bool ok = true;
    for (uint32_t i = 0; ok && i < request->profile->count;) {
        struct part partition = {request, nb_profile_partition(request->profile, i)};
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

bool nb_otlp_encode(const struct nb_otlp_request *request, struct nb_writer *output,
                    size_t limit_bytes)
{
    if (!nb_dictionary_fill(request->dictionary, request->profile))
        return false;
    otlp_Request message = {
        .partitions = callback(put_partitions, request),
        .has_dictionary = true,
        .dictionary = nb_dictionary_message(request->dictionary),
    };
    pb_ostream_t stream = nb_protobuf_stream(output, limit_bytes);
    return pb_encode(&stream, otlp_Request_fields, &message);
}
