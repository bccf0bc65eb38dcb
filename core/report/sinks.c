#include "report/sinks.h"

#include "os/clock.h"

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
    const bool is_wait = nb_type_is_wait(profile->type);
    bool fits = true;
    for (struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (!is_at(sink, range))
            continue;
        const enum nb_write_result result = is_wait && !sink->ops->takes_waits
                                                ? NB_WRITTEN
                                                : sink->ops->write(sink->self, profile, is_urgent);
        sink->is_waiting = result == NB_WRITE_NOT_NOW;
        fits &= result != NB_WRITE_TOO_LARGE;
        if (result != NB_WRITTEN)
            continue;
        sink->next_sample += range.count;
        sink->samples += is_wait ? 0 : profile->count;
        if (sink == sinks->primary && !is_wait) {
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
    sinks->too_large += is_at(sinks->primary, range) &&
                        !nb_type_is_wait(nb_window_type_at(sinks->job.window, range.first));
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
            nb_sinks_show_stats(sinks, sink);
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
