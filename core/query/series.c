#include "query/series.h"

#include "base/text.h"

struct nb_scan_visitor nb_series_visitor(struct nb_scan_visitor visitor)
{
    visitor.skips_stacks = visitor.is_over_time = true;
    return visitor;
}

static uint64_t step_at(const struct nb_series *series, uint64_t time_ms)
{
    return (NB_MAX(time_ms, series->from_ms) - series->from_ms) / series->step_ms;
}

static uint64_t start_of(const struct nb_series *series, uint64_t step)
{
    return NB_MIN(series->from_ms + step * series->step_ms, series->to_ms);
}

/* Returns how much of a window's value lies before a time. */
static uint64_t part_before(uint64_t value, uint64_t start_ms, uint64_t end_ms, uint64_t time_ms)
{
    const uint64_t passed_ms = NB_MIN(NB_MAX(time_ms, start_ms), end_ms) - start_ms;
    const uint64_t span_ms = end_ms - start_ms;
    return value / span_ms * passed_ms + value % span_ms * passed_ms / span_ms;
}

static void add_window(struct nb_series *series, bool is_snapshot, uint64_t value,
                       uint64_t start_ms, uint64_t end_ms)
{
    for (uint64_t i = step_at(series, start_ms);
         start_of(series, i) < NB_MIN(end_ms, series->to_ms); i++) {
        struct nb_step *step = &series->steps[i];
        if (!is_snapshot)
            step->value += part_before(value, start_ms, end_ms, start_of(series, i + 1)) -
                           part_before(value, start_ms, end_ms, start_of(series, i));
        else if (end_ms >= step->snapshot_ms)
            *step =
                (struct nb_step){value + (end_ms == step->snapshot_ms ? step->value : 0), end_ms};
    }
}

void nb_series_add(struct nb_series *series, const struct nb_profile *profile,
                   struct nb_sample_range run, const struct nb_segment_header *header)
{
    const uint64_t start_ms = nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS);
    const bool is_cpu = nb_type_has_times(profile->type);
    if (is_cpu)
        series->period_ns = NB_MAX(series->period_ns, header->period_ns);
    if (profile->is_coarse) {
        add_window(series, nb_type_is_snapshot(profile->type),
                   nb_profile_value(profile, run) * (is_cpu ? header->period_ns : 1), start_ms,
                   start_ms + NB_MAX(profile->duration_ms, 1));
        return;
    }
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        const uint64_t time_ms = start_ms + profile->samples[i].time_ms;
        if (time_ms >= series->from_ms && time_ms < series->to_ms)
            series->steps[step_at(series, time_ms)].value += header->period_ns;
    }
}

uint64_t nb_series_value(const struct nb_series *series, uint64_t step, uint64_t period_ns)
{
    return (series->steps[step].value + period_ns / 2) / NB_MAX(period_ns, 1);
}

/* ---- Sizes. A size holds from its window's start until the process's next size, which the scan
 * has visited earlier. The steps hold differences until the scan ends. ---- */

struct process {
    uint32_t pid, hash; /* the key; the hash is of the boot and the program */
    uint64_t next_ms;   /* when its next size begins to hold; or 0 */
};

struct sizing {
    struct nb_series *series;
    const struct nb_scan *scan;
    struct nb_table processes;
};

/* Changes the value of each step that ends after `time_ms`. */
static void change_from(struct nb_series *series, uint64_t time_ms, uint64_t change)
{
    if (time_ms < series->to_ms)
        series->steps[step_at(series, time_ms)].value += change;
}

static struct process *process_of(struct sizing *sizing, const struct nb_profile *profile,
                                  const struct nb_sample *sample, const struct nb_boot *boot)
{
    const char *program = nb_profile_thread_name(profile, sample);
    const struct process key = {nb_profile_task(profile, sample->task)->pid,
                                nb_text_hash(nb_boot_hash(boot), program, strlen(program)), 0};
    const uint32_t id = nb_table_intern(&sizing->processes, &key);
    return id == NB_NONE ? NULL : nb_table_at(&sizing->processes, id);
}

static void add_sizes(void *context, const struct nb_profile *profile,
                      const struct nb_segment_header *header)
{
    struct sizing *sizing = context;
    const uint64_t start_ms = nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS);
    /* A process's end comes after its size in the same window, and so is taken first. */
    for (int has_size = 0; has_size <= 1; has_size++) {
        for (const struct nb_sample *it = profile->samples; it < profile->samples + profile->count;
             it++) {
            struct process *process =
                (it->value > 0) == has_size ? process_of(sizing, profile, it, &header->boot) : NULL;
            if (!process)
                continue;
            const uint64_t end_ms = process->next_ms ? process->next_ms : sizing->scan->boot_end_ms;
            change_from(sizing->series, start_ms, it->value);
            change_from(sizing->series, NB_MAX(end_ms, start_ms), -it->value);
            process->next_ms = has_size ? NB_MAX(start_ms, 1) : start_ms + profile->duration_ms;
        }
    }
}

bool nb_series_fill_with_sizes(struct nb_series *series, struct nb_scan *scan,
                               struct nb_query query, struct nb_arena scratch)
{
    struct sizing sizing = {series, .scan = scan};
    nb_table_init(&sizing.processes, &scratch, scratch.left, INT32_MAX, sizeof(struct process),
                  offsetof(struct process, next_ms));
    nb_table_clear(&sizing.processes);
    query.types = 1U << NB_TYPE_RSS;
    query.from_ms = 0;
    query.to_ms = series->to_ms;
    nb_scan_run(scan, &query,
                nb_series_visitor((struct nb_scan_visitor){
                    add_sizes, &sizing, .attributes = 1U << NB_PROCESS_ID | 1U << NB_SCRIPT_NAME}));
    for (uint64_t i = 1; i < nb_series_count(series); i++)
        series->steps[i].value += series->steps[i - 1].value;
    return sizing.processes.gauge.overflows == 0;
}
