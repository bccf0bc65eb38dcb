#include "sampler/perf_ring.h"

#include "os/file.h"
#include "os/memory.h"

#include <string.h>
#include <sys/mman.h>

bool nb_perf_ring_init(struct nb_perf_ring *ring, int fd, size_t size)
{
    *ring = (struct nb_perf_ring){.fd = fd, .size = (uint32_t)size};
    if (fd < 0)
        return false;
    uint8_t *pages = mmap(NULL, nb_page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return false;
    ring->control = (struct perf_event_mmap_page *)pages;
    ring->data = pages + nb_page_size();
    return true;
}

void nb_perf_ring_deinit(struct nb_perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, nb_page_size() + ring->size);
    ring->control = NULL;
    nb_close(&ring->fd);
}

uint32_t nb_perf_ring_unread_bytes(const struct nb_perf_ring *ring)
{
    return (uint32_t)__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->tail;
}

enum nb_perf_ring_content nb_perf_ring_header(const struct nb_perf_ring *ring, uint32_t offset,
                                              struct perf_event_header *header)
{
    const uint32_t unread = nb_perf_ring_unread_bytes(ring);
    if (offset == unread)
        return NB_PERF_RING_END;
    nb_perf_ring_copy(ring, offset, header, sizeof(*header));
    bool is_possible = unread <= ring->size && offset + header->size <= unread &&
                       header->size >= sizeof(*header) + sizeof(uint64_t);
    return is_possible ? NB_PERF_RING_RECORD : NB_PERF_RING_IMPOSSIBLE;
}

void nb_perf_ring_copy(const struct nb_perf_ring *ring, uint32_t offset, void *bytes, size_t size)
{
    size_t start = (ring->tail + offset) & (ring->size - 1);
    size_t before_end = NB_MIN(size, ring->size - start);
    memcpy(bytes, ring->data + start, before_end);
    memcpy((uint8_t *)bytes + before_end, ring->data, size - before_end);
}

struct nb_cursor nb_perf_ring_view(const struct nb_perf_ring *ring, uint32_t offset, size_t size,
                                   uint8_t *scratch, size_t scratch_size)
{
    size_t start = (ring->tail + offset) & (ring->size - 1);
    /* The kernel cuts a stack copy at the top of the address space without rounding its size. Every
     * record after such a one is misaligned. */
    if (size <= ring->size - start && start % sizeof(uint64_t) == 0)
        return nb_cursor_over(ring->data + start, size);
    size = NB_MIN(size, scratch_size);
    nb_perf_ring_copy(ring, offset, scratch, size);
    return nb_cursor_over(scratch, size);
}

void nb_perf_ring_consume(struct nb_perf_ring *ring, uint32_t size)
{
    ring->tail += size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
