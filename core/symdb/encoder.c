#include "symdb/encoder.h"

#include "symdb/sample_coder.h"

_Static_assert(NB_FUNCTION_KERNEL == 1 && NB_FUNCTION_ADDRESS == 4, "the format has these");

/* One partition of a profile, on its way out. */
struct job {
    struct nb_encoder *encoder;
    struct nb_profile *profile;
    struct nb_sample_range run;
    uint32_t partition;
    struct nb_record record; /* that is being made */
    struct nb_symbol_coder coder;
    struct nb_pen out;
    bool is_rehearsal; /* which writes nothing, and counts the symbols that it lacks */
    uint32_t lacking;
};

/* In a rehearsal, the id of each that is lacking. No generation is let grow so far. */
#define LACKING NB_SYMBOL_LIMIT

void nb_encoder_clear(struct nb_encoder *encoder)
{
    nb_dedup_clear(&encoder->dedup);
    nb_partition_index_clear(&encoder->partition_index);
    memset(encoder->generations, 0, sizeof(encoder->generations));
}

/* ---- Room ---- */

static const char *service_of(const struct nb_profile *profile, struct nb_sample_range run)
{
    return nb_string_table_at(profile->string_table, profile->samples[run.first].service);
}

/* The most symbols that a partition can use. Leaves its nodes and locations marked. */
static uint32_t mark_symbols(struct nb_profile *profile, struct nb_sample_range run)
{
    uint32_t nodes = 0;
    uint32_t locations = 0;
    uint32_t tasks = 1;
    nb_profile_mark_used(profile, run);
    for (uint32_t id = 0; id < profile->nodes.count; id++)
        nodes += profile->by_node[id];
    for (uint32_t id = 0; id < profile->locations.count; id++)
        locations += profile->by_location[id];
    for (uint32_t i = run.first + 1; i < run.first + run.count; i++)
        tasks += profile->samples[i].task != profile->samples[i - 1].task;
    tasks = NB_MIN(tasks, profile->tasks.count);
    uint32_t files = NB_MIN(locations, profile->string_table->files.count);
    uint32_t strings = NB_MIN(locations + 3 * files + NB_TASK_NAME_COUNT * tasks,
                              profile->string_table->strings.count);
    return nodes + 2 * locations + files + tasks + strings;
}

/* Each kind ends in a record that is not full; the others hold 31 of the longest names or more. */
static uint32_t most_records(uint32_t symbols)
{
    return NB_RECORD_KIND_COUNT + symbols / (NB_PAYLOAD_LIMIT / NB_STORED_SYMBOL_SIZE - 1);
}

enum nb_fit nb_encoder_fit(const struct nb_encoder *encoder, struct nb_profile *profile)
{
    const struct nb_partition_index *partition_index = &encoder->partition_index;
    uint32_t partitions = 0;
    uint32_t new_ones = 0;
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count; partitions++) {
        run = nb_profile_partition(profile, run.first + run.count);
        uint32_t symbols = mark_symbols(profile, run);
        if (symbols > NB_MIN(NB_USED_SYMBOL_LIMIT, encoder->dedup.gauge.capacity) ||
            nb_samples_bound(profile, run) > NB_PAYLOAD_LIMIT)
            return NB_FITS_NOWHERE;
        uint32_t key = encoder->key_of(service_of(profile, run), profile->type);
        new_ones += nb_partition_index_find(partition_index, key) == partition_index->count;
    }
    return partitions > NB_PARTITION_LIMIT                          ? NB_FITS_NOWHERE
           : partition_index->count + new_ones > NB_PARTITION_LIMIT ? NB_FITS_A_NEW_SEGMENT
                                                                    : NB_FITS;
}

/* ---- Symbols ---- */

static void put_record(struct job *job)
{
    const struct nb_generation *generation = &job->encoder->generations[job->partition];
    job->record.generation = generation->number;
    job->record.symbols = generation->last;
    nb_segment_writer_put(job->encoder->writer, &job->record, job->out.size);
    job->out.size = 0;
}

static void end_symbols(struct job *job)
{
    struct nb_generation *generation = &job->encoder->generations[job->partition];
    job->record.count = job->coder.id - job->record.first;
    if (job->record.count > 0) {
        put_record(job);
        generation->last = job->record.offset;
        generation->records++;
    }
    job->record.first = generation->symbols + 1U;
    job->coder = (struct nb_symbol_coder){.id = job->record.first};
}

static uint16_t intern(struct job *job, const struct nb_stored_symbol *symbol)
{
    if (job->is_rehearsal) {
        uint16_t known = nb_dedup_find(&job->encoder->dedup, job->partition, symbol);
        job->lacking += known == 0;
        return known ? known : LACKING;
    }
    uint16_t *id = nb_dedup_intern(&job->encoder->dedup, job->partition, symbol);
    if (*id != 0)
        return *id;
    if (symbol->kind != job->record.kind ||
        job->coder.id - job->record.first == NB_RECORD_SYMBOL_LIMIT ||
        job->out.size + NB_STORED_SYMBOL_SIZE > job->out.capacity)
        end_symbols(job);
    job->record.kind = symbol->kind;
    nb_symbol_put(&job->coder, symbol, &job->out);
    return *id = ++job->encoder->generations[job->partition].symbols;
}

static uint16_t intern_string(struct job *job, uint16_t string)
{
    struct nb_stored_symbol symbol = {
        NB_RECORD_STRINGS, .text = nb_string_table_at(job->profile->string_table, string)};
    return string == NB_STRING_EMPTY ? 0 : intern(job, &symbol);
}

/* Interns the parts of a location up to one kind, and returns the last. A pass for each kind keeps
 * like with like, which compresses best. */
static uint16_t intern_location(struct job *job, const struct nb_location *location,
                                enum nb_record_kind last)
{
    const struct nb_function *function = &location->function;
    const struct nb_code_file *file =
        nb_string_table_file(job->profile->string_table, function->file);
    struct nb_stored_symbol symbol = {NB_RECORD_MAPPINGS,
                                      .numbers = {file->start, file->size, file->offset}};
    symbol.references[0] = intern_string(job, file->name);
    symbol.references[1] = intern_string(job, file->htlhash);
    symbol.references[2] = intern_string(job, file->build_id);
    uint16_t name = intern_string(job, function->name);
    if (last == NB_RECORD_STRINGS)
        return name;

    uint16_t id = function->file == NB_FILE_NONE ? 0 : intern(job, &symbol);
    symbol = (struct nb_stored_symbol){NB_RECORD_FUNCTIONS, {name, id}, .numbers = {function->kind}};
    if (last >= NB_RECORD_FUNCTIONS)
        id = intern(job, &symbol);
    symbol = (struct nb_stored_symbol){NB_RECORD_LOCATIONS, {id}, .numbers = {location->offset}};
    return last == NB_RECORD_LOCATIONS ? intern(job, &symbol) : id;
}

/* Whether any task of the partition has more than its thread's name. */
static bool has_tasks(const struct nb_profile *profile, struct nb_sample_range run)
{
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        const struct nb_task *task = nb_profile_task(profile, profile->samples[i].task);
        for (enum nb_attribute it = NB_THREAD_NAME + 1; it < NB_ATTRIBUTE_COUNT; it++) {
            if (nb_task_attribute(task, it) != 0)
                return true;
        }
    }
    return false;
}

/* Interns a sample's task, or only its strings. Returns the task, or else its thread's name. */
static uint16_t intern_task(struct job *job, uint32_t sample, enum nb_record_kind last)
{
    const struct nb_task *task = nb_profile_task(job->profile, job->profile->samples[sample].task);
    struct nb_stored_symbol symbol = {NB_RECORD_TASKS, .numbers = {task->pid, task->tid}};
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        symbol.references[i] = intern_string(job, task->names[i]);
    return last == NB_RECORD_TASKS && job->record.has_tasks ? intern(job, &symbol)
                                                           : symbol.references[NB_THREAD_NAME];
}

static void put_tasks(struct job *job, enum nb_record_kind last)
{
    const struct nb_sample *samples = job->profile->samples;
    for (uint32_t i = job->run.first; i < job->run.first + job->run.count; i++) {
        if (i == job->run.first || samples[i].task != samples[i - 1].task)
            intern_task(job, i, last);
    }
}

/* Turns the marks in the profile's scratch into symbols' ids. */
static void put_symbols(struct job *job)
{
    struct nb_profile *profile = job->profile;
    if (!job->is_rehearsal)
        put_tasks(job, NB_RECORD_STRINGS);
    for (enum nb_record_kind kind = job->is_rehearsal ? NB_RECORD_LOCATIONS : NB_RECORD_STRINGS;
         kind <= NB_RECORD_LOCATIONS; kind++) {
        for (uint32_t id = 0; id < profile->locations.count; id++) {
            uint16_t *mark = &profile->by_location[id];
            uint16_t symbol =
                *mark ? intern_location(job, nb_profile_location(profile, id), kind) : 0;
            *mark = kind == NB_RECORD_LOCATIONS ? symbol : *mark;
        }
    }
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(profile, id);
        if (!profile->by_node[id])
            continue;
        uint16_t caller = node->parent == NB_ROOT ? 0 : profile->by_node[node->parent];
        profile->by_node[id] = intern(
            job, &(struct nb_stored_symbol){
                     NB_RECORD_NODES, .references = {caller, profile->by_location[node->item]}});
    }
    put_tasks(job, NB_RECORD_TASKS);
}

/* ---- Generations ---- */

static void start_generation(struct nb_encoder *encoder, uint32_t partition)
{
    struct nb_generation *generation = &encoder->generations[partition];
    nb_dedup_forget(&encoder->dedup, partition);
    *generation = (struct nb_generation){.number = generation->number + 1};
    encoder->dedup.gauge.overflows++;
}

/* Some are counted more than once. */
static uint32_t count_lacking(struct job job)
{
    job.is_rehearsal = true;
    put_symbols(&job);
    nb_profile_mark_used(job.profile, job.run);
    return job.lacking;
}

/* Leaves the partition's nodes and locations marked. */
static void make_room(const struct job *job)
{
    struct nb_encoder *encoder = job->encoder;
    const struct nb_generation *all = encoder->generations;
    const struct nb_dedup *dedup = &encoder->dedup;
    const uint32_t most = mark_symbols(job->profile, job->run);
    if (all[job->partition].symbols + most >= NB_SYMBOL_LIMIT ||
        all[job->partition].records + most_records(most) > NB_CHAIN_LIMIT)
        start_generation(encoder, job->partition);

    uint32_t needed = dedup->count + most > dedup->gauge.capacity ? count_lacking(*job) : most;
    while (dedup->count + NB_MIN(needed, most) > dedup->gauge.capacity) {
        uint32_t largest = 0;
        for (uint32_t it = 0; it < encoder->partition_index.count; it++)
            largest = all[it].symbols > all[largest].symbols ? it : largest;
        start_generation(encoder, largest);
        needed = largest == job->partition ? most : needed;
    }
}

/* ---- Samples ---- */

static void put_samples(struct job *job)
{
    const struct nb_profile *profile = job->profile;
    struct nb_partition_index *partition_index = &job->encoder->partition_index;
    struct nb_samples_coder coder = {0};
    for (uint32_t i = job->run.first; i < job->run.first + job->run.count;) {
        struct nb_sample_range alike = nb_profile_alike(profile, i);
        nb_samples_put(&coder, profile, alike, profile->by_node[profile->samples[i].stack],
                       intern_task(job, i, NB_RECORD_TASKS), &job->out);
        i += alike.count;
    }
    job->record.kind = NB_RECORD_SAMPLES;
    job->record.count = nb_profile_total(profile, job->run);
    job->record.lacks_snapshots =
        job->encoder->lacks_snapshots && profile->type >= NB_TYPE_ALLOC_OBJECTS;
    job->record.previous =
        job->partition < partition_index->count ? partition_index->chains[job->partition].last : 0;
    put_record(job);
    nb_partition_index_note(partition_index, &job->record);
}

void nb_encoder_put(struct nb_encoder *encoder, struct nb_profile *profile, uint32_t batch)
{
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count;) {
        run = nb_profile_partition(profile, run.first + run.count);
        const char *service = service_of(profile, run);
        struct job job = {encoder, profile, run, .out = nb_codec_pen(encoder->writer->codec)};
        job.record = (struct nb_record){.key = encoder->key_of(service, profile->type),
                                        .type = profile->type,
                                        .batch = batch,
                                        .has_tasks = has_tasks(profile, run),
                                        .start_ms = profile->start_ns / NB_NS_PER_MS,
                                        .duration_ms = profile->duration_ms};
        memcpy(job.record.service, service, strnlen(service, NB_NAME_SIZE - 1));
        job.partition = nb_partition_index_find(&encoder->partition_index, job.record.key);
        make_room(&job);
        end_symbols(&job); /* there are none yet, and this numbers the first */
        put_symbols(&job);
        end_symbols(&job);
        put_samples(&job);
    }
}
