#include "symbols/names.h"

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms.h"
#include "symbols/symtab.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define KERNEL_SERIAL 0
#define KERNEL_FILE "[kernel]"
#define UNWANTED UINT16_MAX
#define MANGLED_SIZE 4096

struct known {
    uint64_t address;
    uint32_t serial;
    uint32_t name;
};

/* The frames of one file, or of the kernel, in order of address. */
struct batch {
    struct nb_names *names;
    const struct nb_window *window;
    const uint16_t *ids;
    size_t count;
    uint32_t serial;
    bool full;
};

void nb_names_init(struct nb_names *names, struct nb_arena *arena, const struct nb_window *model,
                   struct nb_name_sources sources, struct nb_guard *guard)
{
    size_t frames = model->frames.gauge.capacity;
    *names = (struct nb_names){
        .sources = sources, .guard = guard, .queries_size = nb_percent(arena->left, 10)};
    names->named = nb_arena_take(arena, frames * sizeof(*names->named));
    names->wanted = nb_arena_take(arena, frames * sizeof(*names->wanted));
    names->queries = nb_arena_take(arena, names->queries_size);
    nb_table_init(&names->known, arena, nb_percent(arena->left, 25), NB_NARROW_LIMIT,
                  sizeof(struct known), offsetof(struct known, name));
    nb_strings_init(&names->pool, arena, arena->left, NB_NARROW_LIMIT, 48);
}

void nb_names_clear(struct nb_names *names)
{
    nb_table_clear(&names->known);
    nb_strings_clear(&names->pool);
}

static const struct nb_frame *frame_at(const struct nb_window *window, uint32_t id)
{
    return nb_table_at(&window->frames, id);
}

static uint16_t intern(struct batch *batch, const char *bytes)
{
    char text[NB_NAME_SIZE];
    nb_text_clean(bytes, strlen(bytes), text, sizeof(text));
    uint32_t id = nb_strings_intern(&batch->names->pool, text);
    batch->full |= id == NB_NONE;
    return (uint16_t)id;
}

static bool recall(struct batch *batch, uint32_t id)
{
    struct known key = {frame_at(batch->window, id)->address, batch->serial, 0};
    uint32_t found = nb_table_find(&batch->names->known, &key);
    if (found == NB_NONE)
        return false;
    const struct known *known = nb_table_at(&batch->names->known, found);
    batch->names->named[id].name = (uint16_t)known->name;
    return true;
}

static void remember(struct batch *batch, uint32_t id)
{
    struct nb_table *table = &batch->names->known;
    struct known key = {frame_at(batch->window, id)->address, batch->serial, 0};
    if (batch->full)
        return;
    if (nb_table_room(table) == 0) {
        table->gauge.overflows++;
        nb_table_clear(table);
    }
    struct known *known = nb_table_at(table, nb_table_intern(table, &key));
    known->name = batch->names->named[id].name;
}

/* ---- Files ---- */

static uint16_t symbol_name(struct batch *batch, const struct nb_named_file *file,
                            const struct nb_symbol_query *query)
{
    char mangled[MANGLED_SIZE];
    char name[NB_NAME_SIZE + 1]; /* one more than fits, so that a cut shows */
    if (!file->elf || !query->name_offset ||
        !nb_symtab_name(file->elf, query, mangled, sizeof(mangled))) {
        snprintf(name, sizeof(name), "%s+0x%" PRIx64, file->name,
                 query->address - query->function_offset);
        return intern(batch, name);
    }
    bool demangled = nb_demangle(batch->names->guard, mangled, name, sizeof(name));
    return intern(batch, demangled ? name : mangled);
}

static void ask_file(struct batch *batch, uint16_t file_id, size_t count)
{
    struct nb_names *names = batch->names;
    struct nb_symbol_query *queries = names->queries;
    struct nb_named_file file = names->sources.file(names->sources.context, file_id);
    if (file.elf) {
        nb_symtab_find(file.elf, queries, count);
        file = names->sources.file(names->sources.context, file_id); /* it may have just changed */
    }
    for (size_t i = 0; i < count && !batch->full; i++) {
        const struct nb_symbol_query *query = &queries[i];
        bool repeats = i > 0 && file.elf && query->name_offset != 0 &&
                       query->name_offset == query[-1].name_offset;
        names->named[query->tag].name =
            repeats ? names->named[query[-1].tag].name : symbol_name(batch, &file, query);
        remember(batch, query->tag);
    }
}

static void name_file(struct batch *batch, uint16_t file_id)
{
    struct nb_names *names = batch->names;
    struct nb_named_file file = names->sources.file(names->sources.context, file_id);
    struct nb_symbol_query *queries = names->queries;
    uint16_t file_name = intern(batch, file.name);
    batch->serial = file.serial;

    size_t count = 0;
    for (size_t i = 0; i < batch->count && !batch->full; i++) {
        uint16_t id = batch->ids[i];
        const struct nb_frame *frame = frame_at(batch->window, id);
        names->named[id] = (struct nb_function){.file = file_name, .kind = NB_FUNCTION_USER};
        if (frame->kind == NB_FRAME_OPAQUE)
            names->named[id].name =
                symbol_name(batch, &file, &(struct nb_symbol_query){.address = frame->address});
        else if (!recall(batch, id))
            queries[count++] =
                (struct nb_symbol_query){frame->address, frame->function_offset, .tag = id};
        if (count == names->queries_size / sizeof(*queries) || (count && i + 1 == batch->count)) {
            ask_file(batch, file_id, count);
            count = 0;
        }
    }
}

/* ---- The kernel ---- */

static void ask_kernel(const struct nb_name_sources *sources, struct nb_kernel_query *query)
{
    sources->kernel(sources->context, query->address, query->name, sizeof(query->name));
    char *module = strchr(query->name, ' ');
    query->in_module = module != NULL;
    if (module)
        *module = '\0';
}

static void answer_kernel(struct batch *batch, size_t count)
{
    struct nb_names *names = batch->names;
    struct nb_kernel_query *queries = names->queries;
    if (!names->sources.kernel)
        nb_kallsyms_find("/proc/kallsyms", queries, count);
    for (struct nb_kernel_query *query = queries; query < queries + count; query++) {
        if (names->sources.kernel)
            ask_kernel(&names->sources, query);
        /* An unnamed address is not shown: it would give away the kernel's layout. */
        names->named[query->tag].name = intern(batch, query->name[0] ? query->name : KERNEL_FILE);
        if (!query->in_module)
            remember(batch, query->tag);
    }
}

static void name_kernel(struct batch *batch)
{
    struct nb_names *names = batch->names;
    struct nb_kernel_query *queries = names->queries;
    uint16_t file_name = intern(batch, KERNEL_FILE);
    batch->serial = KERNEL_SERIAL;

    size_t count = 0;
    for (size_t i = 0; i < batch->count && !batch->full; i++) {
        uint16_t id = batch->ids[i];
        names->named[id] = (struct nb_function){.file = file_name, .kind = NB_FUNCTION_KERNEL};
        if (!recall(batch, id))
            queries[count++] =
                (struct nb_kernel_query){frame_at(batch->window, id)->address, .tag = id};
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

static int by_source_then_address(const void *left, const void *right, void *window)
{
    const struct nb_frame *a = frame_at(window, *(const uint16_t *)left);
    const struct nb_frame *b = frame_at(window, *(const uint16_t *)right);
    int order = NB_COMPARE(source_of(a), source_of(b));
    return order ? order : NB_COMPARE(a->address, b->address);
}

static size_t list_wanted(struct nb_names *names, const struct nb_window *window, struct nb_run run)
{
    for (uint32_t id = 0; id < window->frames.count; id++)
        names->named[id].kind = UNWANTED;

    size_t count = 0;
    uint16_t path[NB_FRAME_LIMIT];
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        for (size_t n = nb_nodes_path(&window->nodes, window->samples[i].stack, path); n > 0; n--) {
            if (names->named[path[n - 1]].kind == UNWANTED)
                names->wanted[count++] = path[n - 1];
            names->named[path[n - 1]].kind = NB_FUNCTION_USER;
        }
    }
    qsort_r(names->wanted, count, sizeof(*names->wanted), by_source_then_address, (void *)window);
    return count;
}

bool nb_names_resolve(struct nb_names *names, const struct nb_window *window, struct nb_run run)
{
    size_t count = list_wanted(names, window, run);
    struct batch batch = {.names = names, .window = window, .ids = names->wanted};
    for (; count > 0 && !batch.full; batch.ids += batch.count, count -= batch.count) {
        const struct nb_frame *first = frame_at(window, batch.ids[0]);
        batch.count = 1;
        while (batch.count < count &&
               source_of(frame_at(window, batch.ids[batch.count])) == source_of(first))
            batch.count++;

        const char *mark = nb_frame_mark_name(first->kind);
        if (mark)
            names->named[batch.ids[0]] =
                (struct nb_function){intern(&batch, mark), intern(&batch, ""), NB_FUNCTION_MARK};
        else if (first->kind == NB_FRAME_KERNEL)
            name_kernel(&batch);
        else
            name_file(&batch, first->file);
    }
    return !batch.full;
}
