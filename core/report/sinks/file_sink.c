/* The sink for --output and --top. It adds up the run, and rewrites the files at intervals. */
#include "os/clock.h"
#include "report/output_trees.h"
#include "report/sink.h"

static bool size_files(const struct nb_report_config *config, struct nb_needs *needs)
{
    const bool is_on = nb_report_has_outputs(config);
    nb_needs_add_share(
        needs, is_on,
        (struct nb_share){"tally", nb_outputs_overhead(config) + 72 * NB_KIB, 40, 256 * NB_MIB});
    needs->code_parts |= is_on ? 1U << NB_CODE_FILES : 0;
    needs->details |= is_on ? NB_DETAIL_NAME : 0;
    for (size_t i = 0; i < config->output_count; i++) {
        needs->details |= config->outputs[i].format->needs_files ? NB_DETAIL_BUILD_ID : 0;
        needs->keeps_lines |= config->outputs[i].format->needs_files;
    }
    return is_on;
}

static bool open_files(void *self, struct nb_sink_context *context, struct nb_arena *memory,
                       struct nb_error *error)
{
    struct nb_outputs *outputs = self;
    outputs->title = context->title;
    return nb_outputs_init(outputs, memory, context->config, &context->file, error);
}

/* Clears the trees of the snapshot types, since each snapshot replaces the previous one. */
static void begin_window(void *self, const struct nb_job *job)
{
    (void)job;
    nb_outputs_clear(self, nb_snapshot_types());
}

static enum nb_write_result add_to_trees(void *self, const struct nb_profile *profile,
                                         bool is_urgent)
{
    (void)is_urgent;
    nb_outputs_add(self, profile, nb_clock_to_wall_ns(profile->start_ns));
    return NB_WRITTEN;
}

static bool write_files(void *self, const struct nb_job *job)
{
    struct nb_outputs *outputs = self;
    if (job->flush >= NB_FLUSH_DUE)
        nb_outputs_write(outputs, job->flush == NB_FLUSH_LAST);
    return !outputs->failed;
}

static void add_file_stats(const void *self, struct nb_stats *stats)
{
    const struct nb_outputs *outputs = self;
    const struct nb_trees_by_type *trees = &outputs->trees;
    nb_stats_count(stats, "local", "samples", outputs->samples);
    nb_stats_count(stats, "local", "under_dropped", nb_call_tree_dropped(&trees->of[NB_TYPE_CPU]));
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        nb_stats_table(stats, "tally_nodes", trees->of[type].nodes.gauge);
        nb_stats_table(stats, "tally_name_bytes", trees->of[type].names.gauge);
        nb_stats_table(stats, "tally_nodes", outputs->by_line.of[type].nodes.gauge);
        nb_stats_table(stats, "tally_name_bytes", outputs->by_line.of[type].names.gauge);
        if (nb_types_have(trees->types, type)) /* a full tree drops frames of its own */
            stats->incomplete[type] = nb_incomplete_stacks_of_tree(&trees->of[type]);
    }
}

const struct nb_sink_ops nb_file_sink = {
    sizeof(struct nb_outputs), .size = size_files,   .open = open_files,      .begin = begin_window,
    .write = add_to_trees,     .flush = write_files, .stats = add_file_stats,
};
