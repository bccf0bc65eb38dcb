/* The stats of a run: where every sample went, and how full each table has been. They are a list of
 * named numbers in one struct that can be copied. Each stage and each sink adds its own.
 *
 * No number is worked out from the others. So samples.taken equals the sum of the delivered, the
 * dropped and the pending samples only if no sample has gone missing. */
#pragma once

#include "base/writer.h"
#include "report/incomplete_stacks.h"

#define NB_STAT_LIMIT 160
#define NB_STAT_TABLE_LIMIT 40

/* A group's name is its path in the JSON, with dots. If it ends in ":LABEL", its members are one
 * metric for Prometheus, and their names are the values of that label. */
#define NB_DROPPED "samples.dropped:reason"
#define NB_TRUNCATED "stacks.truncated:reason"
#define NB_SHARES "memory.plan_bytes:share"
#define NB_TABLES "memory.high_water:table"

enum nb_stat_kind {
    NB_STAT_COUNT, /* a counter, as opposed to a level, which can also fall */
    NB_STAT_LEVEL,
    NB_STAT_TABLE, /* its value is an index into `tables` */
};

struct nb_stats {
    size_t count, table_count;
    struct nb_stat {
        const char *group, *name; /* borrowed for the whole run; they must need no escaping */
        uint64_t value;
    } items[NB_STAT_LIMIT]; /* sorted by group */
    uint8_t kinds[NB_STAT_LIMIT];
    struct nb_gauge tables[NB_STAT_TABLE_LIMIT];
    struct nb_incomplete_stacks incomplete[NB_TYPE_COUNT]; /* only for the closing summary */
};

/* If the name is there already, the value is added to it, or the two gauges are merged. */
void nb_stats_count(struct nb_stats *stats, const char *group, const char *name, uint64_t value);
void nb_stats_level(struct nb_stats *stats, const char *group, const char *name, uint64_t value);
void nb_stats_table(struct nb_stats *stats, const char *name, struct nb_gauge gauge);

/* The name must be there. For nb_stats_get, NULL stands for the sum of the whole group. */
uint64_t nb_stats_get(const struct nb_stats *stats, const char *group, const char *name);
struct nb_gauge nb_stats_get_table(const struct nb_stats *stats, const char *name);
void nb_stats_subtract(struct nb_stats *stats, const char *group, const char *name, uint64_t value);

/* ---- stats_writer.c ---- */

void nb_stats_write_json(const struct nb_stats *stats, struct nb_writer *writer);
void nb_stats_write_prometheus(const struct nb_stats *stats, struct nb_writer *writer);
void nb_stats_write_status(const struct nb_stats *stats, struct nb_writer *writer);
