#include "query/source_lines.h"

#include "base/text.h"
#include "os/file.h"
#include "symbolize/debug_file.h"
#include "symbolize/dwarf_helper.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct address {
    uint64_t address;
    uint32_t build_id, is_exact; /* the key ends here */
    uint32_t first, count;       /* of its frames, the outermost first */
};

struct nb_source_lines *nb_source_lines_new(struct nb_arena *arena)
{
    struct nb_arena own = nb_arena_split(arena, NB_SOURCE_LINES_MEMORY);
    struct nb_source_lines *lines = nb_arena_take(&own, sizeof(*lines));
    struct nb_arena for_strings = nb_arena_split(&own, 4 * NB_MIB);
    struct nb_arena for_profile = nb_arena_split(&own, 4 * NB_MIB);
    nb_string_table_init(&lines->string_table, &for_strings);
    nb_profile_init(&lines->profile, &for_profile, NB_PAYLOAD_LIMIT, &lines->string_table);
    nb_string_set_init(&lines->strings, &own, own.left / 4, INT32_MAX, 64);
    nb_table_init(&lines->addresses, &own, own.left / 2, INT32_MAX, sizeof(struct address),
                  offsetof(struct address, first));
    lines->frame_capacity = nb_arena_fit(own.left, sizeof(*lines->frames), INT32_MAX);
    lines->frames = nb_arena_take(&own, lines->frame_capacity * sizeof(*lines->frames));
    return lines;
}

/* ---- Collecting ---- */

/* Returns NULL for a frame in no file with a build id, and if there is no room. */
static struct address *address_of(struct nb_source_lines *lines, const struct nb_profile *profile,
                                  const struct nb_location *location)
{
    const struct nb_code_file *file =
        nb_string_table_file(profile->string_table, location->function.file);
    if (file->build_id == NB_STRING_EMPTY || file->size == 0)
        return NULL;
    const struct address key = {
        file->start + location->offset,
        nb_string_set_intern(&lines->strings,
                             nb_string_table_at(profile->string_table, file->build_id)),
        .is_exact = location->function.kind == NB_FUNCTION_ADDRESS};
    const uint32_t id =
        key.build_id == NB_NONE ? NB_NONE : nb_table_intern(&lines->addresses, &key);
    lines->is_full |= id == NB_NONE;
    return id == NB_NONE ? NULL : nb_table_at(&lines->addresses, id);
}

static void collect(void *lines, const struct nb_profile *profile,
                    const struct nb_segment_header *header)
{
    (void)header;
    nb_profile_mark_used(profile, nb_profile_all(profile));
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        if (profile->by_location[id])
            address_of(lines, profile, nb_profile_location(profile, id));
    }
}

struct nb_scan_visitor nb_source_lines_collector(struct nb_source_lines *lines)
{
    return (struct nb_scan_visitor){collect, .context = lines, .is_over_time = true};
}

/* ---- Asking the server. docs/symbol-server.md describes the lines that pass. ---- */

static bool write_to(void *fd, const void *bytes, size_t size)
{
    return nb_file_write(*(int *)fd, bytes, size);
}

static bool write_questions(const struct nb_source_lines *lines, int fd)
{
    uint8_t buffer[4 * NB_KIB];
    struct nb_writer writer = nb_writer_to(write_to, &fd, buffer, sizeof(buffer));
    for (uint32_t id = 0; id < lines->addresses.count; id++) {
        const struct address *it = nb_table_at(&lines->addresses, id);
        nb_writer_format(&writer, "%.200s %" PRIx64 "\n",
                         nb_string_set_at(&lines->strings, it->build_id), it->address);
    }
    return nb_writer_flush(&writer) && lseek(fd, 0, SEEK_SET) == 0;
}

static void add_answer(struct nb_source_lines *lines, char *line)
{
    uint64_t id;
    uint64_t number;
    const char *fields[4];
    for (size_t i = 0; i < NB_COUNT(fields); i++)
        fields[i] = strsep(&line, "\t");
    if (!fields[3] || !nb_text_number(&fields[0], 10, &id) ||
        !nb_text_number(&fields[1], 10, &number) || id >= lines->addresses.count)
        return;
    struct address *address = nb_table_at(&lines->addresses, (uint32_t)id);
    const struct nb_source_frame frame = {nb_string_set_intern(&lines->strings, fields[2]),
                                          nb_string_set_intern(&lines->strings, fields[3]),
                                          (uint32_t)number};
    lines->is_full |= frame.function == NB_NONE || frame.file == NB_NONE ||
                      lines->frame_count == lines->frame_capacity;
    if (lines->is_full)
        return;
    if (address->count++ == 0) {
        address->first = lines->frame_count;
        lines->found++;
        lines->inexact += !address->is_exact;
    }
    lines->frames[lines->frame_count++] = frame;
}

bool nb_source_lines_resolve(struct nb_source_lines *lines, const char *const *folders,
                             struct nb_error *error)
{
    const char *words[NB_DEBUG_FOLDER_LIMIT + 4] = {NB_DWARF_HELPER, "lines", "--"};
    struct nb_lines answers;
    for (size_t i = 0; folders[i]; i++)
        words[3 + i] = folders[i];
    int questions = memfd_create("questions", MFD_CLOEXEC);
    const bool has_answers =
        questions >= 0 && write_questions(lines, questions)
            ? nb_dwarf_helper_run(words, questions, &answers, error)
            : NB_FAIL(error, "cannot list the addresses: %s; free some memory", strerror(errno));
    nb_close(&questions);
    if (!has_answers)
        return false;
    for (char *line; (line = nb_lines_next(&answers));)
        add_answer(lines, line);
    nb_lines_close(&answers);
    return !lines->is_full ||
           NB_FAIL(error, "there are too many addresses; narrow the range with --from and --to");
}

/* ---- Rewriting. The tables hold any record, unless nearly all of its frames are deeply inlined. A
 * frame that finds no room becomes [dropped]. ---- */

static uint16_t add_text(struct nb_source_lines *lines, const char *text)
{
    const uint32_t id = nb_string_set_intern(&lines->string_table.strings, text);
    return id == NB_NONE ? NB_STRING_DROPPED : (uint16_t)id;
}

static uint16_t copy_text(struct nb_source_lines *lines, const struct nb_profile *from, uint16_t id)
{
    return add_text(lines, nb_string_table_at(from->string_table, id));
}

/* The first node is the stack that is only [dropped]. */
static uint16_t add_node(struct nb_source_lines *lines, uint16_t caller,
                         struct nb_location location)
{
    const uint32_t id = nb_table_intern(&lines->profile.locations, &location);
    const uint32_t node = nb_table_intern(
        &lines->profile.nodes,
        &(struct nb_node){caller, id == NB_NONE ? NB_LOCATION_DROPPED : (uint16_t)id});
    return node == NB_NONE ? 0 : (uint16_t)node;
}

static uint16_t add_frames(struct nb_source_lines *lines, uint16_t node,
                           const struct nb_profile *from, struct nb_location location)
{
    const struct nb_string_table *strings = from->string_table;
    const struct address *address = address_of(lines, from, &location);
    const struct nb_code_file *file = nb_string_table_file(strings, location.function.file);
    location.function.name = copy_text(lines, from, location.function.name);
    if (!address || address->count == 0) {
        const uint32_t id =
            location.function.file == NB_FILE_NONE
                ? NB_NONE
                : nb_string_table_add_file(&lines->string_table, *file,
                                           nb_string_table_at(strings, file->name), "",
                                           nb_string_table_at(strings, file->build_id));
        location.function.file = id == NB_NONE ? NB_FILE_NONE : (uint16_t)id;
        location.function.source = copy_text(lines, from, location.function.source);
        return add_node(lines, node, location);
    }
    for (uint32_t i = 0; i < (address->is_exact ? address->count : 1); i++) {
        const struct nb_source_frame *frame = &lines->frames[address->first + i];
        const struct nb_function function = {
            i ? add_text(lines, nb_string_set_at(&lines->strings, frame->function))
              : location.function.name,
            NB_FILE_NONE, i ? NB_FUNCTION_INLINED : NB_FUNCTION_COMPILED,
            add_text(lines, nb_string_set_at(&lines->strings, frame->file))};
        node = add_node(lines, node,
                        (struct nb_location){function, 0, address->is_exact ? frame->line : 0});
    }
    return node;
}

static uint16_t copy_task(struct nb_source_lines *lines, const struct nb_profile *from, uint16_t id)
{
    struct nb_task task = *nb_profile_task(from, id);
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        task.names[i] = copy_text(lines, from, task.names[i]);
    const uint32_t own = nb_table_intern(&lines->profile.tasks, &task);
    return own == NB_NONE ? NB_TASK_DROPPED : (uint16_t)own;
}

static void rewrite(void *context, const struct nb_profile *from,
                    const struct nb_segment_header *header)
{
    struct nb_source_lines *lines = context;
    struct nb_profile *to = &lines->profile;
    nb_string_table_clear(&lines->string_table);
    nb_profile_clear(to);
    add_node(lines, NB_ROOT, *nb_profile_location(to, NB_LOCATION_DROPPED));
    to->type = from->type;
    to->is_coarse = from->is_coarse;
    to->start_ns = from->start_ns;
    to->duration_ms = from->duration_ms;
    nb_profile_mark_used(from, nb_profile_all(from));
    for (uint32_t id = 0; id < from->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(from, id);
        if (from->by_node[id])
            from->by_node[id] =
                add_frames(lines, node->parent == NB_ROOT ? NB_ROOT : from->by_node[node->parent],
                           from, *nb_profile_location(from, node->item));
    }
    for (const struct nb_sample *it = from->samples; it < from->samples + from->count; it++) {
        struct nb_sample *sample = &to->samples[to->count++];
        *sample = *it;
        sample->service = copy_text(lines, from, it->service);
        sample->task = copy_task(lines, from, it->task);
        sample->stack = from->by_node[it->stack];
    }
    if (lines->narrowing)
        nb_narrowing_match(lines->narrowing, to);
    lines->samples += nb_profile_sample_count(to, nb_profile_all(to));
    if (to->count > 0)
        lines->visitor.on_samples(lines->visitor.context, to, header);
}

struct nb_scan_visitor nb_source_lines_wrap(struct nb_source_lines *lines,
                                            struct nb_scan_visitor visitor)
{
    lines->visitor = visitor;
    lines->samples = 0;
    visitor.skips_stacks &= !lines->narrowing;
    visitor.on_samples = rewrite;
    visitor.context = lines;
    return visitor;
}
