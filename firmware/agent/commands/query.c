/* A query's files and its table of the top functions; and the sides of a diff. */
#include "commands/store.h"
#include "os/file.h"
#include "report/file_sink.h"
#include "symbolize/offline_symbolizer.h"
#include "symdb/scan.h"

#include <inttypes.h>

#define DEFAULT_TALLY_MEMORY (16 * NB_MIB)
#define LEAST_TALLY_MEMORY (512 * NB_KIB)

struct show {
    struct nb_outputs outputs;
    struct nb_late_names names;
    struct nb_guard guard;
    uint64_t period_ns; /* of the newest samples */
    bool has_other_periods;
};

static size_t tally_memory(const struct nb_config *config)
{
    return config->memory_bytes ? NB_MAX(config->memory_bytes, LEAST_TALLY_MEMORY)
                                : DEFAULT_TALLY_MEMORY;
}

static size_t scanning_memory(void)
{
    return nb_round_up(sizeof(struct show), NB_KIB) + NB_SCAN_MEMORY + NB_LATE_NAMES_MEMORY;
}

size_t nb_archive_show_memory(const struct nb_config *config)
{
    return scanning_memory() + nb_round_up(tally_memory(config), NB_KIB);
}

static void on_samples(void *context, const struct nb_profile *profile,
                       const struct nb_provenance *provenance)
{
    struct show *show = context;
    if (show->period_ns == 0) {
        const struct nb_label *labels = provenance->labels;
        size_t host = nb_label_find(labels, provenance->label_count, "host.name");
        const char *service = show->outputs.config->query.service;
        nb_outputs_entitle(&show->outputs, service                          ? service
                                           : host < provenance->label_count ? labels[host].value
                                                                            : "nanobee");
        show->period_ns = provenance->period_ns;
        show->outputs.frequency_hz = (uint32_t)(NB_NS_PER_S / show->period_ns);
    }
    show->has_other_periods |=
        profile->type == NB_TYPE_CPU && provenance->period_ns != show->period_ns;
    nb_outputs_add(&show->outputs, profile,
                   nb_boot_wall_ms(&provenance->boot, profile->start_ns / NB_NS_PER_MS) *
                       NB_NS_PER_MS);
}

static void scan_named(struct show *show, struct nb_scan *scan, const struct nb_query *query,
                       struct nb_scan_visitor visitor)
{
    scan->loader->rename = nb_late_names_give;
    scan->loader->context = &show->names;
    nb_guard_init(&show->guard);
    nb_scan_run(scan, query, visitor);
    nb_guard_deinit(&show->guard);
}

static void log_stats(const struct nb_scan_counts *it, uint64_t bytes_read)
{
    nb_log("samples: %" PRIu64 ", segments: %" PRIu64 ", partitions: %" PRIu64, it->samples,
           it->segments, it->partitions);
    nb_log("bytes: %" PRIu64 " read, %" PRIu64 " referenced", bytes_read, it->used_bytes);
    nb_log("symbols: %" PRIu64 " read, %" PRIu64 " referenced, %.1f%% irrelevant", it->symbols_read,
           it->symbols_used,
           100.0 * (double)(it->symbols_read - it->symbols_used) /
               (double)NB_MAX(it->symbols_read, 1));
}

static void warn(const struct show *show)
{
    struct nb_stats stats = {0};
    nb_outputs_take_stock(&show->outputs, &stats);
    if (stats.gauges[NB_GAUGE_TALLY_NODES].overflows ||
        stats.gauges[NB_GAUGE_TALLY_NAMES].overflows)
        nb_log("the rarest stacks were folded into [dropped]; a larger --memory keeps more");
    if (show->has_other_periods)
        nb_log("the samples were taken at different frequencies, and each counts as one");
}

bool nb_archive_show(struct nb_archive *archive, uint64_t *samples)
{
    const struct nb_config *config = archive->config;
    struct nb_error error;
    struct show *show = nb_arena_take(&archive->arena, sizeof(*show));
    struct nb_scan *scan = nb_scan_new(&archive->arena, NB_SCAN_MEMORY, &archive->reader);
    struct nb_arena for_tallies = nb_arena_split(&archive->arena, tally_memory(config));
    nb_late_names_init(&show->names, &archive->arena, config->debug_folders, &show->guard);
    nb_outputs_init(&show->outputs, &for_tallies, config, "");
    if (!nb_outputs_check(&show->outputs, &archive->writer, &error)) {
        nb_log("%s", error.message);
        return false;
    }

    scan_named(show, scan, &config->query, (struct nb_scan_visitor){on_samples, show});
    *samples = scan->counts.samples;
    if (*samples > 0)
        nb_outputs_write(&show->outputs, &archive->writer, true);
    warn(show);
    if (config->shows_reading)
        log_stats(&scan->counts, archive->reader.bytes_read);
    return !show->outputs.failed;
}

/* ---- For a diff ---- */

size_t nb_archive_side_memory(void)
{
    return nb_round_up(nb_codec_size(), NB_KIB) + scanning_memory();
}

static void add_to_side(void *tally, const struct nb_profile *profile,
                        const struct nb_provenance *provenance)
{
    (void)provenance;
    nb_tally_add_profile(tally, profile, nb_profile_all(profile), NULL, 1);
}

bool nb_archive_load_side(const struct nb_diff_side *side, const char *const *debug_folders,
                          struct nb_arena arena, struct nb_tally *tally, struct nb_error *error)
{
    const struct nb_config of_side = {.store.path = side->store};
    struct nb_archive archive = {&of_side, arena, .folder.fd = -1};
    bool is_open = nb_archive_open(&archive, error);
    if (is_open) {
        struct show *show = nb_arena_take(&archive.arena, sizeof(*show));
        struct nb_scan *scan = nb_scan_new(&archive.arena, NB_SCAN_MEMORY, &archive.reader);
        nb_late_names_init(&show->names, &archive.arena, debug_folders, &show->guard);
        scan_named(show, scan, &side->query, (struct nb_scan_visitor){add_to_side, tally});
        nb_reader_close(&archive.reader);
    }
    nb_close(&archive.folder.fd);
    return is_open;
}
