#include "symdb/symbol_encoder.h"

_Static_assert(NB_TASK_NAME_COUNT == NB_SYMBOL_REFERENCES, "a task's names are its references");

/* In a dry run, the id of each symbol that has not been written. */
#define UNWRITTEN NB_SYMBOL_ID_END

/* ---- Records ---- */

void nb_symbols_put_record(struct nb_symbol_encoder *symbols)
{
    symbols->record.generation = symbols->generation->number;
    symbols->record.symbols = symbols->generation->last;
    nb_codec_put_record(symbols->codec, symbols->segment, &symbols->record, symbols->payload.size,
                        symbols->output);
    symbols->payload.size = 0;
}

void nb_symbols_start_record(struct nb_symbol_encoder *symbols, enum nb_record_kind kind)
{
    static const uint8_t shapes[NB_RECORD_UNKNOWN][2] = {
        [NB_RECORD_MAPPINGS] = {3, 3},
        [NB_RECORD_FUNCTIONS] = {2, 1},
        [NB_RECORD_LOCATIONS] = {1, 1},
        [NB_RECORD_NODES] = {2, 0},
        [NB_RECORD_TASKS] = {NB_TASK_NAME_COUNT, 2}};
    struct nb_generation *generation = symbols->generation;
    struct nb_record *record = &symbols->record;
    record->count = symbols->coder.id - record->first;
    if (record->count > 0) {
        nb_symbols_put_record(symbols);
        generation->last = record->offset;
        generation->records++;
    }
    record->kind = kind;
    record->first = generation->symbols + 1U;
    record->reference_count =
        shapes[kind][0] + (symbols->has_sources && kind == NB_RECORD_FUNCTIONS);
    record->number_count = shapes[kind][1] + (symbols->has_sources && kind == NB_RECORD_LOCATIONS);
    symbols->coder = (struct nb_symbol_coder){.id = record->first};
}

/* Writes a symbol, and returns its id. */
static uint16_t put(struct nb_symbol_encoder *symbols, const struct nb_stored_symbol *symbol)
{
    symbols->unwritten.all++;
    if (symbols->is_dry_run)
        return UNWRITTEN;
    if (symbol->kind != symbols->record.kind ||
        symbols->coder.id - symbols->record.first == NB_RECORD_SYMBOL_LIMIT ||
        symbols->payload.size + NB_STORED_SYMBOL_SIZE > symbols->payload.capacity)
        nb_symbols_start_record(symbols, symbol->kind);
    nb_symbol_put(&symbols->coder, &symbols->record, symbol, &symbols->payload);
    return ++symbols->generation->symbols;
}

/* ---- The table of written symbols ---- */

/* What it costs to write a symbol again, because the table lacks it. */
enum worth {
    SHARED, /* it would be written many times in one window */
    COSTLY, /* a location or a function, whose name takes most of a spool's bytes */
    CHEAP,  /* a node, which takes about 3 bytes */
};

/* Returns the entries that a symbol must leave free for those that are worth more. A node leaves
 * room for three more windows' locations. */
static uint32_t reserve_for(const struct nb_symbol_encoder *symbols, enum worth worth)
{
    const uint32_t capacity = symbols->dedup->gauge.capacity;
    const uint32_t for_shared = NB_MAX(symbols->bounds.shared, capacity / 32);
    return worth == SHARED   ? 0
           : worth == COSTLY ? for_shared
                             : for_shared + NB_MIN(3 * symbols->bounds.locations, capacity / 2);
}

static uint16_t find(const struct nb_symbol_encoder *symbols, const struct nb_stored_symbol *key)
{
    return nb_dedup_find(symbols->dedup, symbols->partition, key);
}

/* Writes `symbol` unless the table has `key`, and returns its id. */
static uint16_t intern_as(struct nb_symbol_encoder *symbols, const struct nb_stored_symbol *key,
                          const struct nb_stored_symbol *symbol, enum worth worth)
{
    struct nb_dedup *dedup = symbols->dedup;
    uint16_t id = find(symbols, key);
    if (id != 0)
        return id;
    id = put(symbols, symbol);
    symbols->unwritten.shared += worth == SHARED;
    if (symbols->is_dry_run)
        return id;
    symbols->bounds.shared -= worth == SHARED;
    if (dedup->count + reserve_for(symbols, worth) < dedup->gauge.capacity)
        nb_dedup_add(dedup, symbols->partition, key, id);
    else
        dedup->gauge.overflows++;
    return id;
}

static uint16_t intern(struct nb_symbol_encoder *symbols, const struct nb_stored_symbol *symbol,
                       enum worth worth)
{
    return intern_as(symbols, symbol, symbol, worth);
}

/* ---- Each kind of symbol ---- */

static struct nb_stored_symbol string_symbol(const struct nb_symbol_encoder *symbols,
                                             uint16_t string)
{
    return (struct nb_stored_symbol){
        .kind = NB_RECORD_STRINGS,
        .text = nb_string_table_at(symbols->profile->string_table, string)};
}

static uint16_t intern_string(struct nb_symbol_encoder *symbols, uint16_t string)
{
    const struct nb_stored_symbol symbol = string_symbol(symbols, string);
    return string == NB_STRING_EMPTY ? 0 : intern(symbols, &symbol, SHARED);
}

/* Returns the symbol of a file's mapping. Without `needs_mapping`, only writes the file's strings.
 */
static uint16_t intern_file(struct nb_symbol_encoder *symbols, uint16_t id, bool needs_mapping)
{
    struct nb_known_file *known = &symbols->known_files[id % NB_COUNT(symbols->known_files)];
    if (id == NB_FILE_NONE)
        return 0;
    if (known->id == id && (known->mapping != 0 || !needs_mapping))
        return known->mapping;
    const struct nb_code_file *file = nb_string_table_file(symbols->profile->string_table, id);
    struct nb_stored_symbol mapping = {{file->start, file->size, file->offset},
                                       .kind = NB_RECORD_MAPPINGS};
    mapping.references[0] = intern_string(symbols, file->name);
    mapping.references[1] = intern_string(symbols, file->htlhash);
    mapping.references[2] = intern_string(symbols, file->build_id);
    *known = (struct nb_known_file){id, needs_mapping ? intern(symbols, &mapping, SHARED) : 0};
    return known->mapping;
}

/* A location is looked up by its function's contents. So one entry of the table stands for the
 * location, the function and the name. */
static struct nb_stored_symbol key_of(struct nb_symbol_encoder *symbols,
                                      const struct nb_location *location)
{
    const struct nb_function *function = &location->function;
    const char *name = string_symbol(symbols, function->name).text;
    struct nb_stored_symbol key = {
        {nb_dedup_hash_text(symbols->dedup, name), location->offset, location->line},
        {function->kind},
        .kind = NB_RECORD_LOCATIONS};
    key.references[1] = intern_file(symbols, function->file, true);
    key.references[2] = intern_string(symbols, function->source);
    return key;
}

/* Writes a location's name or its function. They need entries of their own in the table only if
 * other locations are likely to share them. */
static uint16_t put_for(struct nb_symbol_encoder *symbols, const struct nb_location *location,
                        const struct nb_stored_symbol *symbol)
{
    const bool has_many_locations =
        location->line != 0 || location->function.kind == NB_FUNCTION_ADDRESS;
    return has_many_locations ? intern(symbols, symbol, COSTLY) : put(symbols, symbol);
}

/* Symbols are written in one pass for each kind, since similar data compresses best together. */
enum pass {
    FILE_NAMES,
    MAPPINGS,
    KNOWN_LOCATIONS,
    NAMES,
    FUNCTIONS,
    LOCATIONS,
    PASS_COUNT,
};

/* A location's entry in the profile's scratch array is 0 once it needs no more passes. Otherwise it
 * is one more than the id that its latest pass gave. This does one pass, and returns the new entry.
 */
static uint16_t do_pass(struct nb_symbol_encoder *symbols, enum pass pass,
                        const struct nb_location *location, uint16_t entry)
{
    const struct nb_function *function = &location->function;
    const uint16_t earlier = entry - 1;
    struct nb_stored_symbol key;
    struct nb_stored_symbol symbol;
    switch (pass) {
    case FILE_NAMES:
    case MAPPINGS:
        intern_file(symbols, function->file, pass == MAPPINGS);
        intern_string(symbols, function->source);
        return entry;
    case KNOWN_LOCATIONS:
        key = key_of(symbols, location);
        return find(symbols, &key) == 0;
    case NAMES:
        symbols->unwritten.locations++;
        symbol = string_symbol(symbols, function->name);
        return function->name == NB_STRING_EMPTY ? 1 : put_for(symbols, location, &symbol) + 1;
    case FUNCTIONS:
        symbol =
            (struct nb_stored_symbol){{function->kind}, {earlier}, .kind = NB_RECORD_FUNCTIONS};
        symbol.references[1] = intern_file(symbols, function->file, true);
        symbol.references[2] = intern_string(symbols, function->source);
        return put_for(symbols, location, &symbol) + 1;
    default:
        key = key_of(symbols, location);
        symbol = (struct nb_stored_symbol){
            {location->offset, location->line}, {earlier}, .kind = NB_RECORD_LOCATIONS};
        return intern_as(symbols, &key, &symbol, COSTLY) + 1;
    }
}

static uint16_t symbol_of_location(struct nb_symbol_encoder *symbols, uint16_t id)
{
    uint16_t *entry = &symbols->profile->by_location[id];
    if (*entry == 0) {
        const struct nb_stored_symbol key =
            key_of(symbols, nb_profile_location(symbols->profile, id));
        *entry = find(symbols, &key) + 1;
    }
    return *entry - 1;
}

void nb_symbols_put_stacks(struct nb_symbol_encoder *symbols)
{
    const struct nb_profile *profile = symbols->profile;
    for (enum pass pass = 0; pass < PASS_COUNT; pass++) {
        for (uint32_t id = 0; id < profile->locations.count; id++) {
            uint16_t *entry = &profile->by_location[id];
            if (*entry)
                *entry = do_pass(symbols, pass, nb_profile_location(profile, id), *entry);
        }
    }
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(profile, id);
        if (!profile->by_node[id])
            continue;
        const uint16_t caller = node->parent == NB_ROOT ? 0 : profile->by_node[node->parent];
        const struct nb_stored_symbol symbol = {
            .references = {caller, symbol_of_location(symbols, node->item)},
            .kind = NB_RECORD_NODES};
        profile->by_node[id] = intern(symbols, &symbol, CHEAP);
    }
}

static struct nb_stored_symbol task_symbol(struct nb_symbol_encoder *symbols,
                                           const struct nb_sample *sample)
{
    const struct nb_task *task = nb_profile_task(symbols->profile, sample->task);
    struct nb_stored_symbol symbol = {{task->pid, task->tid}, .kind = NB_RECORD_TASKS};
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        symbol.references[i] = intern_string(symbols, task->names[i]);
    return symbol;
}

void nb_symbols_put_task_names(struct nb_symbol_encoder *symbols, const struct nb_sample *sample)
{
    task_symbol(symbols, sample);
}

uint16_t nb_symbols_put_task(struct nb_symbol_encoder *symbols, const struct nb_sample *sample)
{
    const struct nb_stored_symbol symbol = task_symbol(symbols, sample);
    return intern(symbols, &symbol, SHARED);
}
