/* A thread that owns a stack of fixed size, resident from the start and with a guard gap below. */
#pragma once

#include "os/memory.h"

#include <pthread.h>

struct nb_thread {
    struct nb_region stack;
    pthread_t thread;
    bool is_running;
};

/* Both set errno on failure. The thread starts with its creator's niceness and capabilities. */
NB_MUST_CHECK bool nb_thread_init(struct nb_thread *worker, size_t stack_size);
NB_MUST_CHECK bool nb_thread_start(struct nb_thread *worker, void *(*run)(void *), void *context);

/* Like pthread_attr_setstack, but for a stack of any size. */
int nb_thread_set_stack(pthread_attr_t *attributes, void *start, size_t size);

/* Does nothing unless the thread has been started. */
void nb_thread_join(struct nb_thread *worker);

void nb_thread_deinit(struct nb_thread *worker);

/* A flag is an eventfd that one thread raises and another polls. nb_flag_take lowers the flag, and
 * returns whether it was raised. */
int nb_flag_open(void);
void nb_flag_raise(int fd);
bool nb_flag_take(int fd);
