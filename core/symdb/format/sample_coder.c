#include "symdb/format/sample_coder.h"

/* The most bytes that name a run's stack and task: three for each. */
#define RUN_ID_SIZE 6

void nb_samples_put(struct nb_samples_coder *coder, const struct nb_record *record,
                    const struct nb_profile *profile, struct nb_sample_range alike, uint16_t stack,
                    uint16_t task, struct nb_writer *out)
{
    uint32_t step =
        stack >= coder->stack ? 2U * (stack - coder->stack) : 2U * (coder->stack - stack) - 1;
    uint32_t last_time = 0;
    nb_writer_uleb(out, step << 1 | (task != coder->task));
    if (task != coder->task)
        nb_writer_uleb(out, task);
    nb_writer_uleb(out, alike.count - 1);
    for (const struct nb_sample *it = profile->samples + alike.first; alike.count-- > 0; it++) {
        if (profile->is_coarse) {
            nb_writer_uleb(out, it->count);
            nb_writer_uleb(out, it->value);
        } else {
            nb_writer_uleb(out, (it->time_ms >> record->time_shift) - last_time);
            last_time = it->time_ms >> record->time_shift;
        }
    }
    coder->stack = stack;
    coder->task = task;
}

static size_t uleb_size(uint64_t number)
{
    return 1 + (size_t)(63 - __builtin_clzll(number | 1)) / 7;
}

size_t nb_samples_bound(const struct nb_profile *profile, struct nb_sample_range partition)
{
    size_t size = 0;
    const struct nb_sample *last = NULL;
    for (uint32_t i = partition.first; i < partition.first + partition.count;) {
        struct nb_sample_range alike = nb_profile_alike(profile, i);
        const struct nb_sample *first = &profile->samples[i];
        size += RUN_ID_SIZE / (last && last->task == first->task ? 2 : 1) + uleb_size(alike.count);
        for (; i < alike.first + alike.count; last = &profile->samples[i++]) {
            const struct nb_sample *it = &profile->samples[i];
            size += profile->is_coarse
                        ? uleb_size(it->count) + uleb_size(it->value)
                        : uleb_size(it->time_ms - (it == first ? 0 : it[-1].time_ms));
        }
    }
    return size;
}

static void parse_run(struct nb_samples_coder *coder, struct nb_cursor *cursor)
{
    uint32_t head = nb_parse_number(cursor, 4 * UINT16_MAX + 1);
    uint32_t step = head >> 1;
    coder->stack = (uint16_t)(coder->stack + (step & 1 ? ~(step >> 1) : step >> 1));
    if (head & 1)
        coder->task = (uint16_t)nb_parse_number(cursor, UINT16_MAX);
    coder->left = nb_parse_number(cursor, NB_PAYLOAD_LIMIT) + 1;
    coder->time_ms = 0;
}

bool nb_samples_parse(struct nb_samples_coder *coder, const struct nb_record *record,
                      struct nb_cursor *cursor, struct nb_sample *sample)
{
    if (coder->left == 0 && nb_cursor_left(cursor) == 0)
        return false;
    if (coder->left == 0)
        parse_run(coder, cursor);
    coder->left--;
    *sample = (struct nb_sample){.task = coder->task, .stack = coder->stack, .count = 1};
    if (!record->is_coarse) {
        coder->time_ms += nb_parse_number(cursor, (record->duration_ms - 1 - coder->time_ms) >>
                                                      record->time_shift)
                          << record->time_shift;
        const uint32_t half_unit = (1U << record->time_shift) / 2;
        sample->time_ms =
            coder->time_ms + NB_MIN(half_unit, record->duration_ms - 1 - coder->time_ms);
    } else {
        sample->count = (uint16_t)nb_parse_number(cursor, UINT16_MAX);
        sample->value = nb_cursor_uleb(cursor);
    }
    cursor->failed |= sample->count == 0;
    return !cursor->failed;
}
