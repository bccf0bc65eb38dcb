#include "report/stats.h"

#include <assert.h>

/* Returns the stat's index; or, if it is not there, the index just after its group. */
static size_t find(const struct nb_stats *stats, const char *group, const char *name,
                   bool *is_there)
{
    size_t index = 0;
    for (int order; index < stats->count && (order = strcmp(stats->items[index].group, group)) <= 0;
         index++) {
        if ((*is_there = order == 0 && strcmp(stats->items[index].name, name) == 0))
            return index;
    }
    *is_there = false;
    return index;
}

static struct nb_stat *find_or_add(struct nb_stats *stats, const char *group, const char *name,
                                   enum nb_stat_kind kind)
{
    bool is_there;
    const size_t index = find(stats, group, name, &is_there);
    if (!is_there) {
        const size_t after = stats->count++ - index;
        assert(stats->count <= NB_STAT_LIMIT &&
               stats->table_count + (kind == NB_STAT_TABLE) <= NB_STAT_TABLE_LIMIT);
        memmove(stats->items + index + 1, stats->items + index, after * sizeof(*stats->items));
        memmove(stats->kinds + index + 1, stats->kinds + index, after);
        stats->items[index] =
            (struct nb_stat){group, name, kind == NB_STAT_TABLE ? stats->table_count++ : 0};
        stats->kinds[index] = (uint8_t)kind;
    }
    return &stats->items[index];
}

void nb_stats_count(struct nb_stats *stats, const char *group, const char *name, uint64_t value)
{
    find_or_add(stats, group, name, NB_STAT_COUNT)->value += value;
}

void nb_stats_level(struct nb_stats *stats, const char *group, const char *name, uint64_t value)
{
    find_or_add(stats, group, name, NB_STAT_LEVEL)->value += value;
}

void nb_stats_table(struct nb_stats *stats, const char *name, struct nb_gauge gauge)
{
    struct nb_gauge *table =
        &stats->tables[find_or_add(stats, NB_TABLES, name, NB_STAT_TABLE)->value];
    *table = nb_gauge_merge(*table, gauge);
}

void nb_stats_subtract(struct nb_stats *stats, const char *group, const char *name, uint64_t value)
{
    find_or_add(stats, group, name, NB_STAT_COUNT)->value -= value;
}

uint64_t nb_stats_get(const struct nb_stats *stats, const char *group, const char *name)
{
    uint64_t sum = 0;
    bool is_there = false;
    for (const struct nb_stat *it = stats->items; it < stats->items + stats->count; it++) {
        if (strcmp(it->group, group) == 0 && (!name || strcmp(it->name, name) == 0)) {
            sum += it->value;
            is_there = true;
        }
    }
    assert(is_there);
    return sum;
}

struct nb_gauge nb_stats_get_table(const struct nb_stats *stats, const char *name)
{
    return stats->tables[nb_stats_get(stats, NB_TABLES, name)];
}
