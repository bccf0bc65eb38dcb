/* nanobee query: writes the output files and the top functions. Also loads the sides of a diff. */
#include "base/log.h"
#include "base/text.h"
#include "commands/store_command.h"
#include "os/file.h"
#include "report/output_trees.h"
#include "symbolize/offline_symbolizer.h"
#include "symdb/query_scan.h"

#include <inttypes.h>

#define DEFAULT_TREE_MEMORY (16 * NB_MIB)
#define LEAST_TREE_MEMORY (512 * NB_KIB)

struct query_show {
    struct nb_outputs outputs;
    const char *service; /* the query's service, or NULL */
    char title[128];
    struct nb_offline_symbolizer symbolizer;
    struct nb_fault_guard guard;
    uint64_t period_ns; /* of the newest samples */
    bool has_other_periods;
};

static size_t tree_memory(const struct nb_config *config)
{
    return config->memory_bytes ? NB_MAX(config->memory_bytes, LEAST_TREE_MEMORY)
                                : DEFAULT_TREE_MEMORY;
}

static size_t scanning_memory(void)
{
    return nb_round_up(sizeof(struct query_show), NB_KIB) + NB_SCAN_MEMORY +
           NB_OFFLINE_SYMBOLIZER_MEMORY;
}

size_t nb_query_show_memory(const struct nb_config *config)
{
    return scanning_memory() + nb_round_up(tree_memory(config), NB_KIB);
}

static void on_samples(void *context, const struct nb_profile *profile,
                       const struct nb_segment_header *header)
{
    struct query_show *job = context;
    if (job->period_ns == 0) {
        const struct nb_label *labels = header->labels;
        size_t host = nb_label_find(labels, header->label_count, "host.name");
        const char *title = job->service                 ? job->service
                            : host < header->label_count ? labels[host].value
                                                         : "nanobee";
        nb_text_clean(title, strlen(title), job->title, sizeof(job->title));
        job->period_ns = header->period_ns;
        job->outputs.frequency_hz = (uint32_t)(NB_NS_PER_S / job->period_ns);
    }
    job->has_other_periods |=
        nb_type_has_times(profile->type) && header->period_ns != job->period_ns;
    nb_outputs_add(&job->outputs, profile,
                   nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS) * NB_NS_PER_MS);
}

static void scan_named(struct query_show *job, struct nb_scan *scan, const struct nb_query *query,
                       struct nb_scan_visitor visitor)
{
    scan->loader->options.rename = nb_offline_symbolizer_run;
    scan->loader->options.context = &job->symbolizer;
    nb_fault_guard_init(&job->guard);
    nb_scan_run(scan, query, visitor);
    nb_fault_guard_deinit(&job->guard);
}

static void log_stats(const struct nb_scan_counts *counts, uint64_t bytes_read)
{
    nb_log("samples: %" PRIu64 ", segments: %" PRIu64 ", partitions: %" PRIu64, counts->samples,
           counts->segments, counts->partitions);
    nb_log("bytes: %" PRIu64 " read, %" PRIu64 " referenced", bytes_read, counts->used_bytes);
    nb_log("symbols: %" PRIu64 " read, %" PRIu64 " referenced, %.1f%% irrelevant",
           counts->symbols_read, counts->symbols_used,
           100.0 * (double)(counts->symbols_read - counts->symbols_used) /
               (double)NB_MAX(counts->symbols_read, 1));
}

static void warn(const struct query_show *job)
{
    bool has_folded = false;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        has_folded |= nb_call_tree_has_folded(&job->outputs.trees.of[type]);
    if (has_folded)
        nb_log("the rarest stacks were folded into [dropped]; a larger --memory keeps more");
    if (job->has_other_periods)
        nb_log("the samples were taken at different frequencies, and each counts as one");
}

bool nb_query_show(struct nb_store_command *command, uint64_t *samples)
{
    const struct nb_config *config = command->config;
    struct nb_error error;
    struct query_show *job = nb_arena_take(&command->arena, sizeof(*job));
    struct nb_scan *scan = nb_scan_new(&command->arena, NB_SCAN_MEMORY, &command->reader);
    struct nb_arena for_trees = nb_arena_split(&command->arena, tree_memory(config));
    nb_offline_symbolizer_init(&job->symbolizer, &command->arena, config->report.debug_folders,
                               &job->guard);
    job->service = config->query.service;
    job->outputs.title = job->title;
    if (!nb_outputs_init(&job->outputs, &for_trees, &config->report, &command->file, &error)) {
        nb_log("%s", error.message);
        return false;
    }

    scan_named(job, scan, &config->query, (struct nb_scan_visitor){on_samples, job});
    *samples = scan->counts.samples;
    if (*samples > 0)
        nb_outputs_write(&job->outputs, true);
    warn(job);
    if (config->prints_stats)
        log_stats(&scan->counts, command->reader.bytes_read);
    return !job->outputs.failed;
}

size_t nb_query_side_memory(void)
{
    return nb_round_up(nb_codec_size(), NB_KIB) + scanning_memory();
}

static void add_to_side(void *tree, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    (void)header;
    ((struct nb_call_tree *)tree)->python =
        NB_PYTHON_AS_NATIVE; /* the other side may be a folded file */
    nb_call_tree_add_profile(tree, profile, nb_profile_all(profile), NULL, 1);
}

bool nb_query_load_side(const struct nb_diff_side *side, const char *const *debug_folders,
                        struct nb_arena arena, struct nb_call_tree *tree, struct nb_error *error)
{
    const struct nb_config of_side = {.report.store.path = side->store};
    struct nb_store_command command = {&of_side, arena, .folder.fd = -1};
    bool is_open = nb_store_command_open(&command, error);
    if (is_open) {
        struct query_show *job = nb_arena_take(&command.arena, sizeof(*job));
        struct nb_scan *scan = nb_scan_new(&command.arena, NB_SCAN_MEMORY, &command.reader);
        nb_offline_symbolizer_init(&job->symbolizer, &command.arena, debug_folders, &job->guard);
        scan_named(job, scan, &side->query, (struct nb_scan_visitor){add_to_side, tree});
        nb_reader_close(&command.reader);
    }
    nb_close(&command.folder.fd);
    return is_open;
}
