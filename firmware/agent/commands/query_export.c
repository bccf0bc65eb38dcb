/* nanobee query --otlp-endpoint: sends a range with the same requests and ids as the agent. */
#include "base/log.h"
#include "commands/store_command.h"
#include "export/delivery_policy.h"
#include "os/clock.h"
#include "profile/reduce.h"
#include "symdb/partition_index.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

#define EXPORT_MEMORY (6 * NB_MIB)

struct query_export {
    const struct nb_config *config;
    struct nb_string_table string_table;
    struct nb_profile profile;
    struct nb_data_budget budget;
    struct nb_delivery_policy policy;
    struct nb_segment_iterator segments;
    struct nb_partition_index partition_index;
    uint64_t undated;
};

static void name_offline(void *symbolizer, struct nb_profile *profile, uint32_t first)
{
    nb_offline_symbolizer_run(symbolizer, profile, first);
    nb_profile_drop_addresses(profile);
}

static struct query_export *prepare(struct nb_store_command *command)
{
    const struct nb_report_config *config = &command->config->report;
    struct nb_arena arena = nb_arena_split(&command->arena, EXPORT_MEMORY);
    struct query_export *job = nb_arena_take(&arena, sizeof(*job));
    struct nb_dialer *dialer = nb_dialer_new(&arena, &config->export.receiver, NULL);
    struct nb_arena for_profile = nb_arena_split(&arena, NB_MIB);
    struct nb_arena for_requests = nb_arena_split(&arena, 2 * NB_MIB);
    struct nb_load_options options =
        config->sends_addresses ? (struct nb_load_options){.keep = NB_KEEP_ADDRESSES}
                                : (struct nb_load_options){NB_KEEP_BOTH, .rename = name_offline,
                                                           .context = &command->symbolizer};
    options.filter = command->scan->loader->options.filter;
    job->config = command->config;
    nb_string_table_init(&job->string_table, &arena);
    nb_profile_init(&job->profile, &for_profile, NB_PAYLOAD_LIMIT, &job->string_table);
    nb_data_budget_init(&job->budget, 0, 0, nb_clock_now_ns());
    nb_delivery_policy_init(&job->policy, &for_requests, &config->export, &job->profile, options,
                            &job->budget, dialer);
    return job;
}

static enum nb_disposition send_request(struct nb_delivery_policy *policy,
                                        const struct nb_delivery *delivery)
{
    const struct nb_await *await = &policy->client.connection.await;
    struct nb_response_status status;
    nb_otlp_client_start(&policy->client, &policy->builder, nb_clock_now_ns());
    while (!nb_otlp_client_step(&policy->client, nb_clock_now_ns(), &status))
        poll(&(struct pollfd){.fd = await->fd, .events = await->events}, 1,
             nb_clock_timeout_ms(nb_clock_now_ns(), await->due_ns));
    return nb_delivery_policy_conclude(policy, delivery, &status, nb_clock_now_ns());
}

/* Sends as much of the delivery's slice as one request takes, and shortens the slice to that part.
 * Returns false if the receiver has kept failing for --exit-timeout. */
static bool deliver(struct query_export *job, struct nb_delivery *delivery)
{
    struct nb_delivery_policy *policy = &job->policy;
    const uint64_t timeout_ns = job->config->report.exit_timeout_ms * NB_NS_PER_MS;
    for (uint64_t end_ns = NB_NEVER;
         NB_MAX(nb_delivery_policy_due_ns(policy), nb_clock_now_ns()) <= end_ns;) {
        poll(NULL, 0, nb_clock_timeout_ms(nb_clock_now_ns(), nb_delivery_policy_due_ns(policy)));
        const uint64_t start_ns = nb_clock_now_ns();
        if (nb_delivery_policy_prepare(policy, delivery, start_ns) != NB_REQUEST_READY ||
            send_request(policy, delivery) != NB_UNSENT)
            return true;
        end_ns = policy->backoff.failures > 0 ? NB_MIN(end_ns, start_ns + timeout_ns) : NB_NEVER;
    }
    policy->counts.failed += delivery->samples + delivery->lost;
    return false;
}

static bool send_batch(struct query_export *job, const struct nb_batch *batch)
{
    const struct nb_slice all =
        nb_segment_iterator_slice(&job->segments, batch->start_ms, batch->duration_ms);
    struct nb_delivery delivery = {job->segments.reader, &job->segments.header, .batch = *batch,
                                   .slice = all};
    if (!nb_types_have(job->segments.query->types, batch->type))
        return true;
    for (; delivery.slice.from_ms < all.to_ms;
         delivery.slice = (struct nb_slice){delivery.slice.to_ms, all.to_ms, all.service}) {
        if (!delivery.header->boot.is_dated) {
            nb_request_builder_load(&job->policy.builder, &delivery);
            job->undated += nb_profile_sample_count(&job->profile, nb_profile_all(&job->profile));
        } else if (!deliver(job, &delivery)) {
            return false;
        }
    }
    return true;
}

/* Adds the user's labels. Each replaces any stored label with the same key. */
static void relabel(struct nb_segment_header *header, const struct nb_config *config)
{
    for (const struct nb_label *it = config->report.labels;
         it < config->report.labels + config->report.label_count; it++) {
        size_t i = nb_label_find(header->labels, header->label_count, it->key);
        if (i < NB_STORED_LABEL_LIMIT)
            header->labels[i] = *it;
        header->label_count += i == header->label_count && i < NB_STORED_LABEL_LIMIT;
    }
}

static bool send_segment(struct query_export *job)
{
    struct nb_partition_index *index = &job->partition_index;
    nb_partition_index_read(index, job->segments.reader);
    struct nb_slice slice =
        nb_segment_iterator_slice(&job->segments, index->start_ms, index->end_ms - index->start_ms);
    relabel(&job->segments.header, job->config);
    for (struct nb_batch batch = {.end = NB_FIRST_RECORD};
         slice.from_ms < slice.to_ms && nb_batch_find(job->segments.reader, batch.end, &batch);) {
        if (!send_batch(job, &batch))
            return false;
    }
    return true;
}

static size_t memory_for_export(const struct nb_config *config)
{
    return config->report.exports ? EXPORT_MEMORY : 0;
}

static bool send_range(struct nb_store_command *command, uint64_t *matches)
{
    const struct nb_config *config = command->config;
    struct nb_error error;
    if (NB_WITH_TLS && nb_report_tls_sessions(&config->report) > 0 &&
        !nb_tls_check(&config->report.tls, &error)) {
        nb_log("%s", error.message);
        return false;
    }
    struct query_export *job = prepare(command);
    const struct nb_export_counts *counts = &job->policy.counts;
    bool is_complete = true;
    signal(SIGPIPE, SIG_IGN);
    nb_segment_iterator_start(&job->segments, &command->reader, &config->query, false);
    while (is_complete && nb_segment_iterator_next(&job->segments))
        is_complete = send_segment(job);
    nb_connection_close(&job->policy.client.connection);

    uint64_t failed = counts->failed + counts->rejected;
    const uint64_t samples = counts->delivered + failed + job->undated;
    *matches += samples;
    if (job->undated > 0)
        nb_log("%" PRIu64 " samples cannot be sent, since the clock was never set in their boot",
               job->undated);
    if (samples > 0)
        nb_log("%" PRIu64 " samples delivered, %" PRIu64 " not%s", counts->delivered, failed,
               is_complete ? "" : "; the rest of the range was not tried");
    return is_complete && failed + job->undated == 0;
}

const struct nb_answer nb_answer_export = {memory_for_export, send_range};
