#include "export/request_builder.h"

#include "profile/reduce.h"

/* The dictionary's part of the memory that the compressors leave. The body gets the rest. */
#define DICTIONARY_PERCENT 25

/* The longest merged profile. Pyroscope refuses a profile that started over an hour ago. */
#define LONGEST_MERGE_MS (UINT64_C(30) * 60 * 1000)

size_t nb_request_builder_size(enum nb_compression compression)
{
    return NB_GZIP_MEMORY + (compression == NB_COMPRESSION_ZSTD ? NB_ZSTD_MEMORY : 0) +
           nb_loader_size(NB_LEAST_LOADER_CAPACITY);
}

void nb_request_builder_init(struct nb_request_builder *builder, struct nb_arena *arena,
                             const struct nb_export_config *config, struct nb_profile *profile,
                             struct nb_load_options load_options)
{
    *builder = (struct nb_request_builder){config, profile, load_options,
                                           .compression = config->compression};
    nb_gzip_init(&builder->gzip, arena);
    if (config->compression == NB_COMPRESSION_ZSTD)
        nb_zstd_init(&builder->zstd, arena);
    builder->scratch = *arena;
    struct nb_arena for_dictionary = nb_arena_split(
        arena, nb_dictionary_overhead(profile) + nb_percent(arena->left, DICTIONARY_PERCENT));
    nb_dictionary_init(&builder->dictionary, &for_dictionary, profile);
    builder->dictionary.maps_whole_space = config->maps_whole_space;
    builder->dictionary.calls_heap_space = config->calls_heap_space;
    builder->gauge.capacity = (uint32_t)arena->left;
    builder->buffer = nb_arena_take(arena, arena->left);
}

/* ---- Loading ---- */

/* Sizes are sent only when they change, so a receiver needs the pid to tell processes apart. */
static struct nb_loader *new_loader(const struct nb_request_builder *builder,
                                    const struct nb_delivery *delivery)
{
    struct nb_arena arena = builder->scratch;
    const size_t capacity =
        NB_MIN((arena.left - nb_loader_size(0)) / sizeof(uint16_t), NB_SLICE_CAPACITY);
    struct nb_load_options options = builder->load_options;
    options.attributes |= (uint32_t)nb_type_is_level(delivery->batch.type) << NB_PROCESS_ID;
    return nb_loader_new(&arena, (uint32_t)capacity, delivery->reader, builder->profile, options);
}

void nb_request_builder_load(struct nb_request_builder *builder, struct nb_delivery *delivery)
{
    struct nb_loader *loader = new_loader(builder, delivery);
    struct nb_slice *slice = &delivery->slice;
    for (;; slice->to_ms -= (slice->to_ms - slice->from_ms) / 2) {
        nb_batch_load(loader, &delivery->batch, *slice);
        if (!loader->overflowed || delivery->batch.is_coarse || slice->to_ms - slice->from_ms <= 1)
            break;
    }
    nb_profile_cut(builder->profile, slice->from_ms, slice->to_ms);
    delivery->end_batch = delivery->batch.number + 1;
    delivery->lost = loader->lost_samples;
}

static bool is_fuller_than(const struct nb_table *table, uint32_t fraction)
{
    return table->count > table->gauge.capacity / fraction;
}

/* Folds the profile until at most 1/`fraction` of each table is in use, and adds the batch. If a
 * table overflows, it undoes that and fails, unless `accepts_folding` and no sample is lost. */
static bool add_batch(struct nb_loader *loader, const struct nb_batch *batch, uint32_t fraction,
                      bool accepts_folding)
{
    struct nb_profile *profile = loader->profile;
    for (uint32_t least = 0; (is_fuller_than(&profile->locations, fraction) ||
                              is_fuller_than(&profile->nodes, fraction) ||
                              profile->count > profile->capacity / fraction) &&
                             nb_profile_fold_more(profile, &least);)
        continue;
    const uint32_t count = profile->count;
    const struct nb_sample last = profile->samples[count - 1];
    nb_loader_continue(loader);
    nb_batch_add(loader, batch, (struct nb_slice){0, batch->duration_ms, NULL});
    const bool is_added = !loader->overflowed || (accepts_folding && loader->lost_samples == 0);
    if (!is_added) {
        profile->count = count;
        profile->samples[count - 1] = last;
    }
    nb_profile_sort(profile);
    return is_added;
}

bool nb_request_builder_merge(struct nb_request_builder *builder, struct nb_delivery *delivery,
                              uint32_t end_batch)
{
    const struct nb_batch *first = &delivery->batch;
    struct nb_profile *profile = builder->profile;
    struct nb_loader *loader = new_loader(builder, delivery);
    struct nb_spool_position position = {delivery->segment, first->end};
    uint64_t end_ms = first->start_ms + first->duration_ms;
    bool has_all = true;
    loader->coarsens = true;
    delivery->slice.to_ms = first->duration_ms;
    nb_batch_load(loader, first, delivery->slice);
    delivery->end_batch = first->number + 1;
    delivery->lost = loader->lost_samples;
    for (struct nb_batch next; has_all && delivery->end_batch < end_batch &&
                               nb_spool_find_batch(delivery->spool, &position, &next);
         position.offset = next.end) {
        if (next.type != first->type)
            continue;
        has_all = profile->count > 0 && next.number == delivery->end_batch &&
                  nb_spool_unsent_from_ms(delivery->spool, &next) == 0 &&
                  next.start_ms + next.duration_ms < first->start_ms + LONGEST_MERGE_MS &&
                  (add_batch(loader, &next, 2, false) || add_batch(loader, &next, 8, true));
        delivery->end_batch += has_all;
        end_ms = has_all ? NB_MAX(end_ms, next.start_ms + next.duration_ms) : end_ms;
    }
    profile->start_ns = first->start_ms * NB_NS_PER_MS;
    profile->duration_ms = (uint32_t)(end_ms - first->start_ms);
    return has_all;
}

/* ---- Encoding ---- */

static struct nb_otlp_request request_for(struct nb_request_builder *builder,
                                          const struct nb_delivery *delivery)
{
    const struct nb_segment_header *header = delivery->header;
    struct nb_otlp_request request = {builder->profile,
                                      &builder->dictionary,
                                      builder->config->version,
                                      .period_ns = header->period_ns,
                                      .heap_period_bytes = header->heap_period_bytes,
                                      .labels = header->labels,
                                      .label_count = header->label_count};
    const uint32_t from_ms = delivery->batch.is_coarse ? 0 : delivery->slice.from_ms;
    nb_batch_id(&delivery->batch, header, request.id);
    for (size_t i = 0; i < sizeof(from_ms); i++)
        request.id[sizeof(request.id) - 1 - i] ^= (uint8_t)(from_ms >> 8 * i);

    /* A spool has whole milliseconds, but Pyroscope keeps only one of the profiles that share a
     * series and a start. So the start's nanoseconds come from the id: they differ between
     * profiles, and stay the same in a retry. */
    request.start_ns =
        nb_boot_wall_ms(&header->boot, delivery->batch.start_ms + from_ms) * NB_NS_PER_MS +
        crc32(0, request.id, sizeof(request.id)) % NB_NS_PER_MS;
    return request;
}

struct nb_writer *nb_request_builder_begin(struct nb_request_builder *builder,
                                           struct nb_writer *body, size_t limit)
{
    *body = nb_writer_over(nb_request_builder_body(builder),
                           NB_MIN(limit, builder->gauge.capacity - NB_GRPC_PREFIX_SIZE));
    return builder->compression == NB_COMPRESSION_GZIP   ? nb_gzip_begin(&builder->gzip, body)
           : builder->compression == NB_COMPRESSION_ZSTD ? nb_zstd_begin(&builder->zstd, body)
                                                         : body;
}

bool nb_request_builder_end(struct nb_request_builder *builder, const struct nb_writer *body,
                            const struct nb_writer *plain)
{
    if ((builder->compression == NB_COMPRESSION_GZIP && !nb_gzip_finish(&builder->gzip)) ||
        (builder->compression == NB_COMPRESSION_ZSTD && !nb_zstd_finish(&builder->zstd)) ||
        body->failed)
        return false;
    builder->size = body->size;
    builder->plain_size = (size_t)nb_writer_offset(plain);
    nb_gauge_note(&builder->gauge, NB_GRPC_PREFIX_SIZE + body->size);
    return true;
}

bool nb_request_builder_encode(struct nb_request_builder *builder,
                               const struct nb_delivery *delivery, size_t plain_limit, size_t limit)
{
    const enum nb_compression compression = builder->compression;
    const uint64_t samples =
        nb_profile_sample_count(builder->profile, nb_profile_all(builder->profile));
    struct nb_otlp_request request = request_for(builder, delivery);
    request.counts_by_value =
        compression == NB_COMPRESSION_NONE || samples * sizeof(uint64_t) > plain_limit / 2;

    struct nb_writer body;
    struct nb_writer *plain = nb_request_builder_begin(builder, &body, limit);
    builder->holds_logs = false;
    return nb_otlp_encode(&request, plain, plain_limit) &&
           nb_request_builder_end(builder, &body, plain);
}
