/* What /proc tells of a thread that is not running. */
#pragma once

#include "base/base.h"

struct nb_blocked_thread {
    uint64_t sp, pc; /* both 0 for a kernel thread */
    size_t stack_size;
};

/* Also copies its stack from `sp` up. False if it is running, or gone. */
NB_MUST_CHECK bool nb_thread_read_resting(uint32_t tid, uint8_t *stack, size_t capacity,
                                          struct nb_blocked_thread *thread);

/* To within a scheduler's tick. False if it is gone. */
NB_MUST_CHECK bool nb_thread_cpu_ns(uint32_t tid, uint64_t *used_ns);

typedef void nb_thread_visitor(void *context, uint32_t pid, uint32_t tid);

/* Those of a process; with 0, of every process. */
void nb_list_threads_of_process(uint32_t pid, nb_thread_visitor *visit, void *context);

/* Those in a cgroup's open folder, and in the ones below it. */
void nb_list_threads_of_cgroup(int folder, nb_thread_visitor *visit, void *context);
