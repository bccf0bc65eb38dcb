/* The call trees behind a live view, in an arena. The reporter adds to them and the view's thread
 * copies from them, each under the lock, so the reporter never waits for a terminal or a peer. */
#pragma once

#include "calltree/trees_by_type.h"

#include <pthread.h>

/* The two roots, unless the roots are services: one for stacks, one for processes and threads. */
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
    bool is_by_service; /* the roots are services, and frames record their files */
    uint32_t weight;    /* of a new sample, so that one can decay by fractions */
    uint32_t published; /* a mask of the types with nothing added since they were published */
};

/* Takes all of the arena. */
void nb_live_trees_init(struct nb_live_trees *live, struct nb_arena *arena, uint32_t types,
                        enum nb_update_mode mode, bool is_by_service);

/* Takes the lock. Unless the trees are by service, the profile is also added under "processes". */
void nb_live_trees_add(struct nb_live_trees *live, const struct nb_profile *profile);

/* Takes the lock, and ends the round (the time between two refreshes) of these types. */
void nb_live_trees_publish(struct nb_live_trees *live, uint32_t types);
