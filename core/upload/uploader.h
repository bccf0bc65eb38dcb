/* Gives a symbol server what it lacks of the sampled files. For each file in its queue, it asks
 * whether the server has the file, and if not uploads a symbfile or the whole binary. It never
 * waits: each step does what it can at once. It lives in an arena; its setup is borrowed. */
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
    uint64_t now_ns;                          /* the time of the latest step */
    uint64_t retry_failed_ns, retry_pause_ns; /* when failed files may be queued again */
    bool has_fallen_back; /* the fallback from symbfiles to binaries has been logged */
    bool failing;         /* the latest attempt failed */

    /* ---- The current file, which is the oldest in the queue ---- */
    enum {
        NB_UPLOADER_IDLE,
        NB_UPLOADER_CONNECTING,
        NB_UPLOADER_REQUESTING
    } stage;
    enum {
        NB_REQUEST_METADATA,
        NB_REQUEST_SYMBFILE,
        NB_REQUEST_BINARY
    } request;            /* the request that is under way, or is next */
    bool lacks_symbfiles; /* the server has answered that it takes no symbfiles */
    bool is_empty; /* the symbfile has only a build id, by which the server may find symbols */
    bool has_body; /* some of this request's body has been made */
    uint32_t attempts;
    uint64_t offset, size; /* the bytes of the binary that have been read, and its size */
    struct nb_error error;
    struct nb_writer piece; /* the part of the body that is in `buffer` */
    uint8_t buffer[NB_ZSTD_BURST_SIZE];
};

/* Returns the smallest arena that nb_uploader_new accepts, in bytes. */
size_t nb_uploader_size(enum nb_upload_mode mode);

/* Takes all of the arena. */
struct nb_uploader *nb_uploader_new(struct nb_arena *arena, const struct nb_uploader_setup *setup);

/* Adds a sampled file to the queue. False if it should be offered again after a step. With
 * `hurried`, a file that finds no room is left for when it is next sampled. */
NB_MUST_CHECK bool nb_uploader_add(struct nb_uploader *uploader, const struct nb_named_file *file,
                                   bool is_urgent);

/* Returns when there is next work to do, which is 0 if work is under way; or NB_NEVER. */
uint64_t nb_uploader_due_ns(const struct nb_uploader *uploader);

/* Does what can be done at once, and returns what the next step waits for. Without `may_dial`,
 * another connection has the dialer, and the uploader must not begin to connect. */
struct nb_await nb_uploader_step(struct nb_uploader *uploader, bool may_dial, uint64_t now_ns);

/* Counts the files that are still queued as failed, and closes the connection. */
void nb_uploader_finish(struct nb_uploader *uploader);
