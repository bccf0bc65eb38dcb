#include "report/stats.h"

#include "report/stats_writer.h"

static const char *const drop_names[NB_DROP_COUNT] = {
    [NB_DROP_RING_FULL] = "ring_full",         [NB_DROP_WINDOW_FULL] = "window_full",
    [NB_DROP_QUEUE_FULL] = "queue_full",       [NB_DROP_EXPORT_FAILED] = "export_failed",
    [NB_DROP_REJECTED] = "rejected",           [NB_DROP_WRITE_FAILED] = "write_failed",
    [NB_DROP_STORE_FULL] = "store_full",       [NB_DROP_RING_RESET] = "ring_reset",
    [NB_DROP_STORE_DAMAGED] = "store_damaged",
};

static const char *const gauge_names[NB_GAUGE_COUNT] = {
    [NB_GAUGE_SAMPLE_RING] = "sample_ring_bytes",
    [NB_GAUGE_CHANGE_RING] = "change_ring_bytes",
    [NB_GAUGE_WEIGHT] = "sample_weight",
    [NB_GAUGE_HEAP] = "heap_bytes",
    [NB_GAUGE_REPORTER_HEAP] = "reporter_heap_bytes",
    [NB_GAUGE_PROCESSES] = "processes",
    [NB_GAUGE_MAPPINGS] = "mappings",
    [NB_GAUGE_EXECUTABLES] = "executables",
    [NB_GAUGE_RULES] = "unwind_rules",
    [NB_GAUGE_KERNEL_RULES] = "kernel_rules",
    [NB_GAUGE_WINDOW_SAMPLES] = "window_samples",
    [NB_GAUGE_WINDOW_FRAMES] = "window_frames",
    [NB_GAUGE_WINDOW_NODES] = "window_nodes",
    [NB_GAUGE_WINDOW_THREADS] = "window_threads",
    [NB_GAUGE_WINDOW_TEXT] = "window_text_bytes",
    [NB_GAUGE_STACK_TOTALS_ACCOUNTS] = "ledger_accounts",
    [NB_GAUGE_STACK_TOTALS_FRAMES] = "ledger_frames",
    [NB_GAUGE_THREADS] = "probed_threads",
    [NB_GAUGE_BLOCKS] = "heap_blocks",
    [NB_GAUGE_NAMES] = "name_bytes",
    [NB_GAUGE_NAMED_ADDRESSES] = "named_addresses",
    [NB_GAUGE_PROFILE_FUNCTIONS] = "profile_functions",
    [NB_GAUGE_PROFILE_NODES] = "profile_nodes",
    [NB_GAUGE_QUEUE] = "queue_bytes",
    [NB_GAUGE_REQUEST] = "request_bytes",
    [NB_GAUGE_WANTED_FILES] = "wanted_files",
    [NB_GAUGE_STORED_SYMBOLS] = "stored_symbols",
    [NB_GAUGE_TREE_NODES] = "tally_nodes",
    [NB_GAUGE_TREE_NAMES] = "tally_name_bytes",
    [NB_GAUGE_VIEW_NODES] = "view_nodes",
    [NB_GAUGE_VIEW_NAMES] = "view_name_bytes",
    [NB_GAUGE_SHELVED_FILES] = "shelved_files",
};

const char *nb_drop_name(enum nb_drop reason)
{
    return drop_names[reason];
}

void nb_stats_add_sender(struct nb_stats *stats, const struct nb_sender *sender)
{
    const struct nb_exporter *exporter = &sender->exporter;
    stats->export = exporter->counts;
    stats->delivered = exporter->counts.delivered;
    stats->pending += nb_queue_count_unstored(&exporter->queue);
    stats->dropped[NB_DROP_QUEUE_FULL] = exporter->queue.evicted;
    stats->dropped[NB_DROP_EXPORT_FAILED] = exporter->counts.failed;
    stats->dropped[NB_DROP_REJECTED] = exporter->counts.rejected;
    stats->bytes_sent = exporter->receiver.connection.bytes_sent;
    stats->wire_bytes = nb_sender_wire_bytes(sender);
    stats->gauges[NB_GAUGE_QUEUE] = exporter->queue.gauge;
    stats->gauges[NB_GAUGE_REQUEST] = exporter->body.gauge;
    if (sender->uploader) {
        stats->uploads = sender->uploader->counts;
        stats->bytes_uploaded = sender->uploader->connection.bytes_sent;
        stats->gauges[NB_GAUGE_WANTED_FILES] = sender->uploader->queue.gauge;
    }
}

void nb_stats_add_store(struct nb_stats *stats, const struct nb_store *store,
                        const struct nb_replay *replay, uint64_t failed)
{
    stats->gauges[NB_GAUGE_STORED_SYMBOLS] = store->encoder.dedup.gauge;
    stats->store = (struct nb_store_stats){
        .samples = store->counts.stored - store->counts.lost,
        .failed = failed,
        .lost = store->counts.lost,
        .expired = store->counts.expired + store->counts.expired_inherited,
        .bytes = nb_segment_writer_used_bytes(&store->writer),
        .bytes_written = store->writer.bytes_written,
        .syncs = store->writer.syncs,
        .expired_segments = store->writer.expired_segments,
        .damaged = store->reader.damaged,
    };
    if (!replay)
        return;
    stats->dropped[NB_DROP_STORE_FULL] = store->counts.expired;
    stats->dropped[NB_DROP_STORE_DAMAGED] = store->counts.unsent_lost;
    stats->store.waiting = store->counts.unsent;
    stats->pending += store->counts.unsent;
    stats->store.replay = replay->counts;
}

void nb_stats_add_trees(struct nb_stats *stats, enum nb_gauge_id nodes,
                        const struct nb_trees_by_type *trees)
{
    struct nb_gauge *gauges = stats->gauges + nodes;
    for (const struct nb_call_tree *it = trees->of; it < trees->of + NB_TYPE_COUNT; it++) {
        gauges[0] = nb_gauge_merge(gauges[0], it->nodes.gauge);
        gauges[1] = nb_gauge_merge(gauges[1], it->names.gauge);
    }
}

uint64_t nb_stats_dropped(const struct nb_stats *stats)
{
    uint64_t total = 0;
    for (size_t reason = 0; reason < NB_DROP_COUNT; reason++)
        total += stats->dropped[reason];
    return total;
}

/* ---- The figures ---- */

static void write_samples(struct nb_metrics_writer *out, const struct nb_stats *stats)
{
    nb_metrics_writer_begin(out, "samples");
    nb_metrics_writer_count(out, "taken", stats->taken);
    nb_metrics_writer_count(out, "totals", stats->totals);
    nb_metrics_writer_count(out, "delivered", stats->delivered);
    nb_metrics_writer_begin_labelled(out, "dropped", "reason");
    for (size_t reason = 0; reason < NB_DROP_COUNT; reason++)
        nb_metrics_writer_count(out, drop_names[reason], stats->dropped[reason]);
    nb_metrics_writer_end(out);
    nb_metrics_writer_level(out, "pending", stats->pending);
    nb_metrics_writer_end(out);
}

static void write_sampler(struct nb_metrics_writer *out, const struct nb_stats *stats)
{
    nb_metrics_writer_begin(out, "sampler");
    nb_metrics_writer_level(out, "ebpf", stats->by_ebpf);
    nb_metrics_writer_level(out, "weight", stats->weight);
    nb_metrics_writer_count(out, "cpus_joined", stats->cpus_joined);
    nb_metrics_writer_level(out, "cpus_unwatched", stats->cpus_unwatched);
    nb_metrics_writer_count(out, "ring_bytes", stats->ring_bytes);
    nb_metrics_writer_count(out, "ring_resets", stats->ring_resets);
    nb_metrics_writer_count(out, "throttles", stats->throttles);
    nb_metrics_writer_count(out, "throttled_ms", stats->throttled_ns / NB_NS_PER_MS);
    nb_metrics_writer_end(out);
}

static void write_stacks(struct nb_metrics_writer *out, const struct nb_stats *stats)
{
    nb_metrics_writer_begin(out, "stacks");
    nb_metrics_writer_count(out, "whole", stats->stack_ends[NB_UNWIND_WHOLE]);
    nb_metrics_writer_count(out, "walked", stats->walked);
    nb_metrics_writer_count(out, "kernel_only", stats->kernel_only);
    nb_metrics_writer_begin_labelled(out, "truncated", "reason");
    for (enum nb_unwind_end why = NB_UNWIND_WHOLE + 1; why < NB_UNWIND_END_COUNT; why++)
        nb_metrics_writer_count(out, nb_unwind_end_name(why), stats->stack_ends[why]);
    nb_metrics_writer_end(out);
    nb_metrics_writer_count(out, "probed", stats->probed_stacks);
    nb_metrics_writer_count(out, "dropped", stats->bare);
    nb_metrics_writer_count(out, "unreadable_files", stats->unreadable_files);
    nb_metrics_writer_count(out, "untracked_tasks", stats->untracked_tasks);
    nb_metrics_writer_end(out);
}

static void write_sinks(struct nb_metrics_writer *out, const struct nb_stats *stats)
{
    nb_metrics_writer_begin(out, "export");
    nb_metrics_writer_count(out, "requests", stats->export.requests);
    nb_metrics_writer_count(out, "failed_requests", stats->export.failed_requests);
    nb_metrics_writer_count(out, "retries", stats->export.retries);
    nb_metrics_writer_count(out, "bytes_sent", stats->bytes_sent);
    nb_metrics_writer_count(out, "wire_bytes", stats->wire_bytes);
    nb_metrics_writer_count(out, "under_dropped", stats->export.under_dropped);
    nb_metrics_writer_end(out);
    nb_metrics_writer_begin(out, "symbols");
    nb_metrics_writer_count(out, "present", stats->uploads.present);
    nb_metrics_writer_count(out, "uploaded", stats->uploads.uploaded);
    nb_metrics_writer_count(out, "without_symbols", stats->uploads.without_symbols);
    nb_metrics_writer_count(out, "failed", stats->uploads.failed);
    nb_metrics_writer_count(out, "bytes_sent", stats->bytes_uploaded);
    nb_metrics_writer_end(out);
    nb_metrics_writer_begin(out, "local");
    nb_metrics_writer_count(out, "samples", stats->local_samples);
    nb_metrics_writer_count(out, "under_dropped", stats->local_folded);
    nb_metrics_writer_end(out);
    nb_metrics_writer_begin(out, "server");
    nb_metrics_writer_count(out, "answered", stats->served.answered);
    nb_metrics_writer_count(out, "refused", stats->served.refused);
    nb_metrics_writer_count(out, "cut_off", stats->served.cut_off);
    nb_metrics_writer_end(out);
}

static void write_store(struct nb_metrics_writer *out, const struct nb_store_stats *store)
{
    nb_metrics_writer_begin(out, "store");
    nb_metrics_writer_count(out, "samples", store->samples);
    nb_metrics_writer_count(out, "failed", store->failed);
    nb_metrics_writer_count(out, "lost", store->lost);
    nb_metrics_writer_level(out, "waiting", store->waiting);
    nb_metrics_writer_count(out, "replayed", store->replay.replayed);
    nb_metrics_writer_count(out, "refused", store->replay.refused);
    nb_metrics_writer_count(out, "undated", store->replay.undated);
    nb_metrics_writer_count(out, "expired", store->expired);
    nb_metrics_writer_level(out, "bytes", store->bytes);
    nb_metrics_writer_count(out, "bytes_written", store->bytes_written);
    nb_metrics_writer_count(out, "syncs", store->syncs);
    nb_metrics_writer_count(out, "expired_segments", store->expired_segments);
    nb_metrics_writer_count(out, "damaged", store->damaged);
    nb_metrics_writer_end(out);
}

static void write_memory(struct nb_metrics_writer *out, const struct nb_stats *stats,
                         const struct nb_plan *plan)
{
    nb_metrics_writer_begin(out, "memory");
    nb_metrics_writer_level(out, "budget_bytes", plan->budget);
    nb_metrics_writer_level(out, "stack_copy_bytes", plan->sampler.stack_copy);
    nb_metrics_writer_level(out, "deepest_copy_bytes",
                            stats->by_ebpf ? plan->sampler.maps.deepest_copy +
                                                 plan->sampler.maps.far_pages * NB_BPF_PAGE_SIZE
                                           : plan->sampler.stack_copy);
    nb_metrics_writer_begin_labelled(out, "plan_bytes", "share");
    for (enum nb_share share = 0; share < NB_SHARE_COUNT; share++)
        nb_metrics_writer_level(out, nb_share_name(share), plan->shares[share]);
    nb_metrics_writer_end(out);
    nb_metrics_writer_gauges(out, "high_water", gauge_names, stats->gauges, NB_GAUGE_COUNT);
    nb_metrics_writer_end(out);
}

void nb_stats_write(const struct nb_stats *stats, const struct nb_plan *plan, bool as_metrics,
                    struct nb_writer *writer)
{
    struct nb_metrics_writer out = {writer, .as_metrics = as_metrics};
    nb_metrics_writer_begin(&out, NULL);
    nb_metrics_writer_level(&out, "duration_ms", stats->duration_ns / NB_NS_PER_MS);
    nb_metrics_writer_count(&out, "cpu_us", stats->cpu_ns / 1000);
    nb_metrics_writer_count(&out, "windows", stats->windows);
    nb_metrics_writer_count(&out, "early_flushes", stats->early_flushes);
    nb_metrics_writer_count(&out, "skipped_log_lines", nb_log_skipped_lines());
    write_sampler(&out, stats);
    write_samples(&out, stats);
    write_stacks(&out, stats);
    write_sinks(&out, stats);
    write_store(&out, &stats->store);
    write_memory(&out, stats, plan);
    nb_metrics_writer_end(&out);
    nb_writer_text(writer, as_metrics ? "" : "\n");
}
