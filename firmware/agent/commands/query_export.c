/* A query's range, to a receiver: the same requests, under the same ids, as the agent makes. */
#include "commands/store.h"
#include "export/feed.h"
#include "os/clock.h"
#include "profile/reduce.h"
#include "symbolize/offline_symbolizer.h"
#include "symdb/partition_index.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

struct sending {
    const struct nb_config *config;
    struct nb_string_table string_table;
    struct nb_profile profile;
    struct nb_dictionary dictionary;
    struct nb_data_budget budget;
    struct nb_interlude interlude;
    struct nb_exporter exporter;
    struct nb_loader *loader;
    struct nb_segment_iterator segments;
    struct nb_partition_index partition_index;
    struct nb_offline_symbolizer names;
    struct nb_fault_guard guard;
    uint64_t undated, lost;
};

static void name_offline(void *names, struct nb_profile *profile, uint32_t first)
{
    nb_offline_symbolizer_run(names, profile, first);
    nb_profile_drop_addresses(profile);
}

static struct sending *prepare(struct nb_store_command *command)
{
    const struct nb_config *config = command->config;
    struct nb_arena arena = nb_arena_split(&command->arena, NB_QUERY_EXPORT_MEMORY);
    struct sending *it = nb_arena_take(&arena, sizeof(*it));
    struct nb_arena for_profile = nb_arena_split(&arena, NB_MIB);
    struct nb_arena for_dictionary = nb_arena_split(&arena, 128 * NB_KIB);
    struct nb_arena for_requests = nb_arena_split(&arena, NB_MIB);
    struct nb_arena for_queue = nb_arena_split(&arena, NB_MIB);
    it->config = config;
    it->interlude = (struct nb_interlude){.fd = -1, .end_ns = NB_NEVER};
    bool has_names = config->frames == NB_FRAMES_NAMES;
    it->loader = nb_loader_new(&arena, NB_PICKING_CAPACITY, &command->reader, &it->profile,
                               has_names ? NB_KEEP_BOTH : NB_KEEP_ADDRESSES);
    it->loader->rename = has_names ? name_offline : NULL;
    it->loader->context = &it->names;
    nb_offline_symbolizer_init(&it->names, &arena, config->debug_folders, &it->guard);
    nb_string_table_init(&it->string_table, &arena);
    nb_profile_init(&it->profile, &for_profile, NB_PAYLOAD_LIMIT, &it->string_table);
    nb_dictionary_init(&it->dictionary, &for_dictionary);
    it->dictionary.maps_whole_space = config->export.maps_whole_space;
    it->dictionary.calls_heap_space = config->export.calls_heap_space;
    nb_data_budget_init(&it->budget, 0, 0, nb_clock_now_ns());
    struct nb_otlp_request request = {
        .profile = &it->profile, .dictionary = &it->dictionary, .version = config->export.version};
    nb_exporter_init(&it->exporter, &for_requests, &for_queue,
                     &(struct nb_exporter_setup){&config->export, request, &it->budget,
                                                 &it->interlude, NB_NEVER});
    return it;
}

/* False if the receiver has not answered for as long as the user will wait. */
static bool drain(struct sending *it)
{
    struct nb_exporter *exporter = &it->exporter;
    uint64_t patience_ns = it->config->exit_timeout_ms * NB_NS_PER_MS;
    for (uint64_t end_ns = NB_NEVER; exporter->queue.count > 0;) {
        uint64_t due_ns = nb_exporter_due_ns(exporter);
        if (NB_MAX(due_ns, nb_clock_now_ns()) > end_ns)
            return false;
        poll(NULL, 0, nb_clock_timeout_ms(nb_clock_now_ns(), due_ns));
        uint64_t start_ns = nb_clock_now_ns();
        nb_exporter_step(exporter);
        end_ns = exporter->backoff.failures > 0 || exporter->awaits_clock
                     ? NB_MIN(end_ns, start_ns + patience_ns)
                     : NB_NEVER;
    }
    return true;
}

static bool send_batch(struct sending *it, const struct nb_batch *batch)
{
    const struct nb_segment_header *header = &it->segments.header;
    struct nb_slice slice =
        nb_segment_iterator_slice(&it->segments, batch->start_ms, batch->duration_ms);
    struct nb_ticket ticket = {.header = header};
    if (!(it->segments.query->types >> batch->type & 1) || slice.from_ms >= slice.to_ms)
        return true;
    if (!header->boot.is_dated) {
        nb_batch_load(it->loader, batch, slice);
        it->undated += nb_profile_total(&it->profile, nb_profile_all(&it->profile));
        return true;
    }
    nb_batch_id(batch, header, ticket.id);
    while (slice.from_ms < slice.to_ms) {
        struct nb_feeding fed = nb_feed(&it->exporter, it->loader, batch, slice, ticket);
        it->lost += fed.lost;
        slice.from_ms = fed.to_ms;
        if (!drain(it))
            return false;
    }
    return true;
}

/* The user's labels replace the stored ones of their keys. */
static void relabel(struct nb_segment_header *header, const struct nb_config *config)
{
    for (const struct nb_label *it = config->labels; it < config->labels + config->label_count;
         it++) {
        size_t i = nb_label_find(header->labels, header->label_count, it->key);
        if (i < NB_STORED_LABEL_LIMIT)
            header->labels[i] = *it;
        header->label_count += i == header->label_count && i < NB_STORED_LABEL_LIMIT;
    }
}

static bool send_segment(struct sending *it)
{
    struct nb_partition_index *partition_index = &it->partition_index;
    nb_partition_index_read(partition_index, it->segments.reader);
    struct nb_slice slice =
        nb_segment_iterator_slice(&it->segments, partition_index->start_ms,
                                  partition_index->end_ms - partition_index->start_ms);
    relabel(&it->segments.header, it->config);
    for (struct nb_batch batch = {.end = NB_FIRST_RECORD};
         slice.from_ms < slice.to_ms && nb_batch_find(it->segments.reader, batch.end, &batch);) {
        if (!send_batch(it, &batch))
            return false;
    }
    return true;
}

bool nb_query_export(struct nb_store_command *command, uint64_t *samples)
{
    const struct nb_config *config = command->config;
    struct nb_error error;
    if (NB_WITH_TLS && nb_config_tls_sessions(config) > 0 && !nb_tls_check(&config->tls, &error)) {
        nb_log("%s", error.message);
        return false;
    }
    struct sending *it = prepare(command);
    const struct nb_export_counts *counts = &it->exporter.counts;
    bool is_through = true;
    signal(SIGPIPE, SIG_IGN);
    nb_fault_guard_init(&it->guard);
    nb_segment_iterator_start(&it->segments, &command->reader, &config->query, false);
    while (is_through && nb_segment_iterator_next(&it->segments))
        is_through = send_segment(it);
    nb_fault_guard_deinit(&it->guard);
    nb_exporter_finish(&it->exporter);

    uint64_t failed = counts->failed + counts->rejected + it->lost;
    *samples = counts->delivered + failed + it->undated;
    if (it->undated > 0)
        nb_log("%" PRIu64 " samples cannot be sent, since the clock was never set in their boot",
               it->undated);
    if (*samples > 0)
        nb_log("%" PRIu64 " samples delivered, %" PRIu64 " not%s", counts->delivered, failed,
               is_through ? "" : "; the rest of the range was not tried");
    if (config->shows_reading && !nb_config_has_outputs(config))
        nb_log("bytes: %" PRIu64 " read", command->reader.bytes_read);
    return is_through && failed + it->undated == 0;
}
