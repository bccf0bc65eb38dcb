/* One perf event's ring of records. The kernel writes at the head, and we read at the tail.
 *
 * The head's field has 64 bits, but a 32-bit kernel counts only 32 of them, and so wraps at 4 GiB.
 * Positions therefore have 32 bits here on every machine, and callers see only distances from the
 * tail. The kernel uses no more of the tail than the ring's size needs. */
#pragma once

#include "base/cursor.h"

#include <linux/perf_event.h>

struct nb_perf_ring {
    int fd;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint32_t size;
    uint32_t tail; /* where the oldest unread record starts */
};

enum nb_perf_ring_content {
    NB_PERF_RING_END,
    NB_PERF_RING_RECORD,
    NB_PERF_RING_IMPOSSIBLE, /* shorter than its header and its time, or ending past the head */
};

/* Takes over `fd`. `size` is a power of two, and costs one more page. Sets errno on failure. */
NB_MUST_CHECK bool nb_perf_ring_init(struct nb_perf_ring *ring, int fd, size_t size);
void nb_perf_ring_deinit(struct nb_perf_ring *ring);

uint32_t nb_perf_ring_unread_bytes(const struct nb_perf_ring *ring);

/* Reads the header of the record that starts `offset` bytes after the tail. */
enum nb_perf_ring_content nb_perf_ring_header(const struct nb_perf_ring *ring, uint32_t offset,
                                              struct perf_event_header *header);

void nb_perf_ring_copy(const struct nb_perf_ring *ring, uint32_t offset, void *bytes, size_t size);

/* A cursor over `size` bytes. Bytes that wrap around or are misaligned are copied to `scratch`. */
struct nb_cursor nb_perf_ring_view(const struct nb_perf_ring *ring, uint32_t offset, size_t size,
                                   uint8_t *scratch, size_t scratch_size);

/* Gives the oldest `size` bytes back to the kernel. */
void nb_perf_ring_consume(struct nb_perf_ring *ring, uint32_t size);
