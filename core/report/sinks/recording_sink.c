/* The sink for the outputs that keep each sample's time. It writes the run as one segment of a
 * store, to a file from which those outputs are made after the run. */
#include "base/log.h"
#include "os/file.h"
#include "os/random.h"
#include "report/sink.h"
#include "symdb/encoder.h"

#include <errno.h>

/* In bytes. A reader takes a segment of up to twice this. */
#define RECORDING_LIMIT (512 * NB_MIB)

struct recording_sink {
    struct nb_encoder *encoder;
    struct nb_writer output;
    int fd;
    uint32_t batches[NB_TYPE_COUNT];
};

static bool size_recording(const struct nb_report_config *config, struct nb_needs *needs)
{
    const bool is_on = NB_WITH_STORE && config->timed_count > 0;
    nb_needs_add_share(needs, is_on,
                       (struct nb_share){"recording",
                                         sizeof(struct nb_encoder) +
                                             (NB_WITH_STORE ? nb_codec_size() : 0) + 32 * NB_KIB,
                                         22, 4 * NB_MIB});
    if (is_on) {
        needs->attributes |= 1U << NB_PROCESS_ID | 1U << NB_THREAD_ID | 1U << NB_EXECUTABLE_NAME |
                             1U << NB_SCRIPT_NAME;
        needs->details |= NB_DETAIL_NAME | NB_DETAIL_BUILD_ID | NB_DETAIL_ADDRESS;
        needs->keeps_lines = true;
        needs->code_parts |= 1U << NB_CODE_ZSTD | 1U << NB_CODE_SPOOL;
        needs->files++;
    }
    return is_on;
}

static bool write_bytes(void *self, const void *bytes, size_t size)
{
    const struct recording_sink *sink = self;
    errno = EFBIG;
    if (sink->output.drained < RECORDING_LIMIT && nb_file_write(sink->fd, bytes, size))
        return true;
    nb_log("cannot go on with the recording: %s; free some space, or record with --store",
           strerror(errno));
    return false;
}

static void put_record(struct recording_sink *sink, enum nb_record_kind kind,
                       const struct nb_writer *payload)
{
    nb_codec_put_record(sink->encoder->codec, &sink->encoder->segment,
                        &(struct nb_record){.kind = kind}, payload->size, &sink->output);
}

static bool open_recording(void *self, struct nb_sink_context *context, struct nb_arena *memory,
                           struct nb_error *error)
{
    const struct nb_report_config *config = context->config;
    struct recording_sink *sink = self;
    struct nb_segment_header header = {.boot = nb_boot_current(),
                                       .period_ns = NB_NS_PER_S / config->frequency_hz,
                                       .heap_period_bytes = config->heap_sample_bytes,
                                       .label_count = context->resource.count};
    if (!nb_segment_header_can_hold(context->resource.labels, context->resource.count))
        return NB_FAIL(error,
                       "the labels are too long for a recording; keep them to %zu bytes in all",
                       NB_STORED_LABEL_BYTES);
    nb_random_fill(header.id, sizeof(header.id));
    memcpy(header.labels, context->resource.labels, header.label_count * sizeof(*header.labels));

    struct nb_encoder *encoder = sink->encoder = nb_arena_take(memory, sizeof(*encoder));
    *encoder = (struct nb_encoder){
        nb_codec_new(memory), nb_segment_of(NB_RECORDING_SEGMENT, NB_SYMDB_VERSION, NB_ALL_TYPES),
        .output = &sink->output};
    nb_dedup_init(&encoder->dedup, memory, nb_random_below(UINT64_MAX));
    nb_encoder_clear(encoder);
    sink->fd = config->recording_fd;
    sink->output = nb_writer_to(write_bytes, sink, encoder->codec->stored, NB_RECORD_SIZE_LIMIT);

    struct nb_writer payload = nb_codec_writer(encoder->codec);
    nb_writer_text(&sink->output, NB_SYMDB_FIRST_LINE);
    nb_segment_header_put(&header, &encoder->segment, &payload);
    put_record(sink, NB_RECORD_HEADER, &payload);
    return true;
}

static void begin_window(void *self, const struct nb_job *job)
{
    ((struct recording_sink *)self)->encoder->lacks_snapshots = job->flush == NB_FLUSH_EARLY;
}

static enum nb_write_result record(void *self, const struct nb_profile *profile, bool is_urgent)
{
    struct recording_sink *sink = self;
    (void)is_urgent;
    if (!nb_encoder_fits(sink->encoder, profile))
        return NB_WRITE_TOO_LARGE;
    if (!sink->output.failed)
        nb_encoder_put(sink->encoder, profile, sink->batches[profile->type]++);
    return NB_WRITTEN;
}

static bool flush_recording(void *self, const struct nb_job *job)
{
    struct recording_sink *sink = self;
    if (job->flush == NB_FLUSH_LAST && sink->encoder->partition_index.count > 0) {
        struct nb_writer payload = nb_codec_writer(sink->encoder->codec);
        nb_partition_index_put(&sink->encoder->partition_index, &sink->encoder->segment, &payload);
        put_record(sink, NB_RECORD_INDEX, &payload);
    }
    return nb_writer_flush(&sink->output);
}

/* So that a build without the store links none of it. */
#define IF_BUILT(operation) (NB_WITH_STORE ? (operation) : NULL)

const struct nb_sink_ops nb_recording_sink = {
    sizeof(struct recording_sink),      .takes_waits = true,   .size = size_recording,
    .open = IF_BUILT(open_recording),   .begin = begin_window, .write = IF_BUILT(record),
    .flush = IF_BUILT(flush_recording),
};
