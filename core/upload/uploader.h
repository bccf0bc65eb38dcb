/* Gives a symbol server what it lacks of the sampled files. For each file in its queue, it asks
 * whether the server has the file, and if not uploads a symbfile or the whole binary. It never
 * waits: each step does what can be done at once. */
#pragma once

#include "net/backoff.h"
#include "net/data_budget.h"
#include "net/http_client.h"
#include "symbfile/from_elf.h"
#include "upload/config.h"
#include "upload/upload_queue.h"

/* In files. */
struct nb_upload_counts {
    uint64_t present, uploaded, without_symbols, failed;
};

struct nb_uploader_setup {
    const struct nb_upload_config *config;
    uint32_t timeout_ms; /* for each wait on the server, so that a long upload is not cut off */
    struct nb_dialer *dialer;
    const struct nb_data_budget *budget;
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
};

struct nb_uploader {
    struct nb_uploader_setup setup;
    struct nb_upload_queue queue;
    struct nb_connection connection;
    struct nb_http_client http;
    struct nb_symbfile_from_elf maker;
    struct nb_backoff backoff;
    const char *fields[3];
    struct nb_upload_counts counts;
    uint64_t now_ns;                          /* of the latest step */
    uint64_t retry_failed_ns, retry_pause_ns; /* when the files that failed get another turn */
    bool has_fallen_back;                     /* from a symbfile to a whole binary */
    bool failing;                             /* the latest attempt failed */

    /* ---- Of the oldest file in the queue ---- */
    enum {
        NB_UPLOADER_IDLE,
        NB_UPLOADER_CONNECTING,
        NB_UPLOADER_REQUESTING
    } stage;
    enum {
        NB_REQUEST_METADATA,
        NB_REQUEST_SYMBFILE,
        NB_REQUEST_BINARY
    } request;            /* the next, or this one */
    bool lacks_symbfiles; /* the server has refused a symbfile's route */
    bool is_empty; /* the symbfile; it is sent for its build id, of which the server may have a
                      debug file */
    bool has_body; /* some of this request's body has been made */
    uint32_t attempts;
    uint64_t offset, size; /* of the binary */
    struct nb_error error;
    struct nb_writer piece; /* of the body */
    uint8_t buffer[NB_ZSTD_BURST_SIZE];
};

/* The least arena that will do. */
size_t nb_uploader_size(enum nb_upload_mode mode);

/* Lives in the arena, and takes all of it. */
struct nb_uploader *nb_uploader_new(struct nb_arena *arena, const struct nb_uploader_setup *setup);

/* Adds a sampled file to the queue. False if it should be offered again after a step. With
 * `hurried`, a file that finds no room is left for when it is next sampled. */
NB_MUST_CHECK bool nb_uploader_add(struct nb_uploader *uploader, const struct nb_named_file *file,
                                   bool hurried);

/* From when on there is work, or NB_NEVER. Work that is under way has been due all along. */
uint64_t nb_uploader_due_ns(const struct nb_uploader *uploader);

/* Without `may_dial`, another connection has the dialer, and this one must not begin to open.
 * Returns what the next step waits for. */
struct nb_await nb_uploader_step(struct nb_uploader *uploader, bool may_dial, uint64_t now_ns);

/* Counts what is left as failed, and closes the connection. */
void nb_uploader_finish(struct nb_uploader *uploader);
