/* What a live view has to show. The reporter adds to it, and the view's thread copies from it, each
 * under the lock; so neither ever waits for the other's reader or peer. */
#pragma once

#include "calltree/trees_by_type.h"

#include <pthread.h>

/* The two outermost frames, unless those are the services. A process has its threads under it. */
#define NB_LIVE_STACKS "all"
#define NB_LIVE_PROCESSES "processes"

/* What becomes of the earlier samples at a refresh. */
enum nb_update_mode {
    NB_UPDATE_ACCUMULATE,
    NB_UPDATE_RESET,
    NB_UPDATE_DECAY,
};

struct nb_live_trees {
    pthread_mutex_t lock;
    struct nb_trees_by_type trees;
    enum nb_update_mode mode;
    bool is_by_service; /* and its frames keep their files */
    uint32_t weight;    /* of a new sample, so that one can decay by fractions */
    uint32_t published; /* the types that have had nothing added since they were last published */
};

/* Takes all of the arena. */
void nb_live_trees_init(struct nb_live_trees *live, struct nb_arena *arena, uint32_t types,
                        enum nb_update_mode mode, bool is_by_service);

/* Both take the lock. Unless the trees are by service, a profile is also added under its processes.
 */
void nb_live_trees_add(struct nb_live_trees *live, const struct nb_profile *profile);

/* Ends a round of these types: the next samples belong to another round. */
void nb_live_trees_publish(struct nb_live_trees *live, uint32_t types);
