/* The store's only writer, which lives in an arena. Each profile becomes a batch. A batch is
 * written at once, so that it survives the process, and synced later with others, to spare the
 * flash. Time is passed in. A failing disk is logged once, and tried again with each profile. */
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
    uint32_t types;         /* a mask of the sample types that will be added */
    uint32_t private_types; /* those of them that are never sent, nor counted as samples */
    bool is_exported;       /* if so, a batch that expires unsent counts as lost */
    struct nb_boot boot;
    uint64_t period_ns, heap_period_bytes;
    const struct nb_label *labels; /* borrowed */
    size_t label_count;
};

struct nb_store {
    struct nb_spool spool;
    struct nb_segment_writer writer;
    struct nb_store_setup setup;
    uint64_t lost; /* samples lost because another program changed the open segment */

    uint8_t segment_id[16];
    uint32_t first_batches[NB_TYPE_COUNT];  /* by type, the open segment's first batch */
    uint32_t synced_batches[NB_TYPE_COUNT]; /* by type, the first batch that is not synced */
    uint32_t header_offset;                 /* the offset of the header's latest copy */
    uint32_t indexed_size;                  /* the segment's size after its latest index */
    uint64_t sync_ns;                       /* when the next sync is due, or NB_NEVER */
    uint64_t segment_samples;               /* the samples written to the open segment */
    uint64_t damage_at_recount;             /* the reader's `damaged` at the last recount */
    struct nb_spending spending, earlier_spending;
    struct nb_boot earlier_boot; /* the boot that wrote `earlier_spending` */
    uint64_t written_spending_bytes;
    bool backlog_is_stale; /* the backlog has a change that has not been written */
    bool has_resumed;
    bool failing;
};

/* Returns the bytes that nb_store_new needs besides the table of written symbols. */
size_t nb_store_overhead(void);

/* Takes all of the arena, and holds the store itself in it. */
struct nb_store *nb_store_new(struct nb_arena *arena, const struct nb_store_setup *setup);

/* Locks the folder and reads the backlog. A full, read-only or failing disk is only logged. */
NB_MUST_CHECK bool nb_store_open(struct nb_store *store, struct nb_error *error);
void nb_store_close(struct nb_store *store);

/* Adds a profile as a batch. NB_WRITE_NOT_NOW means that the disk failed, and kept none of it. */
enum nb_write_result nb_store_add(struct nb_store *store, const struct nb_profile *profile,
                                  uint64_t now_ns);

/* Sets the sampling period of the profiles to come. A segment has only one. */
void nb_store_set_period(struct nb_store *store, uint64_t period_ns);

/* Syncs if that is due, writes a stale backlog, and starts a segment after a step of the clock. */
void nb_store_maintain(struct nb_store *store, struct nb_boot boot, uint64_t now_ns);

/* Writes the backlog. `batch` is the first batch of `type` that has changed, or NB_NONE. */
void nb_store_write_backlog(struct nb_store *store, enum nb_type type, uint32_t batch,
                            uint64_t now_ns);

/* Sets the count of unsent samples to what the segments hold. No request may be under way. */
void nb_store_recount(struct nb_store *store);

/* Returns what an earlier run had spent of the data budget, with its period's age as of now. */
struct nb_spending nb_store_earlier_spending(const struct nb_store *store, uint64_t now_ns);

/* Keeps the spending for the next backlog record. Writes that record at once if the spending has
 * grown by more than `slack_bytes`. */
void nb_store_note_spending(struct nb_store *store, struct nb_spending spending,
                            uint64_t slack_bytes, uint64_t now_ns);
