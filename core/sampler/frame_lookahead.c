#include "sampler/frame_lookahead.h"

#include "os/clock.h"

#include <sched.h>

/* The longest that a sample's frames are waited for. They take microseconds, except on an emulator.
 */
#define LONGEST_WALK_NS (50 * NB_NS_PER_MS)

/* The sample may have woken the collector while another CPU is still writing the frames. */
static bool await_record(const struct nb_frame_lookahead *lookahead,
                         struct perf_event_header *header)
{
    const struct nb_perf_ring *ring = lookahead->ring;
    enum nb_perf_ring_content content;
    while ((content = nb_perf_ring_header(ring, lookahead->offset, header)) == NB_PERF_RING_END &&
           lookahead->offset + sizeof(lookahead->scratch) < ring->size &&
           nb_clock_now_ns() < lookahead->sample->time_ns + LONGEST_WALK_NS)
        sched_yield();
    return content == NB_PERF_RING_RECORD;
}

/* Other threads' records come between if a probe's program is preempted. */
bool nb_frame_lookahead_next(void *context, struct nb_raw_frame *frame)
{
    struct nb_frame_lookahead *lookahead = context;
    for (struct perf_event_header header; await_record(lookahead, &header);) {
        const uint32_t offset = lookahead->offset;
        struct {
            uint32_t pid, tid;
            uint64_t time_ns;
        } origin;
        lookahead->offset += header.size;
        if (header.type != PERF_RECORD_SAMPLE)
            return false; /* records were lost, or the clock was throttled */
        nb_perf_ring_copy(lookahead->ring, offset + sizeof(header), &origin, sizeof(origin));
        if (origin.time_ns > lookahead->sample->time_ns + LONGEST_WALK_NS)
            return false;
        if (origin.tid == lookahead->sample->tid)
            return nb_record_frame(nb_perf_ring_view(lookahead->ring, offset, header.size,
                                                     lookahead->scratch,
                                                     sizeof(lookahead->scratch)),
                                   frame) &&
                   frame->head.index == lookahead->index++;
    }
    return false;
}
