/* Finds an interpreter's frames, which follow their sample in its ring, while the sample is being
 * handled. The frames stay in the ring, and are skipped when their turn comes. */
#pragma once

#include "sampler/perf_record.h"
#include "sampler/perf_ring.h"

/* Set all the fields but `scratch`. */
struct nb_frame_lookahead {
    const struct nb_perf_ring *ring;
    const struct nb_raw_sample *sample;
    uint32_t offset; /* of the next record, from the ring's tail */
    uint32_t index;  /* of the next frame */
    _Alignas(uint64_t) uint8_t scratch[64 + sizeof(struct nb_python_frame)];
};

/* The `next` of nb_raw_frames. The frame is valid until the next call. */
bool nb_frame_lookahead_next(void *lookahead, struct nb_raw_frame *frame);
