/* perf's records: all that is parsed must lie inside the record. */
#include "fuzz.h"
#include "sampler/perf_record.h"

static bool is_inside(const uint8_t *data, size_t size, const void *part, size_t part_size)
{
    return !part ||
           ((const uint8_t *)part >= data && (const uint8_t *)part + part_size <= data + size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct nb_raw_sample sample;
    struct nb_change change;
    if (nb_record_sample(nb_cursor_over(data, size), 2, size % 16 == 8, &sample))
        assert(is_inside(data, size, sample.kernel_stack, 8 * sample.kernel_depth) &&
               is_inside(data, size, sample.registers, 16) &&
               is_inside(data, size, sample.stack, sample.stack_size) &&
               is_inside(data, size, sample.red_zone.bytes, sample.red_zone.size) &&
               is_inside(data, size, sample.trail.steps,
                         sample.trail.count * sizeof(*sample.trail.steps)));
    if (nb_record_sample(nb_cursor_over(data, size), 2, true, &sample))
        assert(nb_record_is_tick(nb_cursor_over(data, size)) == (sample.cause == NB_BPF_TICK));
    struct nb_raw_frame frame;
    if (nb_record_frame(nb_cursor_over(data, size), &frame))
        assert(nb_cursor_left(&frame.body) < size &&
               !nb_record_is_tick(nb_cursor_over(data, size)));
    struct nb_raw_piece raw;
    if (nb_record_piece(nb_cursor_over(data, size), &raw))
        assert(is_inside(data, size, raw.piece.bytes, raw.piece.size));
    if (nb_record_change(nb_cursor_over(data, size), &change) && change.kind == NB_CHANGE_MAP)
        assert(is_inside(data, size, change.map.path, strlen(change.map.path) + 1));
    if (nb_record_task(nb_cursor_over(data, size), &(struct nb_task_event){0}))
        assert(nb_record_lost(nb_cursor_over(data, size)) == 0);
    struct nb_switch switched;
    if (nb_record_switch(nb_cursor_over(data, size), &switched))
        assert(size >= NB_SWITCH_SIZE && switched.tid != 0);
    return 0;
}
