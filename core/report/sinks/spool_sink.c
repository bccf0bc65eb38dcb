/* The sink for --store and for export. It writes each profile to the store, or to the RAM spool if
 * the store is absent or failing. Between windows it steps the sender, which reads both. */
#include "export/sender.h"
#include "incident/reset.h"
#include "os/clock.h"
#include "report/rss_profile.h"

#define STORE_FILES                                                                                \
    12 /* descriptors that the store, its incidents and their sources may have open */

enum {
    FOR_REQUESTS,
    FOR_RAM_SPOOL,
    FOR_UPLOADS,
    FOR_STORE,
};

struct spool_sink {
    struct nb_sink_context *context;
    struct nb_store *store;   /* or NULL */
    struct nb_sender *sender; /* or NULL */
    bool has_store_failed;    /* during this window */
    uint64_t unstored;        /* samples that the store could not take */
    uint32_t full_bytes;      /* the RAM spool's used bytes when it last had no room */
    uint64_t rss_values;
    uint64_t
        all_rss_due_bytes; /* when the store has had this much written, every size is repeated */
};

/* A macro, so that a build without the store refers to none of it. */
#define HAS_STORE(sink) (NB_WITH_STORE && (sink)->store)

static bool size_spool(const struct nb_report_config *config, struct nb_needs *needs)
{
    const struct nb_export_config *export = &config->export;
    const bool has_store = nb_report_has_store(config);
    nb_needs_add_share(
        needs, config->exports,
        (struct nb_share){"export", nb_sender_size(export, has_store), 5, 768 * NB_KIB});
    /* Beside a store, RAM holds profiles only while the disk is failing. */
    nb_needs_add_share(needs, config->exports,
                       (struct nb_share){"queue",
                                         nb_sender_ram_spool_overhead(has_store) + 14 * NB_KIB,
                                         has_store ? 3 : 80, 64 * NB_MIB});
    nb_needs_add_share(
        needs, export->upload.is_enabled,
        (struct nb_share){"uploads", nb_uploader_size(export->upload.mode), 2, NB_MIB});
    nb_needs_add_share(needs, has_store,
                       (struct nb_share){"store",
                                         (NB_WITH_STORE ? nb_store_overhead() : 0) + 32 * NB_KIB,
                                         22, 4 * NB_MIB});
    const bool uses_zstd =
        has_store || export->upload.is_enabled || export->compression == NB_COMPRESSION_ZSTD;
    needs->code_parts |= uses_zstd << NB_CODE_ZSTD | (nb_report_tls_sessions(config) > 0)
                                                         << NB_CODE_TLS;
    needs->files +=
        (has_store ? STORE_FILES : 0) + (export->upload.is_enabled ? NB_UPLOAD_QUEUE_LIMIT : 0);
    if (has_store) {
        needs->optional_attributes |= 1U << NB_PROCESS_ID | 1U << NB_THREAD_ID |
                                      1U << NB_EXECUTABLE_NAME | 1U << NB_SCRIPT_NAME;
        needs->details |= NB_DETAIL_NAME | NB_DETAIL_BUILD_ID |
                          (config->stores_functions ? 0 : NB_DETAIL_ADDRESS);
    }
    if (has_store || config->exports) {
        needs->attributes |= export->attributes;
        needs->keeps_lines = true;
        needs->code_parts |= 1U << NB_CODE_SPOOL;
        needs->details |= config->sends_addresses ? NB_DETAIL_ADDRESS : NB_DETAIL_NAME;
    }
    return has_store || config->exports;
}

static bool open_spool(void *self, struct nb_sink_context *context, struct nb_arena *memory,
                       struct nb_error *error)
{
    struct spool_sink *sink = self;
    const struct nb_report_config *config = context->config;
    const struct nb_store_setup origin = {
        .config = config->store,
        .disk = NB_WITH_STORE ? &nb_real_disk : NULL,
        .types = config->types | (uint32_t)context->records_rss << NB_TYPE_RSS |
                 (uint32_t)config->has_waits << NB_TYPE_WAIT,
        .private_types = (uint32_t)!config->exports_rss << NB_TYPE_RSS | 1U << NB_TYPE_WAIT,
        .is_exported = config->exports,
        .boot = nb_boot_current(),
        .period_ns = NB_NS_PER_S / config->frequency_hz,
        .heap_period_bytes = config->heap_sample_bytes,
        .labels = context->resource.labels,
        .label_count = context->resource.count,
    };
    if (NB_WITH_TLS && nb_report_tls_sessions(config) > 0 && !nb_tls_check(&config->tls, error))
        return false;
    if (nb_report_has_store(config) &&
        !nb_store_open(sink->store = nb_store_new(&memory[FOR_STORE], &origin), error))
        return false;
    if (HAS_STORE(sink) && context->incident_log)
        nb_incident_log_open(context->incident_log, sink->store);
    else if (HAS_STORE(sink))
        nb_reset_forget(sink->store);
    sink->context = context;
    struct nb_sender_setup setup = {
        &config->export,       memory[FOR_REQUESTS],
        memory[FOR_RAM_SPOOL], memory[FOR_UPLOADS],
        &context->profile,     config->sends_addresses ? NB_KEEP_ADDRESSES : NB_KEEP_NAMES,
        sink->store,           &origin,
        context->connect_ns,   &context->symbolizer.debug_files,
        &context->guard,       config->exports_incidents ? context->incident_log : NULL};
    sink->sender = config->exports ? nb_sender_new(&setup, nb_clock_now_ns()) : NULL;
    return true;
}

/* ---- A window ---- */

static void maintain_store(const struct spool_sink *sink)
{
    if (HAS_STORE(sink))
        nb_store_maintain(sink->store, nb_boot_now(sink->store->setup.boot), nb_clock_now_ns());
}

static void begin_window(void *self, const struct nb_job *job)
{
    struct spool_sink *sink = self;
    maintain_store(sink);
    sink->has_store_failed = false;
    if (HAS_STORE(sink)) {
        nb_store_set_period(sink->store, job->window->period_ns);
        sink->store->spool.encoder.lacks_snapshots = job->flush == NB_FLUSH_EARLY;
    }
    if (sink->sender) {
        sink->sender->ram_replay.header.period_ns = job->window->period_ns;
        sink->sender->leaves_backlog = job->is_interrupted;
        nb_sender_begin_window(sink->sender, nb_clock_now_ns());
    }
}

static enum nb_write_result write_to_spool(void *self, const struct nb_profile *profile,
                                           bool is_urgent)
{
    struct spool_sink *sink = self;
    enum nb_write_result result = NB_WRITTEN;
    if (HAS_STORE(sink) && !sink->has_store_failed) {
        const enum nb_write_result stored = nb_store_add(sink->store, profile, nb_clock_now_ns());
        if (stored != NB_WRITE_NOT_NOW)
            return stored;
        sink->has_store_failed = true;
    }
    if (nb_type_is_wait(profile->type))
        return NB_WRITTEN; /* they are never sent */
    if (sink->sender) {
        result = nb_ram_spool_add(sink->sender->ram, profile, is_urgent);
        sink->sender->is_ram_full = result == NB_WRITE_NOT_NOW;
        sink->full_bytes = nb_ram_spool_used_bytes(sink->sender->ram);
    }
    sink->unstored += HAS_STORE(sink) && result == NB_WRITTEN ? profile->count : 0;
    return result;
}

static bool has_room(const void *self)
{
    const struct spool_sink *sink = self;
    return nb_ram_spool_used_bytes(sink->sender->ram) != sink->full_bytes;
}

static bool queue_upload(void *self, const struct nb_named_file *file, bool is_urgent)
{
    const struct nb_sender *sender = ((struct spool_sink *)self)->sender;
    return !sender || !sender->uploader || nb_uploader_add(sender->uploader, file, is_urgent);
}

/* Only changes are stored. So that an old segment does not take a process's only value with it, all
 * are written again whenever half of the store has been, and after a failure. */
static void store_sizes(struct spool_sink *sink, const struct nb_job *job)
{
    struct nb_profile *profile = &sink->context->profile;
    struct nb_store *store = sink->store;
    const bool takes_all = store->writer.bytes_written >= sink->all_rss_due_bytes;
    enum nb_write_result result = NB_WRITTEN;
    for (uint32_t first = 0, most = job->listed_count;
         first < job->listed_count && result != NB_WRITE_NOT_NOW;) {
        const uint32_t count = nb_rss_profile_build(
            profile, job, (struct nb_sample_range){first, NB_MIN(most, job->listed_count - first)},
            takes_all);
        result = count == 0            ? NB_WRITE_NOT_NOW
                 : profile->count == 0 ? NB_WRITTEN
                                       : nb_store_add(store, profile, nb_clock_now_ns());
        most = result == NB_WRITTEN ? most : count / 2;
        first += result == NB_WRITTEN ? count : 0;
        sink->rss_values +=
            result == NB_WRITTEN ? nb_profile_sample_count(profile, nb_profile_all(profile)) : 0;
    }
    if (result != NB_WRITTEN)
        sink->all_rss_due_bytes = 0;
    else if (takes_all)
        sink->all_rss_due_bytes = store->writer.bytes_written + store->setup.config.cap_bytes / 2;
}

static bool flush_spool(void *self, const struct nb_job *job)
{
    struct spool_sink *sink = self;
    if (HAS_STORE(sink) && job->inventory && sink->context->records_rss)
        store_sizes(sink, job);
    if (HAS_STORE(sink) && job->must_sync)
        sink->store->sync_ns = 0;
    maintain_store(sink);
    return true;
}

/* ---- Between windows ---- */

static uint64_t step_spool(void *self, uint64_t now_ns, uint64_t end_ns,
                           struct nb_await awaits[NB_SINK_AWAITS])
{
    struct spool_sink *sink = self;
    maintain_store(sink);
    if (sink->sender && atomic_exchange(&sink->context->secrets_are_stale, false))
        sink->sender->secrets_are_stale = true;
    if (sink->sender && end_ns != NB_NEVER && !sink->sender->policy.is_ending)
        nb_sender_end_by(sink->sender, now_ns, end_ns);
    const uint64_t due_ns = sink->sender ? nb_sender_step(sink->sender, now_ns, awaits) : NB_NEVER;
    if (HAS_STORE(sink))
        awaits[0].due_ns = NB_MIN(awaits[0].due_ns, sink->store->sync_ns);
    return due_ns;
}

static bool finish_spool(void *self)
{
    const struct spool_sink *sink = self;
    struct nb_sender *sender = sink->sender;
    if (sender)
        nb_sender_finish(sender, nb_clock_now_ns());
    if (HAS_STORE(sink))
        nb_store_close(sink->store);
    return !(HAS_STORE(sink) && sink->store->failing) &&
           !(sender && (sender->policy.failing || sender->policy.is_denied ||
                        (sender->uploader && sender->uploader->failing)));
}

/* ---- The stats ---- */

/* The value of a field, or 0 if there is no such part in this run. */
#define VALUE_OF(part, field) ((part) ? (part)->field : 0)
#define GAUGE_OF(part, field) ((part) ? (part)->field : (struct nb_gauge){0})

static void add_sender_stats(const struct nb_sender *sender, struct nb_stats *stats)
{
    const struct nb_uploader *uploader = sender ? sender->uploader : NULL;
    const struct nb_export_counts counts =
        sender ? sender->policy.counts : (struct nb_export_counts){0};
    nb_stats_subtract(stats, "samples", "taken", counts.combined);
    nb_stats_subtract(stats, "samples", "totals", counts.combined);
    nb_stats_count(stats, "samples", "delivered", counts.delivered);
    nb_stats_level(stats, "samples", "pending", VALUE_OF(sender, ram->spool.counts.unsent));
    nb_stats_count(stats, NB_DROPPED, "queue_full", VALUE_OF(sender, ram->spool.counts.expired));
    nb_stats_count(stats, NB_DROPPED, "export_failed", counts.failed);
    nb_stats_count(stats, NB_DROPPED, "rejected", counts.rejected);
    nb_stats_count(stats, "export", "requests", counts.requests);
    nb_stats_count(stats, "export", "failed_requests", counts.failed_requests);
    nb_stats_count(stats, "export", "retries", counts.retries);
    nb_stats_count(stats, "export", "bytes_sent",
                   VALUE_OF(sender, policy.client.connection.bytes_sent));
    nb_stats_count(stats, "export", "wire_bytes",
                   VALUE_OF(sender, charged_bytes[0]) + VALUE_OF(sender, charged_bytes[1]));
    nb_stats_count(stats, "export", "under_dropped", counts.under_dropped);
    nb_stats_count(stats, "symbols", "present", VALUE_OF(uploader, counts.present));
    nb_stats_count(stats, "symbols", "uploaded", VALUE_OF(uploader, counts.uploaded));
    nb_stats_count(stats, "symbols", "without_symbols", VALUE_OF(uploader, counts.without_symbols));
    nb_stats_count(stats, "symbols", "failed", VALUE_OF(uploader, counts.failed));
    nb_stats_count(stats, "symbols", "bytes_sent", VALUE_OF(uploader, connection.bytes_sent));
    nb_stats_table(stats, "queue_bytes", GAUGE_OF(sender, ram->gauge));
    nb_stats_table(stats, "request_bytes", GAUGE_OF(sender, policy.builder.gauge));
    nb_stats_table(stats, "wanted_files", GAUGE_OF(uploader, queue.gauge));
}

static void add_spool_stats(const void *self, struct nb_stats *stats)
{
    const struct spool_sink *sink = self;
    const struct nb_store *store = HAS_STORE(sink) ? sink->store : NULL;
    const struct nb_replay *replay = sink->sender && store ? sink->sender->store_replay : NULL;
    const uint64_t stored = VALUE_OF(store, spool.counts.written) - VALUE_OF(store, lost);
    add_sender_stats(sink->sender, stats);

    /* Sizes count as samples only if they are sent. */
    const uint64_t exported_sizes =
        store && !nb_types_have(store->setup.private_types, NB_TYPE_RSS) ? sink->rss_values : 0;
    nb_stats_count(stats, "samples", "taken", exported_sizes);
    nb_stats_count(stats, "samples", "totals", exported_sizes);
    nb_stats_count(stats, "store", "rss_values", sink->rss_values);

    /* Without export, a sample is delivered once it is in the store. */
    nb_stats_count(stats, "samples", "delivered", sink->sender ? 0 : stored);
    nb_stats_level(stats, "samples", "pending", VALUE_OF(replay, spool->counts.unsent));
    nb_stats_count(stats, NB_DROPPED, "write_failed", sink->sender ? 0 : sink->unstored);
    nb_stats_count(stats, NB_DROPPED, "store_full", VALUE_OF(replay, spool->counts.expired));
    nb_stats_count(stats, NB_DROPPED, "store_damaged",
                   replay ? replay->spool->counts.unsent_lost : VALUE_OF(store, lost));
    nb_stats_count(stats, "store", "samples", stored);
    nb_stats_count(stats, "store", "failed", sink->unstored);
    nb_stats_count(stats, "store", "lost", VALUE_OF(store, lost));
    nb_stats_level(stats, "store", "waiting", VALUE_OF(replay, spool->counts.unsent));
    nb_stats_count(stats, "store", "replayed", VALUE_OF(replay, counts.replayed));
    nb_stats_count(stats, "store", "refused", VALUE_OF(replay, counts.refused));
    nb_stats_count(stats, "store", "undated", VALUE_OF(replay, counts.undated));
    nb_stats_count(stats, "store", "expired",
                   VALUE_OF(store, spool.counts.expired) +
                       VALUE_OF(store, spool.counts.expired_inherited));
    nb_stats_level(stats, "store", "bytes",
                   store ? nb_segment_writer_used_bytes(&store->writer) : 0);
    nb_stats_count(stats, "store", "bytes_written", VALUE_OF(store, writer.bytes_written));
    nb_stats_count(stats, "store", "syncs", VALUE_OF(store, writer.syncs));
    nb_stats_count(stats, "store", "expired_segments", VALUE_OF(store, writer.expired_segments));
    nb_stats_count(stats, "store", "damaged", VALUE_OF(store, spool.reader.damaged));
    nb_stats_table(stats, "stored_symbols", GAUGE_OF(store, spool.encoder.dedup.gauge));
}

const struct nb_sink_ops nb_spool_sink = {
    sizeof(struct spool_sink), .takes_waits = true,  .counts_own_samples = true,
    .size = size_spool,        .open = open_spool,   .begin = begin_window,
    .write = write_to_spool,   .has_room = has_room, .add_file = queue_upload,
    .flush = flush_spool,      .step = step_spool,   .stats = add_spool_stats,
    .finish = finish_spool,
};
