/* Sends queued profiles to an OTLP receiver, one bounded request at a time, and accounts for every
 * sample. A profile may be added in the middle of any wait. */
#pragma once

#include "export/otlp_client.h"
#include "export/queue.h"
#include "net/backoff.h"
#include "net/data_budget.h"

/* What a request costs on the wire beside its body and the user's headers: ours, the reply, and the
 * packets' own. */
#define NB_REQUEST_OVERHEAD 1100

struct nb_export_counts {
    uint64_t delivered, failed, rejected; /* samples */
    uint64_t combined;      /* totals that went as part of another with the same names */
    uint64_t under_dropped; /* of those delivered */
    uint64_t requests, failed_requests, retries;
};

/* What came of the latest part of a profile to be dealt with. */
struct nb_receipt {
    struct nb_ticket ticket;
    enum nb_type type;
    uint32_t samples;
    uint32_t done_ms;
    bool is_last; /* of its profile */
    bool is_delivered;
    bool is_deferred; /* it has left the queue, and the store is to offer it again */
};

struct nb_exporter {
    struct nb_otlp_request request; /* its profile is where the queue's are worked on */
    struct nb_data_budget *budget;
    struct nb_queue queue;
    struct nb_request_body body;
    struct nb_otlp_client receiver;
    struct nb_backoff backoff;
    struct nb_backoff backlog_backoff; /* its refusals, which say nothing about live data */
    struct nb_export_counts counts;
    struct nb_receipt receipt;

    size_t plain_limit;  /* what the receiver takes */
    size_t upload_limit; /* what the link carries in time */
    uint64_t greet_ns;   /* when to connect, so that a wrong address is reported early */
    uint64_t hold_ns;    /* for the clock or the budget */
    bool is_ending;
    bool awaits_clock;
    bool has_warned;
    bool doubts_zstd; /* the next request goes with gzip, to see if that was why one was refused */
    bool is_shut_out; /* the latest request was refused for its sender, and is kept */
    bool failing;     /* the latest live profile was not delivered */
};

struct nb_exporter_setup {
    const struct nb_export_config *config;
    struct nb_otlp_request request; /* all that is the same for each */
    struct nb_data_budget *budget;
    struct nb_interlude *interlude;
    uint64_t greet_ns;
};

/* Takes all of both arenas. */
void nb_exporter_init(struct nb_exporter *exporter, struct nb_arena *for_requests,
                      struct nb_arena *for_queue, const struct nb_exporter_setup *setup);

/* Queues what is in the request's profile, and may leave something else there. `ticket` may be
 * NULL. */
enum nb_admission nb_exporter_add(struct nb_exporter *exporter, const struct nb_ticket *ticket,
                                  bool may_evict);

/* When nb_exporter_step has work, or NB_NEVER. */
uint64_t nb_exporter_due_ns(const struct nb_exporter *exporter);

/* Makes at most one request, and waits for its answer. */
void nb_exporter_step(struct nb_exporter *exporter);

/* No more will be added, so nothing is held back for later. */
void nb_exporter_begin_ending(struct nb_exporter *exporter);

/* Counts what is left as failed, and closes the connection. */
void nb_exporter_finish(struct nb_exporter *exporter);
