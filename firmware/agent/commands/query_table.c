/* nanobee query --by process, thread, service, event or function: prints a table, largest first. */
#include "base/log.h"
#include "commands/store_command.h"
#include "render/formats.h"

#include <inttypes.h>
#include <unistd.h>

/* A terminal gets this many rows, so that the largest stay in sight. A pipe gets all. */
#define TERMINAL_ROWS 20

static size_t memory_for_table(const struct nb_config *config)
{
    return config->by && config->by != NB_BY_TIME && !(config->query.types & nb_level_types())
               ? nb_query_table_memory(config)
               : 0;
}

static void write_json(const struct nb_ranking *ranking, uint32_t count, struct nb_writer *writer)
{
    nb_writer_text(writer, "[");
    for (uint32_t rank = 0; rank < count; rank++) {
        const struct nb_ranked_row row = nb_ranking_row(ranking, rank);
        nb_writer_text(writer, rank ? ",\n{\"name\":" : "\n{\"name\":");
        nb_render_json_text(writer, row.name, row.is_kernel ? NB_KERNEL_SUFFIX : "");
        nb_writer_format(writer, ",\"value\":%" PRIu64, nb_ranking_amount(ranking, row.value));
        if (ranking->by == NB_BY_FUNCTION)
            nb_writer_format(writer, ",\"total\":%" PRIu64, nb_ranking_amount(ranking, row.total));
        if (ranking->by <= NB_BY_THREAD)
            nb_writer_format(writer, ",\"pid\":%u", row.pid);
        if (ranking->by == NB_BY_THREAD)
            nb_writer_format(writer, ",\"tid\":%u", row.tid);
        nb_writer_text(writer, "}");
    }
    nb_writer_text(writer, count ? "\n]\n" : "]\n");
}

static void write_text(const struct nb_ranking *ranking, uint32_t count, struct nb_writer *writer)
{
    static const char *const nouns[] = {[NB_BY_PROCESS] = "process",
                                        [NB_BY_THREAD] = "thread",
                                        [NB_BY_SERVICE] = "service",
                                        [NB_BY_EVENT] = "event",
                                        [NB_BY_FUNCTION] = "function"};
    const struct nb_call_tree *tree = ranking->tree;
    const uint32_t shown = isatty(STDOUT_FILENO) ? NB_MIN(count, TERMINAL_ROWS) : count;
    if (count == 0)
        return;
    nb_writer_format(writer, "%s %13s  %s%s\n",
                     ranking->by == NB_BY_FUNCTION ? "   self   total" : "  share",
                     nb_type_has_times(tree->type) ? "samples" : nb_type_name(tree->type),
                     ranking->by == NB_BY_THREAD ? "    pid  " : "", nouns[ranking->by]);
    for (uint32_t rank = 0; rank < shown; rank++) {
        const struct nb_ranked_row row = nb_ranking_row(ranking, rank);
        nb_writer_format(writer, "%6.1f%% ", 100.0 * (double)row.value / (double)tree->samples);
        if (ranking->by == NB_BY_FUNCTION)
            nb_writer_format(writer, "%6.1f%% ", 100.0 * (double)row.total / (double)tree->samples);
        nb_render_amount_column(writer, tree->type, nb_ranking_amount(ranking, row.value), 13);
        if (ranking->by == NB_BY_THREAD)
            nb_writer_format(writer, "%7.0u  ", row.pid);
        nb_writer_text(writer, row.name);
        nb_writer_text(writer, row.is_kernel ? NB_KERNEL_SUFFIX "\n" : "\n");
    }
    if (shown < count)
        nb_writer_format(writer, "and %u more; pipe the output to see all\n", count - shown);
}

static bool print_table(struct nb_store_command *command, uint64_t *matches)
{
    const struct nb_config *config = command->config;
    struct nb_arena arena = nb_arena_split(&command->arena, nb_query_table_memory(config));
    struct nb_call_tree tree;
    struct nb_ranking ranking = {&tree, config->by, 0};
    nb_call_tree_init(&tree, &arena);
    tree.type = (enum nb_type)__builtin_ctz(config->query.types);
    tree.cache = nb_store_command_cache(command, false);
    *matches += nb_store_command_scan(command, &config->query, nb_ranking_visitor(&ranking));
    (config->prints_json ? write_json : write_text)(&ranking, nb_ranking_sort(&ranking),
                                                    nb_output_file_open_stdout(&command->file));
    if (tree.names.gauge.overflows > 0)
        nb_log("the smallest rows were added to [dropped]; a larger --memory keeps more");
    if (command->scan->counts.has_mixed_rates)
        nb_log("the samples were taken at different frequencies, and are converted to the lowest");
    return nb_output_file_commit_or_log(&command->file, true);
}

const struct nb_answer nb_answer_table = {memory_for_table, print_table};
