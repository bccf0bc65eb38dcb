/* The few definitions that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NB_MUST_CHECK __attribute__((warn_unused_result))
#define NB_PRINTF(string, first) __attribute__((format(printf, string, first)))

#define NB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NB_MAX(a, b) ((a) > (b) ? (a) : (b))
#define NB_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define NB_KIB ((size_t)1024)
#define NB_MIB (NB_KIB * NB_KIB)
#define NB_NS_PER_MS UINT64_C(1000000)
#define NB_NS_PER_S UINT64_C(1000000000)

/* The id that no entry of any table has. */
#define NB_NONE UINT32_MAX

/* The capacity, peak use and overflows of a table or buffer of fixed size. */
struct nb_gauge {
    uint32_t capacity;
    uint32_t peak;
    uint64_t overflows; /* how often it was too full for a new entry */
};

static inline void nb_gauge_note(struct nb_gauge *gauge, size_t used)
{
    if (used > gauge->peak)
        gauge->peak = (uint32_t)used;
}

/* Combines the gauges of tables that play the same role, such as the two windows. */
static inline struct nb_gauge nb_gauge_merge(struct nb_gauge a, struct nb_gauge b)
{
    return (struct nb_gauge){NB_MAX(a.capacity, b.capacity), NB_MAX(a.peak, b.peak),
                             a.overflows + b.overflows};
}

static inline size_t nb_round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static inline size_t nb_percent(size_t size, unsigned percent)
{
    return (size_t)((uint64_t)size * percent / 100);
}
