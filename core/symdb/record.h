/* A segment is a line of text and then records, each a checksummed head and a checksummed payload.
 * docs/store-format.md describes the bytes. This is the head, and what all payloads share. */
#pragma once

#include "base/cursor.h"
#include "base/pen.h"
#include "profile/frame.h"
#include "profile/sample_type.h"

#define NB_SYMDB_VERSION 1
#define NB_SYMDB_MAGIC "nanobee symdb "
#define NB_SYMDB_FIRST_LINE NB_SYMDB_MAGIC "1\n"
#define NB_FIRST_RECORD ((uint32_t)sizeof(NB_SYMDB_FIRST_LINE) - 1)

/* A record's first byte. No UTF-8 has it, so no name can pass for a record. */
#define NB_RECORD_MARK 0xc1
#define NB_CHECKSUM_SIZE 4
#define NB_HEAD_LIMIT (NB_NAME_SIZE + 96)
#define NB_PAYLOAD_LIMIT (16 * NB_KIB) /* compressed or not */

#define NB_SYMBOL_LIMIT UINT16_MAX /* in a generation */
#define NB_CHAIN_LIMIT 1024        /* its records of them */
#define NB_RECORD_SYMBOL_LIMIT 2048
#define NB_USED_SYMBOL_LIMIT 12287 /* by one record of samples */

enum nb_record_kind {
    NB_RECORD_HEADER,
    NB_RECORD_BACKLOG,
    NB_RECORD_INDEX,
    /* The rest are a partition's. Each kind of symbol refers only to itself and those before it. */
    NB_RECORD_SAMPLES,
    NB_RECORD_STRINGS,
    NB_RECORD_MAPPINGS,
    NB_RECORD_FUNCTIONS,
    NB_RECORD_LOCATIONS,
    NB_RECORD_NODES,
    NB_RECORD_TASKS,
    NB_RECORD_KIND_COUNT,
};

/* How much of the data budget had been spent, so that a restart does not begin it anew. */
struct nb_spending {
    uint64_t bytes;
    uint64_t at_ms;  /* on its boot's steady clock; 0 if there is no budget */
    uint64_t age_ms; /* of the budget's period, at that time */
};

/* Places are offsets in the segment, and 0 is none. */
struct nb_record {
    uint32_t offset, payload, end;
    enum nb_record_kind kind;

    uint32_t key;        /* of its partition */
    uint32_t generation; /* of the partition's symbols, which are numbered afresh in each */
    uint32_t symbols;    /* the generation's latest record of them before this one */
    uint32_t count;      /* of its symbols; or of the samples that were taken to make it */

    uint32_t first; /* symbol */

    uint32_t previous; /* record of the partition's samples */
    enum nb_type type;
    uint32_t batch;    /* counted by type, for as long as the store lasts */
    uint64_t start_ms; /* on its boot's steady clock */
    uint32_t duration_ms;
    char service[NB_NAME_SIZE];
    bool lacks_snapshots; /* its window was closed early, and does not say what was in use */
    bool has_tasks; /* its samples refer to tasks, and not to the strings that name their threads */

    struct nb_spending spending; /* beside a backlog */

    bool is_compressed;
};

static inline bool nb_record_has_symbols(const struct nb_record *record)
{
    return record->kind >= NB_RECORD_STRINGS;
}

static inline uint32_t nb_record_payload_size(const struct nb_record *record)
{
    return record->end - record->payload - NB_CHECKSUM_SIZE;
}

/* The four sets of types, which are numbered like their first members. */
static inline enum nb_type nb_type_set(enum nb_type type)
{
    return NB_MIN(type, NB_TYPE_ALLOC_OBJECTS);
}

/* Two services may happen to share a key. That costs reading, and is otherwise harmless. */
uint32_t nb_partition_key(const char *service, enum nb_type type);

/* The benchmark tries another. */
typedef uint32_t nb_key_maker(const char *service, enum nb_type type);

static inline enum nb_type nb_key_set(uint32_t key)
{
    return key & 3;
}

/* It covers the place too, so that stale bytes which a file system shows again do not pass. */
uint32_t nb_record_checksum(uint32_t segment, uint32_t offset, const uint8_t *bytes, size_t size);

/* Writes the head of a record at `record->offset`, and sets its other two places. */
void nb_record_put_head(struct nb_record *record, uint32_t segment, size_t payload_size,
                        struct nb_pen *out);

/* The size of the head that starts with these three or more bytes; 0 if none does. */
size_t nb_record_head_size(const uint8_t *bytes, size_t size);

NB_MUST_CHECK bool nb_record_take_head(struct nb_record *record, uint32_t segment, uint32_t offset,
                                       const uint8_t *bytes, size_t size);

/* These fail the cursor, which runs over memory, on a value that no writer would have stored. */
uint32_t nb_take_number(struct nb_cursor *cursor, uint32_t most);
const char *nb_take_text(struct nb_cursor *cursor);
