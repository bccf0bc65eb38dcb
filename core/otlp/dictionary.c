#include "otlp/dictionary.h"

#include "base/sort.h"
#include "base/writer.h"
#include "otlp/callbacks.h"

static const char *const fixed_strings[] = {
    [NB_THREAD_NAME] = "thread.name",
    [NB_EXECUTABLE_NAME] = "process.executable.name",
    [NB_CONTAINER_ID] = "container.id",
    [NB_PROCESS_ID] = "process.pid",
    [NB_THREAD_ID] = "thread.id",
    [NB_FIXED_FRAME_TYPE] = "profile.frame.type",
    [NB_FIXED_HTLHASH] = "process.executable.build_id.htlhash",
    [NB_FIXED_BUILD_ID] = "process.executable.build_id.gnu",
};

static const char *text_of(const struct nb_dictionary *dictionary, enum nb_fixed_string fixed)
{
    static const char *const period_units[] = {[NB_PERIOD_NONE] = "",
                                               [NB_PERIOD_ONE] = "count",
                                               [NB_PERIOD_CLOCK] = "nanoseconds",
                                               [NB_PERIOD_INTERVAL] = "bytes"};
    const struct nb_sample_type *type = &nb_sample_types[dictionary->profile->type];
    switch (fixed) {
    case NB_FIXED_TYPE:
        return type->has_times ? "samples" : type->name;
    case NB_FIXED_UNIT:
        return nb_type_exported_unit(dictionary->profile->type);
    case NB_FIXED_PERIOD_TYPE:
        if (type->period == NB_PERIOD_INTERVAL && dictionary->calls_heap_space)
            return "space";
        return type->period_type ? type->period_type : "";
    case NB_FIXED_PERIOD_UNIT:
        return period_units[type->period];
    default:
        return fixed_strings[fixed];
    }
}

/* devfiler ignores names on "native" frames, so named user frames claim to be Go. */
static const char *const frame_types[] = {"go", "kernel", "native", "cpython"};

/* An entry of the dictionary's `strings` or `mappings`. */
struct entry {
    uint16_t fixed; /* an nb_fixed_string that the string table lacks; or NOT_FIXED */
    uint16_t value; /* with NOT_FIXED, the id of a string or a file in the string table */
};

struct attribute {
    uint32_t key;   /* an nb_fixed_string */
    uint32_t value; /* by the key: a string's id, a pid or tid, or an index of frame_types */
};

#define NOT_FIXED UINT16_MAX

size_t nb_dictionary_overhead(const struct nb_profile *model)
{
    return model->locations.gauge.capacity * sizeof(uint16_t);
}

void nb_dictionary_init(struct nb_dictionary *dictionary, struct nb_arena *arena,
                        const struct nb_profile *model)
{
    dictionary->locations = nb_arena_take(arena, nb_dictionary_overhead(model));
    nb_table_init(&dictionary->mappings, arena, nb_percent(arena->left, 6), NB_NARROW_LIMIT,
                  sizeof(struct entry), sizeof(struct entry));
    nb_table_init(&dictionary->attributes, arena, nb_percent(arena->left, 25), NB_NARROW_LIMIT,
                  sizeof(struct attribute), sizeof(struct attribute));
    nb_table_init(&dictionary->strings, arena, arena->left, NB_NARROW_LIMIT, sizeof(struct entry),
                  sizeof(struct entry));
}

/* ---- Numbering ---- */

static struct entry plain(uint16_t value)
{
    return (struct entry){NOT_FIXED, value};
}

/* Returns the first entry with this text, so that no string is sent twice: a function may be called
 * "count", and two fixed strings may be equal. */
static struct entry fixed_entry(const struct nb_dictionary *dictionary, enum nb_fixed_string fixed)
{
    const char *text = text_of(dictionary, fixed);
    uint32_t id = nb_string_set_find(&dictionary->profile->string_table->strings, text);
    if (id != NB_NONE)
        return plain((uint16_t)id);
    enum nb_fixed_string first = NB_MIN(fixed, NB_FIXED_TYPE);
    while (strcmp(text_of(dictionary, first), text) != 0)
        first++;
    return (struct entry){first, 0};
}

/* Returns an index into frame_types. */
static uint16_t frame_type_of(const struct nb_location *location)
{
    static const uint8_t types[NB_STORED_KIND_COUNT] = {
        [NB_FUNCTION_KERNEL] = 1, [NB_FUNCTION_ADDRESS] = 2, [NB_FUNCTION_PYTHON] = 3};
    return types[location->function.kind];
}

/* A function's file name is that of its source, or else that of its binary. */
static uint16_t file_name_of(const struct nb_dictionary *dictionary,
                             const struct nb_function *function)
{
    if (function->source != NB_STRING_EMPTY && function->kind != NB_FUNCTION_ADDRESS)
        return function->source;
    return nb_string_table_file(dictionary->profile->string_table, function->file)->name;
}

static bool add(struct nb_table *table, struct entry entry)
{
    return nb_table_intern(table, &entry) != NB_NONE;
}

static bool add_attribute(struct nb_dictionary *dictionary, enum nb_fixed_string key,
                          uint32_t value)
{
    return add(&dictionary->strings, fixed_entry(dictionary, key)) &&
           nb_table_intern(&dictionary->attributes, &(struct attribute){key, value}) != NB_NONE;
}

static bool add_task(struct nb_dictionary *dictionary, const struct nb_task *task)
{
    bool ok = true;
    for (enum nb_attribute it = 0; ok && it < NB_ATTRIBUTE_COUNT; it++) {
        const uint32_t value = nb_task_attribute(task, it);
        ok = value == 0 || add_attribute(dictionary, NB_FIXED_ATTRIBUTE + it, value);
    }
    return ok;
}

static bool add_location(struct nb_dictionary *dictionary, const struct nb_location *location)
{
    const struct nb_function *function = &location->function;
    const struct nb_code_file *file =
        nb_string_table_file(dictionary->profile->string_table, function->file);
    if (!add(&dictionary->strings, plain(function->name)) ||
        !add(&dictionary->strings, plain(file_name_of(dictionary, function))) ||
        !add_attribute(dictionary, NB_FIXED_FRAME_TYPE, frame_type_of(location)))
        return false;
    return function->kind != NB_FUNCTION_ADDRESS ||
           (add(&dictionary->mappings, plain(function->file)) &&
            add_attribute(dictionary, NB_FIXED_HTLHASH, file->htlhash) &&
            (file->build_id == NB_STRING_EMPTY ||
             add_attribute(dictionary, NB_FIXED_BUILD_ID, file->build_id)));
}

static void number_used(uint16_t *flags, uint32_t count)
{
    uint16_t last = 0;
    for (uint32_t id = 0; id < count; id++)
        flags[id] = flags[id] ? ++last : 0;
}

static int by_file_then_name(const void *left, const void *right, const void *context)
{
    const struct nb_profile *profile = context;
    const struct nb_location *a = nb_profile_location(profile, *(const uint16_t *)left);
    const struct nb_location *b = nb_profile_location(profile, *(const uint16_t *)right);
    const struct nb_string_table *table = profile->string_table;
    int order = 0;
    if (a->function.file != b->function.file)
        order =
            strcmp(nb_string_table_at(table, nb_string_table_file(table, a->function.file)->name),
                   nb_string_table_at(table, nb_string_table_file(table, b->function.file)->name));
    if (order == 0 && a->function.name != b->function.name)
        order = strcmp(nb_string_table_at(table, a->function.name),
                       nb_string_table_at(table, b->function.name));
    order = order ? order : NB_COMPARE(a->function.source, b->function.source);
    order = order ? order : NB_COMPARE(a->function.kind, b->function.kind);
    order = order ? order : NB_COMPARE(a->line, b->line);
    return order ? order : NB_COMPARE(a->offset, b->offset);
}

/* Names that are alike then come together, where the compressor finds what they share. */
static void number_locations(struct nb_dictionary *dictionary)
{
    const struct nb_profile *profile = dictionary->profile;
    nb_profile_mark_used(profile, nb_profile_all(profile));
    dictionary->location_count = 0;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        if (profile->by_location[id])
            dictionary->locations[dictionary->location_count++] = (uint16_t)id;
    }
    nb_sort(dictionary->locations, dictionary->location_count, sizeof(*dictionary->locations),
            by_file_then_name, profile);
    for (uint32_t i = 0; i < dictionary->location_count; i++)
        profile->by_location[dictionary->locations[i]] = (uint16_t)(i + 1);
}

static const struct nb_location *location_at(const struct nb_dictionary *dictionary, uint32_t index)
{
    return nb_profile_location(dictionary->profile, dictionary->locations[index]);
}

/* Whether a location needs an entry in the table of functions. One function's lines come in a row.
 */
static bool starts_function(const struct nb_dictionary *dictionary, uint32_t index)
{
    const struct nb_function *function = &location_at(dictionary, index)->function;
    return function->kind != NB_FUNCTION_ADDRESS &&
           (index == 0 || memcmp(function, &location_at(dictionary, index - 1)->function,
                                 sizeof(*function)) != 0);
}

bool nb_dictionary_fill(struct nb_dictionary *dictionary, struct nb_profile *profile)
{
    dictionary->profile = profile;
    nb_table_clear(&dictionary->strings);
    nb_table_clear(&dictionary->attributes);
    nb_table_clear(&dictionary->mappings);
    bool ok = add(&dictionary->strings, plain(NB_STRING_EMPTY));
    for (enum nb_fixed_string fixed = NB_FIXED_TYPE; fixed < NB_FIXED_COUNT; fixed++)
        ok = ok && add(&dictionary->strings, fixed_entry(dictionary, fixed));

    number_locations(dictionary);
    for (uint32_t i = 0; ok && i < dictionary->location_count; i++)
        ok = add_location(dictionary, location_at(dictionary, i));

    memset(profile->by_node, 0, profile->nodes.count * sizeof(*profile->by_node));
    for (uint32_t i = 0; ok && i < profile->count; i++) {
        profile->by_node[profile->samples[i].stack] = 1;
        if (i == 0 || profile->samples[i].task != profile->samples[i - 1].task)
            ok = add_task(dictionary, nb_profile_task(profile, profile->samples[i].task));
    }
    number_used(profile->by_node, profile->nodes.count);
    return ok;
}

static int32_t string_index(const struct nb_dictionary *dictionary, struct entry entry)
{
    return (int32_t)nb_table_find(&dictionary->strings, &entry);
}

int32_t nb_dictionary_fixed(const struct nb_dictionary *dictionary, enum nb_fixed_string fixed)
{
    return string_index(dictionary, fixed_entry(dictionary, fixed));
}

int32_t nb_dictionary_attribute(const struct nb_dictionary *dictionary, enum nb_fixed_string key,
                                uint32_t value)
{
    return (int32_t)(nb_table_find(&dictionary->attributes, &(struct attribute){key, value}) + 1);
}

/* ---- Encoding ---- */

static bool put_empty_message(pb_ostream_t *stream, const pb_field_t *field)
{
    return pb_encode_tag_for_field(stream, field) && pb_encode_varint(stream, 0);
}

static bool put_mappings(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_dictionary *dictionary = *argument;
    bool ok = put_empty_message(stream, field);
    for (uint32_t id = 0; ok && id < dictionary->mappings.count; id++) {
        const struct entry *entry = nb_table_at(&dictionary->mappings, id);
        const struct nb_code_file *file =
            nb_string_table_file(dictionary->profile->string_table, entry->value);
        bool is_whole = dictionary->maps_whole_space;
        otlp_Mapping mapping = {
            .start = is_whole ? 0 : file->start,
            .limit = is_whole ? UINT64_MAX : file->start + file->size,
            .file_offset = is_whole ? 0 : file->offset,
            .file = string_index(dictionary, plain(file->name)),
            .attributes_count = file->build_id == NB_STRING_EMPTY ? 1 : 2,
            .attributes = {nb_dictionary_attribute(dictionary, NB_FIXED_HTLHASH, file->htlhash),
                           nb_dictionary_attribute(dictionary, NB_FIXED_BUILD_ID, file->build_id)},
        };
        ok = put_message(stream, field, &mapping);
    }
    return ok;
}

/* Each named location has a function of its own, in the same order. */
static bool put_locations(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_dictionary *dictionary = *argument;
    const struct nb_profile *profile = dictionary->profile;
    int32_t functions = 0;
    bool ok = put_empty_message(stream, field);
    for (uint32_t i = 0; ok && i < dictionary->location_count; i++) {
        const struct nb_location *location = location_at(dictionary, i);
        otlp_Location message = {
            .has_line = location->function.kind != NB_FUNCTION_ADDRESS,
            .attributes_count = 1,
            .attributes = {nb_dictionary_attribute(dictionary, NB_FIXED_FRAME_TYPE,
                                                   frame_type_of(location))},
        };
        if (message.has_line) {
            functions += starts_function(dictionary, i);
            message.line = (otlp_Line){functions, location->line};
        } else {
            struct entry file = plain(location->function.file);
            message.mapping = (int32_t)nb_table_find(&dictionary->mappings, &file) + 1;
            message.address =
                nb_string_table_file(profile->string_table, file.value)->start + location->offset;
        }
        ok = put_message(stream, field, &message);
    }
    return ok;
}

static bool put_functions(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_dictionary *dictionary = *argument;
    bool ok = put_empty_message(stream, field);
    for (uint32_t i = 0; ok && i < dictionary->location_count; i++) {
        const struct nb_function *function = &location_at(dictionary, i)->function;
        if (!starts_function(dictionary, i))
            continue;
        uint16_t file = file_name_of(dictionary, function);
        ok = put_message(stream, field,
                         &(otlp_Function){string_index(dictionary, plain(function->name)),
                                          string_index(dictionary, plain(file))});
    }
    return ok;
}

static bool put_strings(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_dictionary *dictionary = *argument;
    bool ok = true;
    for (uint32_t id = 0; ok && id < dictionary->strings.count; id++) {
        const struct entry *entry = nb_table_at(&dictionary->strings, id);
        ok = put_string(stream, field,
                        entry->fixed == NOT_FIXED
                            ? nb_string_table_at(dictionary->profile->string_table, entry->value)
                            : text_of(dictionary, entry->fixed));
    }
    return ok;
}

static bool put_attributes(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_dictionary *dictionary = *argument;
    bool ok = put_empty_message(stream, field);
    for (uint32_t id = 0; ok && id < dictionary->attributes.count; id++) {
        const struct attribute *it = nb_table_at(&dictionary->attributes, id);
        otlp_Attribute message = {nb_dictionary_fixed(dictionary, it->key), .has_value = true};
        if (it->key == NB_PROCESS_ID || it->key == NB_THREAD_ID)
            message.value.number = it->value;
        else
            message.value.text = callback(
                put_text, it->key == NB_FIXED_FRAME_TYPE
                              ? frame_types[it->value]
                              : nb_string_table_at(dictionary->profile->string_table, it->value));
        ok = put_message(stream, field, &message);
    }
    return ok;
}

/* A stack's locations, as packed varints. nanopb asks for each submessage at least twice, so a call
 * for each of a stack's numbers would be most of the cost of a request. */
struct path {
    uint8_t bytes[3 * NB_FRAME_LIMIT];
    size_t size;
};

static void pack_path(const struct nb_profile *profile, uint16_t stack, struct path *path)
{
    uint16_t locations[NB_FRAME_LIMIT];
    const size_t count = nb_nodes_path(&profile->nodes, stack, locations);
    struct nb_writer out = nb_writer_over(path->bytes, sizeof(path->bytes));
    for (size_t i = 0; i < count; i++)
        nb_writer_uleb(&out, profile->by_location[locations[i]]);
    path->size = out.size;
}

static bool put_path(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct path *path = *argument;
    return pb_encode_tag(stream, PB_WT_STRING, field->tag) &&
           pb_encode_string(stream, path->bytes, path->size);
}

static bool put_stacks(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct nb_profile *profile = ((const struct nb_dictionary *)*argument)->profile;
    struct path path;
    bool ok = put_empty_message(stream, field);
    for (uint32_t id = 0; ok && id < profile->nodes.count; id++) {
        if (!profile->by_node[id])
            continue;
        pack_path(profile, (uint16_t)id, &path);
        ok = put_message(stream, field, &(otlp_Stack){callback(put_path, &path)});
    }
    return ok;
}

otlp_Dictionary nb_dictionary_message(const struct nb_dictionary *dictionary)
{
    return (otlp_Dictionary){
        .mappings = callback(put_mappings, dictionary),
        .locations = callback(put_locations, dictionary),
        .functions = callback(put_functions, dictionary),
        .has_link = true,
        .strings = callback(put_strings, dictionary),
        .attributes = callback(put_attributes, dictionary),
        .stacks = callback(put_stacks, dictionary),
    };
}
