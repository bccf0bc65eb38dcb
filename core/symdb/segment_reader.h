/* Finds and checks the records of one segment at a time, forwards or backwards, and skips and
 * reports damage. It takes no lock, and treats a record that is still being written as absent. The
 * folder or RAM segments and the codec are borrowed. */
#pragma once

#include "symdb/format/payload_codec.h"
#include "symdb/format/segment_header.h"
#include "symdb/segment_files.h"

/* Segments that lie in RAM, one after the other. Their numbers are consecutive. */
#define NB_RAM_SEGMENT_LIMIT 16
struct nb_ram_segments {
    uint8_t *bytes;
    struct nb_segment first; /* the oldest segment; all of them list the same types */
    uint32_t count;
    uint32_t starts[NB_RAM_SEGMENT_LIMIT + 1]; /* offsets in `bytes`, and then the end */
};

/* The blocks of the open segment that have been read. A scan makes many small reads in each. */
#define NB_SEGMENT_BLOCK_SIZE 4096U
#define NB_SEGMENT_BLOCK_COUNT 512U
struct nb_segment_blocks {
    bool is_read[NB_SEGMENT_BLOCK_COUNT];
    uint8_t bytes[NB_SEGMENT_BLOCK_COUNT * NB_SEGMENT_BLOCK_SIZE];
};

struct nb_reader {
    const struct nb_folder *folder; /* exactly one of `folder` and `ram` is set */
    const struct nb_ram_segments *ram;
    struct nb_codec *codec;
    struct nb_segment_blocks *blocks; /* borrowed; or NULL */

    /* The open segment. */
    struct nb_segment segment;
    int fd;
    const uint8_t *bytes;   /* in place of `fd`, for a segment in RAM */
    uint32_t size;          /* in bytes, when the segment was opened */
    uint32_t reported_tail; /* the offset from which the tail has been reported as damaged */

    uint64_t bytes_read;
    uint64_t damaged;           /* how many damaged places have been found */
    uint64_t torn;              /* how many of them are tails that a power cut can explain */
    uint32_t log_limit;         /* how many of them are logged */
    uint64_t recent_damage[32]; /* segments and offsets, so that each place is counted once */
};

void nb_reader_init(struct nb_reader *reader, const struct nb_folder *folder,
                    struct nb_codec *codec, uint32_t log_limit);

/* Returns the number of the first segment after `number`, or 0 if there is none. */
uint32_t nb_reader_next_segment(const struct nb_reader *reader, uint32_t number);

/* Opens a segment, and closes the previous one. False if it is gone or cannot be read. */
NB_MUST_CHECK bool nb_reader_open(struct nb_reader *reader, uint32_t number);
void nb_reader_close(struct nb_reader *reader);

/* These read a head: that of the record at `offset`; of the first record at or after `offset`; and
 * of the last record that ends by `offset`. The last two report any bytes they skip as damage. */
NB_MUST_CHECK bool nb_reader_head_at(struct nb_reader *reader, uint32_t offset,
                                     struct nb_record *record);
NB_MUST_CHECK bool nb_reader_next(struct nb_reader *reader, uint32_t offset,
                                  struct nb_record *record);
NB_MUST_CHECK bool nb_reader_previous(struct nb_reader *reader, uint32_t offset,
                                      struct nb_record *record);

/* These replace `record` with the previous record of samples or of symbols in its partition. If the
 * linked record is damaged, they search for the one before it. */
NB_MUST_CHECK bool nb_reader_follow_samples(struct nb_reader *reader, struct nb_record *record);
NB_MUST_CHECK bool nb_reader_follow_symbols(struct nb_reader *reader, struct nb_record *record);

/* Returns a cursor over the plain payload, valid until the codec's next use. Damage fails it. */
struct nb_cursor nb_reader_payload(struct nb_reader *reader, const struct nb_record *record);

/* Call this after parsing a payload. If the cursor failed, it reports damage and returns false. */
bool nb_reader_check_payload(struct nb_reader *reader, const struct nb_record *record,
                             const struct nb_cursor *payload);

/* Reads the open segment's header, from the first copy that is intact. */
NB_MUST_CHECK bool nb_reader_header(struct nb_reader *reader, struct nb_segment_header *header);

/* Updates the open segment's `boot` to the last setting that its wall clock got, which may be in a
 * later segment. `cache` saves searching again for the same boot; start it zeroed. */
void nb_reader_correct_clock(struct nb_reader *reader, struct nb_boot *boot, struct nb_boot *cache);

/* Reports a segment that cannot be read at all. `cause` is an errno. */
void nb_reader_report_segment(struct nb_reader *reader, uint32_t number, int cause);

/* Reports a segment that was cut short after it had been written. */
void nb_reader_report_missing_end(struct nb_reader *reader, uint32_t number);

/* Reports the open segment's first line if it is damaged. */
void nb_reader_check_first_line(struct nb_reader *reader);
