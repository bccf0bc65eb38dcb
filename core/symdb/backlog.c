#include "symdb/backlog.h"

void nb_backlog_init(struct nb_backlog *backlog)
{
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        backlog->types[type] = (struct nb_owed){.count = 1, .gaps = {{.end = NB_NONE}}};
}

bool nb_backlog_is_empty(const struct nb_backlog *backlog)
{
    for (const struct nb_owed *it = backlog->types; it < backlog->types + NB_TYPE_COUNT; it++) {
        if (nb_owed_any(it, 0, it->next))
            return false;
    }
    return true;
}

bool nb_backlog_has_room(const struct nb_backlog *backlog)
{
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        if (backlog->types[type].count + 2 > NB_GAP_LIMIT)
            return false;
    }
    return true;
}

bool nb_owed_any(const struct nb_owed *owed, uint32_t first, uint32_t end)
{
    for (const struct nb_gap *gap = owed->gaps; gap < owed->gaps + owed->count; gap++) {
        if (NB_MAX(gap->first, first) < NB_MIN(gap->end, end))
            return true;
    }
    return false;
}

uint32_t nb_owed_from_ms(const struct nb_owed *owed, uint32_t batch)
{
    for (const struct nb_gap *gap = owed->gaps; gap < owed->gaps + owed->count; gap++) {
        if (batch >= gap->first && batch < gap->end)
            return batch == gap->first ? gap->done_ms : 0;
    }
    return NB_NONE;
}

struct nb_gap *nb_owed_gap_at(struct nb_owed *owed, uint32_t batch)
{
    for (struct nb_gap *gap = owed->gaps; gap < owed->gaps + owed->count; gap++) {
        if (gap->first == batch)
            return gap;
    }
    return NULL;
}

uint32_t nb_owed_count(const struct nb_owed *owed, uint32_t first)
{
    uint32_t count = 0;
    for (const struct nb_gap *gap = owed->gaps; gap < owed->gaps + owed->count; gap++) {
        const uint32_t end = NB_MIN(gap->end, owed->next);
        count += end - NB_MIN(NB_MAX(gap->first, first), end);
    }
    return count;
}

void nb_owed_settle(struct nb_owed *owed, uint32_t first, uint32_t end, uint32_t done_ms)
{
    struct nb_gap kept[NB_GAP_LIMIT + 1];
    uint32_t count = 0;
    if (first >= end && done_ms == 0)
        return;
    for (const struct nb_gap *gap = owed->gaps; gap < owed->gaps + owed->count; gap++) {
        if (gap->first < first)
            kept[count++] = (struct nb_gap){gap->first, NB_MIN(gap->end, first), gap->done_ms,
                                            gap->done_samples};
        if (gap->end > end)
            kept[count++] = gap->first > end ? *gap
                            : gap->first == end
                                ? (struct nb_gap){end, gap->end, NB_MAX(gap->done_ms, done_ms),
                                                  gap->done_samples}
                                : (struct nb_gap){end, gap->end, done_ms, 0};
    }
    if (count > NB_GAP_LIMIT)
        return;
    memcpy(owed->gaps, kept, count * sizeof(*kept));
    owed->count = count;
}

/* ---- As a payload: for each type in use, its gaps from the last one back ---- */

void nb_backlog_put(const struct nb_backlog *backlog, struct nb_pen *pen)
{
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        const struct nb_owed *owed = &backlog->types[type];
        uint32_t edge = owed->next;
        if (owed->next == 0)
            continue;
        nb_pen_uleb(pen, type);
        nb_pen_uleb(pen, owed->next);
        nb_pen_uleb(pen, owed->count - 1);
        for (uint32_t i = owed->count; i-- > 0; edge = owed->gaps[i].first) {
            const struct nb_gap *gap = &owed->gaps[i];
            if (gap->end != NB_NONE)
                nb_pen_uleb(pen, edge - gap->end);
            nb_pen_uleb(pen, NB_MIN(gap->end, edge) - gap->first);
            nb_pen_uleb(pen, gap->done_ms);
        }
    }
}

static void take_owed(struct nb_owed *owed, struct nb_cursor *cursor)
{
    owed->next = nb_take_number(cursor, UINT32_MAX - 1);
    owed->count = nb_take_number(cursor, NB_GAP_LIMIT - 1) + 1;
    for (uint32_t i = owed->count, edge = owed->next; i-- > 0; edge = owed->gaps[i].first) {
        struct nb_gap *gap = &owed->gaps[i];
        bool is_last = i + 1 == owed->count;
        edge -= is_last ? 0 : nb_take_number(cursor, edge);
        gap->end = is_last ? NB_NONE : edge;
        gap->first = edge - nb_take_number(cursor, edge);
        gap->done_ms = nb_take_number(cursor, UINT32_MAX - 1);
    }
}

bool nb_backlog_take(struct nb_backlog *backlog, struct nb_cursor *cursor)
{
    nb_backlog_init(backlog);
    while (nb_cursor_left(cursor) > 0)
        take_owed(&backlog->types[nb_take_number(cursor, NB_TYPE_COUNT - 1)], cursor);
    if (cursor->failed)
        nb_backlog_init(backlog);
    return !cursor->failed;
}
