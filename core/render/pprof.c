/* pprof's profile.proto, gzipped. Protobuf takes a message's fields in any order, so each call tree
 * streams out in turn, with its ids following on from the last one's. A name is a function, a node
 * is a location, and a thread is a label. */
#include "render/render.h"

#include "base/pen.h"
#include "base/text.h"
#include "calltree/trees_by_type.h"

/* The numbers of a profile's fields. */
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

#define LENGTH_PREFIXED 2
#define VARINT_SIZE ((size_t)10)
#define PAGE_BYTES 4096

struct job {
    const struct nb_view *view;
    struct nb_writer *writer;
    uint32_t strings, columns;
    uint32_t thread_key; /* a string */

    /* A bit for each file: whether any frame lies in it, and whether any of those lacks a name. */
    uint8_t mapped[NB_CALL_TREE_FILE_LIMIT / 8], unnamed[NB_CALL_TREE_FILE_LIMIT / 8];

    /* Of the call tree that is going out. */
    const struct nb_call_tree *tree;
    uint32_t column, first_name, first_function, first_location;
};

/* ---- The wire ---- */

static void write_out(void *writer, const uint8_t *bytes, size_t size)
{
    nb_writer_put(writer, bytes, size);
}

static void emit(struct job *job, const void *bytes, size_t size)
{
    nb_gzip_pour(job->view->gzip, bytes, size, write_out, job->writer);
}

static void add_number(struct nb_pen *out, unsigned field, uint64_t number)
{
    nb_pen_uleb(out, field << 3);
    nb_pen_uleb(out, number);
}

static void add_head(struct nb_pen *out, unsigned field, size_t size)
{
    nb_pen_uleb(out, field << 3 | LENGTH_PREFIXED);
    nb_pen_uleb(out, size);
}

static void add_message(struct nb_pen *out, unsigned field, const struct nb_pen *message)
{
    add_head(out, field, message->size);
    nb_pen_put(out, message->bytes, message->size);
}

/* Its fields 1 and up are these numbers. */
static void add_numbers(struct nb_pen *out, const uint64_t *numbers, size_t count)
{
    for (unsigned i = 0; i < count; i++) {
        if (numbers[i] != 0)
            add_number(out, i + 1, numbers[i]);
    }
}

#define OUT(size) nb_pen_over((uint8_t[size]){0}, size)
#define NUMBERS(...) (const uint64_t[]){__VA_ARGS__}, NB_COUNT(((const uint64_t[]){__VA_ARGS__}))

static void put_bytes(struct job *job, unsigned field, const void *bytes, size_t size)
{
    struct nb_pen head = OUT(2 * VARINT_SIZE);
    add_head(&head, field, size);
    emit(job, head.bytes, head.size);
    emit(job, bytes, size);
}

static void put_number(struct job *job, unsigned field, uint64_t number)
{
    struct nb_pen out = OUT(2 * VARINT_SIZE);
    add_number(&out, field, number);
    emit(job, out.bytes, out.size);
}

static void put_numbers(struct job *job, unsigned field, const uint64_t *numbers, size_t count)
{
    struct nb_pen out = OUT(8 * VARINT_SIZE);
    add_numbers(&out, numbers, count);
    put_bytes(job, field, out.bytes, out.size);
}

static uint32_t put_string(struct job *job, const char *text)
{
    put_bytes(job, STRING, text, strlen(text));
    return job->strings++;
}

/* ---- The parts ---- */

static uint64_t period_ns(const struct job *job)
{
    return NB_NS_PER_S / NB_MAX(job->view->frequency_hz, 1);
}

/* Returns the string of its name. */
static uint32_t put_type(struct job *job, unsigned field, const char *name, const char *unit)
{
    uint32_t first = put_string(job, name);
    put_string(job, unit);
    put_numbers(job, field, NUMBERS(first, first + 1));
    job->columns += field == SAMPLE_TYPE;
    return first;
}

/* The CPU's samples have two columns: their number, and their time. */
static void put_head(struct job *job)
{
    const struct nb_view *view = job->view;
    uint32_t usual = 0;
    put_string(job, "");
    job->thread_key = put_string(job, "thread");
    if (nb_types_have(view->types, NB_TYPE_CPU)) {
        usual = put_type(job, SAMPLE_TYPE, "samples", "count");
        put_type(job, PERIOD_TYPE, "cpu", "nanoseconds");
        put_number(job, PERIOD, period_ns(job));
    }
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        const char *unit = type <= NB_TYPE_OFF_CPU  ? "nanoseconds"
                           : nb_type_is_bytes(type) ? "bytes"
                                                    : "count";
        if (nb_types_have(view->types, type))
            put_type(job, SAMPLE_TYPE, nb_type_name(type), unit);
    }
    put_number(job, DEFAULT_SAMPLE_TYPE, usual);
    put_number(job, TIME, view->start_ns);
    put_number(job, DURATION, view->duration_ns);
}

/* pprof takes a mapping to start on a page, as the kernel's do; lld's segments start anywhere. */
static void put_mapping(struct job *job, uint32_t id)
{
    const struct nb_string_table *files = job->tree->files;
    const struct nb_code_file *file = nb_string_table_file(files, id);
    const bool has_functions = !(job->unnamed[id / 8] >> id % 8 & 1);
    const uint32_t slack = file->offset % PAGE_BYTES;
    uint32_t name = put_string(job, nb_string_table_at(files, file->name));
    uint32_t build_id = put_string(job, nb_string_table_at(files, file->build_id));
    put_numbers(job, MAPPING,
                NUMBERS(id, file->start - slack, file->start + file->size, file->offset - slack,
                        name, build_id, has_functions));
}

/* A frame with no symbol is called after its file and its address, by which pprof can name it
 * later. In the kernel the address is left out. */
static bool lacks_name(const struct nb_call_tree *tree, const struct nb_call_tree_node *node,
                       uint64_t *address)
{
    const struct nb_call_tree_name name = nb_call_tree_name_of(tree, node->name);
    const char *file =
        nb_string_table_at(tree->files, nb_string_table_file(tree->files, node->file)->name);
    return name.kind == NB_FUNCTION_KERNEL ? strcmp(name.text, file) == 0
                                           : nb_text_is_address_in(name.text, file, address);
}

static void put_location(struct job *job, uint32_t id)
{
    const struct nb_call_tree_node *node = nb_call_tree_node(job->tree, id);
    uint16_t file = (uint16_t)node->file;
    uint64_t address = 0;
    job->mapped[file / 8] |= 1U << file % 8;
    if (file != NB_FILE_NONE && lacks_name(job->tree, node, &address))
        job->unnamed[file / 8] |= 1U << file % 8;

    struct nb_pen line = OUT(2 * VARINT_SIZE);
    struct nb_pen location = OUT(6 * VARINT_SIZE);
    add_number(&line, 1, job->first_function + node->name);
    add_numbers(&location, NUMBERS(job->first_location + id, file, address));
    add_message(&location, 4, &line);
    put_bytes(job, LOCATION, location.bytes, location.size);
}

static uint64_t value_in(const struct job *job, uint32_t column, uint64_t value)
{
    enum nb_type type = job->tree->type;
    if (type == NB_TYPE_CPU && column == 1)
        return value * period_ns(job);
    return column != job->column ? 0 : type == NB_TYPE_OFF_CPU ? value * 1000 : value;
}

/* The innermost group is the thread. */
static void put_sample(void *context, const struct nb_call_tree_visit *visit)
{
    struct job *job = context;
    if (visit->self == 0)
        return;
    struct nb_pen sample = OUT((size_t)(NB_FRAME_LIMIT + 16) * 6 + NB_TYPE_COUNT * VARINT_SIZE);
    struct nb_pen label = OUT(4 * VARINT_SIZE);
    for (uint32_t id = visit->id, depth = (uint32_t)visit->depth; depth-- > 0;) {
        const struct nb_call_tree_node *node = nb_call_tree_node(job->tree, id);
        if (visit->path[depth].kind == NB_FUNCTION_GROUP && label.size == 0)
            add_numbers(&label, NUMBERS(job->thread_key, job->first_name + node->name));
        else
            add_number(&sample, 1, job->first_location + id);
        id = node->parent;
    }
    for (uint32_t column = 0; column < job->columns; column++)
        add_number(&sample, 2, value_in(job, column, visit->self));
    if (label.size > 0)
        add_message(&sample, 3, &label);
    put_bytes(job, SAMPLE, sample.bytes, sample.size);
}

/* Functions are numbered from 1 with no gap: pprof numbers those that it adds from their count. */
static void put_tree(struct job *job, struct nb_call_tree *tree)
{
    job->tree = tree;
    job->first_name = job->strings;
    for (uint32_t id = 0; id < tree->names.count; id++) {
        uint32_t name = put_string(job, nb_call_tree_name_of(tree, id).text);
        put_numbers(job, FUNCTION, NUMBERS(job->first_function + id, name));
    }
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        put_location(job, id);
    nb_call_tree_walk(tree, put_sample, job);
    job->first_function += tree->names.count;
    job->first_location += tree->nodes.count;
    job->column += 1 + (tree->type == NB_TYPE_CPU);
}

void nb_render_pprof(const struct nb_view *view, struct nb_writer *writer)
{
    struct job job = {view, writer, .first_function = 1, .first_location = 1};
    nb_gzip_begin(view->gzip, NULL, 0);
    put_head(&job);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(view->types, type))
            put_tree(&job, view->tree_of(view->context, type));
    }
    for (uint32_t id = NB_FILE_NONE + 1; id < NB_CALL_TREE_FILE_LIMIT; id++) {
        if (job.mapped[id / 8] >> id % 8 & 1)
            put_mapping(&job, id);
    }
    nb_gzip_drain(view->gzip, write_out, writer);
}
