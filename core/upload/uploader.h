/* Gives a symbol server what it lacks of the wanted files. It works in short steps, so that
 * profiles can go out between them, and a file may be added in the middle of any wait. */
#pragma once

#include "export/config.h"
#include "net/backoff.h"
#include "net/data_budget.h"
#include "net/http_client.h"
#include "symbfile/from_elf.h"
#include "upload/upload_queue.h"

/* Of files. */
struct nb_upload_counts {
    uint64_t present, uploaded, without_symbols, failed;
};

struct nb_uploader {
    const struct nb_export_config *config;
    struct nb_interlude *interlude;
    const struct nb_data_budget *budget;
    struct nb_upload_queue queue;
    struct nb_connection connection;
    struct nb_http_client http;
    struct nb_symbfile_from_elf maker;
    struct nb_backoff backoff;
    const char *fields[3];
    struct nb_upload_counts counts;
    uint64_t forget_ns, forget_pause_ns; /* when the files that failed get another turn */
    bool has_fallen_back;                /* from a symbfile to a whole program */
    bool failing;                        /* the latest attempt did */

    /* The oldest wanted file. */
    enum {
        NB_UPLOADER_TO_ASK,
        NB_UPLOADER_SENDS_SYMBOLS,
        NB_UPLOADER_SENDS_BINARY,
        NB_UPLOADER_AWAITS_REPLY,
    } stage;
    bool lacks_symbfiles; /* the server does not take them */
    bool is_symbfile;
    bool is_empty; /* and sent for its build id, of which the server may have a debug file */
    uint32_t attempts;
    uint64_t offset, size;
    uint64_t deadline_ns; /* for the reply */
    struct nb_error error;
};

struct nb_uploader_setup {
    const struct nb_export_config *config;
    struct nb_interlude *interlude;
    const struct nb_data_budget *budget;
    struct nb_debug_files *debug_files;
    struct nb_fault_guard *guard;
};

/* The least arena that will do. */
size_t nb_uploader_size(enum nb_upload_mode mode);

/* Lives in the arena, and takes all of it. */
struct nb_uploader *nb_uploader_new(struct nb_arena *arena, const struct nb_uploader_setup *setup);

/* Adds a sampled file to those wanted. False if it should be offered again after a step; with
 * `hurried`, one that finds no room is left for when it is next sampled. */
NB_MUST_CHECK bool nb_uploader_add(struct nb_uploader *uploader, const struct nb_named_file *file,
                                   bool hurried);

/* When nb_uploader_step has work, or NB_NEVER. */
uint64_t nb_uploader_due_ns(const struct nb_uploader *uploader);
void nb_uploader_step(struct nb_uploader *uploader);

/* Counts what is left as failed, and closes the connection. */
void nb_uploader_finish(struct nb_uploader *uploader);
