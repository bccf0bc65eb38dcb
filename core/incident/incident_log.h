/* Keeps the incidents of a run: in the store if there is one, and otherwise in RAM until they have
 * been sent. It counts repeats, and decides which incident goes when there is no more room. It
 * lives in an arena, and only the reporter's thread uses it. */
#pragma once

#include "incident/incident_files.h"
#include "symdb/store.h"

#define NB_INCIDENT_LIMIT 200

struct nb_logged_incident {
    struct nb_incident_state state;
    uint32_t id;
    uint32_t signature; /* equal for repeats; 0 for a kind that does not repeat */
    uint32_t group;     /* a hash of its kind and service */
    uint16_t size;      /* in bytes, as encoded */
    bool is_stale;      /* it has had repeats since its state was written */
};

struct nb_incident_counts {
    uint64_t recorded, repeats, failed, expired, sent, refused;
};

struct nb_incident_log {
    struct nb_store *store;         /* borrowed; or NULL */
    struct nb_incident_files files; /* its `bytes` are scratch for every function */
    uint8_t *ram;                   /* without a store: the entries' bytes, in their order */
    size_t capacity;                /* in bytes, on flash or in RAM */
    uint32_t count, last_id;
    struct nb_logged_incident entries[NB_INCIDENT_LIMIT]; /* oldest first */
    uint64_t repeats_due_ns;   /* when the stale states are next written; or NB_NEVER */
    uint64_t repeats_pause_ns; /* it doubles while a crash loop lasts */
    struct nb_incident_counts counts;
};

/* Returns the bytes of the arena that nb_incident_log_new takes. */
size_t nb_incident_log_size(bool has_store);

struct nb_incident_log *nb_incident_log_new(struct nb_arena *arena, bool has_store);

/* With a store, this must follow once that is open. It reads the incidents that are there. */
void nb_incident_log_open(struct nb_incident_log *log, struct nb_store *store);
void nb_incident_log_close(struct nb_incident_log *log);

/* Opens the folder, and makes it first if need be. Sets errno on failure. */
NB_MUST_CHECK bool nb_incident_log_attach(struct nb_incident_log *log);

/* Returns a writer for nb_incident_begin, whose result nb_incident_log_add takes. */
static inline struct nb_writer nb_incident_log_writer(struct nb_incident_log *log)
{
    return nb_writer_over(log->files.bytes, sizeof(log->files.bytes));
}

enum nb_log_result {
    NB_LOGGED, /* and synced */
    NB_LOGGED_AS_REPEAT,
    NB_NOT_LOGGED, /* errno says why */
};

/* Adds the `size` bytes that have been encoded, and parses them into `incident`. */
enum nb_log_result nb_incident_log_add(struct nb_incident_log *log, size_t size,
                                       struct nb_incident *incident, uint64_t now_ns);

/* Writes the state of one incident that has had repeats, and reads it. False if there is none left,
 * or that is not yet due. */
bool nb_incident_log_next_repeated(struct nb_incident_log *log, uint64_t now_ns,
                                   struct nb_incident *incident);

bool nb_incident_log_has_unsent(const struct nb_incident_log *log);

/* Reads the oldest incident that has not been sent. */
NB_MUST_CHECK bool nb_incident_log_next_unsent(struct nb_incident_log *log,
                                               struct nb_incident *incident);

/* Notes that an incident need not be sent again, unless its count has passed `count`. */
void nb_incident_log_note_sent(struct nb_incident_log *log, uint32_t id, uint32_t count);
