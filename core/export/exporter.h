/* Sends profiles to an OTLP receiver, one bounded request at a time, and accounts for every sample.
 * Trouble is logged when it starts or changes, and once more when it ends. */
#pragma once

#include "export/channel.h"
#include "otlp/otlp.h"
#include "transport/gzip.h"

#define NB_EXPORT_TIMEOUT_MS 10000

struct nb_export_config {
    struct nb_endpoint endpoint;
    uint64_t period_ns;
    const struct nb_label *labels;
    size_t label_count;
};

struct nb_export_counts {
    uint64_t delivered, failed, rejected; /* samples */
    uint64_t requests, failed_requests;
};

struct nb_exporter {
    struct nb_export_config config;
    int cancel_fd;
    struct nb_channel *channel;
    struct nb_gzip gzip;
    uint8_t *buffer;
    struct nb_gauge gauge; /* of the buffer; an overflow is a profile that had to be split */
    struct nb_export_counts counts;
    uint64_t window_start_ns; /* as Unix time */
    bool unreachable;         /* so the rest of this window is not tried */
    bool failing;             /* something of the latest window was not delivered */
    struct nb_error trouble;  /* the last that was logged */
};

/* Takes all of the arena. A wait ends early once `cancel_fd` is readable. */
void nb_exporter_init(struct nb_exporter *exporter, struct nb_arena *arena,
                      const struct nb_export_config *config, int cancel_fd);
void nb_exporter_deinit(struct nb_exporter *exporter);

/* Connects ahead of the first window, so that a wrong address is reported at once. */
void nb_exporter_greet(struct nb_exporter *exporter);

/* Around the profiles of each window that has any. */
void nb_exporter_begin(struct nb_exporter *exporter, const struct nb_window *window);
void nb_exporter_end(struct nb_exporter *exporter);

/* False, with nothing sent or counted, if the profile is too large for one request. */
NB_MUST_CHECK bool nb_exporter_send(struct nb_exporter *exporter, const struct nb_profile *profile);
