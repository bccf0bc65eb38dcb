/* nanobee query: writes the output files and the top functions. Also loads the sides of a diff. */
#include "base/log.h"
#include "commands/store_command.h"
#include "render/folded_reader.h"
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
    if (command->scan->counts.has_mixed_rates)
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
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        outputs->trees.of[type].cache = nb_store_command_cache(command, false);
        outputs->by_line.of[type].cache = nb_store_command_cache(command, true);
    }
    const uint64_t samples = nb_store_command_scan(
        command, &config->query, (struct nb_scan_visitor){add_to_outputs, .context = outputs});
    *matches += samples;
    if (samples == 0)
        return true;
    outputs->title = command->title;
    outputs->frequency_hz =
        nb_scan_frequency_hz(&command->scan->counts, (uint32_t)(NB_NS_PER_S / command->period_ns));
    nb_outputs_write(outputs, true);
    warn(command, outputs);
    return !outputs->failed;
}

const struct nb_answer nb_answer_show = {memory_for_outputs, write_outputs};

/* ---- A side of a diff ---- */

struct side {
    struct nb_call_tree *tree;
    const struct nb_query *query;
    bool is_rate;
    uint64_t period_ns; /* of the lowest sample rate */
};

/* A CPU sample counts by its period. For a rate, a window's totals count by the part of the window
 * that lies in the range. */
static uint32_t weight_of(const struct side *side, const struct nb_profile *profile,
                          const struct nb_segment_header *header)
{
    const uint64_t start_ms = nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS);
    const uint64_t from_ms = NB_MAX(start_ms, side->query->from_ms);
    const uint64_t to_ms = NB_MIN(start_ms + profile->duration_ms, side->query->to_ms);
    const uint32_t whole =
        nb_type_has_times(profile->type) && header->period_ns < side->period_ns
            ? (uint32_t)((NB_FOLDED_UNIT * header->period_ns + side->period_ns / 2) /
                         side->period_ns)
            : NB_FOLDED_UNIT;
    if (!side->is_rate || !profile->is_coarse)
        return NB_MAX(whole, 1);
    return to_ms > from_ms ? (uint32_t)(whole * (to_ms - from_ms) / profile->duration_ms) : 0;
}

static void add_to_side(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    struct side *side = context;
    const uint32_t weight = weight_of(side, profile, header);
    if (weight > 0)
        nb_call_tree_add_profile(side->tree, profile, nb_profile_all(profile), NULL, weight);
}

bool nb_query_load_side(const struct nb_config *config, size_t index, struct nb_arena arena,
                        struct nb_call_tree *tree, struct nb_side_facts *facts,
                        struct nb_error *error)
{
    const struct nb_diff_side *side = &config->sides[index];
    struct nb_config of_side = {.report.store.path = side->store,
                                .criteria.pids = of_side.collect.pids};
    struct nb_store_command command = {&of_side, arena, .folder.fd = -1};
    memcpy(of_side.report.debug_folders, config->report.debug_folders,
           sizeof(of_side.report.debug_folders));
    if (!nb_store_command_open(&command, false, error))
        return false;
    const struct nb_extent extent = nb_query_extent(&command.reader, &side->query);
    struct side loaded = {tree, &side->query,
                          config->is_absolute && !nb_type_is_snapshot(tree->type),
                          extent.period_ns};
    tree->sources = NB_SOURCES_AS_NATIVE; /* as in a folded file */
    tree->cache = nb_store_command_cache(&command, false);
    nb_store_command_scan(
        &command, &side->query,
        (struct nb_scan_visitor){add_to_side, &loaded, .is_over_time = loaded.is_rate});
    tree->cache = NULL;
    *facts = (struct nb_side_facts){nb_type_has_times(tree->type) ? extent.period_ns : 0,
                                    extent.recorded_ms};
    if (!loaded.is_rate || (command.folder.is_recording && !config->sides[0].operand))
        facts->recorded_ms = 0;
    nb_store_command_close(&command);
    return true;
}
