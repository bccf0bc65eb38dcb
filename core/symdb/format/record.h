/* The records of a segment. A segment is a line of text and then records, each with a checksummed
 * head and a checksummed payload. This file writes heads in format 2, and parses formats 1 and 2,
 * in the caller's buffers. docs/store-format.md describes the bytes. */
#pragma once

#include "base/cursor.h"
#include "base/writer.h"
#include "profile/frame.h"
#include "profile/sample_type.h"

#define NB_SYMDB_VERSION 2
#define NB_SYMDB_MAGIC "nanobee symdb "
#define NB_SYMDB_FIRST_LINE NB_SYMDB_MAGIC "2\n"
#define NB_FIRST_RECORD ((uint32_t)sizeof(NB_SYMDB_FIRST_LINE) - 1) /* an offset */

/* A record's first byte. UTF-8 never has this byte, so no name can pass for a record. */
#define NB_RECORD_START_BYTE 0xc1
#define NB_CHECKSUM_SIZE 4
#define NB_HEAD_LIMIT (NB_NAME_SIZE + 96)
#define NB_PAYLOAD_LIMIT (16 * NB_KIB) /* bytes, compressed or not */

#define NB_SYMBOL_LIMIT UINT16_MAX  /* symbols in one generation */
#define NB_CHAIN_LIMIT 1024         /* records of symbols in one generation */
#define NB_RECORD_SYMBOL_LIMIT 2048 /* symbols in one record */
#define NB_USED_SYMBOL_LIMIT 12287  /* symbols that one record of samples refers to */
#define NB_STORED_TYPE_LIMIT 32     /* types that one segment names */

enum nb_record_kind {
    NB_RECORD_HEADER,
    NB_RECORD_BACKLOG,
    NB_RECORD_INDEX,
    /* The kinds from here on belong to a partition. */
    NB_RECORD_SAMPLES,
    NB_RECORD_STRINGS,
    NB_RECORD_MAPPINGS,
    NB_RECORD_FUNCTIONS,
    NB_RECORD_LOCATIONS,
    NB_RECORD_NODES,
    NB_RECORD_TASKS,
    /* A kind of record or a sample type that only a later release knows. Readers skip it. */
    NB_RECORD_UNKNOWN,
};

/* A segment's header lists its sample types. A type's code is its position in that list. */
struct nb_type_codes {
    uint8_t count;
    uint8_t types[NB_STORED_TYPE_LIMIT]; /* each an nb_type; NB_TYPE_COUNT for an unknown name */
};

/* What is needed to encode or decode the records of one segment. */
struct nb_segment {
    uint32_t number;
    uint8_t version;
    struct nb_type_codes codes;
};

/* How much of the data budget has been spent. It is stored so that a restart does not reset it. */
struct nb_spending {
    uint64_t bytes;
    uint64_t at_ms;  /* when, on the writer's steady clock; 0 if there is no budget */
    uint64_t age_ms; /* how long the budget's period had run by then */
};

#define NB_TIME_SHIFT_LIMIT 3

/* A record's head. An offset is from the segment's start, and 0 stands for none. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields go by kind of record. */
struct nb_record {
    uint32_t offset, payload, end;
    enum nb_record_kind kind;
    bool is_compressed;

    /* ---- In records of samples and of symbols ---- */
    uint64_t key;        /* from nb_partition_key */
    uint32_t generation; /* each generation of a partition numbers its symbols from 1 */
    uint32_t symbols;    /* the offset of the generation's previous record of symbols */
    uint32_t count;      /* the record's symbols, or the samples that were taken to make it */

    /* ---- In records of symbols ---- */
    uint32_t first;                        /* the first symbol's number */
    uint8_t reference_count, number_count; /* how many of each field a symbol has */

    /* ---- In records of samples ---- */
    uint32_t previous; /* the offset of the partition's previous record of samples */
    enum nb_type type;
    uint32_t batch;    /* batches are numbered by type, for as long as the store lasts */
    uint64_t start_ms; /* on the steady clock of the boot that wrote the record */
    uint32_t duration_ms;
    char service[NB_NAME_SIZE];
    bool is_coarse;       /* each sample has a count and a value, and no time */
    bool lacks_snapshots; /* the window was closed early, and so has no inuse snapshot */
    uint8_t time_shift;   /* times are in units of 2^time_shift ms, up to NB_TIME_SHIFT_LIMIT */

    struct nb_type_codes codes;  /* in a header record */
    struct nb_spending spending; /* in a backlog record */
};

static inline bool nb_record_has_symbols(const struct nb_record *record)
{
    return record->kind >= NB_RECORD_STRINGS && record->kind < NB_RECORD_UNKNOWN;
}

static inline bool nb_record_has_partition(const struct nb_record *record)
{
    return record->kind >= NB_RECORD_SAMPLES && record->kind < NB_RECORD_UNKNOWN;
}

/* ---- Types and partitions ---- */

/* Describes a segment that lists the types in the mask `types`. Format 1 has a fixed list. */
struct nb_segment nb_segment_of(uint32_t number, uint8_t version, uint32_t types);

/* These write and parse a type's code. The code of an unknown type is parsed as NB_TYPE_COUNT. */
void nb_put_type(struct nb_writer *out, const struct nb_segment *segment, enum nb_type type);
enum nb_type nb_parse_type(struct nb_cursor *cursor, const struct nb_segment *segment);

/* Returns a hash of the service, joined with the first type of the type's set. Two services may
 * share a key by chance. That costs a query some reading, and is otherwise harmless. */
uint64_t nb_partition_key(const char *service, enum nb_type type);

/* Returns the key of the common partition, which holds the services that have none of their own. */
static inline uint64_t nb_common_key(enum nb_type type)
{
    return nb_partition_key("", type);
}

/* Returns the first type of the key's set, or NB_TYPE_COUNT if this release does not know it. */
static inline enum nb_type nb_key_type(uint64_t key)
{
    return NB_MIN(key & UINT8_MAX, NB_TYPE_COUNT);
}

/* Returns the types of the key's set, as a mask. */
uint32_t nb_key_types(uint64_t key);

void nb_put_key(struct nb_writer *out, const struct nb_segment *segment, uint64_t key);
uint64_t nb_parse_key(struct nb_cursor *cursor, const struct nb_segment *segment);

/* ---- Heads ---- */

/* The checksum also covers the segment's number and the offset, so that stale bytes which a file
 * system exposes after a power cut do not pass. */
uint32_t nb_record_checksum(const struct nb_segment *segment, uint32_t offset, const uint8_t *bytes,
                            size_t size);

/* Writes the head, which must fit the writer's buffer, and sets the record's three offsets. */
void nb_record_put_head(struct nb_record *record, const struct nb_segment *segment,
                        size_t payload_size, struct nb_writer *out);

/* Returns a head's size from its first three bytes, or 0 if they cannot start a head. */
size_t nb_record_head_size(const uint8_t *bytes, size_t size);

NB_MUST_CHECK bool nb_record_parse_head(struct nb_record *record, const struct nb_segment *segment,
                                        uint32_t offset, const uint8_t *bytes, size_t size);

/* ---- For payloads. Both fail the cursor on a value that no writer would have stored. ---- */

uint32_t nb_parse_number(struct nb_cursor *cursor, uint32_t most);
const char *nb_parse_text(struct nb_cursor *cursor); /* the cursor must run over memory */
