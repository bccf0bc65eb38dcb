/* The store's file output. It appends records to the newest segment, and removes the oldest
 * segments before a write would pass the cap. The first failure is kept, and stops further writes
 * until a rewind. The caller owns the struct and the buffer. */
#pragma once

#include "symdb/format/payload_codec.h"
#include "symdb/segment_files.h"

/* Writes to the disk. A test replaces these to simulate a power cut. Both set errno on failure. */
struct nb_disk {
    bool (*write)(int fd, const void *bytes, size_t size);
    bool (*sync)(int fd);
};

extern const struct nb_disk nb_real_disk;

struct nb_segment_writer {
    struct nb_folder folder; /* its descriptor holds the flock */
    const struct nb_disk *disk;
    uint64_t cap_bytes;

    /* Called before a segment is removed. It must leave the output's buffer alone. */
    void (*on_expiry)(void *context, uint32_t number);
    void *context;

    struct nb_writer output; /* writes to the newest segment */
    int fd;                  /* -1 between segments */
    uint32_t number;         /* the newest segment's number */
    int cause;   /* errno of the failure; EFBIG if the cap is too small for one segment */
    bool is_new; /* the folder has not been synced since the segment was created */

    uint32_t block_size;
    uint64_t other_bytes; /* the disk usage of the folder and the closed segments */
    uint64_t bytes_written, syncs, expired_segments;
};

/* Creates the folder if need be, and locks it. Sets errno on failure: EWOULDBLOCK if locked. */
NB_MUST_CHECK bool nb_segment_writer_attach(struct nb_segment_writer *writer, const char *path);
void nb_segment_writer_detach(struct nb_segment_writer *writer);

/* Whether another program has removed the folder; or removed, replaced or resized the segment. */
bool nb_segment_writer_lost_folder(const struct nb_segment_writer *writer);
bool nb_segment_writer_is_modified(const struct nb_segment_writer *writer);

/* Removes old segments until a new file of this size fits under the cap, as far as that can be
 * done. */
void nb_segment_writer_make_room(struct nb_segment_writer *writer, size_t bytes);

/* Starts a segment. Its records are buffered in `buffer`, of NB_RECORD_SIZE_LIMIT bytes. */
void nb_segment_writer_open(struct nb_segment_writer *writer, uint8_t *buffer);
void nb_segment_writer_close(struct nb_segment_writer *writer);

/* Syncs the segment. False if the sync or any write since the last rewind has failed. */
bool nb_segment_writer_sync(struct nb_segment_writer *writer);

/* Clears a failure, and truncates the segment to `size`. A size of 0 removes the segment. */
void nb_segment_writer_rewind(struct nb_segment_writer *writer, uint32_t size);

/* Returns the bytes that have been passed to the open segment's file. */
static inline uint32_t nb_segment_writer_size(const struct nb_segment_writer *writer)
{
    return (uint32_t)writer->output.drained;
}

static inline uint64_t nb_segment_writer_used_bytes(const struct nb_segment_writer *writer)
{
    return writer->other_bytes +
           (writer->fd < 0 ? 0 : nb_round_up(nb_segment_writer_size(writer), writer->block_size));
}
