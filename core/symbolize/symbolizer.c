#include "symbolize/symbolizer.h"

#include "base/sort.h"
#include "base/text.h"
#include "elf/identity.h"
#include "os/file.h"
#include "symbolize/demangle.h"
#include "symbolize/kallsyms.h"
#include "symbolize/perf_map.h"

#include <inttypes.h>
#include <stdio.h>

#define KERNEL_SERIAL 0
#define KERNEL_FILE "[kernel]"
#define UNWANTED UINT16_MAX

/* From a frame's address to its name; or, from a segment's inverted address, to its file. */
struct known {
    uint64_t address;
    uint32_t serial;
    uint32_t id;
};

/* The frames of one file, or of the kernel, in order of address. */
struct batch {
    struct nb_symbolizer *names;
    const struct nb_window *window;
    const uint16_t *ids;
    size_t count;
    struct nb_frame first;
    struct nb_named_file file;
    bool full;
};

void nb_symbolizer_init(struct nb_symbolizer *names, struct nb_arena *arena,
                        const struct nb_window *model, struct nb_symbol_sources sources,
                        struct nb_fault_guard *guard)
{
    size_t frames = model->frames.gauge.capacity;
    *names = (struct nb_symbolizer){
        .sources = sources, .guard = guard, .queries_size = nb_percent(arena->left, 10)};
    names->named = nb_arena_take(arena, frames * sizeof(*names->named));
    names->wanted = nb_arena_take(arena, frames * sizeof(*names->wanted));
    names->queries = nb_arena_take(arena, names->queries_size);
    nb_table_init(&names->known, arena, nb_percent(arena->left, 25), NB_NARROW_LIMIT,
                  sizeof(struct known), offsetof(struct known, id));
    nb_string_table_init(&names->string_table, arena);
}

static const struct nb_frame *frame_at(const struct nb_window *window, uint32_t id)
{
    return nb_table_at(&window->frames, id);
}

static uint16_t checked(struct batch *batch, uint32_t id)
{
    batch->full |= id == NB_NONE;
    return (uint16_t)id;
}

static uint16_t intern(struct batch *batch, const char *bytes)
{
    char text[NB_NAME_SIZE];
    nb_text_clean(bytes, strlen(bytes), text, sizeof(text));
    return checked(batch, nb_string_set_intern(&batch->names->string_table.strings, text));
}

static uint16_t intern_file(struct batch *batch)
{
    return checked(batch,
                   nb_string_table_add_file(&batch->names->string_table, (struct nb_code_file){0},
                                            batch->file.name, "", ""));
}

static bool recall(const struct batch *batch, uint64_t address, uint16_t *id)
{
    const struct nb_table *table = &batch->names->known;
    uint32_t found = nb_table_find(table, &(struct known){address, batch->file.serial, 0});
    if (found != NB_NONE)
        *id = (uint16_t)((const struct known *)nb_table_at(table, found))->id;
    return found != NB_NONE;
}

static void remember(const struct batch *batch, uint64_t address, uint16_t id)
{
    struct nb_table *table = &batch->names->known;
    if (batch->full)
        return;
    if (nb_table_room(table) == 0) {
        table->gauge.overflows++;
        nb_table_clear(table);
    }
    uint32_t entry = nb_table_intern(table, &(struct known){address, batch->file.serial, 0});
    ((struct known *)nb_table_at(table, entry))->id = id;
}

static void look_at_file(struct batch *batch)
{
    const struct nb_symbol_sources *sources = &batch->names->sources;
    batch->file = sources->file(sources->context, batch->first.file);
}

/* ---- Files ---- */

static uint16_t symbol_name(struct batch *batch, const struct nb_elf *symbols,
                            const struct nb_symbol_query *query)
{
    char name[NB_NAME_SIZE];
    if (!symbols || !query->name_offset ||
        !nb_readable_symbol_name(batch->names->guard, symbols, query->name_offset,
                                 query->name_limit, name))
        snprintf(name, sizeof(name), "%s+0x%" PRIx64, batch->file.name,
                 query->address - query->function_offset);
    return intern(batch, name);
}

static void ask_file(struct batch *batch, size_t count)
{
    struct nb_symbolizer *names = batch->names;
    struct nb_symbol_query *queries = names->queries;
    struct nb_elf debug;
    const struct nb_elf *symbols = batch->first.kind == NB_FRAME_ELF ? batch->file.elf : NULL;
    bool has_debug = symbols && nb_debug_file_open(&names->debug_files, symbols, &debug);
    if (symbols) {
        symbols = has_debug ? &debug : symbols;
        nb_symtab_find(symbols, queries, count);
        look_at_file(batch); /* it may have just changed */
        symbols = batch->file.elf ? symbols : NULL;
    }
    for (size_t i = 0; i < count && !batch->full; i++) {
        const struct nb_symbol_query *query = &queries[i];
        bool repeats =
            i > 0 && symbols && query->name_offset && query->name_offset == query[-1].name_offset;
        names->named[query->tag].name =
            repeats ? names->named[query[-1].tag].name : symbol_name(batch, symbols, query);
        if (batch->first.kind == NB_FRAME_ELF)
            remember(batch, query->address, names->named[query->tag].name);
    }
    if (has_debug)
        nb_close(&debug.fd);
}

/* Nothing is remembered: a JIT puts new code where old code was. */
static void ask_perf_map(struct batch *batch, size_t count)
{
    struct nb_symbol_query *queries = batch->names->queries;
    nb_perf_map_find(batch->file.fd, queries, count);
    for (const struct nb_symbol_query *query = queries; query < queries + count; query++) {
        char name[NB_NAME_SIZE];
        bool is_named = nb_perf_map_name(batch->file.fd, query, name);
        batch->names->named[query->tag].name =
            intern(batch, is_named ? name : nb_frame_mark_name(NB_FRAME_ANONYMOUS));
    }
}

static void name_file(struct batch *batch)
{
    struct nb_symbolizer *names = batch->names;
    struct nb_symbol_query *queries = names->queries;
    uint16_t file = intern_file(batch);

    size_t count = 0;
    for (size_t i = 0; i < batch->count && !batch->full; i++) {
        uint16_t id = batch->ids[i];
        const struct nb_frame *frame = frame_at(batch->window, id);
        names->named[id] = (struct nb_function){
            .file = file,
            .kind = frame->kind == NB_FRAME_JIT ? NB_FUNCTION_GENERATED : NB_FUNCTION_NATIVE};
        if (frame->kind != NB_FRAME_ELF || !recall(batch, frame->address, &names->named[id].name))
            queries[count++] =
                (struct nb_symbol_query){frame->address, frame->function_offset, .tag = id};
        if (count == names->queries_size / sizeof(*queries) || (count && i + 1 == batch->count)) {
            (frame->kind == NB_FRAME_JIT ? ask_perf_map : ask_file)(batch, count);
            count = 0;
        }
    }
}

/* ---- Addresses ---- */

static bool identify(struct batch *batch, const struct nb_elf_span *code, uint16_t *file)
{
    struct nb_htlhash hash;
    if (recall(batch, ~code->address, file))
        return true;
    if (!nb_htlhash_of(batch->file.fd, &hash))
        return false;

    char texts[2][2 * NB_BUILD_ID_LIMIT + 1];
    struct nb_build_id id = nb_build_id_of(batch->file.fd);
    struct nb_code_file segment = {.start = code->address, code->size, code->offset};
    nb_text_hex(hash.bytes, sizeof(hash.bytes), texts[0]);
    nb_text_hex(id.bytes, id.size, texts[1]);
    *file = checked(batch, nb_string_table_add_file(&batch->names->string_table, segment,
                                                    batch->file.name, texts[0], texts[1]));
    remember(batch, ~code->address, *file);
    return true;
}

/* Gives each frame its segment of code. False if the file's identity cannot be known. */
static bool place(struct batch *batch, unsigned details)
{
    for (size_t i = 0; i < batch->count && batch->file.elf && !batch->full; i++) {
        struct nb_function *function = &batch->names->named[batch->ids[i]];
        const struct nb_elf_span *code =
            nb_elf_segment_at(batch->file.elf, frame_at(batch->window, batch->ids[i])->address);
        if (!identify(batch, code ? code : batch->file.elf->code, &function->file))
            return false;
        function->name = details & NB_DETAIL_NAME ? function->name : NB_STRING_EMPTY;
        function->kind = details & NB_DETAIL_ADDRESS ? NB_FUNCTION_ADDRESS : NB_FUNCTION_NATIVE;
    }
    return batch->file.elf != NULL;
}

/* ---- The kernel ---- */

static void ask_kernel(const struct nb_symbol_sources *sources, struct nb_kernel_query *query)
{
    char answer[NB_NAME_SIZE];
    sources->kernel(sources->context, query->address, answer, sizeof(answer));
    query->in_module = strchr(answer, ' ') != NULL;
    nb_text_clean_name(answer, strcspn(answer, " "), query->name, sizeof(query->name));
}

static void answer_kernel(struct batch *batch, size_t count)
{
    struct nb_symbolizer *names = batch->names;
    struct nb_kernel_query *queries = names->queries;
    if (!names->sources.kernel)
        nb_kallsyms_find("/proc/kallsyms", queries, count);
    for (struct nb_kernel_query *query = queries; query < queries + count; query++) {
        if (names->sources.kernel)
            ask_kernel(&names->sources, query);
        /* An unnamed address is not shown: it would give away the kernel's layout. */
        names->named[query->tag].name = intern(batch, query->name[0] ? query->name : KERNEL_FILE);
        if (!query->in_module)
            remember(batch, query->address, names->named[query->tag].name);
    }
}

static void name_kernel(struct batch *batch)
{
    struct nb_symbolizer *names = batch->names;
    struct nb_kernel_query *queries = names->queries;
    batch->file = (struct nb_named_file){.serial = KERNEL_SERIAL, .name = KERNEL_FILE};
    uint16_t file = intern_file(batch);

    size_t count = 0;
    for (size_t i = 0; i < batch->count && !batch->full; i++) {
        uint16_t id = batch->ids[i];
        uint64_t address = frame_at(batch->window, id)->address;
        names->named[id] = (struct nb_function){.file = file, .kind = NB_FUNCTION_KERNEL};
        if (!recall(batch, address, &names->named[id].name))
            queries[count++] = (struct nb_kernel_query){address, .tag = id};
        if (count == names->queries_size / sizeof(*queries) || (count && i + 1 == batch->count)) {
            answer_kernel(batch, count);
            count = 0;
        }
    }
}

/* ---- A run of samples ---- */

static uint32_t source_of(const struct nb_frame *frame)
{
    return (uint32_t)frame->kind << 16 | frame->file;
}

static int by_source_then_address(const void *left, const void *right, const void *window)
{
    const struct nb_frame *a = frame_at(window, *(const uint16_t *)left);
    const struct nb_frame *b = frame_at(window, *(const uint16_t *)right);
    int order = NB_COMPARE(source_of(a), source_of(b));
    return order ? order : NB_COMPARE(a->address, b->address);
}

static size_t list_wanted(struct nb_symbolizer *names, const struct nb_window *window,
                          struct nb_sample_range run)
{
    for (uint32_t id = 0; id < window->frames.count; id++)
        names->named[id].kind = UNWANTED;

    size_t count = 0;
    uint16_t path[NB_FRAME_LIMIT];
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        if (i > run.first && window->samples[i].stack == window->samples[i - 1].stack)
            continue;
        for (size_t n = nb_nodes_path(&window->nodes, window->samples[i].stack, path); n > 0; n--) {
            if (names->named[path[n - 1]].kind == UNWANTED)
                names->wanted[count++] = path[n - 1];
            names->named[path[n - 1]].kind = NB_FUNCTION_NATIVE;
        }
    }
    nb_sort(names->wanted, count, sizeof(*names->wanted), by_source_then_address, window);
    return count;
}

static void resolve(struct batch *batch, unsigned details)
{
    const char *mark = nb_frame_mark_name(batch->first.kind);
    if (mark) {
        batch->names->named[batch->ids[0]] =
            (struct nb_function){.name = intern(batch, mark), .kind = NB_FUNCTION_MARK};
    } else if (batch->first.kind == NB_FRAME_KERNEL) {
        name_kernel(batch);
    } else {
        look_at_file(batch);
        bool is_elf = batch->first.kind == NB_FRAME_ELF;
        if (!is_elf || (details & NB_DETAIL_NAME) || !place(batch, details))
            name_file(batch);
        if (is_elf && (details & NB_DETAIL_NAME) && details != NB_DETAIL_NAME)
            place(batch, details);
    }
}

bool nb_symbolizer_resolve(struct nb_symbolizer *names, const struct nb_window *window,
                           struct nb_sample_range run, unsigned details)
{
    if (names->generation != names->string_table.generation)
        nb_table_clear(&names->known);
    names->generation = names->string_table.generation;

    size_t count = list_wanted(names, window, run);
    struct batch batch = {.names = names, .window = window, .ids = names->wanted};
    for (; count > 0 && !batch.full; batch.ids += batch.count, count -= batch.count) {
        batch.first = *frame_at(window, batch.ids[0]);
        batch.count = 1;
        while (batch.count < count &&
               source_of(frame_at(window, batch.ids[batch.count])) == source_of(&batch.first))
            batch.count++;
        resolve(&batch, details);
    }
    return !batch.full;
}
