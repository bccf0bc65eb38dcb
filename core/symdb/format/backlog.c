#include "symdb/format/backlog.h"

void nb_backlog_init(struct nb_backlog *backlog)
{
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        backlog->types[type] = (struct nb_unsent){.count = 1, .ranges = {{.end = NB_NONE}}};
}

bool nb_backlog_is_empty(const struct nb_backlog *backlog)
{
    for (const struct nb_unsent *it = backlog->types; it < backlog->types + NB_TYPE_COUNT; it++) {
        if (nb_unsent_any(it, 0, it->next))
            return false;
    }
    return true;
}

bool nb_backlog_has_room(const struct nb_backlog *backlog)
{
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        if (backlog->types[type].count + 2 > NB_BATCH_RANGE_LIMIT)
            return false;
    }
    return true;
}

bool nb_unsent_any(const struct nb_unsent *unsent, uint32_t first, uint32_t end)
{
    for (const struct nb_batch_range *range = unsent->ranges;
         range < unsent->ranges + unsent->count; range++) {
        if (NB_MAX(range->first, first) < NB_MIN(range->end, end))
            return true;
    }
    return false;
}

uint32_t nb_unsent_from_ms(const struct nb_unsent *unsent, uint32_t batch)
{
    for (const struct nb_batch_range *range = unsent->ranges;
         range < unsent->ranges + unsent->count; range++) {
        if (batch >= range->first && batch < range->end)
            return batch == range->first ? range->done_ms : 0;
    }
    return NB_NONE;
}

struct nb_batch_range *nb_unsent_range_at(struct nb_unsent *unsent, uint32_t batch)
{
    for (struct nb_batch_range *range = unsent->ranges; range < unsent->ranges + unsent->count;
         range++) {
        if (range->first == batch)
            return range;
    }
    return NULL;
}

uint32_t nb_unsent_count(const struct nb_unsent *unsent, uint32_t first)
{
    uint32_t count = 0;
    for (const struct nb_batch_range *range = unsent->ranges;
         range < unsent->ranges + unsent->count; range++) {
        const uint32_t end = NB_MIN(range->end, unsent->next);
        count += end - NB_MIN(NB_MAX(range->first, first), end);
    }
    return count;
}

void nb_unsent_remove(struct nb_unsent *unsent, uint32_t first, uint32_t end, uint32_t done_ms)
{
    struct nb_batch_range kept[NB_BATCH_RANGE_LIMIT + 1];
    uint32_t count = 0;
    if (first >= end && done_ms == 0)
        return;
    for (const struct nb_batch_range *range = unsent->ranges;
         range < unsent->ranges + unsent->count; range++) {
        if (range->first < first)
            kept[count++] = (struct nb_batch_range){range->first, NB_MIN(range->end, first),
                                                    range->done_ms, range->done_samples};
        if (range->end > end)
            kept[count++] =
                range->first > end ? *range
                : range->first == end
                    ? (struct nb_batch_range){end, range->end, NB_MAX(range->done_ms, done_ms),
                                              range->done_samples}
                    : (struct nb_batch_range){end, range->end, done_ms, 0};
    }
    if (count > NB_BATCH_RANGE_LIMIT)
        return;
    memcpy(unsent->ranges, kept, count * sizeof(*kept));
    unsent->count = count;
}

/* ---- The payload: for each type in use, its unsent ranges from the last one back ---- */

void nb_backlog_put(const struct nb_backlog *backlog, const struct nb_segment *segment,
                    struct nb_writer *out)
{
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        const struct nb_unsent *unsent = &backlog->types[type];
        uint32_t edge = unsent->next;
        if (unsent->next == 0)
            continue;
        nb_put_type(out, segment, type);
        nb_writer_uleb(out, unsent->next);
        nb_writer_uleb(out, unsent->count - 1);
        for (uint32_t i = unsent->count; i-- > 0; edge = unsent->ranges[i].first) {
            const struct nb_batch_range *range = &unsent->ranges[i];
            if (range->end != NB_NONE)
                nb_writer_uleb(out, edge - range->end);
            nb_writer_uleb(out, NB_MIN(range->end, edge) - range->first);
            nb_writer_uleb(out, range->done_ms);
        }
    }
}

static void parse_unsent(struct nb_unsent *unsent, struct nb_cursor *cursor)
{
    unsent->next = nb_parse_number(cursor, UINT32_MAX - 1);
    unsent->count = nb_parse_number(cursor, NB_BATCH_RANGE_LIMIT - 1) + 1;
    for (uint32_t i = unsent->count, edge = unsent->next; i-- > 0; edge = unsent->ranges[i].first) {
        struct nb_batch_range *range = &unsent->ranges[i];
        bool is_last = i + 1 == unsent->count;
        edge -= is_last ? 0 : nb_parse_number(cursor, edge);
        range->end = is_last ? NB_NONE : edge;
        range->first = edge - nb_parse_number(cursor, edge);
        range->done_ms = nb_parse_number(cursor, UINT32_MAX - 1);
    }
}

bool nb_backlog_parse(struct nb_backlog *backlog, const struct nb_segment *segment,
                      struct nb_cursor *cursor)
{
    nb_backlog_init(backlog);
    while (nb_cursor_left(cursor) > 0) {
        const enum nb_type type = nb_parse_type(cursor, segment);
        parse_unsent(type < NB_TYPE_COUNT ? &backlog->types[type] : &(struct nb_unsent){0}, cursor);
    }
    if (cursor->failed)
        nb_backlog_init(backlog);
    return !cursor->failed;
}
