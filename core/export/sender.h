/* All that goes over the network: profiles from the spools to the receiver, and symbols to the
 * symbol server, within one data budget. It is a state machine in the reporter's poll loop, and
 * never waits.
 *
 * Symbols go first, since a receiver may ask for them only once; but never at the price of a
 * sample. */
#pragma once

#include "export/replay.h"
#include "symdb/ram_spool.h"
#include "upload/uploader.h"

struct nb_sender {
    struct nb_data_budget budget;
    struct nb_exporter exporter;
    struct nb_uploader *uploader; /* or NULL */
    struct nb_ram_spool *ram;
    struct nb_replay ram_replay;
    struct nb_replay *store_replay; /* or NULL */

    struct nb_delivery delivery; /* of the request that is under way */
    struct nb_replay *source;    /* that chose it; NULL if the client is only connecting */

    struct nb_boot clock; /* this boot's, as of its latest step */
    uint64_t
        connect_ns; /* when to connect, so that a wrong address is reported early; or NB_NEVER */
    uint64_t clock_check_ns; /* while the clock is not set, when to look again; otherwise 0 */
    uint64_t
        yield_end_ns; /* until when profiles wait for uploads; NB_NEVER while none is waiting */
    uint64_t final_send_ns; /* at the end of the run, from when profiles wait for no upload */
    uint64_t paid_bytes[2]; /* to the budget, for profiles and for uploads */
    bool is_crowded;        /* a profile is waiting for room in RAM */
    bool is_window_new;     /* one has been added since the last step */
    bool leaves_backlog;    /* for the next run, since the user is waiting for this one to end */
    bool was_offline;       /* the latest attempt did not reach the receiver */
};

struct nb_sender_setup {
    const struct nb_export_config *config;
    struct nb_arena for_requests, for_ram_spool, for_uploads;
    struct nb_profile *profile; /* it is used within a step, and left with anything in it */
    enum nb_keep_mode keeping;
    struct nb_store *store;              /* an open one, or NULL */
    const struct nb_store_setup *origin; /* the boot, types, periods and labels of this run */
    uint64_t connect_ns;
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
};

/* The least that will do for the first arena, which holds the sender itself, and for the second. */
size_t nb_sender_size(const struct nb_export_config *config, bool has_store);
size_t nb_sender_ram_spool_overhead(bool has_store);

/* With a store, the data budget goes on from where the last run left it. */
struct nb_sender *nb_sender_new(struct nb_sender_setup *setup, uint64_t now_ns);

/* Before a window's profiles are added to the spools. */
void nb_sender_begin_window(struct nb_sender *sender, uint64_t now_ns);

/* Does what can be done at once, and stores what the two connections then wait for. Returns from
 * when on there is more to send, which is at once if a request is under way; or NB_NEVER. */
uint64_t nb_sender_step(struct nb_sender *sender, uint64_t now_ns, struct nb_await awaits[2]);

/* No more will be added, and all should be sent by `end_ns`. */
void nb_sender_end_by(struct nb_sender *sender, uint64_t now_ns, uint64_t end_ns);

/* Ends any request, and gives up what only RAM holds. */
void nb_sender_finish(struct nb_sender *sender, uint64_t now_ns);
