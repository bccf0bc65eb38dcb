#include "render/pprof_reader.h"

#include "base/cursor.h"
#include "base/text.h"
#include "render/formats.h"

#include <inttypes.h>
#include <stdio.h>

#define COLUMN_LIMIT 32
#define RAW_NAME_SIZE (8 * NB_KIB)

/* Field numbers, by message. The first field of a Mapping, a Location and a Function is its id. */
enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    MAPPING,
    LOCATION,
    FUNCTION,
    STRING,
    PERIOD_TYPE = 11,
    PERIOD,
    DEFAULT_SAMPLE_TYPE = 14,

    TYPE_NAME = 1,
    TYPE_UNIT,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE,
    SAMPLE_LABEL,
    LABEL_KEY = 1,
    LABEL_TEXT,
    MAPPING_FILE = 5,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS,
    LOCATION_LINE,
    LINE_FUNCTION = 1,
    FUNCTION_NAME = 2,
};

/* A message or a string, by its field's number and its id. A string's id is its position. */
struct entry {
    uint64_t field, id;
    const uint8_t *bytes;
    size_t size;
};

struct reader {
    struct nb_table entries;
    uint64_t counts[STRING + 1]; /* of the columns and of the strings */
    bool is_malformed;
    struct nb_call_tree_name path[NB_FRAME_LIMIT];
    size_t first; /* the path is filled from its end */
    char names[NB_FRAME_LIMIT][NB_NAME_SIZE];
    char raw[RAW_NAME_SIZE + 32];
};

/* ---- Protobuf ---- */

struct field {
    uint64_t number, value;
    bool is_message;
    struct nb_cursor message;
};

static bool next_field(struct reader *reader, struct nb_cursor *message, struct field *field)
{
    enum {
        VARINT,
        FIXED64,
        BYTES,
        FIXED32 = 5
    };
    if (nb_cursor_left(message) == 0)
        return false;
    const uint64_t tag = nb_cursor_uleb(message);
    const uint64_t wire = tag % 8;
    *field = (struct field){tag / 8, wire == VARINT || wire == BYTES ? nb_cursor_uleb(message) : 0,
                            .is_message = wire == BYTES};
    const uint64_t size = wire == BYTES     ? field->value
                          : wire == FIXED64 ? 8
                          : wire == FIXED32 ? 4
                                            : 0;
    const uint8_t *bytes = nb_cursor_view(message, size);
    message->failed |= field->number == 0 || (wire > BYTES && wire != FIXED32);
    field->message =
        nb_cursor_over(bytes, field->is_message && !message->failed ? (size_t)size : 0);
    reader->is_malformed |= message->failed;
    return !message->failed;
}

static uint64_t number_in(struct reader *reader, struct nb_cursor message, uint64_t number)
{
    uint64_t value = 0;
    for (struct field field; next_field(reader, &message, &field);)
        value = field.number == number && !field.is_message ? field.value : value;
    return value;
}

/* Steps through a repeated number, packed or not. `field` starts with a number of 0. */
static bool next_number(struct reader *reader, struct nb_cursor *message, uint64_t number,
                        struct field *field)
{
    while (field->number != number || nb_cursor_left(&field->message) == 0) {
        if (!next_field(reader, message, field))
            return false;
        if (field->number == number && !field->is_message)
            return true;
    }
    field->value = nb_cursor_uleb(&field->message);
    reader->is_malformed |= field->message.failed;
    return true;
}

/* ---- The tables ---- */

static void list_entries(struct reader *reader, struct nb_cursor profile)
{
    for (struct field field; next_field(reader, &profile, &field);) {
        if (field.number > STRING || field.number == SAMPLE)
            continue;
        const bool has_id = field.number != STRING && field.number != SAMPLE_TYPE;
        const struct entry entry = {field.number,
                                    has_id ? number_in(reader, field.message, 1)
                                           : reader->counts[field.number]++,
                                    field.message.cached, field.message.cached_size};
        const uint32_t id = nb_table_intern(&reader->entries, &entry);
        if (id != NB_NONE)
            *(struct entry *)nb_table_at(&reader->entries, id) = entry;
    }
}

static struct nb_cursor entry_of(struct reader *reader, uint64_t field, uint64_t id)
{
    const uint32_t found = nb_table_find(&reader->entries, &(struct entry){field, .id = id});
    const struct entry *entry =
        found == NB_NONE ? &(struct entry){0} : nb_table_at(&reader->entries, found);
    reader->is_malformed |= found == NB_NONE;
    return nb_cursor_over(entry->bytes, entry->size);
}

/* Returns the string that a field of `message` refers to, in the reader's one buffer. */
static char *text_in(struct reader *reader, struct nb_cursor message, uint64_t number)
{
    struct nb_cursor text = entry_of(reader, STRING, number_in(reader, message, number));
    const size_t size = (size_t)NB_MIN(nb_cursor_left(&text), RAW_NAME_SIZE);
    if (size > 0)
        nb_cursor_read(&text, reader->raw, size);
    reader->raw[size] = '\0';
    return reader->raw;
}

static uint64_t find_column(struct reader *reader, const char *name)
{
    uint64_t column = 0;
    while (column < reader->counts[SAMPLE_TYPE] &&
           strcmp(text_in(reader, entry_of(reader, SAMPLE_TYPE, column), TYPE_NAME), name) != 0)
        column++;
    return column;
}

/* A profile of CPU time has its samples in a column of their own, and those tell the noise. */
static uint64_t choose_column(struct reader *reader, struct nb_cursor profile, const char *wanted,
                              struct nb_pprof_column *about)
{
    const uint64_t count = reader->counts[SAMPLE_TYPE];
    char name[sizeof(about->name)];
    snprintf(name, sizeof(name), "%.31s",
             wanted ? wanted : text_in(reader, profile, DEFAULT_SAMPLE_TYPE));
    uint64_t column = name[0] ? find_column(reader, name) : count - 1;
    if (column == find_column(reader, "cpu") && (column < count || strcmp(name, "cpu") == 0) &&
        find_column(reader, "samples") < count)
        column = find_column(reader, "samples");
    if (column >= count)
        return count;
    const struct nb_cursor type = entry_of(reader, SAMPLE_TYPE, column);
    const char *text = text_in(reader, type, TYPE_NAME);
    nb_text_clean(text, strlen(text), about->name, sizeof(about->name));
    text = text_in(reader, type, TYPE_UNIT);
    nb_text_clean(text, strlen(text), about->unit, sizeof(about->unit));
    about->has_samples = strcmp(about->name, "samples") == 0;
    struct nb_cursor fields = profile;
    for (struct field field; about->has_samples && next_field(reader, &fields, &field);) {
        if (field.number == PERIOD_TYPE &&
            strcmp(text_in(reader, field.message, TYPE_UNIT), "nanoseconds") == 0)
            about->period_ns = number_in(reader, profile, PERIOD);
    }
    return column;
}

/* ---- Samples ---- */

/* Adds the name in the reader's buffer. A stack that is too deep keeps its innermost frames. */
static void add_caller(struct reader *reader, bool is_kernel)
{
    if (reader->first == 0) {
        reader->path[0] = (struct nb_call_tree_name){nb_frame_mark_name(NB_FRAME_TRUNCATED),
                                                     NB_FUNCTION_MARK, NB_FILE_NONE, 0};
        return;
    }
    struct nb_call_tree_name *name = &reader->path[--reader->first];
    *name = nb_folded_name(reader->raw, reader->names[reader->first]);
    name->kind = is_kernel && name->kind == NB_FUNCTION_NATIVE ? NB_FUNCTION_KERNEL : name->kind;
}

static void add_location(struct reader *reader, struct nb_cursor location)
{
    char file[NB_NAME_SIZE] = "";
    bool has_line = false;
    const uint64_t mapping = number_in(reader, location, LOCATION_MAPPING);
    const uint64_t address = number_in(reader, location, LOCATION_ADDRESS);
    if (mapping != 0)
        snprintf(
            file, sizeof(file), "%.400s",
            nb_text_basename(text_in(reader, entry_of(reader, MAPPING, mapping), MAPPING_FILE)));
    const bool is_kernel = strncmp(file, "[kernel", strlen("[kernel")) == 0;
    for (struct field field; next_field(reader, &location, &field);) {
        const uint64_t function =
            field.number == LOCATION_LINE ? number_in(reader, field.message, LINE_FUNCTION) : 0;
        if (function == 0)
            continue;
        text_in(reader, entry_of(reader, FUNCTION, function), FUNCTION_NAME);
        add_caller(reader, is_kernel);
        has_line = true;
    }
    if (has_line)
        return;
    snprintf(reader->raw, sizeof(reader->raw), "%s%s0x%" PRIx64, file, file[0] ? "+" : "", address);
    add_caller(reader, is_kernel);
}

/* Fills the reader's path. The label "thread" is the root, as it is in our folded stacks. */
static void read_stack(struct reader *reader, struct nb_cursor sample)
{
    struct nb_cursor fields = sample;
    reader->first = NB_FRAME_LIMIT;
    for (struct field id = {0}; next_number(reader, &fields, SAMPLE_LOCATION, &id);)
        add_location(reader, entry_of(reader, LOCATION, id.value));
    for (struct field field; next_field(reader, &sample, &field);) {
        if (field.number == SAMPLE_LABEL &&
            strcmp(text_in(reader, field.message, LABEL_KEY), "thread") == 0) {
            text_in(reader, field.message, LABEL_TEXT);
            add_caller(reader, false);
        }
    }
    if (reader->first == NB_FRAME_LIMIT) {
        snprintf(reader->raw, sizeof(reader->raw), "%s", nb_frame_mark_name(NB_FRAME_UNKNOWN));
        add_caller(reader, false);
    }
    if (reader->path[reader->first].kind == NB_FUNCTION_NATIVE)
        reader->path[reader->first].kind = NB_FUNCTION_GROUP;
}

static int64_t value_of(struct reader *reader, struct nb_cursor sample, uint64_t column)
{
    struct field value = {0};
    for (uint64_t i = 0; i <= column; i++)
        reader->is_malformed |= !next_number(reader, &sample, SAMPLE_VALUE, &value);
    return (int64_t)value.value;
}

bool nb_pprof_read(const uint8_t *bytes, size_t size, const char *wanted, struct nb_arena scratch,
                   struct nb_call_tree *tree, struct nb_pprof_column *column,
                   struct nb_error *error)
{
    struct reader *reader = nb_arena_take(&scratch, sizeof(*reader));
    struct nb_cursor profile = nb_cursor_over(bytes, size);
    *column = (struct nb_pprof_column){0};
    nb_table_init(&reader->entries, &scratch, scratch.left, INT32_MAX, sizeof(struct entry),
                  offsetof(struct entry, bytes));
    list_entries(reader, profile);
    if (reader->entries.gauge.overflows > 0)
        return NB_FAIL(error, "it has too many locations; give a larger --memory");
    reader->is_malformed |=
        reader->counts[SAMPLE_TYPE] == 0 || reader->counts[SAMPLE_TYPE] > COLUMN_LIMIT;
    const uint64_t index =
        reader->is_malformed ? 0 : choose_column(reader, profile, wanted, column);
    if (!reader->is_malformed && index == reader->counts[SAMPLE_TYPE])
        return NB_FAIL(error, "it has no sample type %s; give another --type",
                       wanted ? wanted : "of the name that it gives as its default");

    /* Folded stacks count time in microseconds. */
    const uint64_t unit =
        strcmp(column->unit, "nanoseconds") == 0 ? NB_FOLDED_UNIT / 1000 : NB_FOLDED_UNIT;
    for (struct field field; !reader->is_malformed && next_field(reader, &profile, &field);) {
        const int64_t value = field.number == SAMPLE ? value_of(reader, field.message, index) : 0;
        if (value < 0 || (uint64_t)value > (INT64_MAX - tree->samples) / unit)
            return NB_FAIL(error, "it has %s; give a profile of one run",
                           value < 0 ? "negative values, as a comparison has"
                                     : "values that are too large");
        if (value == 0)
            continue;
        read_stack(reader, field.message);
        nb_call_tree_add(tree, reader->path + reader->first, NB_FRAME_LIMIT - reader->first,
                         (uint64_t)value * unit);
    }
    return !reader->is_malformed ||
           NB_FAIL(error, "it is not a pprof file, or it is damaged; check how it was made");
}
