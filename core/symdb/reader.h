/* Finds and checks the records of one segment at a time, in either direction. It steps over
 * damage, and reports it. It takes no lock: a record that is being written is not yet there. */
#pragma once

#include "symdb/folder.h"
#include "symdb/format/codec.h"
#include "symdb/format/segment_header.h"

/* Segments that lie in RAM, one after the other. Their numbers are consecutive. */
#define NB_RAM_SEGMENT_LIMIT 16
struct nb_ram_segments {
    uint8_t *bytes;
    struct nb_segment first; /* all the segments name the same types */
    uint32_t count;
    uint32_t starts[NB_RAM_SEGMENT_LIMIT +
                    1]; /* offsets in `bytes`; each segment ends where the next starts */
};

struct nb_reader {
    const struct nb_folder *folder; /* the segments are in one of these two */
    const struct nb_ram_segments *ram;
    struct nb_codec *codec;

    /* The open segment. */
    struct nb_segment segment;
    int fd;
    const uint8_t *bytes;   /* in place of `fd`, for a segment in RAM */
    uint32_t size;          /* when it was opened */
    uint32_t reported_tail; /* the offset from which its end has been reported as damaged */

    uint64_t bytes_read;
    uint64_t damaged;           /* places */
    uint64_t torn;              /* of those, the ends of segments that a power cut can have left */
    uint32_t log_limit;         /* of those, how many are logged */
    uint64_t recent_damage[32]; /* so that a place counts once, though it is met again */
};

void nb_reader_init(struct nb_reader *reader, const struct nb_folder *folder,
                    struct nb_codec *codec, uint32_t log_limit);

/* The number of the first segment after `number`; 0 if there is none. */
uint32_t nb_reader_next_segment(const struct nb_reader *reader, uint32_t number);

/* Closes the one before. False if it is gone, or cannot be read. */
NB_MUST_CHECK bool nb_reader_open(struct nb_reader *reader, uint32_t number);
void nb_reader_close(struct nb_reader *reader);

/* The head of the record at an offset; of the first from there on; and of the last that ends by
 * then. The last two take the offset to be where a record should start or end. */
NB_MUST_CHECK bool nb_reader_head_at(struct nb_reader *reader, uint32_t offset,
                                     struct nb_record *record);
NB_MUST_CHECK bool nb_reader_from(struct nb_reader *reader, uint32_t offset,
                                  struct nb_record *record);
NB_MUST_CHECK bool nb_reader_previous(struct nb_reader *reader, uint32_t offset,
                                      struct nb_record *record);

/* Moves along one of a partition's two chains, from `record` to the one before it. If that is
 * damaged, it searches for the one before that. */
NB_MUST_CHECK bool nb_reader_follow_samples(struct nb_reader *reader, struct nb_record *record);
NB_MUST_CHECK bool nb_reader_follow_symbols(struct nb_reader *reader, struct nb_record *record);

/* A cursor over the codec's buffer. It has failed if the payload is damaged. */
struct nb_cursor nb_reader_payload(struct nb_reader *reader, const struct nb_record *record);

/* After a payload has been decoded: whether all was well. */
bool nb_reader_check_payload(struct nb_reader *reader, const struct nb_record *record,
                             const struct nb_cursor *payload);

/* From any of its copies. */
NB_MUST_CHECK bool nb_reader_header(struct nb_reader *reader, struct nb_segment_header *header);

/* Gives the open segment's boot the last setting that its clock got, which may be in a later
 * segment. `known` saves looking again for the same boot, and starts as zero. */
void nb_reader_correct_clock(struct nb_reader *reader, struct nb_boot *boot, struct nb_boot *cache);

/* Reports one that is lost whole. */
void nb_reader_report_segment(struct nb_reader *reader, uint32_t number, int cause);

/* Reports one that was cut short after it had been written. */
void nb_reader_report_missing_end(struct nb_reader *reader, uint32_t number);

/* Reports a first line that is not as it was written. */
void nb_reader_check_first_line(struct nb_reader *reader);
