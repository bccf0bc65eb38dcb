#include "symdb/encoder.h"

#include "symdb/format/sample_coder.h"
#include "symdb/format/symbol_coder.h"

_Static_assert(NB_TASK_NAME_COUNT == NB_SYMBOL_REFERENCES, "a task's names are its references");

/* In a dry run, the id of each symbol that has not been written. No real id is this high. */
#define UNWRITTEN (NB_SYMBOL_LIMIT - 1)

/* A segment gives a partition to any service until it has USUAL_PARTITIONS. After that, it gives one
 * only to a service with BUSY_SAMPLES and 1/BUSY_FRACTION of a profile, until only the room for the
 * common partitions is left. */
#define USUAL_PARTITIONS 32
#define BUSY_SAMPLES 64
#define BUSY_FRACTION 16
#define MOST_OWN_PARTITIONS (NB_PARTITION_LIMIT - NB_TYPE_COUNT)

/* Upper bounds on the symbols that one partition of a profile uses. */
struct bounds {
    uint32_t all;
    uint32_t shared; /* the symbols that are looked up repeatedly, and so must be in `dedup` */
    bool has_sources;
};

/* One partition of a profile, while it is being written. */
struct job {
    struct nb_encoder *encoder;
    const struct nb_profile *profile;
    struct nb_sample_range range; /* one service; or the whole profile */
    bool is_common; /* leave out the services that have partitions */
    struct bounds bounds;
    uint32_t partition;      /* its position in the partition index */
    struct nb_record record; /* the record that is being built */
    struct nb_symbol_coder coder;
    struct nb_writer payload;
    bool is_dry_run; /* write nothing, and only count the new symbols in `unwritten` */
    uint32_t unwritten;
    struct known_file {
        uint16_t id, mapping;
    } known_files[16]; /* a cache, since most locations are in a few files */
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
    return key != nb_common_key(profile->type) && nb_partition_index_find(index, key) < index->count;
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

/* Also flags the job's nodes and locations in the profile's scratch arrays. */
static struct bounds count_symbols(const struct job *job)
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
    return (struct bounds){shared + 3 * locations + nodes, shared, sources > 0};
}

/* Bounds the records that `symbols` need. Only the last record of each kind is partly filled, and a
 * full record holds at least 31 symbols, since 31 of the longest names fit a payload. */
static uint32_t most_records(uint32_t symbols)
{
    return NB_RECORD_UNKNOWN + symbols / (NB_PAYLOAD_LIMIT / NB_STORED_SYMBOL_SIZE - 1);
}

static bool symbols_fit(const struct nb_encoder *encoder, const struct nb_profile *profile,
                        struct nb_sample_range range)
{
    const struct bounds bounds = count_symbols(&(struct job){.profile = profile, .range = range});
    return bounds.all <= NB_USED_SYMBOL_LIMIT && bounds.shared <= encoder->dedup.gauge.capacity;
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

/* ---- Records of symbols ---- */

static void put_record(struct job *job)
{
    struct nb_encoder *encoder = job->encoder;
    const struct nb_generation *generation = &encoder->generations[job->partition];
    job->record.generation = generation->number;
    job->record.symbols = generation->last;
    nb_codec_put_record(encoder->codec, &encoder->segment, &job->record, job->payload.size,
                        encoder->output);
    job->payload.size = 0;
}

/* Writes the current record of symbols, unless it is empty, and starts a record of `kind`. */
static void start_record(struct job *job, enum nb_record_kind kind)
{
    static const uint8_t shapes[NB_RECORD_UNKNOWN][2] = {
        [NB_RECORD_MAPPINGS] = {3, 3},
        [NB_RECORD_FUNCTIONS] = {2, 1},
        [NB_RECORD_LOCATIONS] = {1, 1},
        [NB_RECORD_NODES] = {2, 0},
        [NB_RECORD_TASKS] = {NB_TASK_NAME_COUNT, 2}};
    struct nb_generation *generation = &job->encoder->generations[job->partition];
    struct nb_record *record = &job->record;
    record->count = job->coder.id - record->first;
    if (record->count > 0) {
        put_record(job);
        generation->last = record->offset;
        generation->records++;
    }
    record->kind = kind;
    record->first = generation->symbols + 1U;
    record->reference_count =
        shapes[kind][0] + (job->bounds.has_sources && kind == NB_RECORD_FUNCTIONS);
    record->number_count =
        shapes[kind][1] + (job->bounds.has_sources && kind == NB_RECORD_LOCATIONS);
    job->coder = (struct nb_symbol_coder){.id = record->first};
}

/* Returns the symbol's id, and writes the symbol unless it is known to have been written. */
static uint16_t intern(struct job *job, const struct nb_stored_symbol *symbol, bool is_shared)
{
    struct nb_dedup *dedup = &job->encoder->dedup;
    uint16_t id = nb_dedup_find(dedup, job->partition, symbol);
    job->unwritten += id == 0;
    if (id != 0 || job->is_dry_run)
        return id ? id : UNWRITTEN;

    if (symbol->kind != job->record.kind ||
        job->coder.id - job->record.first == NB_RECORD_SYMBOL_LIMIT ||
        job->payload.size + NB_STORED_SYMBOL_SIZE > job->payload.capacity)
        start_record(job, symbol->kind);
    nb_symbol_put(&job->coder, &job->record, symbol, &job->payload);
    id = ++job->encoder->generations[job->partition].symbols;
    job->bounds.shared -= is_shared;
    if (is_shared || dedup->count + job->bounds.shared < dedup->gauge.capacity)
        nb_dedup_add(dedup, job->partition, symbol, id);
    return id;
}

static uint16_t intern_string(struct job *job, uint16_t string, bool is_shared)
{
    struct nb_stored_symbol symbol = {
        .kind = NB_RECORD_STRINGS, .text = nb_string_table_at(job->profile->string_table, string)};
    return string == NB_STRING_EMPTY ? 0 : intern(job, &symbol, is_shared);
}

/* Returns the symbol of a file's mapping. With NB_RECORD_STRINGS, only writes the file's strings. */
static uint16_t intern_file(struct job *job, uint16_t id, enum nb_record_kind kind)
{
    struct known_file *known = &job->known_files[id % NB_COUNT(job->known_files)];
    const bool needs_mapping = kind != NB_RECORD_STRINGS;
    if (id == NB_FILE_NONE)
        return 0;
    if (known->id == id && (known->mapping != 0 || !needs_mapping))
        return known->mapping;
    const struct nb_code_file *file = nb_string_table_file(job->profile->string_table, id);
    struct nb_stored_symbol mapping = {{file->start, file->size, file->offset},
                                       .kind = NB_RECORD_MAPPINGS};
    mapping.references[0] = intern_string(job, file->name, true);
    mapping.references[1] = intern_string(job, file->htlhash, true);
    mapping.references[2] = intern_string(job, file->build_id, true);
    *known = (struct known_file){id, needs_mapping ? intern(job, &mapping, true) : 0};
    return known->mapping;
}

/* Symbols are written in one pass for each kind, since similar data compresses best together. This
 * does one pass for one location. It takes the id that the previous pass returned as `earlier`, and
 * returns that of the location's name, then of its function, and last of the location itself. */
static uint16_t intern_location(struct job *job, const struct nb_location *location,
                                enum nb_record_kind kind, uint16_t earlier)
{
    const struct nb_function *function = &location->function;
    if (kind == NB_RECORD_LOCATIONS)
        return intern(
            job,
            &(struct nb_stored_symbol){{location->offset, location->line}, {earlier}, .kind = kind},
            false);

    const uint16_t mapping = intern_file(job, function->file, kind);
    const uint16_t source = intern_string(job, function->source, true);
    if (kind == NB_RECORD_STRINGS)
        return intern_string(job, function->name, false);
    if (kind == NB_RECORD_MAPPINGS)
        return earlier;
    return intern(job,
                  &(struct nb_stored_symbol){{function->kind}, {earlier, mapping, source}, .kind = kind},
                  false);
}

/* Returns the symbol of a sample's task. With NB_RECORD_STRINGS, only writes the task's names. */
static uint16_t intern_task(struct job *job, const struct nb_sample *sample,
                            enum nb_record_kind kind)
{
    const struct nb_task *task = nb_profile_task(job->profile, sample->task);
    struct nb_stored_symbol symbol = {{task->pid, task->tid}, .kind = NB_RECORD_TASKS};
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        symbol.references[i] = intern_string(job, task->names[i], true);
    return kind == NB_RECORD_TASKS ? intern(job, &symbol, true) : 0;
}

static void put_tasks(struct job *job, enum nb_record_kind kind)
{
    const struct nb_sample *samples = job->profile->samples;
    for (struct nb_sample_range it = {0}; next_service(job, &it);) {
        for (uint32_t i = it.first; i < it.first + it.count; i++) {
            if (i == it.first || samples[i].task != samples[i - 1].task)
                intern_task(job, &samples[i], kind);
        }
    }
}

/* Writes the new symbols, and replaces the flags in the profile's scratch arrays with symbol ids. A
 * location's id is kept plus one, so that 0 still means that the partition does not use it. */
static void put_symbols(struct job *job)
{
    const struct nb_profile *profile = job->profile;
    put_tasks(job, NB_RECORD_STRINGS);
    for (enum nb_record_kind kind = NB_RECORD_STRINGS; kind <= NB_RECORD_LOCATIONS; kind++) {
        for (uint32_t id = 0; id < profile->locations.count; id++) {
            uint16_t *slot = &profile->by_location[id];
            if (*slot)
                *slot = intern_location(job, nb_profile_location(profile, id), kind, *slot - 1) + 1;
        }
    }
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(profile, id);
        if (!profile->by_node[id])
            continue;
        const uint16_t caller = node->parent == NB_ROOT ? 0 : profile->by_node[node->parent];
        const struct nb_stored_symbol symbol = {
            .references = {caller, profile->by_location[node->item] - 1}, .kind = NB_RECORD_NODES};
        profile->by_node[id] = intern(job, &symbol, false);
    }
    put_tasks(job, NB_RECORD_TASKS);
}

/* ---- Generations ---- */

static void start_generation(struct nb_encoder *encoder, uint32_t partition)
{
    struct nb_generation *generation = &encoder->generations[partition];
    nb_dedup_remove_partition(&encoder->dedup, partition);
    *generation = (struct nb_generation){.number = generation->number + 1};
    encoder->dedup.gauge.overflows++;
}

/* Returns an upper bound, since a shared symbol is counted each time that it is looked up. */
static uint32_t count_unwritten(struct job job)
{
    job.is_dry_run = true;
    put_symbols(&job);
    count_symbols(&job); /* to restore the flags */
    return NB_MIN(job.unwritten, job.bounds.all);
}

/* Starts new generations until the format's limits and `dedup` have room for the job's symbols. */
static void make_room(struct job *job)
{
    struct nb_encoder *encoder = job->encoder;
    const struct nb_generation *all = encoder->generations;
    const struct nb_dedup *dedup = &encoder->dedup;
    const uint32_t most = job->bounds.all;
    if (all[job->partition].symbols + most >= UNWRITTEN ||
        all[job->partition].records + most_records(most) > NB_CHAIN_LIMIT)
        start_generation(encoder, job->partition);

    uint32_t needed = dedup->count + most > dedup->gauge.capacity ? count_unwritten(*job) : most;
    while (dedup->count > 0 && dedup->count + needed > dedup->gauge.capacity) {
        uint32_t largest = 0;
        for (uint32_t it = 0; it < encoder->partition_index.count; it++)
            largest = all[it].symbols > all[largest].symbols ? it : largest;
        start_generation(encoder, largest);
        needed = largest == job->partition ? most : needed;
    }
    job->bounds.shared = NB_MIN(job->bounds.shared, needed);
}

/* ---- Records of samples ---- */

static void put_samples(struct job *job, struct nb_sample_range service)
{
    const struct nb_profile *profile = job->profile;
    struct nb_partition_index *index = &job->encoder->partition_index;
    struct nb_samples_coder coder = {0};
    for (uint32_t i = service.first; i < service.first + service.count;) {
        const struct nb_sample *sample = &profile->samples[i];
        const struct nb_sample_range alike = nb_profile_alike(profile, i);
        nb_samples_put(&coder, profile, alike, profile->by_node[sample->stack],
                       intern_task(job, sample, NB_RECORD_TASKS), &job->payload);
        i += alike.count;
    }
    const char *name = service_of(profile, service);
    *(char *)mempcpy(job->record.service, name, strnlen(name, NB_NAME_SIZE - 1)) = '\0';
    job->record.count = nb_profile_sample_count(profile, service);
    job->record.previous = job->partition < index->count ? index->chains[job->partition].last : 0;
    put_record(job);
    nb_partition_index_note(index, &job->record);
}

static void put_partition(struct job job, uint32_t batch)
{
    const struct nb_profile *profile = job.profile;
    struct nb_encoder *encoder = job.encoder;
    job.bounds = count_symbols(&job);
    job.payload = nb_codec_writer(encoder->codec);
    job.record = (struct nb_record){
        .key = job.is_common ? nb_common_key(profile->type)
                             : nb_partition_key(service_of(profile, job.range), profile->type),
        .type = profile->type,
        .batch = batch,
        .start_ms = profile->start_ns / NB_NS_PER_MS,
        .duration_ms = profile->duration_ms,
        .is_coarse = profile->is_coarse,
        .lacks_snapshots = encoder->lacks_snapshots};
    job.partition = nb_partition_index_find(&encoder->partition_index, job.record.key);
    make_room(&job);
    put_symbols(&job);
    start_record(&job, NB_RECORD_SAMPLES);
    for (struct nb_sample_range it = {0}; next_service(&job, &it);)
        put_samples(&job, it);
}

static bool gets_partition(const struct nb_encoder *encoder, const struct nb_profile *profile,
                           struct nb_sample_range service)
{
    const uint32_t partitions = encoder->partition_index.count;
    const bool is_busy = service.count >= NB_MAX(BUSY_SAMPLES, profile->count / BUSY_FRACTION);
    return partitions < (is_busy ? MOST_OWN_PARTITIONS : USUAL_PARTITIONS) &&
           nb_partition_key(service_of(profile, service), profile->type) != nb_common_key(profile->type);
}

void nb_encoder_put(struct nb_encoder *encoder, const struct nb_profile *profile, uint32_t batch)
{
    const struct job common = {encoder, profile, nb_profile_all(profile), .is_common = true};
    for (struct nb_sample_range it = {0}; it.first + it.count < profile->count;) {
        it = nb_profile_partition(profile, it.first + it.count);
        if (has_partition(encoder, profile, it) || gets_partition(encoder, profile, it))
            put_partition((struct job){encoder, profile, .range = it}, batch);
    }
    if (next_service(&common, &(struct nb_sample_range){0}))
        put_partition(common, batch);
}
