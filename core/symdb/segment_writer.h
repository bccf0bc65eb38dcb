/* The end of the store that is written: appends records to the newest segment, and removes the
 * oldest before a write would pass the cap. The first failure is kept, and stops further writes. */
#pragma once

#include "symdb/folder.h"
#include "symdb/format/codec.h"

/* What changes the disk. A test puts its own here, to cut the power. All set errno on failure. */
struct nb_disk {
    bool (*write)(int fd, const void *bytes, size_t size);
    bool (*sync)(int fd);
};

extern const struct nb_disk nb_real_disk;

struct nb_segment_writer {
    struct nb_folder folder; /* it holds the lock */
    const struct nb_disk *disk;
    uint64_t cap_bytes;

    /* Called before a segment is removed. It must leave the output's buffer alone. */
    void (*on_expiry)(void *context, uint32_t number);
    void *context;

    struct nb_writer output; /* to the newest segment */
    int fd;                  /* -1 between segments */
    uint32_t number;         /* of the newest segment */
    int cause; /* errno of the failure; EFBIG if the cap is too small for one segment */
    bool is_new;

    uint32_t block_size;
    uint64_t other_bytes; /* of the folder and its older segments, in whole blocks */
    uint64_t bytes_written, syncs, expired_segments;
};

/* Makes the folder if it must, and locks it. Sets errno on failure: EWOULDBLOCK if it is locked. */
NB_MUST_CHECK bool nb_segment_writer_attach(struct nb_segment_writer *writer, const char *path);
void nb_segment_writer_detach(struct nb_segment_writer *writer);

/* Whether somebody else has removed the folder; and whether somebody else has removed, replaced or
 * resized the open segment. */
bool nb_segment_writer_lost_folder(const struct nb_segment_writer *writer);
bool nb_segment_writer_is_modified(const struct nb_segment_writer *writer);

/* Starts a segment. Its records wait in `buffer`, which has NB_RECORD_SIZE_LIMIT bytes. */
void nb_segment_writer_open(struct nb_segment_writer *writer, uint8_t *buffer);
void nb_segment_writer_close(struct nb_segment_writer *writer);

/* False if this or any write since the last rewind has failed. */
bool nb_segment_writer_sync(struct nb_segment_writer *writer);

/* After a failure, takes back what was written past `size`; and with 0, the segment itself. */
void nb_segment_writer_rewind(struct nb_segment_writer *writer, uint32_t size);

/* The bytes that have been passed to the open segment's file. */
static inline uint32_t nb_segment_writer_size(const struct nb_segment_writer *writer)
{
    return (uint32_t)writer->output.drained;
}

static inline uint64_t nb_segment_writer_used_bytes(const struct nb_segment_writer *writer)
{
    return writer->other_bytes +
           (writer->fd < 0 ? 0 : nb_round_up(nb_segment_writer_size(writer), writer->block_size));
}
