/* nanobee query --type rss: ranks processes by their peak.
 *
 * The store has a process's size only when it has changed. So the scan starts at the store's
 * beginning, and the last value before the query's range is the first within it, unless a later
 * window covers the range's start. */
#include "base/log.h"
#include "commands/store_command.h"
#include "render/formats.h"
#include "symdb/query_scan.h"

#include <inttypes.h>
#include <stdlib.h>

#define HOUR_MS 3600000.0

/* A window's highest size, dated by the window's end. All is 0 if there is none. */
struct reading {
    uint64_t start_ms, time_ms, bytes;
};

struct row {
    uint32_t boot, pid, name,
        service; /* the key; `boot` is an id in `boots`, the last two in `names` */
    struct reading before, first, last;
    uint64_t peak_bytes;
    struct reading ended;    /* the window in which it has ended */
    uint64_t known_until_ms; /* the end of the time for which its size is known */
};

struct boot {
    struct nb_boot boot; /* its id is the key */
    uint64_t end_ms;     /* of its samples, as Unix time */
};

struct sizes {
    const struct nb_query *query;
    struct nb_table rows, boots;
    struct nb_string_set names;
    bool is_full;
};

/* ---- Reading ---- */

static void add_reading(struct row *row, const struct nb_query *query, struct reading reading)
{
    if (reading.bytes == 0) {
        row->ended = reading.time_ms > row->ended.time_ms ? reading : row->ended;
    } else if (reading.time_ms <= query->from_ms) {
        row->before = reading.time_ms > row->before.time_ms ? reading : row->before;
    } else {
        row->first =
            row->first.bytes == 0 || reading.time_ms < row->first.time_ms ? reading : row->first;
        row->last = reading.time_ms > row->last.time_ms ? reading : row->last;
        row->peak_bytes = NB_MAX(row->peak_bytes, reading.bytes);
    }
}

static void on_values(void *context, const struct nb_profile *profile,
                      const struct nb_segment_header *header)
{
    struct sizes *sizes = context;
    const uint64_t start_ms = nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS);
    const uint32_t boot = nb_table_intern(&sizes->boots, &header->boot);
    for (const struct nb_sample *it = profile->samples; it < profile->samples + profile->count;
         it++) {
        char name[NB_NAME_SIZE];
        const struct nb_task *task = nb_profile_task(profile, it->task);
        nb_task_name_process(task, &profile->string_table->strings, name);
        const struct row key = {
            boot, task->pid, nb_string_set_intern(&sizes->names, name),
            .service = nb_string_set_intern(
                &sizes->names, nb_string_table_at(profile->string_table, it->service))};
        const uint32_t id = boot == NB_NONE || key.name == NB_NONE || key.service == NB_NONE
                                ? NB_NONE
                                : nb_table_intern(&sizes->rows, &key);
        sizes->is_full |= id == NB_NONE;
        if (id != NB_NONE && task->pid != 0) /* without a pid, its record was damaged */
            add_reading(nb_table_at(&sizes->rows, id), sizes->query,
                        (struct reading){start_ms, start_ms + profile->duration_ms, it->value});
    }
}

/* Returns whether the process was alive in the range. */
static bool finish_row(const struct sizes *sizes, struct row *row)
{
    const struct nb_query *query = sizes->query;
    const struct boot *boot = nb_table_at(&sizes->boots, row->boot);
    if (row->before.bytes > 0 && (row->first.bytes == 0 || row->first.start_ms > query->from_ms)) {
        row->first = (struct reading){query->from_ms, query->from_ms, row->before.bytes};
        row->last = row->last.bytes ? row->last : row->before;
        row->peak_bytes = NB_MAX(row->peak_bytes, row->before.bytes);
    }
    const bool has_ended = row->ended.time_ms >= row->last.time_ms;
    row->known_until_ms = NB_MAX(
        has_ended ? row->ended.start_ms : NB_MIN(boot->end_ms, query->to_ms), row->last.time_ms);
    return row->peak_bytes > 0 &&
           (has_ended ? row->ended.time_ms : row->known_until_ms) > query->from_ms;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->peak_bytes != b->peak_bytes ? NB_COMPARE(b->peak_bytes, a->peak_bytes)
                                          : NB_COMPARE(a->pid, b->pid);
}

/* Returns how many rows there are, largest first. They can no longer be found by key. */
static uint32_t rank(struct sizes *sizes, struct nb_reader *reader)
{
    struct row *rows = nb_table_at(&sizes->rows, 0);
    uint32_t count = 0;
    for (uint32_t id = 0; id < sizes->boots.count; id++) {
        struct boot *it = nb_table_at(&sizes->boots, id);
        const uint64_t end_ms = nb_boot_find_end(reader, &it->boot);
        it->end_ms = nb_boot_wall_ms(&it->boot, end_ms);
    }
    for (uint32_t id = 0; id < sizes->rows.count; id++) {
        if (finish_row(sizes, &rows[id]))
            rows[count++] = rows[id];
    }
    qsort(rows, count, sizeof(*rows), compare_rows);
    return count;
}

/* ---- Writing ---- */

static int64_t growth_per_hour(const struct row *row)
{
    const double growth = (double)row->last.bytes - (double)row->first.bytes;
    const double bytes = row->known_until_ms > row->first.time_ms
                             ? growth * HOUR_MS / (double)(row->known_until_ms - row->first.time_ms)
                             : 0;
    return (int64_t)NB_MAX(NB_MIN(bytes, 1e18), -1e18);
}

static void write_json(const struct sizes *sizes, const struct row *row, struct nb_writer *writer)
{
    nb_writer_text(writer, "{\"name\":");
    nb_render_json_text(writer, nb_string_set_at(&sizes->names, row->name), "");
    nb_writer_format(writer,
                     ",\"value\":%" PRIu64 ",\"first\":%" PRIu64 ",\"last\":%" PRIu64
                     ",\"growth_per_hour\":%" PRId64 ",\"pid\":%u,\"service\":",
                     row->peak_bytes, row->first.bytes, row->last.bytes, growth_per_hour(row),
                     row->pid);
    nb_render_json_text(writer, nb_string_set_at(&sizes->names, row->service), "");
    nb_writer_text(writer, "}");
}

static void write_text(const struct sizes *sizes, const struct row *row, struct nb_writer *writer)
{
    const int64_t growth = growth_per_hour(row);
    char texts[3][NB_AMOUNT_SIZE];
    char signed_text[1 + NB_AMOUNT_SIZE] = {growth < 0 ? '-' : '+'};
    nb_render_amount(NB_TYPE_RSS, (uint64_t)(growth < 0 ? -growth : growth), signed_text + 1);
    nb_writer_format(writer, "%10s  %10s  %10s  %14s  ",
                     nb_render_amount(NB_TYPE_RSS, row->peak_bytes, texts[0]),
                     nb_render_amount(NB_TYPE_RSS, row->first.bytes, texts[1]),
                     nb_render_amount(NB_TYPE_RSS, row->last.bytes, texts[2]),
                     growth ? signed_text : "0");
    nb_writer_text(writer, nb_string_set_at(&sizes->names, row->name));
    nb_writer_text(writer, "\n");
}

static void write_rows(const struct sizes *sizes, uint32_t count, bool as_json,
                       struct nb_writer *writer)
{
    if (!as_json && count > 0)
        nb_writer_format(writer, "%10s  %10s  %10s  %14s  process\n", "peak", "first", "last",
                         "growth an hour");
    nb_writer_text(writer, as_json ? "[" : "");
    for (uint32_t id = 0; id < count; id++) {
        nb_writer_text(writer, !as_json ? "" : id ? ",\n" : "\n");
        (as_json ? write_json : write_text)(sizes, nb_table_at(&sizes->rows, id), writer);
    }
    nb_writer_text(writer, !as_json ? "" : count ? "\n]\n" : "]\n");
}

static size_t memory_for_sizes(const struct nb_config *config)
{
    return config->by == NB_BY_PROCESS && config->query.types & nb_level_types()
               ? nb_query_table_memory(config)
               : 0;
}

static bool print_sizes(struct nb_store_command *command, uint64_t *matches)
{
    struct nb_query from_start = command->config->query;
    struct sizes sizes = {.query = &command->config->query};
    struct nb_arena arena = nb_arena_split(&command->arena, nb_query_table_memory(command->config));
    nb_table_init(&sizes.boots, &arena, arena.left / 32, NB_NARROW_LIMIT, sizeof(struct boot),
                  sizeof(((struct nb_boot *)NULL)->id));
    nb_string_set_init(&sizes.names, &arena, arena.left / 4, INT32_MAX, 20);
    nb_table_init(&sizes.rows, &arena, arena.left, INT32_MAX, sizeof(struct row),
                  offsetof(struct row, before));
    from_start.from_ms = 0;
    nb_store_command_scan(command, &from_start,
                          (struct nb_scan_visitor){on_values, &sizes,
                                                   1U << NB_PROCESS_ID | 1U << NB_EXECUTABLE_NAME |
                                                       1U << NB_SCRIPT_NAME,
                                                   .skips_stacks = true, .is_over_time = true});

    const uint32_t count = rank(&sizes, &command->reader);
    write_rows(&sizes, count, command->config->prints_json,
               nb_output_file_open_stdout(&command->file));
    if (sizes.is_full)
        nb_log("the oldest processes are left out; a larger --memory keeps more");
    *matches += count;
    return nb_output_file_commit_or_log(&command->file, true);
}

const struct nb_answer nb_answer_sizes = {memory_for_sizes, print_sizes};
