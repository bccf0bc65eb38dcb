/* Turns a delivery into the body of a request: it loads the records into a profile, and encodes and
 * compresses the profile. Its buffers are in an arena. It borrows the reporter's profile between
 * windows, and keeps nothing there. */
#pragma once

#include "compress/zstd.h"
#include "export/config.h"
#include "export/delivery.h"

struct nb_request_builder {
    const struct nb_export_config *config;
    struct nb_profile *profile;
    struct nb_load_options load_options;
    enum nb_compression
        compression; /* the delivery policy lowers this if the receiver refuses it */
    struct nb_gzip gzip;
    struct nb_zstd zstd;

    /* The loader's memory. It overlaps `dictionary` and `buffer`, which only encoding uses. */
    struct nb_arena scratch;
    struct nb_dictionary dictionary;
    uint8_t *buffer; /* gRPC's prefix, and then the body */

    struct nb_gauge gauge; /* of the buffer; an overflow is a profile that had to be made smaller */
    bool holds_logs;       /* the body is a request of OTLP Logs */
    size_t size, plain_size; /* the body's bytes, after and before compression */
};

/* Returns the smallest arena that nb_request_builder_init accepts, in bytes. */
size_t nb_request_builder_size(enum nb_compression compression);

/* Takes all of the arena. */
void nb_request_builder_init(struct nb_request_builder *builder, struct nb_arena *arena,
                             const struct nb_export_config *config, struct nb_profile *profile,
                             struct nb_load_options load_options);

/* Loads as much of the delivery's slice as the profile holds, and shortens the slice to that. */
void nb_request_builder_load(struct nb_request_builder *builder, struct nb_delivery *delivery);

/* Loads the delivery's batch and the following unsent batches of its type, up to `end_batch`, as
 * one coarse profile. Folds the rarest stacks to make room. False if some batches were left out. */
bool nb_request_builder_merge(struct nb_request_builder *builder, struct nb_delivery *delivery,
                              uint32_t end_batch);

/* Encodes the profile. False if the body would pass either limit, or the buffer's size. */
NB_MUST_CHECK bool nb_request_builder_encode(struct nb_request_builder *builder,
                                             const struct nb_delivery *delivery, size_t plain_limit,
                                             size_t limit);

/* For a body of any kind: the first returns where to write it, and the second says whether it fits.
 */
struct nb_writer *nb_request_builder_begin(struct nb_request_builder *builder,
                                           struct nb_writer *body, size_t limit);
NB_MUST_CHECK bool nb_request_builder_end(struct nb_request_builder *builder,
                                          const struct nb_writer *body,
                                          const struct nb_writer *plain);

static inline uint8_t *nb_request_builder_body(const struct nb_request_builder *builder)
{
    return builder->buffer + NB_GRPC_PREFIX_SIZE;
}
