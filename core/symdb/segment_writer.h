/* The end of the store that is written: appends records to the newest segment, and removes the
 * oldest before a write would pass the cap. The first failure is kept, and stops further writes. */
#pragma once

#include "symdb/codec.h"
#include "symdb/folder.h"

/* What changes the disk. A test puts its own here, to cut the power. All set errno on failure. */
struct nb_disk {
    bool (*write)(int fd, const void *bytes, size_t size);
    bool (*sync)(int fd);
};

extern const struct nb_disk nb_real_disk;

struct nb_segment_writer {
    struct nb_folder folder; /* it holds the lock */
    struct nb_codec *codec;  /* in whose buffer the records wait */
    const struct nb_disk *disk;
    uint64_t cap_bytes;

    /* Called before a segment is removed. It must leave the codec alone. */
    void (*on_expiry)(struct nb_segment_writer *writer, uint32_t number);

    int fd;          /* -1 between segments */
    uint32_t number; /* of the newest */
    uint32_t size;   /* that has been written to it */
    uint32_t waiting;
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
bool nb_segment_writer_is_orphaned(const struct nb_segment_writer *writer);
bool nb_segment_writer_is_disturbed(const struct nb_segment_writer *writer);

void nb_segment_writer_open(struct nb_segment_writer *writer);
void nb_segment_writer_close(struct nb_segment_writer *writer);

/* Adds a record whose payload is in the codec's plain buffer, and sets its places. */
void nb_segment_writer_put(struct nb_segment_writer *writer, struct nb_record *record,
                           size_t payload_size);

/* These say whether all has gone well since the last rewind. */
bool nb_segment_writer_flush(struct nb_segment_writer *writer);
bool nb_segment_writer_sync(struct nb_segment_writer *writer);

/* After a failure, takes back what was written past `size`; and with 0, the segment itself. */
void nb_segment_writer_rewind(struct nb_segment_writer *writer, uint32_t size);

static inline uint64_t nb_segment_writer_used_bytes(const struct nb_segment_writer *writer)
{
    return writer->other_bytes +
           (writer->fd < 0 ? 0 : nb_round_up(writer->size, writer->block_size));
}
