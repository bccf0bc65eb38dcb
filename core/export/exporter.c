#include "export/exporter.h"

#include "os/clock.h"

#include <sys/random.h>

/* Before compression. Under gRPC's 4 MiB, and Pyroscope's burst of 2 MB. */
#define MESSAGE_LIMIT NB_MIB

#ifndef GRND_INSECURE
#define GRND_INSECURE 4
#endif

void nb_exporter_init(struct nb_exporter *exporter, struct nb_arena *arena,
                      const struct nb_export_config *config, int cancel_fd)
{
    *exporter = (struct nb_exporter){.config = *config, .cancel_fd = cancel_fd};
    exporter->channel = nb_arena_take(arena, sizeof(*exporter->channel));
    nb_channel_init(exporter->channel, &exporter->config.endpoint);
    nb_gzip_init(&exporter->gzip, arena);
    exporter->gauge.capacity = (uint32_t)arena->left;
    exporter->buffer = nb_arena_take(arena, arena->left);
}

void nb_exporter_deinit(struct nb_exporter *exporter)
{
    nb_channel_deinit(exporter->channel);
}

static struct nb_wait wait_from_now(const struct nb_exporter *exporter)
{
    return (struct nb_wait){nb_clock_now_ns() + NB_EXPORT_TIMEOUT_MS * NB_NS_PER_MS,
                            exporter->cancel_fd};
}

/* What follows a second colon is the receiver's wording, which may differ every time. */
static bool is_same_trouble(const char *a, const char *b)
{
    size_t length = strcspn(a, ":");
    return length == strcspn(b, ":") && memcmp(a, b, length) == 0;
}

static void complain(struct nb_exporter *exporter, const struct nb_error *error)
{
    if (!is_same_trouble(exporter->trouble.message, error->message))
        nb_log("cannot export to %s: %s", exporter->config.endpoint.authority, error->message);
    exporter->trouble = *error;
    exporter->failing = true;
}

void nb_exporter_greet(struct nb_exporter *exporter)
{
    struct nb_error error;
    struct nb_wait wait = wait_from_now(exporter);
    if (!nb_channel_open(exporter->channel, &wait, &error))
        complain(exporter, &error);
}

void nb_exporter_begin(struct nb_exporter *exporter, const struct nb_window *window)
{
    /* Whole milliseconds compress far better, and are finer than the sampling. */
    exporter->window_start_ns = nb_clock_to_wall_ns(window->start_ns) / NB_NS_PER_MS * NB_NS_PER_MS;
    exporter->unreachable = false;
    exporter->failing = false;
}

void nb_exporter_end(struct nb_exporter *exporter)
{
    if (exporter->failing || !exporter->trouble.message[0])
        return;
    nb_log("exporting to %s now works", exporter->config.endpoint.authority);
    exporter->trouble.message[0] = '\0';
}

static bool compress_bytes(void *gzip, const uint8_t *bytes, size_t size)
{
    return nb_gzip_write(gzip, bytes, size);
}

static bool encode(struct nb_exporter *exporter, const struct nb_profile *profile, size_t *size)
{
    struct nb_otlp_request request = {
        .profile = profile,
        .window_start_ns = exporter->window_start_ns,
        .period_ns = exporter->config.period_ns,
        .labels = exporter->config.labels,
        .label_count = exporter->config.label_count,
    };
    /* An id need only be unique, and must not wait for entropy on a device that has just booted. */
    if (getrandom(request.id, sizeof(request.id), GRND_INSECURE) < 0)
        memcpy(request.id + 8, &(uint64_t){nb_clock_now_ns()}, 8);

    nb_gzip_begin(&exporter->gzip, exporter->buffer + NB_GRPC_PREFIX_SIZE,
                  exporter->gauge.capacity - NB_GRPC_PREFIX_SIZE);
    struct nb_otlp_output output = {compress_bytes, &exporter->gzip, MESSAGE_LIMIT};
    return nb_otlp_encode(&request, output) && nb_gzip_finish(&exporter->gzip, size);
}

/* The receiver does not say which profiles it rejected, so one rejection counts for the request. */
static bool was_all_accepted(struct nb_exporter *exporter, struct nb_error *error)
{
    struct nb_grpc_message reply;
    struct nb_otlp_response response;
    bool readable = nb_grpc_reply(&exporter->channel->call, &reply);
    if (readable && reply.compressed) {
        readable = nb_gzip_expand(&exporter->gzip, reply.bytes, reply.size, exporter->buffer,
                                  exporter->gauge.capacity, &reply.size);
        reply.bytes = exporter->buffer;
    }
    if (!readable || !nb_otlp_decode(reply.bytes, reply.size, &response))
        return NB_FAIL(error, "its reply is malformed or too long; see the receiver's log");
    if (response.rejected_profiles > 0)
        return NB_FAIL(error, "it rejected profiles: %s; see the receiver's log", response.reason);
    return true;
}

/* Returns the count that the request's samples belong in. */
static uint64_t *deliver(struct nb_exporter *exporter, size_t size)
{
    struct nb_error error;
    struct nb_wait wait = wait_from_now(exporter);
    struct nb_grpc_request request = {exporter->config.endpoint.authority, NB_OTLP_METHOD,
                                      NB_EXPORT_TIMEOUT_MS, exporter->buffer, size};
    exporter->counts.requests++;
    exporter->unreachable = !nb_channel_call(exporter->channel, &request, &wait, &error);
    bool succeeded = !exporter->unreachable && nb_grpc_check(&exporter->channel->call, &error);
    if (succeeded && was_all_accepted(exporter, &error))
        return &exporter->counts.delivered;

    complain(exporter, &error);
    exporter->counts.failed_requests++;
    return succeeded ? &exporter->counts.rejected : &exporter->counts.failed;
}

bool nb_exporter_send(struct nb_exporter *exporter, const struct nb_profile *profile)
{
    size_t size;
    if (exporter->unreachable) {
        exporter->counts.failed += profile->count;
        return true;
    }
    if (!encode(exporter, profile, &size)) {
        exporter->gauge.overflows++;
        return false;
    }
    nb_gauge_note(&exporter->gauge, NB_GRPC_PREFIX_SIZE + size);
    *deliver(exporter, size) += profile->count;
    return true;
}
