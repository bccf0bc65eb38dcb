#include "profile/wait_list.h"

/* A value has, from its low bits on, the kind, the end and the length. The two times are in units
 * of UNIT_US, and the end counts from LEAD_US before the profile's start. */
#define UNIT_US 10
#define KIND_BITS 2
#define TIME_BITS 31
#define TIME_LIMIT ((UINT64_C(1) << TIME_BITS) - 1)
#define LEAD_US 10000000

void nb_wait_list_init(struct nb_wait_list *list, struct nb_arena *arena, uint32_t capacity)
{
    *list = (struct nb_wait_list){nb_arena_take(arena, capacity * sizeof(*list->waits)),
                                  .gauge.capacity = capacity};
}

static void add_one(struct nb_wait_list *list, struct nb_wait wait)
{
    if (wait.length_ns < NB_SHORTEST_WAIT_NS)
        return;
    if (list->count < list->gauge.capacity) {
        list->waits[list->count++] = wait;
        nb_gauge_note(&list->gauge, list->count);
        return;
    }
    struct nb_wait *shortest = list->waits;
    for (struct nb_wait *it = list->waits; it < list->waits + list->count; it++)
        shortest = it->length_ns < shortest->length_ns ? it : shortest;
    if (wait.length_ns > shortest->length_ns)
        *shortest = wait;
    list->gauge.overflows++;
}

void nb_wait_list_add(struct nb_wait_list *list, struct nb_wait wait, uint64_t runnable_ns)
{
    if (list->gauge.capacity == 0)
        return;
    runnable_ns = runnable_ns < NB_SHORTEST_WAIT_NS ? 0 : NB_MIN(runnable_ns, wait.length_ns);
    add_one(list, (struct nb_wait){wait.end_ns - runnable_ns, wait.length_ns - runnable_ns,
                                   wait.account, wait.kind});
    add_one(list, (struct nb_wait){wait.end_ns, runnable_ns, wait.account, NB_WAIT_RUNNABLE});
}

uint64_t nb_wait_pack(struct nb_stored_wait wait)
{
    const uint64_t end = (uint64_t)(wait.end_us + LEAD_US) / UNIT_US;
    return end > TIME_LIMIT
               ? 0
               : (NB_MIN(wait.length_us / UNIT_US, TIME_LIMIT) << TIME_BITS | end) << KIND_BITS |
                     wait.kind;
}

struct nb_stored_wait nb_wait_unpack(uint64_t value)
{
    return (struct nb_stored_wait){(int64_t)(value >> KIND_BITS & TIME_LIMIT) * UNIT_US - LEAD_US,
                                   (value >> (KIND_BITS + TIME_BITS)) * UNIT_US,
                                   NB_MIN(value % (1U << KIND_BITS), NB_WAIT_UNFINISHED)};
}
