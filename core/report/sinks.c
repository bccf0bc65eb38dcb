#include "report/sinks.h"

#include "agent/schedule.h"
#include "agent/summary.h"
#include "os/clock.h"
#include "os/random.h"

#include <unistd.h>

#define DICTIONARY_PERCENT 11 /* of the profile's share */

static void init_sender(struct nb_sinks *sinks, struct nb_arena *region,
                        struct nb_interlude *interlude)
{
    const struct nb_config *config = sinks->config;
    const size_t *shares = sinks->plan->shares;
    uint64_t greeting_ns =
        nb_schedule_greeting_ns(config, isatty(STDERR_FILENO), nb_random_below(NB_NEVER));
    struct nb_sender_setup setup = {
        .config = &config->export,
        .interlude = interlude,
        .request = {.profile = &sinks->profile,
                    .dictionary = &sinks->dictionary,
                    .version = config->export.version,
                    .period_ns = nb_config_period_ns(config),
                    .heap_period_bytes = config->tracing.heap_sample_bytes,
                    .labels = sinks->resource.labels,
                    .label_count = sinks->resource.count},
        .greet_ns = nb_clock_now_ns() + greeting_ns,
        .debug_files = &sinks->names.debug_files,
        .guard = &sinks->guard,
    };
    setup.for_requests = nb_arena_split(region, shares[NB_SHARE_EXPORT]);
    setup.for_queue = nb_arena_split(region, shares[NB_SHARE_QUEUE]);
    setup.for_uploads = nb_arena_split(region, shares[NB_SHARE_UPLOADS]);
    nb_sender_init(&sinks->sender, &setup);
}

static void init_store(struct nb_sinks *sinks, struct nb_arena arena)
{
    const struct nb_config *config = sinks->config;
    struct nb_arena for_replay = nb_arena_split(&arena, config->exports ? nb_replay_size() : 0);
    sinks->store = nb_store_new(&arena, &(struct nb_store_setup){
                                            .config = config->store,
                                            .disk = &nb_real_disk,
                                            .key_of = nb_partition_key,
                                            .is_queue = config->exports,
                                            .boot = nb_boot_current(),
                                            .period_ns = nb_config_period_ns(config),
                                            .heap_period_bytes = config->tracing.heap_sample_bytes,
                                            .labels = sinks->resource.labels,
                                            .label_count = sinks->resource.count,
                                        });
    if (config->exports)
        sinks->sender.replay =
            nb_replay_new(&for_replay, sinks->store, &sinks->sender.exporter,
                          config->frames == NB_FRAMES_NAMES ? NB_KEEP_NAMES : NB_KEEP_ADDRESSES);
}

void nb_sinks_init(struct nb_sinks *sinks, struct nb_arena *region,
                   const struct nb_sinks_setup *setup)
{
    const struct nb_config *config = setup->config;
    const size_t *shares = setup->plan->shares;
    memset(sinks, 0, sizeof(*sinks));
    sinks->config = config;
    sinks->plan = setup->plan;
    sinks->heap = setup->heap;
    nb_resource_init(&sinks->resource, config);

    struct nb_arena arena = nb_arena_split(region, shares[NB_SHARE_NAMES]);
    nb_symbolizer_init(&sinks->names, &arena, setup->model, setup->sources, &sinks->guard);
    sinks->names.debug_files.folders = config->debug_folders;
    arena = nb_arena_split(region, shares[NB_SHARE_PROFILE]);
    if (config->exports) {
        struct nb_arena part = nb_arena_split(&arena, nb_percent(arena.left, DICTIONARY_PERCENT));
        nb_dictionary_init(&sinks->dictionary, &part);
        sinks->dictionary.maps_whole_space = config->export.maps_whole_space;
        sinks->dictionary.calls_heap_space = config->export.calls_heap_space;
        init_sender(sinks, region, setup->interlude);
    }
    nb_profile_init(&sinks->profile, &arena, setup->model->gauge.capacity,
                    &sinks->names.string_table);
    if (nb_config_stores(config))
        init_store(sinks, nb_arena_split(region, shares[NB_SHARE_STORE]));
    arena = nb_arena_split(region, shares[NB_SHARE_TREE]);
    nb_outputs_init(&sinks->outputs, &arena, config, sinks->resource.host_name);
    arena = nb_arena_split(region, shares[NB_SHARE_VIEWS]);
    nb_views_init(&sinks->views, &arena, config, setup->plan, sinks->outputs.title);
}

bool nb_sinks_open(struct nb_sinks *sinks, struct nb_error *error)
{
    const struct nb_config *config = sinks->config;
    if (!nb_outputs_check(&sinks->outputs, &sinks->writer, error))
        return false;
    if (NB_WITH_TLS && nb_config_tls_sessions(config) > 0 && !nb_tls_check(&config->tls, error))
        return false;
    if (config->stats_path && !nb_writer_check(&sinks->writer, config->stats_path, error))
        return false;
    if (nb_config_stores(config) && !nb_store_open(sinks->store, error))
        return false;
    nb_sender_resume(&sinks->sender);
    return true;
}

/* ---- From a window to profiles ---- */

static bool build(struct nb_sinks *sinks, struct nb_sample_range run, enum nb_frames frames)
{
    struct nb_symbolizer *names = &sinks->names;
    const struct nb_window *window = sinks->job.window;
    for (bool last_try = names->string_table.strings.count <= NB_STRING_DROPPED + 1;;
         last_try = true) {
        bool is_named = nb_symbolizer_resolve(names, window, run, frames);
        uint64_t overflows = names->string_table.strings.gauge.overflows;
        if (is_named && nb_profile_build(&sinks->profile, window, run, names->named))
            return true;
        if (is_named && overflows == names->string_table.strings.gauge.overflows)
            return false; /* it is the profile that is full */
        nb_string_table_clear(&names->string_table);
        if (last_try)
            return false;
    }
}

enum destination {
    TO_VIEWS,
    TO_TREE,
    TO_STORE,
    TO_QUEUE,
    TO_QUEUE_BY_FORCE,
};

static enum nb_admission pass_on(struct nb_sinks *sinks, enum destination destination)
{
    static const enum nb_admission admissions[] = {
        [NB_STORED] = NB_ADMITTED,
        [NB_STORING_TOO_LARGE] = NB_ADMISSION_TOO_LARGE,
        [NB_STORING_FAILED] = NB_ADMISSION_NO_ROOM,
    };
    if (NB_WITH_STORE && destination == TO_STORE)
        return admissions[nb_store_add(sinks->store, &sinks->profile, nb_clock_now_ns())];
    if (destination >= TO_QUEUE)
        return nb_exporter_add(&sinks->sender.exporter, NULL, destination == TO_QUEUE_BY_FORCE);
    if (destination == TO_TREE) {
        nb_outputs_add(&sinks->outputs, &sinks->profile,
                       nb_clock_to_wall_ns(sinks->profile.start_ns));
    } else {
        nb_views_add(&sinks->views, &sinks->profile);
        sinks->viewed += nb_profile_total(&sinks->profile, nb_profile_all(&sinks->profile));
    }
    return NB_ADMITTED;
}

/* Where a sample counts as delivered; the store stands for the queue too. */
static enum destination main_destination(const struct nb_sinks *sinks)
{
    return sinks->config->exports || sinks->store ? TO_STORE
           : nb_config_has_outputs(sinks->config) ? TO_TREE
                                                  : TO_VIEWS;
}

/* Totals whose stacks have the same names have become one, and count as one from here on. Returns
 * how many fewer they are. */
static uint32_t count_totals_once(struct nb_profile *profile)
{
    const uint32_t before = nb_profile_total(profile, nb_profile_all(profile));
    for (uint32_t i = 0; profile->type != NB_TYPE_CPU && i < profile->count; i++)
        profile->samples[i].count = 1;
    return before - profile->count;
}

static enum nb_admission deliver(struct nb_sinks *sinks, enum destination destination)
{
    const uint32_t combined = count_totals_once(&sinks->profile);
    if (destination < main_destination(sinks))
        return pass_on(sinks, destination);

    struct nb_incomplete_stacks *sum = &sinks->incomplete[sinks->profile.type];
    const struct nb_incomplete_stacks incomplete = nb_incomplete_stacks_of_profile(&sinks->profile);
    const enum nb_admission admission = pass_on(sinks, destination);
    if (admission == NB_ADMITTED) {
        sinks->combined += combined;
        *sum = (struct nb_incomplete_stacks){sum->total + incomplete.total,
                                             sum->truncated + incomplete.truncated,
                                             sum->dropped + incomplete.dropped};
    }
    return admission;
}

static enum nb_admission deliver_without_stack(struct nb_sinks *sinks, struct nb_sample_range run,
                                               enum destination destination)
{
    nb_string_table_clear(&sinks->names.string_table);
    enum nb_admission admission = nb_profile_build(&sinks->profile, sinks->job.window, run, NULL)
                                      ? deliver(sinks, destination)
                                      : NB_ADMISSION_TOO_LARGE;
    sinks->bare += admission == NB_ADMITTED && destination >= main_destination(sinks);
    sinks->too_large += admission == NB_ADMISSION_TOO_LARGE && destination >= TO_STORE;
    return admission;
}

static enum nb_frames frames_for(const struct nb_sinks *sinks, enum destination destination)
{
    enum nb_frames frames = sinks->config->frames;
    bool keeps_files = destination == TO_VIEWS ? nb_config_serves(sinks->config)
                                               : sinks->outputs.trees.keeps_files;
    if (destination < TO_STORE)
        return keeps_files ? NB_FRAMES_PLACED_NAMES : NB_FRAMES_NAMES;
    if (destination != TO_STORE)
        return frames;
    return frames == NB_FRAMES_NAMES ? NB_FRAMES_PLACED_NAMES : NB_FRAMES_NAMED_ADDRESSES;
}

/* Whatever proves too small, the names, the profile or the queue, the cure is a shorter run.
 * False, with `run` left at what is next, if there is no room for now. */
static bool feed(struct nb_sinks *sinks, struct nb_sample_range *run, enum destination destination)
{
    const struct nb_window *window = sinks->job.window;
    enum nb_frames frames = frames_for(sinks, destination);
    while (run->first < window->count) {
        struct nb_sample_range all =
            nb_window_range_of(window, nb_window_type_at(window, run->first));
        run->count = NB_MIN(run->count, all.first + all.count - run->first);
        enum nb_admission admission =
            build(sinks, *run, frames) ? deliver(sinks, destination) : NB_ADMISSION_TOO_LARGE;
        if (admission == NB_ADMISSION_TOO_LARGE && run->count > 1) {
            run->count = (run->count + 1) / 2;
            continue;
        }
        if (admission == NB_ADMISSION_TOO_LARGE)
            admission = deliver_without_stack(sinks, *run, destination);
        if (admission == NB_ADMISSION_NO_ROOM)
            return false;
        run->first += run->count;
        run->count += run->count < 8;
        if (run->first == all.first + all.count)
            run->count = window->count;
    }
    return true;
}

static void tend_store(struct nb_sinks *sinks)
{
    if (nb_config_stores(sinks->config))
        nb_store_tend(sinks->store, nb_boot_now(sinks->store->setup.boot), nb_clock_now_ns());
}

/* What the store cannot take is left for the queue. */
static void store_window(struct nb_sinks *sinks)
{
    tend_store(sinks);
    if (sinks->sender.replay) {
        sinks->sender.replay->leaves_backlog = sinks->job.is_interrupted;
        nb_replay_begin_window(sinks->sender.replay, nb_clock_now_ns());
    }
    sinks->store->encoder.lacks_snapshots = sinks->job.flush == NB_FLUSH_EARLY;
    feed(sinks, &sinks->next_run, TO_STORE);
    sinks->unstored += sinks->job.window->count - sinks->next_run.first;
    tend_store(sinks);
}

/* False if it is to wait for room. */
static bool want_symbols(struct nb_sinks *sinks, bool hurried)
{
    const struct nb_window *window = sinks->job.window;
    const struct nb_symbol_sources *sources = &sinks->names.sources;
    struct nb_uploader *uploader = sinks->sender.uploader;
    uint32_t dedup[256] = {0}; /* only spares asking again */
    bool is_asked = uploader || nb_config_serves_symbols(sinks->config);
    for (; is_asked && sinks->next_frame < window->frames.count; sinks->next_frame++) {
        const struct nb_frame *frame = nb_table_at(&window->frames, sinks->next_frame);
        if (frame->kind != NB_FRAME_ELF || dedup[frame->file % NB_COUNT(dedup)] == frame->file + 1U)
            continue;
        dedup[frame->file % NB_COUNT(dedup)] = frame->file + 1U;
        struct nb_named_file file = sources->file(sources->context, frame->file);
        if (file.elf)
            nb_views_serve_file(&sinks->views, &file);
        if (file.elf && uploader && !nb_uploader_add(uploader, &file, hurried))
            return false;
    }
    return true;
}

/* ---- The accounts ---- */

static void update_stats(const struct nb_sinks *sinks, struct nb_stats *stats)
{
    /* A total is counted once it has its names, and not again when it joins another. */
    const uint64_t uncounted =
        sinks->unqueued_totals + sinks->combined + sinks->sender.exporter.counts.combined;
    stats->taken -= uncounted;
    stats->totals -= uncounted;
    stats->pending += sinks->unqueued_ticks;
    stats->bare += sinks->bare;
    memcpy(stats->incomplete, sinks->incomplete, sizeof(stats->incomplete));
    nb_outputs_update_stats(&sinks->outputs, stats);
    nb_views_update_stats(&sinks->views, stats);
    if (sinks->config->exports) {
        nb_stats_add_sender(stats, &sinks->sender);
        stats->dropped[NB_DROP_EXPORT_FAILED] += sinks->too_large;
    } else if (sinks->store) {
        stats->delivered = sinks->store->counts.stored - sinks->store->counts.lost;
        stats->dropped[NB_DROP_STORE_DAMAGED] = sinks->store->counts.lost;
        stats->dropped[NB_DROP_WRITE_FAILED] = sinks->unstored + sinks->too_large;
    } else if (sinks->outputs.failed) {
        stats->dropped[NB_DROP_WRITE_FAILED] = sinks->outputs.samples;
    } else {
        stats->delivered =
            main_destination(sinks) == TO_TREE ? sinks->outputs.samples : sinks->viewed;
    }
    if (nb_config_stores(sinks->config))
        nb_stats_add_store(stats, sinks->store, sinks->sender.replay, sinks->unstored);

    stats->gauges[NB_GAUGE_REPORTER_HEAP] = sinks->heap->gauge;
    stats->gauges[NB_GAUGE_NAMES] = sinks->names.string_table.strings.gauge;
    stats->gauges[NB_GAUGE_NAMED_ADDRESSES] = sinks->names.known.gauge;
    stats->gauges[NB_GAUGE_PROFILE_FUNCTIONS] = sinks->profile.locations.gauge;
    stats->gauges[NB_GAUGE_PROFILE_NODES] = sinks->profile.nodes.gauge;
}

static void write_stats(struct nb_sinks *sinks, const struct nb_stats *stats)
{
    sinks->stats_are_due = false;
    if (!sinks->config->stats_path)
        return;
    nb_writer_open(&sinks->writer, sinks->config->stats_path);
    nb_stats_write(stats, sinks->plan, false, &sinks->writer);
    sinks->stats_failed = !nb_writer_commit_or_log(&sinks->writer, !sinks->stats_failed);
}

static void write_stats_if_due(struct nb_sinks *sinks)
{
    if (!sinks->stats_are_due)
        return;
    struct nb_stats stats = sinks->job.stats;
    update_stats(sinks, &stats);
    write_stats(sinks, &stats);
}

/* ---- A job ---- */

/* The other types come only with a window's end. */
static uint32_t types_refreshed(const struct nb_job *job)
{
    const uint32_t cpu = 1U << NB_TYPE_CPU;
    uint32_t others =
        job->flush == NB_FLUSH_PREVIEW || job->flush == NB_FLUSH_EARLY ? 0 : NB_ALL_TYPES & ~cpu;
    return (job->refreshes ? cpu : 0) | others;
}

static void show_window(struct nb_sinks *sinks)
{
    const struct nb_job *job = &sinks->job;
    struct nb_stats stats = job->stats;
    nb_views_begin(&sinks->views, job->window, sinks->next_previewed);
    feed(sinks, &(struct nb_sample_range){sinks->next_previewed, job->window->count}, TO_VIEWS);
    sinks->next_previewed = job->flush == NB_FLUSH_PREVIEW ? job->window->count : 0;
    update_stats(sinks, &stats);
    nb_views_end(&sinks->views, types_refreshed(job), &stats, job->flush == NB_FLUSH_LAST);
}

static void count_unqueued(struct nb_sinks *sinks)
{
    const struct nb_window *window = sinks->job.window;
    const uint32_t next = sinks->config->exports ? sinks->next_run.first : window->count;
    const uint32_t first_total = NB_MAX(nb_window_range_of(window, NB_TYPE_CPU).count, next);
    sinks->unqueued_ticks = first_total - next;
    sinks->unqueued_totals = window->count - first_total;
}

static void keep_window(struct nb_sinks *sinks)
{
    const struct nb_job *job = &sinks->job;
    sinks->next_frame = 0;
    sinks->next_run = (struct nb_sample_range){0, job->window->count};
    if (nb_config_stores(sinks->config))
        store_window(sinks);
    count_unqueued(sinks);
    nb_outputs_begin_window(&sinks->outputs);
    if (nb_config_has_outputs(sinks->config))
        feed(sinks, &(struct nb_sample_range){0, job->window->count}, TO_TREE);
    if (job->flush >= NB_FLUSH_DUE) {
        nb_outputs_write(&sinks->outputs, &sinks->writer, job->flush == NB_FLUSH_LAST);
        sinks->stats_are_due = job->flush == NB_FLUSH_DUE;
    }
}

void nb_sinks_begin(struct nb_sinks *sinks, const struct nb_job *job)
{
    if (job->flush == NB_FLUSH_DUE)
        write_stats_if_due(sinks); /* the network has not paused since the last flush */
    if (job->stats.throttles > 0 && sinks->job.stats.throttles == 0 && job->flush != NB_FLUSH_LAST)
        nb_log(
            "the kernel is throttling the sampling, so samples are missing; " NB_THROTTLING_REMEDY);
    sinks->job = *job;
    if (job->flush != NB_FLUSH_PREVIEW)
        keep_window(sinks);
    if (nb_config_shows(sinks->config))
        show_window(sinks);
}

bool nb_sinks_continue(struct nb_sinks *sinks, bool hurried)
{
    struct nb_sender *sender = &sinks->sender;
    if (!sinks->config->exports || sinks->job.flush == NB_FLUSH_PREVIEW)
        return true;
    if (!want_symbols(sinks, hurried) ||
        (sender->is_crowded && !hurried && sender->exporter.queue.used == sinks->crowded_size))
        return false;
    sender->is_crowded = !feed(sinks, &sinks->next_run, hurried ? TO_QUEUE_BY_FORCE : TO_QUEUE);
    sinks->crowded_size = sender->exporter.queue.used;
    count_unqueued(sinks);
    return !sender->is_crowded;
}

uint64_t nb_sinks_pause(struct nb_sinks *sinks)
{
    tend_store(sinks);
    uint64_t due_ns = sinks->config->exports ? nb_sender_due_ns(&sinks->sender) : NB_NEVER;
    if (due_ns > nb_clock_now_ns())
        write_stats_if_due(sinks);
    return due_ns;
}

uint64_t nb_sinks_sync_ns(const struct nb_sinks *sinks)
{
    return sinks->store ? sinks->store->sync_ns : NB_NEVER;
}

void nb_sinks_finish(struct nb_sinks *sinks)
{
    if (sinks->config->exports)
        nb_sender_finish(&sinks->sender);
    if (nb_config_stores(sinks->config))
        nb_store_close(sinks->store);
    update_stats(sinks, &sinks->job.stats);
    write_stats(sinks, &sinks->job.stats);
}

bool nb_sinks_are_well(const struct nb_sinks *sinks)
{
    const struct nb_sender *sender = &sinks->sender;
    const struct nb_stats *stats = &sinks->job.stats;
    /* With no interval, the user asked for one export, however many requests it took. */
    if (!sinks->config->flush_interval_ms &&
        (stats->dropped[NB_DROP_EXPORT_FAILED] || stats->dropped[NB_DROP_REJECTED] ||
         stats->dropped[NB_DROP_QUEUE_FULL] || stats->uploads.failed))
        return false;
    return !sinks->outputs.failed && !sinks->stats_failed &&
           !(sinks->store && sinks->store->failing) && !sender->exporter.failing &&
           !sender->exporter.is_shut_out && !(sender->uploader && sender->uploader->failing);
}
