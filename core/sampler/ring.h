/* One perf event's ring of records. */
#pragma once

#include "base/cursor.h"

#include <linux/perf_event.h>

struct nb_ring {
    int fd;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    uint64_t tail; /* where the oldest unread record starts */
};

/* Takes over `fd`. `size` is a power of two, and costs one more page. Sets errno on failure. */
NB_MUST_CHECK bool nb_ring_init(struct nb_ring *ring, int fd, size_t size);
void nb_ring_deinit(struct nb_ring *ring);

/* Where the kernel will write next. */
uint64_t nb_ring_head(const struct nb_ring *ring);

void nb_ring_copy(const struct nb_ring *ring, uint64_t position, void *bytes, size_t size);

/* A cursor over `size` bytes. They are copied to `scratch` if they wrap around the ring's end. */
struct nb_cursor nb_ring_view(const struct nb_ring *ring, uint64_t position, size_t size,
                              uint8_t *scratch, size_t scratch_size);

/* Gives the oldest `size` bytes back to the kernel. */
void nb_ring_consume(struct nb_ring *ring, size_t size);
