#include "symdb/encoder.h"

#include "symdb/format/sample_coder.h"

/* A segment gives a partition to any service until it has USUAL_PARTITIONS. After that, it gives
 * one only to a service with BUSY_SAMPLES and 1/BUSY_FRACTION of a profile, until only the room for
 * the common partitions is left. */
#define USUAL_PARTITIONS 32
#define BUSY_SAMPLES 64
#define BUSY_FRACTION 16
#define MOST_OWN_PARTITIONS (NB_PARTITION_LIMIT - NB_TYPE_COUNT)

/* A generation goes on beside a full table while it has 1/USEFUL_FRACTION of a window's locations.
 */
#define USEFUL_FRACTION 3

/* One partition of a profile, while it is being written. */
struct job {
    struct nb_encoder *encoder;
    const struct nb_profile *profile;
    struct nb_sample_range range; /* one service; or the whole profile */
    bool is_common;               /* leave out the services that have partitions */
};

void nb_encoder_clear(struct nb_encoder *encoder)
{
    nb_dedup_clear(&encoder->dedup);
    nb_partition_index_clear(&encoder->partition_index);
    memset(encoder->generations, 0, sizeof(encoder->generations));
}

/* ---- Whether a profile fits ---- */

static const char *service_of(const struct nb_profile *profile, struct nb_sample_range range)
{
    return nb_string_table_at(profile->string_table, profile->samples[range.first].service);
}

static bool has_partition(const struct nb_encoder *encoder, const struct nb_profile *profile,
                          struct nb_sample_range service)
{
    const struct nb_partition_index *index = &encoder->partition_index;
    const uint64_t key = nb_partition_key(service_of(profile, service), profile->type);
    return key != nb_common_key(profile->type) &&
           nb_partition_index_find(index, key) < index->count;
}

/* Advances `service`, which starts zeroed, to the job's next service. False after the last. */
static bool next_service(const struct job *job, struct nb_sample_range *service)
{
    do {
        const uint32_t first = NB_MAX(service->first + service->count, job->range.first);
        if (first == job->range.first + job->range.count)
            return false;
        *service = nb_profile_partition(job->profile, first);
    } while (job->is_common && has_partition(job->encoder, job->profile, *service));
    return true;
}

/* Sets the bounds and `has_sources`, and flags the job's nodes and locations in the profile's
 * scratch arrays. */
static void count_symbols(const struct job *job, struct nb_symbol_encoder *symbols)
{
    const struct nb_profile *profile = job->profile;
    uint32_t nodes = 0;
    uint32_t locations = 0;
    uint32_t sources = 0;
    uint32_t tasks = 0;
    nb_profile_mark_used(profile, (struct nb_sample_range){0});
    for (struct nb_sample_range it = {0}; next_service(job, &it);) {
        nb_profile_mark_more(profile, it);
        for (uint32_t i = it.first; i < it.first + it.count; i++)
            tasks += i == it.first || profile->samples[i].task != profile->samples[i - 1].task;
    }
    for (uint32_t id = 0; id < profile->nodes.count; id++)
        nodes += profile->by_node[id];
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const struct nb_location *location = nb_profile_location(profile, id);
        locations += profile->by_location[id];
        sources += profile->by_location[id] && (location->function.source || location->line);
    }
    tasks = NB_MIN(tasks, profile->tasks.count);

    const uint32_t files = NB_MIN(locations, profile->string_table->files.count);
    const uint32_t strings = NB_MIN(3 * files + NB_TASK_NAME_COUNT * tasks + sources,
                                    profile->string_table->strings.count);
    const uint32_t shared = strings + files + tasks;
    symbols->bounds = (struct nb_symbol_counts){shared + 3 * locations + nodes, shared, locations};
    symbols->has_sources = sources > 0;
}

/* Bounds the records that `symbols` need. Only the last record of each pass is partly filled, and a
 * full record holds at least 31 symbols, since 31 of the longest names fit a payload. */
static uint32_t most_records(uint32_t symbols)
{
    return NB_RECORD_UNKNOWN + symbols / (NB_PAYLOAD_LIMIT / NB_STORED_SYMBOL_SIZE - 1);
}

static bool symbols_fit(const struct nb_encoder *encoder, const struct nb_profile *profile,
                        struct nb_sample_range range)
{
    struct nb_symbol_encoder symbols;
    count_symbols(&(struct job){.profile = profile, .range = range}, &symbols);
    return symbols.bounds.all <= NB_USED_SYMBOL_LIMIT &&
           symbols.bounds.shared <= encoder->dedup.gauge.capacity;
}

/* If the common partition may be needed, the whole profile stands in for its part. */
bool nb_encoder_fits(const struct nb_encoder *encoder, const struct nb_profile *profile)
{
    const struct job all = {.profile = profile, .range = nb_profile_all(profile)};
    uint32_t partitions = encoder->partition_index.count;
    for (struct nb_sample_range it = {0}; next_service(&all, &it);) {
        if (nb_samples_bound(profile, it) > NB_PAYLOAD_LIMIT)
            return false;
        partitions += !has_partition(encoder, profile, it);
    }
    if (partitions > USUAL_PARTITIONS)
        return symbols_fit(encoder, profile, all.range);
    for (struct nb_sample_range it = {0}; next_service(&all, &it);) {
        if (!symbols_fit(encoder, profile, it))
            return false;
    }
    return true;
}

/* ---- Symbols and their generations ---- */

static void put_tasks(const struct job *job, struct nb_symbol_encoder *symbols, bool names_only)
{
    const struct nb_sample *samples = job->profile->samples;
    for (struct nb_sample_range it = {0}; next_service(job, &it);) {
        for (uint32_t i = it.first; i < it.first + it.count; i++) {
            if (i > it.first && samples[i].task == samples[i - 1].task)
                continue;
            if (names_only)
                nb_symbols_put_task_names(symbols, &samples[i]);
            else
                nb_symbols_put_task(symbols, &samples[i]);
        }
    }
}

static void put_symbols(const struct job *job, struct nb_symbol_encoder *symbols)
{
    put_tasks(job, symbols, true);
    nb_symbols_put_stacks(symbols);
    put_tasks(job, symbols, false);
}

static void start_generation(struct nb_encoder *encoder, uint32_t partition)
{
    struct nb_generation *generation = &encoder->generations[partition];
    nb_dedup_remove_partition(&encoder->dedup, partition);
    *generation = (struct nb_generation){.number = generation->number + 1};
    encoder->dedup.gauge.overflows++;
}

/* Returns how many entries the table must have free. That is all that are new, unless the
 * generation is still useful; its further symbols are then written again in each window that uses
 * them. */
static uint32_t count_needed(const struct job *job, struct nb_symbol_encoder symbols)
{
    symbols.is_dry_run = true;
    put_symbols(job, &symbols);
    count_symbols(job, &symbols); /* to restore the flags */
    const uint32_t known = symbols.bounds.locations - symbols.unwritten.locations;
    return known >= symbols.bounds.locations / USEFUL_FRACTION && known > 0
               ? NB_MIN(symbols.unwritten.shared, symbols.bounds.shared)
               : NB_MIN(symbols.unwritten.all, symbols.bounds.all);
}

/* Starts new generations until the format's limits and `dedup` have room for the job's symbols. */
static void make_room(const struct job *job, struct nb_symbol_encoder *symbols)
{
    struct nb_encoder *encoder = job->encoder;
    const struct nb_generation *all = encoder->generations;
    const struct nb_dedup *dedup = &encoder->dedup;
    const uint32_t own = symbols->partition;
    const uint32_t most = symbols->bounds.all;
    if (all[own].symbols + most >= NB_SYMBOL_ID_END ||
        all[own].records + most_records(most) > NB_CHAIN_LIMIT)
        start_generation(encoder, own);

    uint32_t needed =
        dedup->count + most > dedup->gauge.capacity ? count_needed(job, *symbols) : most;
    while (dedup->count > 0 && dedup->count + needed > dedup->gauge.capacity) {
        uint32_t largest = 0;
        for (uint32_t it = 0; it < encoder->partition_index.count; it++)
            largest = all[it].symbols > all[largest].symbols ? it : largest;
        start_generation(encoder, largest);
        needed = largest == own ? most : needed;
    }
    symbols->bounds.shared = NB_MIN(symbols->bounds.shared, needed);
}

/* ---- Records of samples ---- */

static void put_samples(struct nb_partition_index *index, struct nb_symbol_encoder *symbols,
                        struct nb_sample_range service)
{
    const struct nb_profile *profile = symbols->profile;
    struct nb_record *record = &symbols->record;
    struct nb_samples_coder coder = {0};
    for (uint32_t i = service.first; i < service.first + service.count;) {
        const struct nb_sample *sample = &profile->samples[i];
        const struct nb_sample_range alike = nb_profile_alike(profile, i);
        nb_samples_put(&coder, record, profile, alike, profile->by_node[sample->stack],
                       nb_symbols_put_task(symbols, sample), &symbols->payload);
        i += alike.count;
    }
    const char *name = service_of(profile, service);
    *(char *)mempcpy(record->service, name, strnlen(name, NB_NAME_SIZE - 1)) = '\0';
    record->count = nb_profile_sample_count(profile, service);
    record->previous =
        symbols->partition < index->count ? index->chains[symbols->partition].last : 0;
    nb_symbols_put_record(symbols);
    nb_partition_index_note(index, record);
}

static void put_partition(const struct job *job, uint32_t batch)
{
    const struct nb_profile *profile = job->profile;
    struct nb_encoder *encoder = job->encoder;
    const uint64_t key = job->is_common
                             ? nb_common_key(profile->type)
                             : nb_partition_key(service_of(profile, job->range), profile->type);
    const uint32_t partition = nb_partition_index_find(&encoder->partition_index, key);
    struct nb_symbol_encoder symbols = {encoder->codec,
                                        &encoder->segment,
                                        encoder->output,
                                        &encoder->dedup,
                                        &encoder->generations[partition],
                                        profile,
                                        partition,
                                        .record = {.key = key,
                                                   .type = profile->type,
                                                   .batch = batch,
                                                   .start_ms = profile->start_ns / NB_NS_PER_MS,
                                                   .duration_ms = profile->duration_ms,
                                                   .is_coarse = profile->is_coarse,
                                                   .lacks_snapshots = encoder->lacks_snapshots,
                                                   .time_shift = encoder->time_shift},
                                        .payload = nb_codec_writer(encoder->codec)};
    count_symbols(job, &symbols);
    make_room(job, &symbols);
    put_symbols(job, &symbols);
    nb_symbols_start_record(&symbols, NB_RECORD_SAMPLES);
    for (struct nb_sample_range it = {0}; next_service(job, &it);)
        put_samples(&encoder->partition_index, &symbols, it);
}

static bool gets_partition(const struct nb_encoder *encoder, const struct nb_profile *profile,
                           struct nb_sample_range service)
{
    const uint32_t partitions = encoder->partition_index.count;
    const bool is_busy = service.count >= NB_MAX(BUSY_SAMPLES, profile->count / BUSY_FRACTION);
    return partitions < (is_busy ? MOST_OWN_PARTITIONS : USUAL_PARTITIONS) &&
           nb_partition_key(service_of(profile, service), profile->type) !=
               nb_common_key(profile->type);
}

void nb_encoder_put(struct nb_encoder *encoder, const struct nb_profile *profile, uint32_t batch)
{
    const struct job common = {encoder, profile, nb_profile_all(profile), .is_common = true};
    for (struct nb_sample_range it = {0}; it.first + it.count < profile->count;) {
        it = nb_profile_partition(profile, it.first + it.count);
        if (has_partition(encoder, profile, it) || gets_partition(encoder, profile, it))
            put_partition(&(struct job){encoder, profile, .range = it}, batch);
    }
    if (next_service(&common, &(struct nb_sample_range){0}))
        put_partition(&common, batch);
}
