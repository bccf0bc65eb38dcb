#include "symbolize/symbolizer.h"

#include "base/sort.h"
#include "base/text.h"
#include "elf/file_ids.h"
#include "os/file.h"
#include "symbolize/demangle.h"
#include "symbolize/kallsyms.h"
#include "symbolize/mini_debug_info.h"
#include "symbolize/perf_map.h"
#include "symbolize/plt_name.h"

#include <inttypes.h>
#include <stdio.h>

#define KERNEL_SERIAL 0
#define KERNEL_FILE "[kernel]"
#define UNWANTED UINT16_MAX /* as a function kind: the samples do not use the frame */

/* Maps a frame's address to its name; or a segment's address, bitwise inverted, to its file. */
struct cache_entry {
    uint64_t address;
    uint32_t serial;
    uint32_t id;
};

/* The frames of one file, or of the kernel, in order of address. */
struct job {
    struct nb_symbolizer *self;
    const struct nb_window *window;
    const uint16_t *ids;
    size_t count;
    struct nb_frame first;
    struct nb_named_file file;
    bool full;
};

void nb_symbolizer_init(struct nb_symbolizer *self, struct nb_arena *arena,
                        const struct nb_window *model, struct nb_symbol_sources sources,
                        struct nb_fault_guard *guard)
{
    size_t frames = model->frames.gauge.capacity;
    *self = (struct nb_symbolizer){
        .sources = sources, .guard = guard, .queries_size = nb_percent(arena->left, 10)};
    self->named = nb_arena_take(arena, frames * sizeof(*self->named));
    self->wanted = nb_arena_take(arena, frames * sizeof(*self->wanted));
    self->queries = nb_arena_take(arena, self->queries_size);
    nb_table_init(&self->cache, arena, nb_percent(arena->left, 25), NB_NARROW_LIMIT,
                  sizeof(struct cache_entry), offsetof(struct cache_entry, id));
    nb_string_table_init(&self->string_table, arena);
}

static const struct nb_frame *frame_at(const struct nb_window *window, uint32_t id)
{
    return nb_table_at(&window->frames, id);
}

static uint16_t check_id(struct job *job, uint32_t id)
{
    job->full |= id == NB_NONE;
    return (uint16_t)id;
}

static uint16_t intern(struct job *job, const char *bytes)
{
    char text[NB_NAME_SIZE];
    nb_text_clean(bytes, strlen(bytes), text, sizeof(text));
    return check_id(job, nb_string_set_intern(&job->self->string_table.strings, text));
}

static uint16_t intern_file(struct job *job)
{
    return check_id(job,
                    nb_string_table_add_file(&job->self->string_table, (struct nb_code_file){0},
                                             job->file.name, "", ""));
}

static bool cache_get(const struct job *job, uint64_t address, uint16_t *id)
{
    const struct nb_table *table = &job->self->cache;
    uint32_t found = nb_table_find(table, &(struct cache_entry){address, job->file.serial, 0});
    if (found != NB_NONE)
        *id = (uint16_t)((const struct cache_entry *)nb_table_at(table, found))->id;
    return found != NB_NONE;
}

static void cache_put(const struct job *job, uint64_t address, uint16_t id)
{
    struct nb_table *table = &job->self->cache;
    if (job->full)
        return;
    if (nb_table_room(table) == 0) {
        table->gauge.overflows++;
        nb_table_clear(table);
    }
    uint32_t entry = nb_table_intern(table, &(struct cache_entry){address, job->file.serial, 0});
    ((struct cache_entry *)nb_table_at(table, entry))->id = id;
}

static void refresh_file(struct job *job)
{
    const struct nb_symbol_sources *sources = &job->self->sources;
    job->file = sources->file(sources->context, job->first.file);
}

/* ---- Files ---- */

static void set_name(struct job *job, const struct nb_symbol_query *query, uint16_t name)
{
    job->self->named[query->tag].name = name;
    if (job->first.kind == NB_FRAME_ELF)
        cache_put(job, query->address, name);
}

/* Assembly may have several functions under one FDE. Which one ran is then not known. A signal
 * frame's FDE starts a byte before its symbol. */
static bool has_symbol(const struct job *job, const struct nb_symbol_query *query)
{
    return query->name_offset && !(frame_at(job->window, query->tag)->is_whole_function &&
                                   query->distance + 1 < query->function_offset);
}

/* Names the queries that `symbols` covers. Moves the others to the front, and returns
 * their count. */
static size_t name_by_symbols(struct job *job, const struct nb_elf *symbols, size_t count)
{
    struct nb_symbol_query *queries = job->self->queries;
    nb_symtab_find(symbols, queries, count);
    refresh_file(job); /* the file may have been rewritten meanwhile */
    uint32_t last_offset = 0;
    uint16_t last_name = 0;
    size_t left = 0;
    for (size_t i = 0; i < count && !job->full; i++) {
        const struct nb_symbol_query query = queries[i];
        char name[NB_NAME_SIZE];
        const bool is_covered = job->file.elf && has_symbol(job, &query);
        if (is_covered && query.name_offset != last_offset &&
            nb_readable_symbol_name(job->self->guard, symbols, query.name_offset, query.name_limit,
                                    name)) {
            last_offset = query.name_offset;
            last_name = intern(job, name);
        }
        if (is_covered && query.name_offset == last_offset)
            set_name(job, &query, last_name);
        else
            queries[left++] =
                (struct nb_symbol_query){query.address, query.function_offset, .tag = query.tag};
    }
    return left;
}

static size_t name_by_mini_debug_info(struct job *job, size_t count)
{
    struct nb_symbolizer *self = job->self;
    struct nb_mini_debug_info info;
    const bool is_open = nb_mini_debug_info_open(&info, job->file.elf, self->scratch);
    self->unread_mini_debug_infos += !is_open;
    count = is_open ? name_by_symbols(job, &info.elf, count) : count;
    memset(self->scratch.next, 0, self->scratch.left);
    return count;
}

/* For queries that no symbol covers. `symbols` is NULL unless the file can be read as ELF. */
static void name_by_addresses(struct job *job, const struct nb_elf *symbols, size_t count)
{
    const struct nb_symbol_query *queries = job->self->queries;
    uint16_t last_name = 0;
    for (size_t i = 0; i < count && !job->full; i++) {
        const uint64_t start = queries[i].address - queries[i].function_offset;
        char name[NB_NAME_SIZE];
        if (i == 0 || start != queries[i - 1].address - queries[i - 1].function_offset) {
            if (!symbols || !nb_plt_name(job->self->guard, job->file.elf, symbols, start, name))
                snprintf(name, sizeof(name), "%s+0x%" PRIx64, job->file.name, start);
            last_name = intern(job, name);
        }
        set_name(job, &queries[i], last_name);
    }
}

static void query_elf(struct job *job, size_t count)
{
    struct nb_elf debug;
    const struct nb_elf *symbols = job->first.kind == NB_FRAME_ELF ? job->file.elf : NULL;
    const bool has_debug = symbols && nb_debug_file_open(&job->self->debug_files, symbols, &debug);
    symbols = has_debug ? &debug : symbols;
    if (symbols)
        count = name_by_symbols(job, symbols, count);
    if (symbols && count > 0 && !has_debug && job->file.elf && job->file.elf->has_mini_debug_info)
        count = name_by_mini_debug_info(job, count);
    name_by_addresses(job, job->file.elf ? symbols : NULL, count);
    if (has_debug)
        nb_close(&debug.fd);
}

/* These names are not cached, because a JIT puts new code where old code was. */
static void query_perf_map(struct job *job, size_t count)
{
    struct nb_symbol_query *queries = job->self->queries;
    nb_perf_map_find(job->file.fd, queries, count);
    for (const struct nb_symbol_query *query = queries; query < queries + count; query++) {
        char name[NB_NAME_SIZE];
        if (nb_perf_map_name(job->file.fd, query, name))
            job->self->named[query->tag].name = intern(job, name);
        else
            job->self->named[query->tag] =
                (struct nb_function){.name = intern(job, nb_frame_mark_name(NB_FRAME_ANONYMOUS)),
                                     .kind = NB_FUNCTION_MARK};
    }
}

static void name_file(struct job *job)
{
    struct nb_symbolizer *self = job->self;
    struct nb_symbol_query *queries = self->queries;
    uint16_t file = intern_file(job);

    size_t count = 0;
    for (size_t i = 0; i < job->count && !job->full; i++) {
        uint16_t id = job->ids[i];
        const struct nb_frame *frame = frame_at(job->window, id);
        self->named[id] = (struct nb_function){
            .file = file,
            .kind = frame->kind == NB_FRAME_JIT ? NB_FUNCTION_GENERATED : NB_FUNCTION_NATIVE};
        if (frame->kind != NB_FRAME_ELF || !cache_get(job, frame->address, &self->named[id].name))
            queries[count++] =
                (struct nb_symbol_query){frame->address, frame->function_offset, .tag = id};
        if (count == self->queries_size / sizeof(*queries) || (count && i + 1 == job->count)) {
            (frame->kind == NB_FRAME_JIT ? query_perf_map : query_elf)(job, count);
            count = 0;
        }
    }
}

/* ---- Addresses ---- */

static bool intern_segment(struct job *job, const struct nb_elf_span *code, uint16_t *file)
{
    struct nb_htlhash hash;
    if (cache_get(job, ~code->address, file))
        return true;
    if (!nb_htlhash_of(job->file.fd, &hash))
        return false;

    char texts[2][2 * NB_BUILD_ID_LIMIT + 1];
    struct nb_build_id id = nb_build_id_of(job->file.fd);
    struct nb_code_file segment = {.start = code->address, code->size, code->offset};
    nb_text_hex(hash.bytes, sizeof(hash.bytes), texts[0]);
    nb_text_hex(id.bytes, id.size, texts[1]);
    *file = check_id(job, nb_string_table_add_file(&job->self->string_table, segment,
                                                   job->file.name, texts[0], texts[1]));
    cache_put(job, ~code->address, *file);
    return true;
}

/* Sets each frame's file to its code segment. False if the file's ids cannot be read. */
static bool assign_segments(struct job *job, unsigned details)
{
    for (size_t i = 0; i < job->count && job->file.elf && !job->full; i++) {
        struct nb_function *function = &job->self->named[job->ids[i]];
        const struct nb_elf_span *code =
            nb_elf_segment_at(job->file.elf, frame_at(job->window, job->ids[i])->address);
        if (!intern_segment(job, code ? code : job->file.elf->code, &function->file))
            return false;
        function->name = details & NB_DETAIL_NAME ? function->name : NB_STRING_EMPTY;
        function->kind = details & NB_DETAIL_ADDRESS ? NB_FUNCTION_ADDRESS : NB_FUNCTION_NATIVE;
    }
    return job->file.elf != NULL;
}

/* ---- The kernel ---- */

static void query_kernel(const struct nb_symbol_sources *sources, struct nb_kernel_query *query)
{
    char answer[NB_NAME_SIZE];
    sources->kernel(sources->context, query->address, answer, sizeof(answer));
    query->in_module = strchr(answer, ' ') != NULL;
    nb_text_clean_name(answer, strcspn(answer, " "), query->name, sizeof(query->name));
}

static void run_kernel_queries(struct job *job, size_t count)
{
    struct nb_symbolizer *self = job->self;
    struct nb_kernel_query *queries = self->queries;
    if (!self->sources.kernel)
        nb_kallsyms_find("/proc/kallsyms", queries, count);
    for (struct nb_kernel_query *query = queries; query < queries + count; query++) {
        if (self->sources.kernel)
            query_kernel(&self->sources, query);
        /* An unnamed address is not shown: it would give away the kernel's layout. */
        self->named[query->tag].name = intern(job, query->name[0] ? query->name : KERNEL_FILE);
        if (!query->in_module)
            cache_put(job, query->address, self->named[query->tag].name);
    }
}

static void name_kernel(struct job *job)
{
    struct nb_symbolizer *self = job->self;
    struct nb_kernel_query *queries = self->queries;
    job->file = (struct nb_named_file){.serial = KERNEL_SERIAL, .name = KERNEL_FILE};
    uint16_t file = intern_file(job);

    size_t count = 0;
    for (size_t i = 0; i < job->count && !job->full; i++) {
        uint16_t id = job->ids[i];
        uint64_t address = frame_at(job->window, id)->address;
        self->named[id] = (struct nb_function){.file = file, .kind = NB_FUNCTION_KERNEL};
        if (!cache_get(job, address, &self->named[id].name))
            queries[count++] = (struct nb_kernel_query){address, .tag = id};
        if (count == self->queries_size / sizeof(*queries) || (count && i + 1 == job->count)) {
            run_kernel_queries(job, count);
            count = 0;
        }
    }
}

/* ---- Frames whose names are in the window ---- */

/* Returns a path's base name; or for a package's own file, the package's folder too. */
static const char *shown_file(const char *path)
{
    const char *name = nb_text_basename(path);
    if (name > path && strcmp(name, "__init__.py") == 0) {
        for (name--; name > path && name[-1] != '/';)
            name--;
    }
    return name;
}

static void name_python(struct job *job)
{
    struct nb_function *named = job->self->named;
    for (size_t i = 0; i < job->count && !job->full; i++) {
        const struct nb_frame *frame = frame_at(job->window, job->ids[i]);
        if (i > 0 && frame->address == frame_at(job->window, job->ids[i - 1])->address) {
            named[job->ids[i]] = named[job->ids[i - 1]]; /* it differs only in its line */
            continue;
        }
        char bytes[2 * NB_NAME_SIZE + 2];
        char name[NB_NAME_SIZE];
        const char *path = nb_window_frame_path(job->window, frame);
        snprintf(bytes, sizeof(bytes), "%s (%s)", nb_window_frame_name(job->window, frame),
                 shown_file(path));
        nb_text_clean_name(bytes, strlen(bytes), name, sizeof(name));
        named[job->ids[i]] =
            (struct nb_function){.name = intern(job, name), .kind = NB_FUNCTION_PYTHON};
        named[job->ids[i]].source = intern(job, path);
    }
}

static void name_events(struct job *job)
{
    for (size_t i = 0; i < job->count && !job->full; i++) {
        const char *name = nb_window_frame_name(job->window, frame_at(job->window, job->ids[i]));
        job->self->named[job->ids[i]] =
            (struct nb_function){.name = intern(job, name), .kind = NB_FUNCTION_GROUP};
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

static size_t list_wanted(struct nb_symbolizer *self, const struct nb_window *window,
                          struct nb_sample_range run)
{
    for (uint32_t id = 0; id < window->frames.count; id++)
        self->named[id].kind = UNWANTED;

    size_t count = 0;
    uint16_t path[NB_FRAME_LIMIT];
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        if (i > run.first && window->samples[i].stack == window->samples[i - 1].stack)
            continue;
        for (size_t n = nb_nodes_path(&window->nodes, window->samples[i].stack, path); n > 0; n--) {
            if (self->named[path[n - 1]].kind == UNWANTED)
                self->wanted[count++] = path[n - 1];
            self->named[path[n - 1]].kind = NB_FUNCTION_NATIVE;
        }
    }
    nb_sort(self->wanted, count, sizeof(*self->wanted), by_source_then_address, window);
    return count;
}

static void resolve(struct job *job, unsigned details)
{
    const char *mark = nb_frame_mark_name(job->first.kind);
    if (mark) {
        job->self->named[job->ids[0]] =
            (struct nb_function){.name = intern(job, mark), .kind = NB_FUNCTION_MARK};
    } else if (job->first.kind == NB_FRAME_KERNEL) {
        name_kernel(job);
    } else if (job->first.kind == NB_FRAME_PYTHON) {
        name_python(job);
    } else if (job->first.kind == NB_FRAME_EVENT) {
        name_events(job);
    } else {
        refresh_file(job);
        bool is_elf = job->first.kind == NB_FRAME_ELF;
        if (!is_elf || (details & NB_DETAIL_NAME) || !assign_segments(job, details))
            name_file(job);
        if (is_elf && (details & NB_DETAIL_NAME) && details != NB_DETAIL_NAME)
            assign_segments(job, details);
    }
}

bool nb_symbolizer_resolve(struct nb_symbolizer *self, const struct nb_window *window,
                           struct nb_sample_range run, unsigned details)
{
    if (self->generation != self->string_table.generation)
        nb_table_clear(&self->cache);
    self->generation = self->string_table.generation;

    size_t count = list_wanted(self, window, run);
    struct job job = {.self = self, .window = window, .ids = self->wanted};
    for (; count > 0 && !job.full; job.ids += job.count, count -= job.count) {
        job.first = *frame_at(window, job.ids[0]);
        job.count = 1;
        while (job.count < count &&
               source_of(frame_at(window, job.ids[job.count])) == source_of(&job.first))
            job.count++;
        resolve(&job, details);
    }
    return !job.full;
}
