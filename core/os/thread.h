/* A thread on a stack of fixed size, which is resident from the start and has a guard below it. */
#pragma once

#include "os/memory.h"

#include <pthread.h>

struct nb_worker {
    struct nb_region stack;
    pthread_t thread;
    bool is_running;
};

/* Both set errno on failure. The thread starts with its creator's niceness and capabilities. */
NB_MUST_CHECK bool nb_worker_init(struct nb_worker *worker, size_t stack_size);
NB_MUST_CHECK bool nb_worker_start(struct nb_worker *worker, void *(*run)(void *), void *context);

/* Does nothing unless it is running. */
void nb_worker_join(struct nb_worker *worker);

void nb_worker_deinit(struct nb_worker *worker);
