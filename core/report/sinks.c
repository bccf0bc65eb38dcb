#include "report/sinks.h"

#include "base/text.h"
#include "os/clock.h"

/* The order in which the sinks get each profile. The spool is first, so that a window is in the
 * store before any slower sink gets it. */
#define SINKS(SINK)                                                                                \
    SINK(nb_spool_sink)                                                                            \
    SINK(nb_file_sink)                                                                             \
    SINK(nb_tui_sink)                                                                              \
    SINK(nb_web_sink)

#define DECLARE(name) extern const struct nb_sink_ops name;
#define LIST(name) &(name),
SINKS(DECLARE)
static const struct nb_sink_ops *const sink_list[] = {SINKS(LIST)};
_Static_assert(NB_COUNT(sink_list) <= NB_SINK_LIMIT, "each sink has a place");

/* ---- Setting up ---- */

void nb_sinks_size(const struct nb_report_config *config, struct nb_needs *needs)
{
    for (size_t i = 0; i < NB_COUNT(sink_list); i++) {
        needs->state_bytes += nb_round_up(sink_list[i]->state_size, NB_ARENA_ALIGN);
        sink_list[i]->size(config, needs);
    }
}

static void init_context(struct nb_sink_context *context, struct nb_sinks_setup *setup)
{
    const struct nb_report_config *config = context->config;
    const char *title = config->title ? config->title : context->resource.host_name;
    nb_resource_init(&context->resource, config);
    nb_text_clean(title, strlen(title), context->title, sizeof(context->title));
    nb_symbolizer_init(&context->symbolizer, &setup->for_names, setup->model, setup->sources,
                       &context->guard);
    context->symbolizer.debug_files.folders = config->debug_folders;
    nb_profile_init(&context->profile, &setup->for_profile, setup->model->gauge.capacity,
                    &context->symbolizer.string_table);
}

bool nb_sinks_init(struct nb_sinks *sinks, struct nb_sinks_setup *setup, struct nb_error *error)
{
    struct nb_needs needs = {.page_size = 1};
    size_t first_shares[NB_COUNT(sink_list)];
    init_context(&sinks->context, setup);
    sinks->end = sinks->all + NB_COUNT(sink_list);
    sinks->heap = setup->heap;
    for (size_t i = 0; i < NB_COUNT(sink_list); i++) {
        const struct nb_sink_ops *ops = sink_list[i];
        first_shares[i] = needs.share_count;
        sinks->all[i] = (struct nb_sink){ops, nb_arena_take(&setup->for_state, ops->state_size),
                                         .is_on = ops->size(sinks->context.config, &needs)};
    }
    sinks->details = needs.details ? needs.details : NB_DETAIL_NAME;

    /* The spool is opened last, so that no store is made for a run that cannot start. */
    for (size_t i = NB_COUNT(sink_list); i-- > 0;) {
        struct nb_sink *sink = &sinks->all[i];
        sink->is_open = sink->is_on;
        sinks->primary = sink->is_on ? sink : sinks->primary;
        if (sink->is_on && sink->ops->open &&
            !sink->ops->open(sink->self, &sinks->context, setup->for_sinks + first_shares[i],
                             error))
            return false;
    }
    return true;
}

void nb_sinks_deinit(struct nb_sinks *sinks)
{
    for (struct nb_sink *sink = sinks->all; sink < sinks->all + NB_SINK_LIMIT; sink++) {
        if (sink->is_open && sink->ops->close)
            sink->ops->close(sink->self);
    }
}

static void show_stats(const struct nb_sinks *sinks, const struct nb_sink *sink)
{
    struct nb_stats stats;
    if (!sink->is_on || !sink->ops->show_stats)
        return;
    nb_sinks_gather_stats(sinks, &stats);
    sink->ops->show_stats(sink->self, &stats);
}

bool nb_sinks_start(struct nb_sinks *sinks, int niceness)
{
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++)
        show_stats(sinks, sink);
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (sink->is_on && sink->ops->start && !sink->ops->start(sink->self, niceness))
            return false;
    }
    return true;
}

void *nb_sinks_find(const struct nb_sinks *sinks, const struct nb_sink_ops *ops)
{
    const struct nb_sink *sink = sinks->all;
    while (sink->ops != ops)
        sink++;
    return sink->self;
}

/* ---- From a window to profiles ---- */

/* Builds the range's profile; false if it is too large. A full string table is cleared once. */
static bool build(struct nb_sinks *sinks, struct nb_sample_range range)
{
    struct nb_symbolizer *symbolizer = &sinks->context.symbolizer;
    const struct nb_string_set *strings = &symbolizer->string_table.strings;
    for (bool is_last_try = strings->count <= NB_STRING_DROPPED + 1;; is_last_try = true) {
        const bool is_named =
            nb_symbolizer_resolve(symbolizer, sinks->job.window, range, sinks->details);
        const uint64_t overflows = strings->gauge.overflows;
        if (is_named &&
            nb_profile_build(&sinks->context.profile, sinks->job.window, range, symbolizer->named))
            return true;
        if (is_named && overflows == strings->gauge.overflows)
            return false; /* one of the profile's own tables is full */
        nb_string_table_clear(&symbolizer->string_table);
        if (is_last_try)
            return false;
    }
}

/* Totals whose stacks have the same names have been merged, and count as one sample from here on.
 * Returns how many fewer samples that makes. */
static uint32_t count_totals_once(struct nb_profile *profile)
{
    const uint32_t before = nb_profile_sample_count(profile, nb_profile_all(profile));
    for (uint32_t i = 0; !nb_type_has_times(profile->type) && i < profile->count; i++)
        profile->samples[i].count = 1;
    return before - profile->count;
}

static bool is_at(const struct nb_sink *sink, struct nb_sample_range range)
{
    return !sink->is_done && !sink->is_waiting && sink->next_sample == range.first;
}

/* Gives the profile to each sink that is at its range. False if it is too large for any of them. */
static bool write_profile(struct nb_sinks *sinks, struct nb_sample_range range,
                          bool is_without_stack, bool is_urgent)
{
    struct nb_profile *profile = &sinks->context.profile;
    const uint32_t combined = count_totals_once(profile);
    bool fits = true;
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (!is_at(sink, range))
            continue;
        const enum nb_write_result result = sink->ops->write(sink->self, profile, is_urgent);
        sink->is_waiting = result == NB_WRITE_NOT_NOW;
        fits &= result != NB_WRITE_TOO_LARGE;
        if (result != NB_WRITTEN)
            continue;
        sink->next_sample += range.count;
        sink->samples += profile->count;
        if (sink == sinks->primary) {
            sinks->combined += combined;
            sinks->without_stack += is_without_stack;
            nb_incomplete_stacks_add_profile(&sinks->incomplete[profile->type], profile);
        }
    }
    return fits;
}

/* Writes one sample under [dropped], since its stack is too large even alone. */
static void write_without_stack(struct nb_sinks *sinks, struct nb_sample_range range,
                                bool is_urgent)
{
    nb_string_table_clear(&sinks->context.symbolizer.string_table);
    if (nb_profile_build(&sinks->context.profile, sinks->job.window, range, NULL))
        write_profile(sinks, range, true, is_urgent);
    sinks->too_large += is_at(sinks->primary, range);
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++)
        sink->next_sample += is_at(sink, range);
}

/* Returns the next range for the sinks that are furthest behind; empty if no sink can go on. It
 * ends where the next sink is, so that sinks which have drifted apart share profiles again. */
static struct nb_sample_range next_range(const struct nb_sinks *sinks)
{
    const struct nb_window *window = sinks->job.window;
    uint32_t first = window->count;
    uint32_t end = window->count;
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (!sink->is_done && !sink->is_waiting && sink->next_sample != first) {
            end = NB_MIN(end, NB_MAX(first, sink->next_sample));
            first = NB_MIN(first, sink->next_sample);
        }
    }
    if (first == window->count)
        return (struct nb_sample_range){first, 0};
    const struct nb_sample_range of_type =
        nb_window_range_of(window, nb_window_type_at(window, first));
    return (struct nb_sample_range){
        first, NB_MIN(NB_MIN(end, of_type.first + of_type.count) - first, sinks->longest_range)};
}

static void write_profiles(struct nb_sinks *sinks, bool is_urgent)
{
    const struct nb_window *window = sinks->job.window;
    for (struct nb_sample_range range; (range = next_range(sinks)).count > 0;) {
        const uint32_t end = range.first + range.count;
        const bool fits = build(sinks, range) && write_profile(sinks, range, false, is_urgent);
        if (!fits && range.count > 1) {
            sinks->longest_range = (range.count + 1) / 2;
            continue;
        }
        if (!fits)
            write_without_stack(sinks, range, is_urgent);
        /* A few very large stacks must not cut all of the rest into tiny profiles. */
        sinks->longest_range += sinks->longest_range < 8;
        if (end < window->count &&
            nb_window_type_at(window, end) != nb_window_type_at(window, range.first))
            sinks->longest_range = window->count;
    }
}

/* Gives the sink the ELF files in the window's stacks. False if the sink has no room for now. */
static bool add_files(const struct nb_sinks *sinks, struct nb_sink *sink, bool is_urgent)
{
    const struct nb_table *frames = &sinks->job.window->frames;
    const struct nb_symbol_sources *sources = &sinks->context.symbolizer.sources;
    uint32_t recent[256] = {0}; /* file ids plus one; a cache that skips most repeats */
    for (; sink->ops->add_file && sinks->job.flush != NB_FLUSH_PREVIEW &&
           sink->next_frame < frames->count;
         sink->next_frame++) {
        const struct nb_frame *frame = nb_table_at(frames, sink->next_frame);
        if (frame->kind != NB_FRAME_ELF ||
            recent[frame->file % NB_COUNT(recent)] == frame->file + 1U)
            continue;
        recent[frame->file % NB_COUNT(recent)] = frame->file + 1U;
        const struct nb_named_file file = sources->file(sources->context, frame->file);
        if (file.elf && !sink->ops->add_file(sink->self, &file, is_urgent))
            return false;
    }
    return true;
}

void nb_sinks_begin(struct nb_sinks *sinks, const struct nb_job *job)
{
    const bool is_same_window = sinks->job.flush == NB_FLUSH_PREVIEW;
    sinks->job = *job;
    sinks->longest_range = job->window->count;
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        sink->is_done = !sink->is_on || (job->flush == NB_FLUSH_PREVIEW && !sink->ops->is_live);
        sink->next_sample = is_same_window ? sink->next_sample : 0;
        sink->next_frame = 0;
        if (!sink->is_done && sink->ops->begin)
            sink->ops->begin(sink->self, &sinks->job);
    }
}

bool nb_sinks_continue(struct nb_sinks *sinks, bool is_urgent)
{
    bool is_done = true;
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++)
        sink->is_waiting = sink->is_waiting && !is_urgent && !sink->ops->has_room(sink->self);
    write_profiles(sinks, is_urgent);
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (!sink->is_done && add_files(sinks, sink, is_urgent) && !sink->is_waiting) {
            show_stats(sinks, sink);
            sink->has_failed = sink->ops->flush && !sink->ops->flush(sink->self, &sinks->job);
            sink->is_done = true;
        }
        is_done &= sink->is_done;
    }
    return is_done;
}

uint64_t nb_sinks_step(struct nb_sinks *sinks, uint64_t now_ns, uint64_t end_ns,
                       struct nb_await *awaits)
{
    uint64_t due_ns = NB_NEVER;
    for (size_t i = 0; i < (size_t)NB_SINK_LIMIT * NB_SINK_AWAITS; i++)
        awaits[i] = (struct nb_await){-1, 0, NB_NEVER};
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++, awaits += NB_SINK_AWAITS) {
        const uint64_t own_ns = sink->is_on && sink->ops->step
                                    ? sink->ops->step(sink->self, now_ns, end_ns, awaits)
                                    : NB_NEVER;
        due_ns = NB_MIN(due_ns, own_ns);
    }
    return due_ns;
}

bool nb_sinks_finish(struct nb_sinks *sinks)
{
    bool is_healthy = true;
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        sink->has_failed |= sink->is_on && sink->ops->finish && !sink->ops->finish(sink->self);
        is_healthy &= !sink->has_failed;
    }
    return is_healthy;
}

/* ---- The stats ---- */

/* Counts the part of the window that the primary sink has yet to take. CPU samples there are
 * pending. Totals are not counted until they have names, since some may then be merged. */
static void add_unwritten(const struct nb_sinks *sinks, struct nb_stats *stats,
                          uint64_t *uncounted_totals)
{
    const struct nb_window *window = sinks->job.window;
    if (!window || sinks->primary->is_done)
        return;
    const uint32_t first_total =
        NB_MAX(nb_window_range_of(window, NB_TYPE_CPU).count, sinks->primary->next_sample);
    nb_stats_level(stats, "samples", "pending", first_total - sinks->primary->next_sample);
    *uncounted_totals += window->count - first_total;
}

void nb_sinks_gather_stats(const struct nb_sinks *sinks, struct nb_stats *stats)
{
    const struct nb_sink_context *context = &sinks->context;
    const struct nb_sink *primary = sinks->primary;
    const uint64_t samples = primary->ops->counts_own_samples ? 0 : primary->samples;
    uint64_t uncounted_totals = sinks->combined;
    *stats = sinks->job.stats;
    add_unwritten(sinks, stats, &uncounted_totals);
    nb_stats_subtract(stats, "samples", "taken", uncounted_totals);
    nb_stats_subtract(stats, "samples", "totals", uncounted_totals);
    nb_stats_count(stats, "samples", "delivered", primary->has_failed ? 0 : samples);
    nb_stats_count(stats, NB_DROPPED, "write_failed", primary->has_failed ? samples : 0);
    nb_stats_count(stats, NB_DROPPED, context->config->exports ? "export_failed" : "write_failed",
                   sinks->too_large);
    nb_stats_count(stats, "stacks", "dropped", sinks->without_stack);
    nb_stats_count(stats, "", "skipped_log_lines", nb_log_skipped_lines());
    nb_stats_table(stats, "reporter_heap_bytes", sinks->heap->gauge);
    nb_stats_table(stats, "name_bytes", context->symbolizer.string_table.strings.gauge);
    nb_stats_table(stats, "named_addresses", context->symbolizer.cache.gauge);
    nb_stats_table(stats, "profile_functions", context->profile.locations.gauge);
    nb_stats_table(stats, "profile_nodes", context->profile.nodes.gauge);
    memcpy(stats->incomplete, sinks->incomplete, sizeof(stats->incomplete));
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (sink->ops->stats)
            sink->ops->stats(sink->self, stats);
    }
}
