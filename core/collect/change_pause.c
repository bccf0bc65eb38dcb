#include "collect/change_pause.h"

/* Changes that come this close together start a pause, so that one drain takes a whole exec. */
#define CLOSE_NS NB_NS_PER_MS
#define SHORTEST_NS (2 * NB_NS_PER_MS)
#define LONGEST_NS (64 * NB_NS_PER_MS)

uint64_t nb_change_pause_step(struct nb_change_pause *pause, uint64_t now_ns,
                              struct nb_changes_read read)
{
    const uint64_t elapsed_ns = now_ns - pause->last_ns;
    if (!read.has_any)
        return pause->last_ns + pause->length_ns;
    if (elapsed_ns >= CLOSE_NS + 2 * pause->length_ns)
        pause->length_ns = 0;
    else if (read.has_target)
        pause->length_ns = SHORTEST_NS;
    else if (read.was_crowded)
        pause->length_ns = NB_MAX(pause->length_ns / 4 * 3, SHORTEST_NS);
    else
        pause->length_ns = NB_MIN(NB_MAX(pause->length_ns / 4 * 5, SHORTEST_NS), LONGEST_NS);
    pause->last_ns = now_ns;
    return now_ns + pause->length_ns;
}
