#include "symdb/loader.h"

#include "symdb/format/sample_coder.h"

#include <assert.h>

/* The id of a symbol that is damaged or found no room. It is NB_NONE cut to 16 bits. */
#define MISSING UINT16_MAX
#define LEFT_OUT (UINT16_MAX - 1) /* the id of a task that the filter does not keep */

size_t nb_loader_size(uint32_t capacity)
{
    return nb_round_up(sizeof(struct nb_loader), NB_ARENA_ALIGN) +
           nb_round_up(capacity * sizeof(uint16_t), NB_ARENA_ALIGN);
}

struct nb_loader *nb_loader_new(struct nb_arena *arena, uint32_t capacity, struct nb_reader *reader,
                                struct nb_profile *profile, struct nb_load_options options)
{
    assert(capacity >= NB_LEAST_LOADER_CAPACITY);
    struct nb_loader *loader = nb_arena_take(arena, sizeof(*loader));
    *loader = (struct nb_loader){reader, profile, options, .capacity = capacity};
    loader->ids = nb_arena_take(arena, capacity * sizeof(*loader->ids));
    return loader;
}

void nb_loader_clear_profile(struct nb_loader *loader)
{
    nb_profile_clear(loader->profile);
    nb_loader_continue(loader);
}

void nb_loader_continue(struct nb_loader *loader)
{
    loader->dropped_stack = (uint16_t)nb_table_intern(
        &loader->profile->nodes, &(struct nb_node){NB_ROOT, NB_LOCATION_DROPPED});
    loader->overflowed = false;
    loader->lost_samples = 0;
}

/* ---- The wanted symbols ---- */

static void want(struct nb_loader *loader, uint32_t symbol)
{
    loader->wanted[symbol / 32] |= UINT32_C(1) << symbol % 32;
}

static bool is_wanted(const struct nb_loader *loader, uint32_t symbol)
{
    return loader->wanted[symbol / 32] >> symbol % 32 & 1;
}

/* Returns the symbol's entry in `ids`, or NULL if it is not wanted or is beyond the capacity. */
static uint16_t *slot_of(const struct nb_loader *loader, uint32_t symbol)
{
    uint32_t below = loader->wanted[symbol / 32] & ((UINT32_C(1) << symbol % 32) - 1);
    uint32_t rank = loader->wanted_before[symbol / 32] + (uint32_t)__builtin_popcount(below);
    return symbol <= loader->last_symbol && is_wanted(loader, symbol) && rank < loader->capacity
               ? &loader->ids[rank]
               : NULL;
}

static void make_slots(struct nb_loader *loader)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i <= loader->last_symbol / 32; i++) {
        loader->wanted_before[i] = (uint16_t)count;
        count += (uint32_t)__builtin_popcount(loader->wanted[i]);
    }
    loader->overflowed |= count > loader->capacity;
    memset(loader->ids, 0xff, NB_MIN(count, loader->capacity) * sizeof(*loader->ids));
}

/* ---- From symbols to the profile's tables ---- */

/* Returns a symbol's id in a table of `count` entries, or MISSING. The bound is checked since an
 * untrusted record may refer to a symbol of the wrong kind. */
static uint16_t id_of(const struct nb_loader *loader, uint32_t symbol, uint32_t count)
{
    const uint16_t *slot = slot_of(loader, symbol);
    return slot && *slot < count ? *slot : MISSING;
}

static uint16_t string_of(const struct nb_loader *loader, uint32_t symbol)
{
    return symbol ? id_of(loader, symbol, loader->profile->string_table->strings.count)
                  : NB_STRING_EMPTY;
}

static uint16_t note_overflow(struct nb_loader *loader, uint32_t id)
{
    loader->overflowed |= id == NB_NONE;
    return (uint16_t)id;
}

static uint16_t load_mapping(struct nb_loader *loader, const struct nb_stored_symbol *symbol)
{
    struct nb_code_file file = {.name = string_of(loader, symbol->references[0])};
    if (loader->options.keep != NB_KEEP_NAMES)
        file = (struct nb_code_file){symbol->numbers[0],
                                     (uint32_t)symbol->numbers[1],
                                     (uint32_t)symbol->numbers[2],
                                     file.name,
                                     string_of(loader, symbol->references[1]),
                                     string_of(loader, symbol->references[2]),
                                     0};
    if (file.name == MISSING || file.htlhash == MISSING || file.build_id == MISSING)
        return MISSING;
    return note_overflow(loader, nb_table_intern(&loader->profile->string_table->files, &file));
}

static bool has_addresses(const struct nb_loader *loader, struct nb_function function)
{
    return nb_string_table_file(loader->profile->string_table, function.file)->size > 0;
}

/* A profile has no table of functions, so a function is loaded as a location at offset 0. */
static uint16_t load_function(struct nb_loader *loader, const struct nb_stored_symbol *symbol)
{
    const uint16_t mapping = symbol->references[1];
    const uint64_t kind = symbol->numbers[0];
    struct nb_function function = {
        string_of(loader, symbol->references[0]),
        mapping ? id_of(loader, mapping, loader->profile->string_table->files.count) : NB_FILE_NONE,
        kind < NB_STORED_KIND_COUNT &&
                (kind != NB_FUNCTION_ADDRESS || loader->options.marks_addresses)
            ? (uint16_t)kind
            : NB_FUNCTION_NATIVE,
        string_of(loader, symbol->references[2])};
    if (function.name == MISSING || function.file == MISSING || function.source == MISSING)
        return MISSING;
    if (loader->options.keep == NB_KEEP_ADDRESSES && has_addresses(loader, function))
        function = (struct nb_function){.file = function.file, .kind = NB_FUNCTION_ADDRESS};
    return note_overflow(loader, nb_table_intern(&loader->profile->locations,
                                                 &(struct nb_location){.function = function}));
}

static uint16_t load_location(struct nb_loader *loader, const struct nb_stored_symbol *symbol)
{
    struct nb_profile *profile = loader->profile;
    uint16_t id = id_of(loader, symbol->references[0], profile->locations.count);
    if (id == MISSING || (loader->options.skips_offsets && symbol->numbers[1] == 0))
        return id;
    struct nb_location location = *nb_profile_location(profile, id);
    location.offset = has_addresses(loader, location.function) ? (uint32_t)symbol->numbers[0] : 0;
    location.line =
        location.function.kind == NB_FUNCTION_ADDRESS ? 0 : (uint32_t)symbol->numbers[1];
    return note_overflow(loader, nb_table_intern(&profile->locations, &location));
}

static uint16_t load_node(struct nb_loader *loader, const struct nb_stored_symbol *symbol)
{
    struct nb_profile *profile = loader->profile;
    uint16_t caller = symbol->references[0];
    struct nb_node node = {caller ? id_of(loader, caller, profile->nodes.count) : NB_ROOT,
                           id_of(loader, symbol->references[1], profile->locations.count)};
    if ((caller && node.parent == MISSING) || (node.item == MISSING && !loader->overflowed))
        return MISSING;
    /* A frame that found no room becomes [dropped], and its callees are folded into that node. */
    if (caller && loader->overflowed &&
        nb_profile_node(profile, node.parent)->item == NB_LOCATION_DROPPED)
        return node.parent;
    node.item = node.item == MISSING ? NB_LOCATION_DROPPED : node.item;
    return note_overflow(loader, nb_table_intern(&profile->nodes, &node));
}

static uint16_t load_task(struct nb_loader *loader, const struct nb_stored_symbol *symbol)
{
    struct nb_task task = {.pid = (uint32_t)symbol->numbers[0],
                           .tid = (uint32_t)symbol->numbers[1]};
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++) {
        task.names[i] = string_of(loader, symbol->references[i]);
        if (task.names[i] == MISSING)
            return MISSING;
    }
    const struct nb_load_filter *filter = loader->options.filter;
    if (filter && !filter->keeps_task(filter->context, loader->profile->string_table, &task))
        return LEFT_OUT;
    task = nb_task_keep(task, loader->options.attributes);
    return note_overflow(loader, nb_table_intern(&loader->profile->tasks, &task));
}

static uint16_t load_symbol(struct nb_loader *loader, const struct nb_stored_symbol *symbol)
{
    switch (symbol->kind) {
    case NB_RECORD_STRINGS:
        return note_overflow(
            loader, nb_string_set_intern(&loader->profile->string_table->strings, symbol->text));
    case NB_RECORD_MAPPINGS:
        return load_mapping(loader, symbol);
    case NB_RECORD_FUNCTIONS:
        return load_function(loader, symbol);
    case NB_RECORD_LOCATIONS:
        return load_location(loader, symbol);
    case NB_RECORD_TASKS:
        return load_task(loader, symbol);
    default:
        return load_node(loader, symbol);
    }
}

static void load_record(struct nb_loader *loader, const struct nb_record *record)
{
    struct nb_cursor payload = nb_reader_payload(loader->reader, record);
    struct nb_symbol_coder coder = {.id = record->first};
    for (uint32_t id = record->first; id < record->first + record->count; id++) {
        struct nb_stored_symbol symbol = nb_symbol_parse(&coder, record, &payload);
        uint16_t *slot = slot_of(loader, id);
        if (payload.failed)
            break;
        if (slot)
            *slot = load_symbol(loader, &symbol);
        if (loader->usage)
            memcpy(loader->usage->references[id], symbol.references, sizeof(symbol.references));
        loader->symbols++;
    }
    loader->symbol_bytes += record->end - record->offset;
    nb_reader_check_payload(loader->reader, record, &payload);
}

/* ---- A generation's chain: walked back to find the wanted symbols, then forward to load ---- */

/* Extends `wanted` to all that the record's wanted symbols refer to. False if none is wanted. */
static bool want_references(struct nb_loader *loader, const struct nb_record *record)
{
    uint32_t count = record->count;
    while (count > 0 && !is_wanted(loader, record->first + count - 1))
        count--;
    if (count == 0 || record->kind == NB_RECORD_STRINGS)
        return count > 0;

    uint16_t(*references)[NB_SYMBOL_REFERENCES] = (void *)loader->ids;
    struct nb_cursor payload = nb_reader_payload(loader->reader, record);
    struct nb_symbol_coder coder = {.id = record->first};
    for (uint32_t i = 0; i < count; i++) {
        struct nb_stored_symbol symbol = nb_symbol_parse(&coder, record, &payload);
        memcpy(references[i], symbol.references, sizeof(symbol.references));
    }
    while (count-- > 0) {
        for (size_t i = 0; is_wanted(loader, record->first + count) && i < NB_SYMBOL_REFERENCES;
             i++)
            want(loader, references[count][i]);
    }
    return true;
}

static void load_chain(struct nb_loader *loader, struct nb_record record, bool wants_all)
{
    loader->last_symbol = loader->chain_length = loader->symbols = loader->symbol_bytes = 0;
    while (loader->chain_length < NB_CHAIN_LIMIT &&
           nb_reader_follow_symbols(loader->reader, &record)) {
        loader->last_symbol = NB_MAX(loader->last_symbol, record.first + record.count - 1);
        if (loader->options.skips_stacks && record.kind != NB_RECORD_STRINGS &&
            record.kind != NB_RECORD_TASKS)
            continue;
        if (wants_all || want_references(loader, &record))
            loader->chain[loader->chain_length++] = record.offset;
    }
    make_slots(loader);
    if (loader->usage) {
        memset(loader->usage->references, 0,
               (loader->last_symbol + 1) * sizeof(*loader->usage->references));
        memset(loader->usage->is_used, 0, loader->last_symbol + 1);
    }
    for (uint32_t i = loader->chain_length; i-- > 0;) {
        if (nb_reader_head_at(loader->reader, loader->chain[i], &record) &&
            nb_record_has_symbols(&record))
            load_record(loader, &record);
    }
}

static bool lies_between(const struct nb_record *record, const struct nb_sample *sample,
                         uint32_t from_ms, uint32_t to_ms)
{
    uint32_t time_ms = record->is_coarse ? record->duration_ms - 1 : sample->time_ms;
    return time_ms >= from_ms && time_ms < to_ms;
}

void nb_loader_want_used(struct nb_loader *loader, const struct nb_record *samples,
                         uint32_t from_ms, uint32_t to_ms)
{
    struct nb_cursor payload = nb_reader_payload(loader->reader, samples);
    struct nb_samples_coder coder = {0};
    if (!loader->is_collecting)
        memset(loader->wanted, 0, sizeof(loader->wanted));
    loader->is_collecting = true;
    for (struct nb_sample sample; nb_samples_parse(&coder, samples, &payload, &sample);) {
        if (lies_between(samples, &sample, from_ms, to_ms)) {
            want(loader, sample.stack);
            want(loader, sample.task);
        }
    }
}

void nb_loader_load_wanted(struct nb_loader *loader, const struct nb_record *samples)
{
    loader->is_collecting = false;
    load_chain(loader, *samples, false);
}

void nb_loader_load_generation(struct nb_loader *loader, const struct nb_record *samples)
{
    memset(loader->wanted, 0xff, sizeof(loader->wanted));
    load_chain(loader, *samples, true);
}

/* ---- Samples ---- */

/* In format 1, a sample refers to the string that is its thread's name. */
static uint16_t task_of(struct nb_loader *loader, uint16_t symbol)
{
    if (loader->reader->segment.version == 1)
        return load_task(loader, &(struct nb_stored_symbol){.references[NB_THREAD_NAME] = symbol});
    const uint16_t *slot = slot_of(loader, symbol);
    return slot && (*slot < loader->profile->tasks.count ||
                    (*slot == LEFT_OUT && loader->options.filter))
               ? *slot
               : MISSING;
}

/* Replaces the symbols of a sample with their ids. False if the filter leaves the sample out. */
static bool find_ids(struct nb_loader *loader, struct nb_sample *sample)
{
    const struct nb_profile *profile = loader->profile;
    const struct nb_load_filter *filter = loader->options.filter;
    if (loader->usage)
        loader->usage->is_used[sample->stack] = loader->usage->is_used[sample->task] = true;
    const uint16_t stack = id_of(loader, sample->stack, profile->nodes.count);
    const uint16_t task = task_of(loader, sample->task);
    sample->stack = stack == MISSING ? loader->dropped_stack : stack;
    sample->task = task == MISSING ? NB_TASK_DROPPED : task;
    return task == MISSING && filter ? filter->keeps_task(filter->context, profile->string_table,
                                                          nb_profile_task(profile, NB_TASK_DROPPED))
                                     : task != LEFT_OUT;
}

void nb_loader_load_samples(struct nb_loader *loader, const struct nb_record *record,
                            uint32_t from_ms, uint32_t to_ms)
{
    struct nb_profile *profile = loader->profile;
    struct nb_cursor payload = nb_reader_payload(loader->reader, record);
    struct nb_samples_coder coder = {0};
    uint16_t service = note_overflow(
        loader, nb_string_set_intern(&profile->string_table->strings, record->service));
    profile->type = record->type;
    profile->is_coarse = record->is_coarse || loader->coarsens;
    profile->start_ns = record->start_ms * NB_NS_PER_MS;
    profile->duration_ms = NB_MIN(record->duration_ms, to_ms);
    for (struct nb_sample sample; nb_samples_parse(&coder, record, &payload, &sample);) {
        sample.service = service == MISSING ? NB_STRING_DROPPED : service;
        if (lies_between(record, &sample, from_ms, to_ms) && find_ids(loader, &sample) &&
            !nb_profile_add(profile, sample)) {
            loader->overflowed = true;
            loader->lost_samples += sample.count;
        }
    }
    nb_reader_check_payload(loader->reader, record, &payload);
}

uint32_t nb_loader_count_used(const struct nb_loader *loader)
{
    struct nb_symbol_usage *usage = loader->usage;
    uint32_t count = 0;
    for (uint32_t id = loader->last_symbol; id > 0; id--) {
        count += usage->is_used[id];
        for (size_t i = 0; usage->is_used[id] && i < NB_SYMBOL_REFERENCES; i++)
            usage->is_used[usage->references[id][i]] = true;
    }
    return NB_MIN(count, loader->symbols);
}
