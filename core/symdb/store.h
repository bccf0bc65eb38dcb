/* The store's one writer. Each profile becomes a batch, and is written at once, so it outlasts the
 * process; it is synced later, with others, which spares the flash. Time is passed in.
 *
 * A disk that fails is reported once, and tried again with each profile. */
#pragma once

#include "symdb/segment_writer.h"
#include "symdb/spool.h"

#define NB_LEAST_STORE_BYTES (256 * NB_KIB)

struct nb_store_config {
    const char *path; /* NULL for no store */
    uint64_t cap_bytes;
    uint64_t sync_ms;
    bool cap_is_default;
};

struct nb_store_setup {
    struct nb_store_config config;
    const struct nb_disk *disk;
    uint32_t types; /* a mask of those that will be added */
    bool is_queue;  /* so what expires while it is unsent is a loss */
    struct nb_boot boot;
    uint64_t period_ns, heap_period_bytes;
    const struct nb_label *labels; /* borrowed */
    size_t label_count;
};

struct nb_store {
    struct nb_spool spool;
    struct nb_segment_writer writer;
    struct nb_store_setup setup;
    uint64_t
        lost; /* samples that were gone from the open segment, after another program changed it */

    uint8_t segment_id[16];
    uint32_t first_batches[NB_TYPE_COUNT];  /* of the segment */
    uint32_t synced_batches[NB_TYPE_COUNT]; /* the first that is not */
    uint32_t header_offset;                 /* of the latest copy */
    uint32_t indexed_size;                  /* of the segment, at its last directory */
    uint64_t sync_ns;                       /* when one is due */
    uint64_t segment_samples;               /* that were written to the open segment */
    uint64_t damage_at_recount;             /* the reader's count, at the last recount */
    struct nb_spending spending, earlier_spending;
    struct nb_boot earlier_boot; /* that the earlier spending is from */
    uint64_t written_spending_bytes;
    bool backlog_is_stale; /* on the disk */
    bool has_resumed;
    bool failing;
};

/* What it needs beside its table of symbols. */
size_t nb_store_overhead(void);

/* Takes all of the arena, and holds the store itself in it. */
struct nb_store *nb_store_new(struct nb_arena *arena, const struct nb_store_setup *setup);

/* Locks the folder. A disk that is full or read-only is not a failure. */
NB_MUST_CHECK bool nb_store_open(struct nb_store *store, struct nb_error *error);
void nb_store_close(struct nb_store *store);

/* After NB_WRITE_NOT_NOW, the disk has failed and nothing of the profile is in the store. */
enum nb_write_result nb_store_add(struct nb_store *store, const struct nb_profile *profile,
                                  uint64_t now_ns);

/* Syncs if that is due; and starts a segment if the wall clock has been stepped. */
void nb_store_tend(struct nb_store *store, struct nb_boot boot, uint64_t now_ns);

/* Writes the backlog, after a change to it from `batch` of `type` on. */
void nb_store_write_backlog(struct nb_store *store, enum nb_type type, uint32_t batch,
                            uint64_t now_ns);

/* Sets the count of unsent samples to what the segments really hold. None may be on its way out. */
void nb_store_recount(struct nb_store *store);

/* What an earlier run had spent of the data budget, with the age that its period has now. */
struct nb_spending nb_store_earlier_spending(const struct nb_store *store, uint64_t now_ns);

/* It goes with the next backlog; and at once, if it has grown by more than `slack_bytes`. */
void nb_store_note_spending(struct nb_store *store, struct nb_spending spending,
                            uint64_t slack_bytes, uint64_t now_ns);
