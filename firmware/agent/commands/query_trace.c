/* nanobee query -o FILE.pftrace or FILE.json.gz: writes a trace, with a track for each thread. */
#include "base/log.h"
#include "commands/store_command.h"
#include "query/trace.h"

#include <inttypes.h>

/* In bytes: enough for the two million samples of a full store of the default size. */
#define DEFAULT_TRACE_MEMORY (96 * NB_MIB)

static size_t memory_for_trace(const struct nb_config *config)
{
    return config->report.timed_count == 0 ? 0
           : config->memory_bytes ? NB_MAX(nb_query_table_memory(config), NB_LEAST_TRACE_SIZE)
                                  : DEFAULT_TRACE_MEMORY;
}

static bool write_traces(struct nb_store_command *command, uint64_t *matches)
{
    const struct nb_config *config = command->config;
    const uint32_t wanted = config->has_types ? config->query.types : NB_ALL_TYPES;
    struct nb_arena arena = nb_arena_split(&command->arena, memory_for_trace(config));
    struct nb_query query = config->query;
    struct nb_trace trace;
    bool is_written = true;
    query.types = (wanted & 1U << NB_TYPE_CPU) | (uint32_t)nb_types_have(wanted, NB_TYPE_OFF_CPU)
                                                     << NB_TYPE_WAIT;
    nb_trace_init(&trace, &arena);
    nb_store_command_scan(command, &query, nb_trace_visitor(&trace));
    nb_trace_sort(&trace);
    trace.title = command->title;
    /* A run writes its files even if it has no samples. */
    const uint64_t count = trace.count + (config->report.recording_fd > 0);
    *matches += count;
    for (size_t i = 0; count > 0 && i < config->report.timed_count; i++) {
        const struct nb_timed_output *output = &config->report.timed_outputs[i];
        if (output->format == NB_TIMED_RAW)
            continue;
        (output->format == NB_TIMED_FIREFOX ? nb_trace_write_firefox : nb_trace_write_perfetto)(
            &trace, nb_output_file_open(&command->file, output->path));
        is_written &= nb_output_file_commit_or_log(&command->file, true);
    }
    if (trace.left_out > 0)
        nb_log("the trace lacks its %" PRIu64
               " oldest samples and waits; give a shorter range, or a larger --memory",
               trace.left_out);
    return is_written;
}

const struct nb_answer nb_answer_trace = {memory_for_trace, write_traces};
