/* Writes pprof's profile.proto, gzipped. Protobuf allows a message's fields in any order, so the
 * call trees are streamed one after another, each with ids that follow on from the previous one's.
 * A name becomes a Function, a node a Location, and a thread a Label. */
#include "render/formats.h"

#include "base/protobuf.h"
#include "base/text.h"
#include "calltree/trees_by_type.h"

/* The field numbers of the Profile message. */
enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    MAPPING,
    LOCATION,
    FUNCTION,
    STRING,
    TIME = 9,
    DURATION,
    PERIOD_TYPE,
    PERIOD,
    DEFAULT_SAMPLE_TYPE = 14,
};

#define PAGE_BYTES 4096

struct pprof {
    const struct nb_view *view;
    pb_ostream_t stream;
    uint32_t strings, columns; /* how many strings and sample types have been written */
    uint32_t thread_key;       /* the string index of "thread" */

    /* A bit for each file: whether it has any frame, and whether it has a frame with no name. */
    uint8_t mapped[NB_CALL_TREE_FILE_LIMIT / 8], unnamed[NB_CALL_TREE_FILE_LIMIT / 8];

    /* The call tree that is being written, its column among the values, and its first ids. */
    const struct nb_call_tree *tree;
    uint32_t column, first_name, first_function, first_location;
};

/* ---- Messages whose first fields are all numbers, as most of pprof's are ---- */

struct numbers {
    uint64_t fields[8]; /* by field number, from 1; those that are 0 are left out */
};

#define NUMBERS(...) (&(const struct numbers){{0, __VA_ARGS__}})

static void write_numbers(pb_ostream_t *stream, const void *message)
{
    const struct numbers *numbers = message;
    for (uint32_t field = 1; field < NB_COUNT(numbers->fields); field++) {
        if (numbers->fields[field] != 0)
            nb_protobuf_number(stream, field, numbers->fields[field]);
    }
}

static void put_numbers(struct pprof *pprof, unsigned field, const struct numbers *numbers)
{
    nb_protobuf_message(&pprof->stream, field, write_numbers, numbers);
}

static uint32_t put_string(struct pprof *pprof, const char *text)
{
    nb_protobuf_text(&pprof->stream, STRING, text);
    return pprof->strings++;
}

/* ---- The parts ---- */

static uint64_t period_ns(const struct pprof *pprof)
{
    return NB_NS_PER_S / NB_MAX(pprof->view->frequency_hz, 1);
}

/* Writes a ValueType, and returns the string index of its name. */
static uint32_t put_type(struct pprof *pprof, unsigned field, const char *name, const char *unit)
{
    uint32_t first = put_string(pprof, name);
    put_string(pprof, unit);
    put_numbers(pprof, field, NUMBERS(first, first + 1));
    pprof->columns += field == SAMPLE_TYPE;
    return first;
}

/* The CPU's samples have two columns: their number, and their time. */
static void put_head(struct pprof *pprof)
{
    const struct nb_view *view = pprof->view;
    uint32_t default_type = 0;
    put_string(pprof, "");
    pprof->thread_key = put_string(pprof, "thread");
    if (nb_types_have(view->types, NB_TYPE_CPU)) {
        default_type = put_type(pprof, SAMPLE_TYPE, "samples", "count");
        put_type(pprof, PERIOD_TYPE, "cpu", "nanoseconds");
        nb_protobuf_number(&pprof->stream, PERIOD, period_ns(pprof));
    }
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        const char *unit = nb_type_has_times(type) ? "nanoseconds" : nb_type_exported_unit(type);
        if (!nb_types_have(view->types, type))
            continue;
        const uint32_t name = put_type(pprof, SAMPLE_TYPE, nb_type_name(type), unit);
        if (type == view->shown_type && !nb_type_has_times(type))
            default_type = name;
    }
    nb_protobuf_number(&pprof->stream, DEFAULT_SAMPLE_TYPE, default_type);
    nb_protobuf_number(&pprof->stream, TIME, view->start_ns);
    nb_protobuf_number(&pprof->stream, DURATION, view->duration_ns);
}

/* pprof assumes that a mapping starts on a page, as the kernel's do. lld's segments do not. */
static void put_mapping(struct pprof *pprof, uint32_t id)
{
    const struct nb_string_table *files = pprof->tree->files;
    const struct nb_code_file *file = nb_string_table_file(files, id);
    const bool has_functions = !(pprof->unnamed[id / 8] >> id % 8 & 1);
    const uint32_t page_offset = file->offset % PAGE_BYTES;
    uint32_t name = put_string(pprof, nb_string_table_at(files, file->name));
    uint32_t build_id = put_string(pprof, nb_string_table_at(files, file->build_id));
    put_numbers(pprof, MAPPING,
                NUMBERS(id, file->start - page_offset, file->start + file->size,
                        file->offset - page_offset, name, build_id, has_functions));
}

/* True for a frame with no symbol. Such a frame is named FILE+0xADDRESS, and pprof can symbolize it
 * later by that address, which is stored. A kernel frame's name has no address. */
static bool lacks_name(const struct nb_call_tree *tree, const struct nb_call_tree_node *node,
                       uint64_t *address)
{
    const struct nb_call_tree_name name = nb_call_tree_name_of(tree, node->name);
    const char *file =
        nb_string_table_at(tree->files, nb_string_table_file(tree->files, node->file)->name);
    return name.kind == NB_FUNCTION_KERNEL ? strcmp(name.text, file) == 0
                                           : nb_text_is_address_in(name.text, file, address);
}

struct location {
    const struct pprof *pprof;
    uint32_t node;
    uint16_t file;
    uint64_t address;
};

/* The Location of an inlined function also has a Line for each function that it is inlined into. */
static void write_location(pb_ostream_t *stream, const void *message)
{
    const struct location *location = message;
    const struct pprof *pprof = location->pprof;
    write_numbers(
        stream, NUMBERS(pprof->first_location + location->node, location->file, location->address));
    for (uint32_t id = location->node; id != NB_CALL_TREE_TOP;) {
        const struct nb_call_tree_node *node = nb_call_tree_node(pprof->tree, id);
        const struct nb_call_tree_name name = nb_call_tree_name_of(pprof->tree, node->name);
        nb_protobuf_message(stream, 4, write_numbers,
                            NUMBERS(pprof->first_function + node->name, name.line));
        id = name.kind == NB_FUNCTION_INLINED ? node->parent : NB_CALL_TREE_TOP;
    }
}

static void put_location(struct pprof *pprof, uint32_t id)
{
    const struct nb_call_tree_node *node = nb_call_tree_node(pprof->tree, id);
    const struct nb_call_tree_name name = nb_call_tree_name_of(pprof->tree, node->name);
    const uint16_t file = nb_kind_has_source(name.kind) ? NB_FILE_NONE : (uint16_t)node->file;
    struct location location = {pprof, id, file, 0};
    pprof->mapped[file / 8] |= 1U << file % 8;
    if (file != NB_FILE_NONE && lacks_name(pprof->tree, node, &location.address))
        pprof->unnamed[file / 8] |= 1U << file % 8;
    nb_protobuf_message(&pprof->stream, LOCATION, write_location, &location);
}

static uint64_t value_in(const struct pprof *pprof, uint32_t column, uint64_t value)
{
    enum nb_type type = pprof->tree->type;
    if (nb_type_has_times(type) && column == 1)
        return value * period_ns(pprof);
    return column != pprof->column ? 0 : value * nb_type_export_factor(type);
}

struct sample {
    const struct pprof *pprof;
    const struct nb_call_tree_visit *visit;
};

/* The innermost group frame is the thread, which becomes a label. */
static void write_sample(pb_ostream_t *stream, const void *message)
{
    enum {
        LOCATION_ID = 1,
        VALUE,
        LABEL
    };
    const struct pprof *pprof = ((const struct sample *)message)->pprof;
    const struct nb_call_tree_visit *visit = ((const struct sample *)message)->visit;
    uint32_t thread = 0;
    for (uint32_t id = visit->id, depth = (uint32_t)visit->depth; depth-- > 0;) {
        const struct nb_call_tree_node *node = nb_call_tree_node(pprof->tree, id);
        if (visit->path[depth].kind == NB_FUNCTION_GROUP && thread == 0)
            thread = pprof->first_name + node->name;
        else if (depth + 1 == visit->depth || visit->path[depth + 1].kind != NB_FUNCTION_INLINED)
            nb_protobuf_number(stream, LOCATION_ID, pprof->first_location + id);
        id = node->parent;
    }
    for (uint32_t column = 0; column < pprof->columns; column++)
        nb_protobuf_number(stream, VALUE, value_in(pprof, column, visit->self));
    if (thread != 0)
        nb_protobuf_message(stream, LABEL, write_numbers, NUMBERS(pprof->thread_key, thread));
}

static void put_sample(void *context, const struct nb_call_tree_visit *visit)
{
    struct pprof *pprof = context;
    if (visit->self > 0)
        nb_protobuf_message(&pprof->stream, SAMPLE, write_sample, &(struct sample){pprof, visit});
}

/* Function ids run from 1 with no gap, since pprof numbers new functions from their count. */
static void put_tree(struct pprof *pprof, struct nb_call_tree *tree)
{
    pprof->tree = tree;
    const uint32_t first_file = pprof->strings;
    for (uint32_t id = 0; tree->sources == NB_SOURCES_BY_LINE && id < tree->files->files.count;
         id++)
        put_string(pprof,
                   nb_string_table_at(tree->files, nb_string_table_file(tree->files, id)->name));
    pprof->first_name = pprof->strings;
    for (uint32_t id = 0; id < tree->names.count; id++) {
        const struct nb_call_tree_name name = nb_call_tree_name_of(tree, id);
        const uint32_t text = put_string(pprof, name.text);
        put_numbers(
            pprof, FUNCTION,
            NUMBERS(pprof->first_function + id, text, 0, name.file ? first_file + name.file : 0));
    }
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        put_location(pprof, id);
    nb_call_tree_walk(tree, put_sample, pprof);
    pprof->first_function += tree->names.count;
    pprof->first_location += tree->nodes.count;
    pprof->column += 1 + (nb_type_has_times(tree->type));
}

void nb_render_pprof(const struct nb_view *view, struct nb_writer *writer)
{
    struct pprof pprof = {view, nb_protobuf_stream(nb_gzip_begin(view->gzip, writer), SIZE_MAX),
                          .first_function = 1, .first_location = 1};
    put_head(&pprof);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(view->types, type))
            put_tree(&pprof, view->tree_of(view->context, type));
    }
    for (uint32_t id = NB_FILE_NONE + 1; id < NB_CALL_TREE_FILE_LIMIT; id++) {
        if (pprof.mapped[id / 8] >> id % 8 & 1)
            put_mapping(&pprof, id);
    }
    nb_gzip_finish(view->gzip);
}
