/* An incident: something that happened to the device at one moment, such as a crash. This file has
 * its form in memory and on flash, which docs/store-format.md describes. */
#pragma once

#include "symdb/format/segment_header.h"

#define NB_INCIDENT_SIZE_LIMIT (12 * NB_KIB) /* bytes, as encoded */
#define NB_INCIDENT_TEXT_SIZE 256
#define NB_CULPRIT_LIMIT 5

/* These numbers are written to flash, so add new kinds at the end. */
enum nb_incident_kind {
    NB_INCIDENT_CRASH,
    NB_INCIDENT_OOM,
    NB_INCIDENT_RESET,
    NB_INCIDENT_CPU,
    NB_INCIDENT_MEMORY,
    NB_INCIDENT_PRESSURE,
    NB_INCIDENT_MARK,
    NB_INCIDENT_KIND_COUNT,
};

/* What is known of where a signal came from. */
enum nb_signal_origin {
    NB_SIGNAL_UNEXPLAINED,
    NB_SIGNAL_FAULT, /* `origin_value` is the faulting address */
    NB_SIGNAL_SENT,  /* `origin_value` is the sender's pid */
};

enum nb_culprit_measure {
    NB_BY_CPU_PERCENT, /* of one CPU */
    NB_BY_RESIDENT_KIB,
    NB_BY_TRANSFERRED_KIB, /* to and from storage, in about a second */
};

/* The processes that used most of something, largest first. */
struct nb_culprits {
    enum nb_culprit_measure measure;
    uint32_t count;
    struct nb_culprit {
        uint32_t pid, amount;
        char name[48];
    } of[NB_CULPRIT_LIMIT];
};

/* The part of an incident that changes after it has been written. */
struct nb_incident_state {
    uint64_t last_ms; /* the Unix time of its latest occurrence */
    uint32_t count;
    bool is_unsent;
};

/* Every text is printable, and is empty where it does not apply. */
struct nb_incident {
    uint32_t id;
    enum nb_incident_kind kind;
    struct nb_incident_state state;
    struct nb_boot boot;
    uint64_t time_ms; /* of its first occurrence, on that boot's steady clock */

    uint32_t pid, tid;
    uint32_t signal;
    enum nb_signal_origin origin;
    uint64_t origin_value;
    uint64_t resident_bytes;
    char service[NB_LABEL_SIZE], process[96], thread[72];
    char text[NB_INCIDENT_TEXT_SIZE]; /* a mark's text, a trigger's condition, or a remark */
    struct nb_culprits culprits;

    struct nb_cursor stack; /* over borrowed memory; read a copy with nb_incident_next_frame */
};

struct nb_incident_frame {
    const char *name;
    const char *build_id; /* in hex, if the name is FILE+0xADDRESS and the file has one; or "" */
};

const char *nb_incident_kind_name(enum nb_incident_kind kind);

static inline uint64_t nb_incident_wall_ms(const struct nb_incident *incident)
{
    return nb_boot_wall_ms(&incident->boot, incident->time_ms);
}

/* Keeps the culprit if it is among the largest, and returns its place for the caller to name.
 * Returns NULL otherwise. */
struct nb_culprit *nb_culprits_add(struct nb_culprits *culprits, uint32_t pid, uint32_t amount);

/* ---- Encoding, into a writer over NB_INCIDENT_SIZE_LIMIT bytes ---- */

/* Begin, put each frame from the leaf on, and end. `stack` is not used. A frame that would not fit
 * is replaced by [truncated], and false says that no more may follow. */
void nb_incident_begin(const struct nb_incident *incident, struct nb_writer *out);
bool nb_incident_put_frame(struct nb_incident_frame frame, struct nb_writer *out);
void nb_incident_end(struct nb_writer *out);

/* The state lies at a fixed place and has its own checksum, so that it can be overwritten. */
#define NB_INCIDENT_FIRST_LINE "nanobee incident 1\n"
#define NB_INCIDENT_STATE_OFFSET (sizeof(NB_INCIDENT_FIRST_LINE) - 1)
#define NB_INCIDENT_STATE_SIZE 17
void nb_incident_put_state(struct nb_incident_state state, struct nb_writer *out);

/* ---- Parsing ---- */

/* The incident borrows `bytes`. Its `id` is left at 0. A damaged state reads as one occurrence. */
NB_MUST_CHECK bool nb_incident_parse(struct nb_incident *incident, const uint8_t *bytes,
                                     size_t size);

/* Reads the frames from the leaf on. False after the last. */
NB_MUST_CHECK bool nb_incident_next_frame(struct nb_cursor *stack, struct nb_incident_frame *frame);
