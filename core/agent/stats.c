#include "agent/stats.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char *const drop_names[NB_DROP_COUNT] = {
    [NB_DROP_RING_FULL] = "ring_full",   [NB_DROP_WINDOW_FULL] = "window_full",
    [NB_DROP_QUEUE_FULL] = "queue_full", [NB_DROP_EXPORT_FAILED] = "export_failed",
    [NB_DROP_REJECTED] = "rejected",     [NB_DROP_WRITE_FAILED] = "write_failed",
    [NB_DROP_STORE_FULL] = "store_full",
};

static const char *const gauge_names[NB_GAUGE_COUNT] = {
    [NB_GAUGE_SAMPLE_RING] = "sample_ring_bytes",
    [NB_GAUGE_CHANGE_RING] = "change_ring_bytes",
    [NB_GAUGE_HEAP] = "heap_bytes",
    [NB_GAUGE_REPORTER_HEAP] = "reporter_heap_bytes",
    [NB_GAUGE_PROCESSES] = "processes",
    [NB_GAUGE_MAPPINGS] = "mappings",
    [NB_GAUGE_EXECUTABLES] = "executables",
    [NB_GAUGE_RULES] = "unwind_rules",
    [NB_GAUGE_WINDOW_SAMPLES] = "window_samples",
    [NB_GAUGE_WINDOW_FRAMES] = "window_frames",
    [NB_GAUGE_WINDOW_NODES] = "window_nodes",
    [NB_GAUGE_WINDOW_THREADS] = "window_threads",
    [NB_GAUGE_WINDOW_TEXT] = "window_text_bytes",
    [NB_GAUGE_LEDGER_ACCOUNTS] = "ledger_accounts",
    [NB_GAUGE_LEDGER_FRAMES] = "ledger_frames",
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
    [NB_GAUGE_TALLY_NODES] = "tally_nodes",
    [NB_GAUGE_TALLY_NAMES] = "tally_name_bytes",
};

static uint64_t sum(const uint64_t *counts, size_t count)
{
    uint64_t total = 0;
    while (count > 0)
        total += counts[--count];
    return total;
}

void nb_stats_add_courier(struct nb_stats *stats, const struct nb_courier *courier)
{
    const struct nb_exporter *exporter = &courier->exporter;
    stats->export = exporter->counts;
    stats->delivered = exporter->counts.delivered;
    stats->dropped[NB_DROP_QUEUE_FULL] = exporter->queue.evicted;
    stats->dropped[NB_DROP_EXPORT_FAILED] = exporter->counts.failed;
    stats->dropped[NB_DROP_REJECTED] = exporter->counts.rejected;
    stats->bytes_sent = exporter->receiver.link.bytes_sent;
    stats->wire_bytes = nb_courier_wire_bytes(courier);
    stats->gauges[NB_GAUGE_QUEUE] = exporter->queue.gauge;
    stats->gauges[NB_GAUGE_REQUEST] = exporter->body.gauge;
    if (courier->uploader) {
        stats->uploads = courier->uploader->counts;
        stats->bytes_uploaded = courier->uploader->link.bytes_sent;
        stats->gauges[NB_GAUGE_WANTED_FILES] = courier->uploader->wanted.gauge;
    }
}

void nb_stats_add_store(struct nb_stats *stats, const struct nb_store *store,
                        const struct nb_replay *replay, uint64_t failed)
{
    stats->gauges[NB_GAUGE_STORED_SYMBOLS] = store->encoder.seen.gauge;
    stats->store = (struct nb_store_stats){
        .samples = store->counts.stored,
        .failed = failed,
        .expired = store->counts.expired + store->counts.expired_inherited,
        .bytes = nb_tape_used_bytes(&store->tape),
        .bytes_written = store->tape.bytes_written,
        .syncs = store->tape.syncs,
        .expired_segments = store->tape.expired_segments,
        .damaged = store->reader.damaged,
    };
    if (!replay)
        return;
    /* A batch that expires half sent counts whole; and one that is damaged or removed, not at all.
     */
    uint64_t unsent = store->counts.stored - NB_MIN(replay->counts.concluded, store->counts.stored);
    stats->dropped[NB_DROP_STORE_FULL] = NB_MIN(store->counts.expired, unsent);
    unsent -= stats->dropped[NB_DROP_STORE_FULL];
    stats->store.waiting = nb_backlog_is_empty(&store->backlog) ? 0 : unsent;
    stats->dropped[NB_DROP_EXPORT_FAILED] += unsent - stats->store.waiting;
    stats->store.replay = replay->counts;
}

/* ---- JSON: only our own keys and whole numbers, so there is nothing to escape ---- */

struct json {
    struct nb_writer *writer;
    int depth;
    bool empty; /* the open object has no member yet */
};

static void key(struct json *json, const char *name)
{
    nb_writer_format(json->writer, "%s\n%*s\"%s\": ", json->empty ? "" : ",", 2 * json->depth, "",
                     name);
    json->empty = false;
}

static void number(struct json *json, const char *name, uint64_t value)
{
    key(json, name);
    nb_writer_format(json->writer, "%" PRIu64, value);
}

static void begin(struct json *json, const char *name)
{
    if (name)
        key(json, name);
    nb_writer_text(json->writer, "{");
    json->depth++;
    json->empty = true;
}

static void end(struct json *json)
{
    json->depth--;
    json->empty = false;
    nb_writer_format(json->writer, "\n%*s}", 2 * json->depth, "");
}

static void write_samples(struct json *json, const struct nb_stats *stats)
{
    begin(json, "samples");
    number(json, "taken", stats->taken);
    number(json, "totals", stats->totals);
    number(json, "delivered", stats->delivered);
    begin(json, "dropped");
    for (size_t reason = 0; reason < NB_DROP_COUNT; reason++)
        number(json, drop_names[reason], stats->dropped[reason]);
    end(json);
    number(json, "pending", stats->taken - stats->delivered - sum(stats->dropped, NB_DROP_COUNT));
    end(json);
}

static void write_sampler(struct json *json, const struct nb_stats *stats)
{
    begin(json, "sampler");
    number(json, "ebpf", stats->by_ebpf);
    number(json, "cpus_joined", stats->cpus_joined);
    number(json, "cpus_unwatched", stats->cpus_unwatched);
    end(json);
}

static void write_stacks(struct json *json, const struct nb_stats *stats)
{
    begin(json, "stacks");
    number(json, "whole", stats->stack_ends[NB_UNWIND_WHOLE]);
    number(json, "kernel_only", stats->kernel_only);
    begin(json, "truncated");
    for (enum nb_unwind_end why = NB_UNWIND_WHOLE + 1; why < NB_UNWIND_END_COUNT; why++)
        number(json, nb_unwind_end_name(why), stats->stack_ends[why]);
    end(json);
    number(json, "probed", stats->probed_stacks);
    number(json, "dropped", stats->bare);
    number(json, "unreadable_files", stats->unreadable_files);
    number(json, "untracked_tasks", stats->untracked_tasks);
    end(json);
}

static void write_sinks(struct json *json, const struct nb_stats *stats)
{
    begin(json, "export");
    number(json, "requests", stats->export.requests);
    number(json, "failed_requests", stats->export.failed_requests);
    number(json, "retries", stats->export.retries);
    number(json, "bytes_sent", stats->bytes_sent);
    number(json, "wire_bytes", stats->wire_bytes);
    number(json, "under_dropped", stats->export.under_dropped);
    end(json);
    begin(json, "symbols");
    number(json, "present", stats->uploads.present);
    number(json, "uploaded", stats->uploads.uploaded);
    number(json, "without_symbols", stats->uploads.without_symbols);
    number(json, "failed", stats->uploads.failed);
    number(json, "bytes_sent", stats->bytes_uploaded);
    end(json);
    begin(json, "local");
    number(json, "samples", stats->local_samples);
    number(json, "under_dropped", stats->local_folded);
    end(json);
}

static void write_store(struct json *json, const struct nb_store_stats *store)
{
    begin(json, "store");
    number(json, "samples", store->samples);
    number(json, "failed", store->failed);
    number(json, "waiting", store->waiting);
    number(json, "replayed", store->replay.replayed);
    number(json, "refused", store->replay.refused);
    number(json, "undated", store->replay.undated);
    number(json, "expired", store->expired);
    number(json, "bytes", store->bytes);
    number(json, "bytes_written", store->bytes_written);
    number(json, "syncs", store->syncs);
    number(json, "expired_segments", store->expired_segments);
    number(json, "damaged", store->damaged);
    end(json);
}

static void write_memory(struct json *json, const struct nb_stats *stats,
                         const struct nb_plan *plan)
{
    begin(json, "memory");
    number(json, "budget_bytes", plan->budget);
    number(json, "stack_copy_bytes", plan->sampler.stack_copy);
    begin(json, "plan_bytes");
    for (enum nb_share share = 0; share < NB_SHARE_COUNT; share++)
        number(json, nb_share_name(share), plan->shares[share]);
    end(json);
    begin(json, "high_water");
    for (size_t id = 0; id < NB_GAUGE_COUNT; id++) {
        const struct nb_gauge *gauge = &stats->gauges[id];
        key(json, gauge_names[id]);
        nb_writer_format(json->writer,
                         "{\"capacity\": %u, \"peak\": %u, \"overflows\": %" PRIu64 "}",
                         gauge->capacity, gauge->peak, gauge->overflows);
    }
    end(json);
    end(json);
}

void nb_stats_write(const struct nb_stats *stats, const struct nb_plan *plan,
                    struct nb_writer *writer)
{
    struct json json = {.writer = writer};
    begin(&json, NULL);
    number(&json, "duration_ms", stats->duration_ns / NB_NS_PER_MS);
    number(&json, "windows", stats->windows);
    number(&json, "early_flushes", stats->early_flushes);
    write_sampler(&json, stats);
    write_samples(&json, stats);
    write_stacks(&json, stats);
    write_sinks(&json, stats);
    write_store(&json, &stats->store);
    write_memory(&json, stats, plan);
    end(&json);
    nb_writer_text(writer, "\n");
}

/* ---- The summary ---- */

NB_PRINTF(3, 4) static void append(char *text, size_t capacity, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, capacity - used, format, arguments);
    va_end(arguments);
}

static void summarise_store(const struct nb_store_stats *store, char *text, size_t capacity)
{
    const struct nb_replay_counts *replay = &store->replay;
    if (store->waiting)
        append(text, capacity, ", %" PRIu64 " waiting in the store", store->waiting);
    if (store->failed)
        append(text, capacity, "; %" PRIu64 " not stored", store->failed);
    if (replay->replayed || replay->refused || replay->undated)
        append(text, capacity,
               "; backlog: %" PRIu64 " replayed, %" PRIu64 " refused, %" PRIu64 " undated",
               replay->replayed, replay->refused, replay->undated);
}

void nb_stats_summarise(const struct nb_stats *stats, const struct nb_plan *plan, char *text,
                        size_t capacity)
{
    uint64_t dropped = sum(stats->dropped, NB_DROP_COUNT);
    snprintf(text, capacity,
             "%" PRIu64 " samples in %.1f s: %" PRIu64 " delivered, %" PRIu64 " dropped",
             stats->taken, (double)stats->duration_ns / NB_NS_PER_S, stats->delivered, dropped);
    const char *separator = " (";
    for (size_t reason = 0; reason < NB_DROP_COUNT; reason++) {
        if (stats->dropped[reason] == 0)
            continue;
        append(text, capacity, "%s%s %" PRIu64, separator, drop_names[reason],
               stats->dropped[reason]);
        separator = ", ";
    }
    append(text, capacity, "%s", dropped ? ")" : "");
    summarise_store(&stats->store, text, capacity);

    uint64_t truncated = sum(stats->stack_ends + 1, NB_UNWIND_END_COUNT - 1);
    uint64_t bare = NB_MAX(stats->bare, stats->local_folded);
    if (truncated)
        append(text, capacity, "; %" PRIu64 " [truncated]", truncated);
    if (bare || stats->export.under_dropped)
        append(text, capacity, "; %" PRIu64 " end in [dropped]",
               NB_MAX(bare, stats->export.under_dropped));
    const struct nb_upload_counts *files = &stats->uploads;
    if (files->uploaded || files->without_symbols || files->failed)
        append(text, capacity,
               "; symbols: %" PRIu64 " uploaded, %" PRIu64 " lacking, %" PRIu64 " failed",
               files->uploaded, files->without_symbols, files->failed);
    if (stats->untracked_tasks)
        append(text, capacity, "; %" PRIu64 " tasks not followed", stats->untracked_tasks);
    uint64_t hits = stats->gauges[NB_GAUGE_THREADS].overflows;
    uint64_t blocks = stats->gauges[NB_GAUGE_BLOCKS].overflows;
    if (hits)
        append(text, capacity, "; totals are short: no room for a thread, %" PRIu64 " times", hits);
    if (blocks)
        append(text, capacity,
               "; %" PRIu64 " sampled blocks not tracked (raise --heap-sample-bytes)", blocks);
    if (stats->cpus_unwatched)
        append(text, capacity, "; %" PRIu64 " CPUs not sampled", stats->cpus_unwatched);
    if (stats->unreadable_files)
        append(text, capacity, "; %" PRIu64 " unreadable files", stats->unreadable_files);

    bool cramped = bare || hits || blocks || stats->untracked_tasks ||
                   stats->dropped[NB_DROP_RING_FULL] || stats->dropped[NB_DROP_WINDOW_FULL] ||
                   stats->dropped[NB_DROP_QUEUE_FULL] ||
                   stats->stack_ends[NB_UNWIND_STACK_TOO_DEEP];
    append(text, capacity, "; memory %.1f MiB%s", (double)nb_plan_sum(plan, 0) / NB_MIB,
           cramped ? " (a larger --memory keeps more)" : "");
}
