#include "agent/sinks.h"

#include "base/text.h"

#include <stdio.h>
#include <sys/utsname.h>

static void write_title(const struct nb_config *config, const char *host, char *title,
                        size_t capacity)
{
    char raw[NB_LABEL_SIZE] = "";
    if (config->service)
        snprintf(raw, sizeof(raw), "%s", config->service);
    else if (config->command) /* its arguments may hold secrets, and the file gets passed around */
        snprintf(raw, sizeof(raw), "%s", nb_text_basename(config->command[0]));
    else if (config->pid)
        snprintf(raw, sizeof(raw), "process %u", config->pid);
    else
        snprintf(raw, sizeof(raw), "%s", config->cgroup ? config->cgroup : host);
    nb_text_clean(raw, strlen(raw), title, capacity);
}

/* A label of the user's replaces ours of the same key: a receiver refuses a key that repeats. */
static size_t add_label(struct nb_label *labels, size_t count, struct nb_label label)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(labels[i].key, label.key) == 0)
            return count;
    }
    labels[count] = label;
    return count + 1;
}

static void init_exporter(struct nb_sinks *sinks, struct nb_arena *arena, int cancel_fd)
{
    const struct nb_config *config = sinks->config;
    size_t count = config->label_count;
    memcpy(sinks->labels, config->labels, sizeof(config->labels));
    count = add_label(sinks->labels, count, (struct nb_label){"host.name", sinks->host_name});
    count = add_label(sinks->labels, count, (struct nb_label){"host.arch", NB_ARCH_NAME});
    struct nb_export_config export = {config->endpoint, nb_config_period_ns(config), sinks->labels,
                                      count};
    nb_exporter_init(&sinks->exporter, arena, &export, cancel_fd);
}

void nb_sinks_init(struct nb_sinks *sinks, const struct nb_config *config,
                   const struct nb_plan *plan, struct nb_arena *region,
                   const struct nb_window *model, struct nb_name_sources sources, int cancel_fd)
{
    memset(sinks, 0, sizeof(*sinks));
    sinks->config = config;
    sinks->plan = plan;
    struct utsname system;
    uname(&system);
    nb_text_clean(system.nodename, strlen(system.nodename), sinks->host_name,
                  sizeof(sinks->host_name));
    write_title(config, system.nodename, sinks->title, sizeof(sinks->title));

    struct nb_arena arena = nb_arena_split(region, plan->shares[NB_SHARE_NAMES]);
    nb_names_init(&sinks->names, &arena, model, sources, &sinks->guard);
    arena = nb_arena_split(region, plan->shares[NB_SHARE_PROFILE]);
    nb_profile_init(&sinks->profile, &arena, model);
    arena = nb_arena_split(region, plan->shares[NB_SHARE_EXPORT]);
    if (config->exports)
        init_exporter(sinks, &arena, cancel_fd);
    arena = nb_arena_split(region, plan->shares[NB_SHARE_TALLY]);
    if (nb_config_tallies(config))
        nb_tally_init(&sinks->tally, &arena);
}

void nb_sinks_deinit(struct nb_sinks *sinks)
{
    if (sinks->config->exports)
        nb_exporter_deinit(&sinks->exporter);
}

bool nb_sinks_check(struct nb_sinks *sinks, struct nb_error *error)
{
    const struct nb_config *config = sinks->config;
    for (size_t i = 0; i < config->output_count; i++) {
        if (!nb_writer_check(&sinks->writer, config->outputs[i].path, error))
            return false;
    }
    return !config->stats_path || nb_writer_check(&sinks->writer, config->stats_path, error);
}

/* ---- From a window to profiles ---- */

/* False if the profile is too large for it. */
typedef bool consumer(struct nb_sinks *sinks);

static bool to_tally(struct nb_sinks *sinks)
{
    nb_tally_add_profile(&sinks->tally, &sinks->profile);
    return true;
}

static bool to_endpoint(struct nb_sinks *sinks)
{
    return nb_exporter_send(&sinks->exporter, &sinks->profile);
}

static bool build(struct nb_sinks *sinks, const struct nb_window *window, struct nb_run run)
{
    struct nb_names *names = &sinks->names;
    for (bool last_try = names->pool.count == 0;; last_try = true) {
        if (nb_names_resolve(names, window, run) &&
            nb_profile_build(&sinks->profile, window, run, names->named, &names->pool))
            return true;
        nb_names_clear(names);
        if (last_try)
            return false;
    }
}

static void feed_without_stack(struct nb_sinks *sinks, const struct nb_window *window,
                               struct nb_run run, consumer *consume)
{
    nb_names_clear(&sinks->names);
    if (nb_profile_build(&sinks->profile, window, run, NULL, &sinks->names.pool) && consume(sinks))
        sinks->bare += (consume == to_endpoint) == sinks->config->exports; /* once for two sinks */
    else
        sinks->too_large++;
}

/* Whatever proves too small, the names, the profile or a request, the cure is a shorter run. */
static void feed(struct nb_sinks *sinks, const struct nb_window *window, consumer *consume)
{
    for (struct nb_run run = {0, window->count}; run.first < window->count;) {
        run.count = NB_MIN(run.count, window->count - run.first);
        if (build(sinks, window, run) && consume(sinks)) {
            run.first += run.count;
            run.count += run.count < 8;
        } else if (run.count > 1) {
            run.count = (run.count + 1) / 2;
        } else {
            feed_without_stack(sinks, window, run, consume);
            run.first++;
        }
    }
}

/* ---- The outputs ---- */

/* Stays quiet about a failure that goes on. */
static bool commit(struct nb_sinks *sinks, bool failed_before)
{
    struct nb_error error;
    bool written = nb_writer_commit(&sinks->writer, &error);
    if (!written && !failed_before)
        nb_log("%s", error.message);
    return written;
}

static void write_outputs(struct nb_sinks *sinks, enum nb_flush flush)
{
    const struct nb_config *config = sinks->config;
    struct nb_view view = {&sinks->tally, sinks->title, config->frequency_hz};
    bool written = true;
    for (size_t i = 0; i < config->output_count; i++) {
        nb_writer_open(&sinks->writer, config->outputs[i].path);
        config->outputs[i].render(&view, &sinks->writer);
        written &= commit(sinks, sinks->output_failed);
    }
    if (config->top && flush == NB_FLUSH_LAST) {
        nb_writer_open_stdout(&sinks->writer);
        nb_render_top(&view, &sinks->writer);
        written &= commit(sinks, false);
    }
    sinks->output_failed = !written;
}

static void take_stock(const struct nb_sinks *sinks, struct nb_stats *stats)
{
    const struct nb_exporter *exporter = &sinks->exporter;
    stats->bare += sinks->bare;
    stats->local_samples = sinks->tally.samples;
    stats->local_folded = nb_tally_dropped(&sinks->tally);
    if (sinks->config->exports) {
        stats->delivered = exporter->counts.delivered;
        stats->dropped[NB_DROP_EXPORT_FAILED] = exporter->counts.failed + sinks->too_large;
        stats->dropped[NB_DROP_REJECTED] = exporter->counts.rejected;
        stats->requests = exporter->counts.requests;
        stats->failed_requests = exporter->counts.failed_requests;
        stats->bytes_sent = exporter->channel->bytes_sent;
    } else if (sinks->output_failed) {
        stats->dropped[NB_DROP_WRITE_FAILED] = sinks->tally.samples;
    } else {
        stats->delivered = sinks->tally.samples;
    }

    stats->gauges[NB_GAUGE_NAMES] = sinks->names.pool.gauge;
    stats->gauges[NB_GAUGE_NAMED_ADDRESSES] = sinks->names.known.gauge;
    stats->gauges[NB_GAUGE_PROFILE_FUNCTIONS] = sinks->profile.functions.gauge;
    stats->gauges[NB_GAUGE_PROFILE_NODES] = sinks->profile.nodes.gauge;
    stats->gauges[NB_GAUGE_REQUEST] = exporter->gauge;
    stats->gauges[NB_GAUGE_TALLY_NODES] = sinks->tally.nodes.gauge;
    stats->gauges[NB_GAUGE_TALLY_NAMES] = sinks->tally.names.gauge;
}

void nb_sinks_flush(struct nb_sinks *sinks, const struct nb_window *window, enum nb_flush flush,
                    struct nb_stats *stats)
{
    const struct nb_config *config = sinks->config;
    if (nb_config_tallies(config))
        feed(sinks, window, to_tally);
    if (flush != NB_FLUSH_EARLY)
        write_outputs(sinks, flush);
    if (config->exports && window->count > 0) {
        nb_exporter_begin(&sinks->exporter, window);
        feed(sinks, window, to_endpoint);
        nb_exporter_end(&sinks->exporter);
    }

    take_stock(sinks, stats);
    if (config->stats_path && flush != NB_FLUSH_EARLY) {
        nb_writer_open(&sinks->writer, config->stats_path);
        nb_stats_write(stats, sinks->plan, &sinks->writer);
        sinks->stats_failed = !commit(sinks, sinks->stats_failed);
    }
}

bool nb_sinks_are_well(const struct nb_sinks *sinks)
{
    /* With no interval, the user asked for one export, however many requests it took. */
    if (!sinks->config->flush_interval_ms && sinks->exporter.counts.failed_requests > 0)
        return false;
    return !sinks->output_failed && !sinks->stats_failed && !sinks->exporter.failing;
}
