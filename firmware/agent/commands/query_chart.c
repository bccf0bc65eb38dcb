/* nanobee query --by time: draws a chart in the terminal, with a row for each step. */
#include "base/log.h"
#include "base/timestamp.h"
#include "commands/store_command.h"
#include "query/series.h"
#include "render/formats.h"

#include <inttypes.h>

#define STEP_LIMIT 1000000
#define USUAL_ROWS 40
#define BAR_COLUMNS 32
#define SHORTEST_STEP_MS 200

struct chart {
    struct nb_series series;
    enum nb_type type;
};

static size_t memory_for_chart(const struct nb_config *config)
{
    return config->by == NB_BY_TIME ? STEP_LIMIT * sizeof(struct nb_step) + NB_MIB : 0;
}

static uint64_t usual_step_ms(uint64_t span_ms)
{
    static const uint32_t steps_s[] = {1,   2,   5,    10,   15,   30,    60,    120,   300,
                                       600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    size_t i = 0;
    while (i + 1 < NB_COUNT(steps_s) && span_ms > steps_s[i] * UINT64_C(1000) * USUAL_ROWS)
        i++;
    return steps_s[i] * UINT64_C(1000);
}

/* The steps start at --from. Without it, they start at a multiple of the step. */
static struct nb_series plan(struct nb_store_command *command)
{
    const struct nb_query *query = &command->config->query;
    const struct nb_extent extent = nb_query_extent(&command->reader, query);
    struct nb_series series = {query->from_ms ? query->from_ms : extent.from_ms,
                               .to_ms = query->to_ms < UINT64_MAX ? query->to_ms : extent.to_ms};
    if (extent.to_ms == 0 && (query->from_ms == 0 || query->to_ms == UINT64_MAX))
        series.to_ms = series.from_ms = 0;
    series.step_ms = command->config->step_ms ? command->config->step_ms
                                              : usual_step_ms(series.to_ms - series.from_ms);
    series.from_ms -= query->from_ms ? 0 : series.from_ms % series.step_ms;
    return series;
}

static void add_samples(void *series, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    nb_series_add(series, profile, nb_profile_all(profile), header);
}

static void write_time(const struct nb_series *series, uint64_t step, struct nb_writer *writer)
{
    const uint64_t time_ms = series->from_ms + step * series->step_ms;
    const struct nb_timestamp_text time = nb_timestamp_text(time_ms);
    if (series->from_ms % 1000 == 0 && series->step_ms % 1000 == 0)
        nb_writer_text(writer, time.text);
    else
        nb_writer_format(writer, "%.*s.%03uZ", (int)strlen(time.text) - 1, time.text,
                         (unsigned)(time_ms % 1000));
}

/* The last step may be short. One sample in a few milliseconds would be no measure of the load. */
static double cpu_percent(const struct nb_series *series, uint64_t step)
{
    const uint64_t left_ms = series->to_ms - series->from_ms - step * series->step_ms;
    const uint64_t length_ms = NB_MIN(series->step_ms, NB_MAX(left_ms, SHORTEST_STEP_MS));
    return 100.0 * (double)series->steps[step].value / ((double)length_ms * NB_NS_PER_MS);
}

static void write_json(const struct chart *chart, struct nb_writer *writer)
{
    const struct nb_series *series = &chart->series;
    nb_writer_text(writer, "[");
    for (uint64_t i = 0; i < nb_series_count(series); i++) {
        nb_writer_text(writer, i ? ",\n{\"name\":\"" : "\n{\"name\":\"");
        write_time(series, i, writer);
        nb_writer_format(writer, "\",\"value\":%" PRIu64 ",\"time_ms\":%" PRIu64,
                         nb_series_value(series, i, series->period_ns),
                         series->from_ms + i * series->step_ms);
        if (nb_type_has_times(chart->type))
            nb_writer_format(writer, ",\"cpu_percent\":%.1f", cpu_percent(series, i));
        nb_writer_text(writer, "}");
    }
    nb_writer_text(writer, nb_series_count(series) ? "\n]\n" : "]\n");
}

/* The bars are ASCII, for the sake of serial consoles. */
static void write_text(const struct chart *chart, struct nb_writer *writer)
{
    static const char bar[BAR_COLUMNS + 1] = "################################";
    const struct nb_series *series = &chart->series;
    const bool is_cpu = nb_type_has_times(chart->type);
    uint64_t most = 0;
    for (uint64_t i = 0; i < nb_series_count(series); i++)
        most = NB_MAX(most, series->steps[i].value);
    if (most == 0)
        return;
    nb_writer_format(writer, "%-*s %13s%s\n",
                     series->from_ms % 1000 || series->step_ms % 1000 ? 24 : 20, "time",
                     is_cpu ? "samples" : nb_type_name(chart->type), is_cpu ? "     CPU" : "");
    for (uint64_t i = 0; i < nb_series_count(series); i++) {
        const uint64_t value = series->steps[i].value;
        write_time(series, i, writer);
        nb_render_amount_column(writer, chart->type, nb_series_value(series, i, series->period_ns),
                                14);
        if (is_cpu)
            nb_writer_format(writer, "%5.0f%%  ", cpu_percent(series, i));
        nb_writer_format(writer, "%.*s\n", (int)(BAR_COLUMNS * (double)value / (double)most + 0.5),
                         bar);
    }
}

static bool print_chart(struct nb_store_command *command, uint64_t *matches)
{
    const struct nb_config *config = command->config;
    struct chart chart = {plan(command), (enum nb_type)__builtin_ctz(config->query.types)};
    struct nb_series *series = &chart.series;
    struct nb_query query = config->query;
    if (nb_series_count(series) > STEP_LIMIT) {
        nb_log("the range has over %d steps; give a longer --step, or a shorter range", STEP_LIMIT);
        return false;
    }
    series->steps = nb_arena_take(&command->arena, STEP_LIMIT * sizeof(*series->steps));
    query.from_ms = series->from_ms;
    query.to_ms = series->to_ms;
    if (!nb_type_is_level(chart.type))
        nb_store_command_scan(
            command, &query,
            nb_series_visitor((struct nb_scan_visitor){add_samples, .context = series}));
    else if (!nb_series_fill_with_sizes(series, command->scan, query,
                                        nb_arena_split(&command->arena, NB_MIB)))
        nb_log("there are too many processes, so the oldest are left out; narrow the query with "
               "--service or --match");
    for (uint64_t i = 0; i < nb_series_count(series); i++)
        *matches += series->steps[i].value > 0;
    (config->prints_json ? write_json : write_text)(&chart,
                                                    nb_output_file_open_stdout(&command->file));
    return nb_output_file_commit_or_log(&command->file, true);
}

const struct nb_answer nb_answer_chart = {memory_for_chart, print_chart};
