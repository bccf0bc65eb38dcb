#include "commands/store_command.h"

#include "base/log.h"
#include "base/text.h"
#include "os/file.h"
#include "os/memory.h"
#include "query/ranking.h"
#include "symdb/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#define LOGGED_DAMAGE 10 /* the most damaged places that are logged, except by verify */

/* Bytes for the malloc heap of the thread that looks up a host name. */
#define LOOKUP_HEAP (256 * NB_KIB)

#define CACHES_SIZE (2 * sizeof(struct nb_stack_cache))
#define DEFAULT_TABLE_MEMORY (16 * NB_MIB)
#define LEAST_TABLE_MEMORY (512 * NB_KIB)

static const struct nb_answer *const answers[] = {
    &nb_answer_show,  &nb_answer_table, &nb_answer_sizes, &nb_answer_chart,
    &nb_answer_trace, &nb_answer_views, &nb_answer_export};

/* ---- Opening and scanning ---- */

size_t nb_store_command_memory(void)
{
    return nb_round_up(nb_codec_size() + sizeof(struct nb_narrowing) + CACHES_SIZE, NB_KIB) +
           NB_KIB + sizeof(struct nb_segment_blocks) + NB_SCAN_MEMORY +
           NB_OFFLINE_SYMBOLIZER_MEMORY;
}

size_t nb_query_table_memory(const struct nb_config *config)
{
    return config->memory_bytes
               ? nb_round_up(NB_MAX(config->memory_bytes, LEAST_TABLE_MEMORY), NB_KIB)
               : DEFAULT_TABLE_MEMORY;
}

static bool open_folder(struct nb_store_command *command, bool may_be_empty, struct nb_error *error)
{
    const char *path = command->config->report.store.path;
    if (!nb_folder_open(&command->folder, path))
        return NB_FAIL(error, "cannot read the store in %s: %s; %s", path, strerror(errno),
                       errno == ENOTDIR ? "give a store's folder, or a .raw file that nanobee wrote"
                                        : "check the path");
    return nb_folder_check(&command->folder, error) &&
           (may_be_empty || nb_folder_after(&command->folder, 0) != 0 ||
            NB_FAIL(error, "there is no store in %s; check the path, or record one with --store",
                    path));
}

bool nb_store_command_open(struct nb_store_command *command, bool may_be_empty,
                           struct nb_error *error)
{
    const struct nb_config *config = command->config;
    command->narrowing = nb_arena_take(&command->arena, sizeof(*command->narrowing));
    command->caches = nb_arena_take(&command->arena, CACHES_SIZE);
    if (!open_folder(command, may_be_empty, error) ||
        !nb_narrowing_init(command->narrowing, &config->criteria, error)) {
        nb_close(&command->folder.fd);
        return false;
    }
    nb_reader_init(&command->reader, &command->folder, nb_codec_new(&command->arena),
                   LOGGED_DAMAGE);
    if (!config->query.service) /* one service's records lie far apart */
        command->reader.blocks = nb_arena_take(&command->arena, sizeof(struct nb_segment_blocks));
    nb_offline_symbolizer_init(&command->symbolizer, &command->arena, config->report.debug_folders,
                               &command->guard);
    nb_fault_guard_init(&command->guard);
    command->scan = nb_scan_new(&command->arena, NB_SCAN_MEMORY, &command->reader);
    if (!config->prints_stats)
        command->scan->loader->usage = NULL;
    struct nb_load_options *options = &command->scan->loader->options;
    options->rename = nb_offline_symbolizer_run;
    options->context = &command->symbolizer;
    options->filter = nb_criteria_are_given(&config->criteria) ? &command->narrowing->filter : NULL;
    return true;
}

void nb_store_command_close(struct nb_store_command *command)
{
    nb_fault_guard_deinit(&command->guard);
    nb_narrowing_deinit(command->narrowing);
    nb_reader_close(&command->reader);
    nb_close(&command->folder.fd);
}

struct nb_stack_cache *nb_store_command_cache(struct nb_store_command *command, bool is_by_line)
{
    command->caches[is_by_line].tree = NULL;
    return command->lines ? NULL : &command->caches[is_by_line];
}

static void note_events(struct nb_store_command *command, const struct nb_profile *profile)
{
    for (uint32_t i = 0; i < profile->count && !command->has_other_events; i++) {
        const char *event = nb_ranking_event_of(profile, profile->samples[i].stack);
        const uint32_t hash = nb_text_hash(0, event, strlen(event));
        if (event == nb_type_name(profile->type))
            continue;
        command->has_other_events = command->event_hash != 0 && hash != command->event_hash;
        command->event_hash = hash;
    }
}

static void note_header(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    struct nb_store_command *command = context;
    if (command->period_ns == 0) {
        const size_t host = nb_label_find(header->labels, header->label_count, "host.name");
        const char *title = command->config->query.service ? command->config->query.service
                            : host < header->label_count   ? header->labels[host].value
                                                           : "nanobee";
        nb_text_clean(title, strlen(title), command->title, sizeof(command->title));
        command->period_ns = header->period_ns;
    }
    if (profile->type == NB_TYPE_EVENTS)
        note_events(command, profile);
    command->visitor.on_samples(command->visitor.context, profile, header);
}

uint64_t nb_store_command_scan(struct nb_store_command *command, const struct nb_query *query,
                               struct nb_scan_visitor visitor)
{
    command->visitor = visitor;
    visitor.on_samples = note_header;
    visitor.context = command;
    visitor.skips_stacks &= !nb_types_have(query->types, NB_TYPE_EVENTS);
    if (command->lines)
        visitor = nb_source_lines_wrap(command->lines, visitor);
    command->scan->loader->options.skips_offsets = !command->config->report.debug_folders[0];
    nb_scan_run(command->scan, query, visitor);
    command->scan->loader->options.skips_offsets = false;
    return command->lines ? command->lines->samples : command->scan->counts.samples;
}

/* ---- The commands ---- */

static bool verify(struct nb_store_command *command)
{
    command->reader.log_limit = UINT32_MAX;
    struct nb_verify_counts verified = nb_verify(&command->reader);
    const uint64_t damaged = command->reader.damaged - command->reader.torn;
    nb_output_file_open_stdout(&command->file);
    nb_writer_format(&command->file.writer,
                     "segments: %" PRIu64 ", bytes: %" PRIu64 ", sound records: %" PRIu64
                     ", samples: %" PRIu64 ", damaged places: %" PRIu64 "\n",
                     verified.segments, verified.bytes, verified.records, verified.samples,
                     damaged);
    if (command->reader.torn > 0)
        nb_writer_format(&command->file.writer,
                         "torn tails, as a power cut leaves them: %" PRIu64 "\n",
                         command->reader.torn);
    return nb_output_file_commit_or_log(&command->file, true) && damaged == 0;
}

static bool list(struct nb_store_command *command,
                 struct nb_writer *(*open_stream)(struct nb_output_file *))
{
    open_stream(&command->file);
    nb_store_list(command, &command->file.writer);
    return nb_output_file_commit_or_log(&command->file, true);
}

static void log_stats(const struct nb_scan_counts *counts, uint64_t bytes_read)
{
    if (counts->segments == 0) {
        nb_log("bytes: %" PRIu64 " read", bytes_read);
        return;
    }
    nb_log("samples: %" PRIu64 ", segments: %" PRIu64 ", partitions: %" PRIu64, counts->samples,
           counts->segments, counts->partitions);
    nb_log("bytes: %" PRIu64 " read, %" PRIu64 " referenced", bytes_read, counts->used_bytes);
    nb_log("symbols: %" PRIu64 " read, %" PRIu64 " referenced, %.1f%% irrelevant",
           counts->symbols_read, counts->symbols_used,
           100.0 * (double)(counts->symbols_read - counts->symbols_used) /
               (double)NB_MAX(counts->symbols_read, 1));
}

static void explain(const struct nb_store_command *command, uint64_t matches)
{
    const struct nb_config *config = command->config;
    if (command->has_other_events && config->by != NB_BY_EVENT)
        nb_log("several events are added together; --by event lists them, and --match picks one");
    if (command->narrowing->has_unknown_pids)
        nb_log("some samples were stored without a pid, so --pid leaves them out; try --thread or "
               "--service");
    if (matches == 0 && config->query.to_ms != UINT64_MAX &&
        config->query.types & nb_summed_types() & ~(1U << NB_TYPE_CPU))
        nb_log("a window of this type counts at its end, so try a later --to");
}

static bool query(struct nb_store_command *command)
{
    const struct nb_config *config = command->config;
    uint64_t matches = 0;
    bool succeeded = true;
    for (size_t i = 0; succeeded && i < NB_COUNT(answers); i++)
        succeeded = answers[i]->memory(config) == 0 || answers[i]->run(command, &matches);
    if (config->prints_stats)
        log_stats(&command->scan->counts, command->reader.bytes_read);
    explain(command, matches);
    if (succeeded && matches == 0) {
        nb_log("no sample matches; %s has these:", config->report.store.path);
        list(command, nb_output_file_open_stderr);
    }
    return succeeded && matches > 0;
}

static bool find_lines(struct nb_store_command *command)
{
    const struct nb_config *config = command->config;
    if (!config->report.debug_folders[0]) {
        nb_log(
            "the functions have their names, but no files or lines; for those, give --debug-dir");
        return true;
    }
    struct nb_source_lines *lines = nb_source_lines_new(&command->arena);
    struct nb_query with_waits = config->query;
    struct nb_error error;
    with_waits.types |= 1U << NB_TYPE_WAIT;
    command->scan->loader->options.marks_addresses = true;
    command->narrowing->filter.narrow = NULL; /* the pattern may be for an inlined function */
    lines->narrowing = config->criteria.pattern ? command->narrowing : NULL;
    const bool has_samples =
        nb_store_command_scan(command, &with_waits, nb_source_lines_collector(lines)) > 0;
    command->lines = lines;
    if (!nb_source_lines_resolve(lines, config->report.debug_folders, &error)) {
        nb_log("%s", error.message);
        return false;
    }
    if (has_samples && lines->found == 0)
        nb_log("no file under --debug-dir has DWARF for a sampled build id; give the folder of "
               "that very build, compiled with -g");
    if (lines->inexact > 0)
        nb_log("%u of %u frames get a file but no line, since the store has only their functions; "
               "record with --store-frames addresses",
               lines->inexact, lines->found);
    return !has_samples || lines->found > 0;
}

/* Without --type, symbolize and the views take every type that the store has. */
static bool prepare_query(struct nb_store_command *command, enum nb_action action,
                          struct nb_config *config)
{
    if (config->incident && !nb_incidents_narrow_query(command, &config->query))
        return false;
    if (!config->has_types &&
        (action == NB_ACTION_SYMBOLIZE || nb_report_has_live_view(&config->report))) {
        const uint32_t types = nb_query_types(&command->reader, &config->query);
        config->report.types = config->query.types = types ? types : config->query.types;
    }
    return action != NB_ACTION_SYMBOLIZE || find_lines(command);
}

/* A store may have incidents and no samples. */
static bool run(struct nb_store_command *command, enum nb_action action, struct nb_config *config)
{
    struct nb_error error;
    if (!nb_store_command_open(command, action == NB_ACTION_INCIDENTS || config->incident,
                               &error)) {
        nb_log("%s", error.message);
        return false;
    }
    bool succeeded = action <= NB_ACTION_SYMBOLIZE
                         ? prepare_query(command, action, config) && query(command)
                     : action == NB_ACTION_INCIDENTS  ? nb_incidents_show(command)
                     : action == NB_ACTION_LIST_STORE ? list(command, nb_output_file_open_stdout)
                                                      : verify(command);
    if (command->reader.damaged > command->reader.log_limit)
        nb_log("more is damaged; nanobee store verify lists it all");
    nb_store_command_close(command);
    return succeeded;
}

int nb_store_command_run(enum nb_action action, struct nb_config *config, struct nb_heaps heaps)
{
    struct nb_region region;
    size_t size = LOOKUP_HEAP + nb_store_command_memory() + NB_STORE_LIST_MEMORY +
                  nb_incidents_memory() +
                  (action == NB_ACTION_SYMBOLIZE ? NB_SOURCE_LINES_MEMORY : 0);
    for (size_t i = 0; action <= NB_ACTION_SYMBOLIZE && i < NB_COUNT(answers); i++)
        size += answers[i]->memory(config);
    if (!nb_region_reserve(&region, size)) {
        nb_log("cannot reserve %zu MiB: %s; lower --memory, or copy the store to a larger machine",
               size / NB_MIB, strerror(errno));
        return EXIT_FAILURE;
    }
    struct nb_store_command command = {config, nb_arena_over(region.start, size), .folder.fd = -1};
    nb_fixed_heap_init(heaps.reporter, nb_arena_take(&command.arena, LOOKUP_HEAP), LOOKUP_HEAP);
    signal(SIGXFSZ, SIG_IGN);
    return run(&command, action, config)
               ? EXIT_SUCCESS
               : EXIT_FAILURE; /* malloc's heap still points into the region */
}
