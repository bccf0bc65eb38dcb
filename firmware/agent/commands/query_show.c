/* nanobee query: writes the output files and the top functions. Also loads the sides of a diff. */
#include "base/log.h"
#include "commands/store_command.h"
#include "report/output_trees.h"

static size_t memory_for_outputs(const struct nb_config *config)
{
    return nb_report_has_outputs(&config->report)
               ? nb_round_up(sizeof(struct nb_outputs), NB_KIB) + nb_query_table_memory(config)
               : 0;
}

static void add_to_outputs(void *outputs, const struct nb_profile *profile,
                           const struct nb_segment_header *header)
{
    nb_outputs_add(outputs, profile,
                   nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS) * NB_NS_PER_MS);
}

static void warn(const struct nb_store_command *command, const struct nb_outputs *outputs)
{
    bool has_folded = false;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        has_folded |= nb_call_tree_has_folded(&outputs->trees.of[type]) ||
                      nb_call_tree_has_folded(&outputs->by_line.of[type]);
    if (has_folded)
        nb_log("the rarest stacks were folded into [dropped]; a larger --memory keeps more");
    if (command->has_other_periods)
        nb_log("the samples were taken at different frequencies, and each counts as one");
}

static bool write_outputs(struct nb_store_command *command, uint64_t *matches)
{
    const struct nb_config *config = command->config;
    struct nb_error error;
    struct nb_outputs *outputs = nb_arena_take(&command->arena, sizeof(*outputs));
    struct nb_arena for_trees = nb_arena_split(&command->arena, nb_query_table_memory(config));
    if (!nb_outputs_init(outputs, &for_trees, &config->report, &command->file, &error)) {
        nb_log("%s", error.message);
        return false;
    }
    const uint64_t samples = nb_store_command_scan(
        command, &config->query, (struct nb_scan_visitor){add_to_outputs, .context = outputs});
    *matches += samples;
    if (samples == 0)
        return true;
    outputs->title = command->title;
    outputs->frequency_hz = (uint32_t)(NB_NS_PER_S / command->period_ns);
    nb_outputs_write(outputs, true);
    warn(command, outputs);
    return !outputs->failed;
}

const struct nb_answer nb_answer_show = {memory_for_outputs, write_outputs};

/* ---- A side of a diff ---- */

struct side {
    struct nb_call_tree *tree;
    double cpu_ns;
};

static void add_to_side(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    struct side *side = context;
    nb_call_tree_add_profile(side->tree, profile, nb_profile_all(profile), NULL, 1);
    if (nb_type_has_times(profile->type))
        side->cpu_ns +=
            (double)nb_profile_value(profile, nb_profile_all(profile)) * (double)header->period_ns;
}

bool nb_query_load_side(const struct nb_diff_side *side, const char *const *debug_folders,
                        struct nb_arena arena, struct nb_call_tree *tree,
                        struct nb_side_facts *facts, struct nb_error *error)
{
    struct nb_config of_side = {.report.store.path = side->store,
                                .criteria.pids = of_side.collect.pids};
    struct nb_store_command command = {&of_side, arena, .folder.fd = -1};
    struct side loaded = {tree, 0};
    memcpy(of_side.report.debug_folders, debug_folders, sizeof(of_side.report.debug_folders));
    if (!nb_store_command_open(&command, false, error))
        return false;
    tree->sources = NB_SOURCES_AS_NATIVE; /* as in a folded file */
    nb_store_command_scan(&command, &side->query,
                          (struct nb_scan_visitor){add_to_side, .context = &loaded});
    *facts = (struct nb_side_facts){(uint64_t)(loaded.cpu_ns / (double)NB_MAX(tree->samples, 1)),
                                    nb_query_extent(&command.reader, &side->query).recorded_ms};
    nb_store_command_close(&command);
    return true;
}
