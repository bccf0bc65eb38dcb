/* Runs all outgoing traffic: incidents and profiles to the receiver, and symbols to the symbol
 * server, within one data budget. It is a state machine in the reporter's poll loop, and never
 * waits. It lives in the three arenas of its setup, and borrows the store and the profile.
 *
 * Symbols go before profiles, since a receiver may look a file's symbols up only once. But profiles
 * stop waiting for symbols when the wait could cost samples. */
#pragma once

#include "export/incident_sender.h"
#include "export/replay.h"
#include "symdb/ram_spool.h"
#include "upload/uploader.h"

struct nb_sender {
    struct nb_data_budget budget;
    struct nb_delivery_policy policy;
    struct nb_uploader *uploader; /* or NULL */
    struct nb_incident_sender incidents;
    struct nb_ram_spool *ram;
    struct nb_replay ram_replay;
    struct nb_replay *store_replay; /* or NULL */

    struct nb_delivery delivery; /* the latest request's delivery */
    struct nb_replay *source;    /* the replay that chose it; NULL while only connecting */

    struct nb_boot clock;      /* this boot, as of the wall clock's latest step */
    uint64_t connect_ns;       /* when to connect early, to report a wrong address; or NB_NEVER */
    uint64_t clock_check_ns;   /* while the wall clock is not set, when to check it; otherwise 0 */
    uint64_t yield_end_ns;     /* until when profiles wait for uploads; NB_NEVER if none waits */
    uint64_t final_send_ns;    /* at the end of a run, when profiles stop waiting for uploads */
    uint64_t charged_bytes[2]; /* charged to the budget so far, for profiles and for uploads */
    bool is_ram_full;          /* a profile is waiting for room in the spool in RAM */
    bool is_window_new;        /* a window has been added since the last step */
    bool leaves_backlog;       /* the user is waiting, so the backlog is left to the next run */
    bool secrets_are_stale;    /* the headers and the token are read again between requests */
    bool was_offline;          /* the latest attempt did not reach the receiver */
};

struct nb_sender_setup {
    const struct nb_export_config *config;
    struct nb_arena for_requests, for_ram_spool, for_uploads;
    struct nb_profile *profile; /* scratch, which any step may overwrite */
    enum nb_keep_mode keep;
    struct nb_store *store;              /* an open store, or NULL */
    const struct nb_store_setup *origin; /* the boot, types, periods and labels of this run */
    uint64_t connect_ns;
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
    struct nb_incident_log *incidents; /* to send; or NULL */
};

/* These return the fixed bytes that the sender needs in `for_requests` and in `for_ram_spool`. */
size_t nb_sender_size(const struct nb_export_config *config, bool has_store);
size_t nb_sender_ram_spool_overhead(bool has_store);

/* With a store, the data budget goes on from where the last run left it. */
struct nb_sender *nb_sender_new(struct nb_sender_setup *setup, uint64_t now_ns);

/* Call this before a window's profiles are added to the spools. */
void nb_sender_begin_window(struct nb_sender *sender, uint64_t now_ns);

/* Does what can be done at once, and sets `awaits` to what the two connections wait for. Returns
 * when there is next something to send, which is now if a request is under way; or NB_NEVER. */
uint64_t nb_sender_step(struct nb_sender *sender, uint64_t now_ns, struct nb_await awaits[2]);

/* Tells the sender that no more profiles will come, and that all should be sent by `end_ns`. */
void nb_sender_end_by(struct nb_sender *sender, uint64_t now_ns, uint64_t end_ns);

/* Ends any request, and counts the samples that are left in RAM as failed. */
void nb_sender_finish(struct nb_sender *sender, uint64_t now_ns);
