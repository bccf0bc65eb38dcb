/* All that goes over the network: whose turn it is, the uploader's or the exporter's, and what the
 * two cost. Symbols go first, since a receiver may ask for them only once; but never at the price
 * of a sample. */
#pragma once

#include "export/replay.h"
#include "upload/uploader.h"

struct nb_sender {
    struct nb_interlude *interlude;
    struct nb_data_budget budget;
    struct nb_exporter exporter;
    struct nb_uploader *uploader; /* or NULL */
    struct nb_replay *replay;     /* or NULL */
    uint64_t paid_bytes[2];       /* to the budget, for the exporter and the uploader */
    bool is_crowded;              /* a profile is waiting for room in the queue */
    bool is_uploading;            /* in this step */
    bool was_cut_off;             /* the exporter, at its last step */
    uint64_t cut_off_ns;          /* when that last was so */
    uint64_t last_call_ns;        /* from when profiles wait for no upload */
    uint64_t end_ns;
};

struct nb_sender_setup {
    const struct nb_export_config *config;
    struct nb_interlude *interlude;
    struct nb_arena for_requests, for_queue, for_uploads;
    struct nb_otlp_request request; /* all that is the same for each */
    uint64_t greet_ns;
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
};

void nb_sender_init(struct nb_sender *sender, struct nb_sender_setup *setup);

/* Once the store is open: goes on with the data budget from where the last run left it. */
void nb_sender_resume(struct nb_sender *sender);

/* When nb_sender_step has work, or NB_NEVER. */
uint64_t nb_sender_due_ns(const struct nb_sender *sender);

/* Takes one step, if one is due. It may wait for the network. */
void nb_sender_step(struct nb_sender *sender);

/* Between steps, when the receiver's link is readable. */
void nb_sender_tend(struct nb_sender *sender);

/* No more will be added, and all must be sent by `end_ns`. */
void nb_sender_end_by(struct nb_sender *sender, uint64_t end_ns);
void nb_sender_finish(struct nb_sender *sender);

uint64_t nb_sender_wire_bytes(const struct nb_sender *sender);
