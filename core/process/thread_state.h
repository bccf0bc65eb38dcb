/* Lists threads, and reads from /proc what can be known of a thread that is not running. */
#pragma once

#include "base/base.h"

struct nb_waiting_thread {
    uint64_t sp, pc; /* both 0 for a kernel thread */
    size_t stack_size;
};

/* Reads a thread's registers, and its stack from `sp` up. False if it is running or gone. */
NB_MUST_CHECK bool nb_waiting_thread_read(uint32_t tid, uint8_t *stack, size_t capacity,
                                          struct nb_waiting_thread *thread);

/* Reads a thread's CPU time, which /proc gives in units of 1/_SC_CLK_TCK s. False if it is gone. */
NB_MUST_CHECK bool nb_thread_cpu_ns(uint32_t tid, uint64_t *used_ns);

typedef void nb_thread_visitor(void *context, uint32_t pid, uint32_t tid);

/* Visits the threads of a process; or, if `pid` is 0, of every process. */
void nb_list_threads_of_process(uint32_t pid, nb_thread_visitor *visit, void *context);

/* Visits the threads in a cgroup, given as an open folder, and in the cgroups below it. */
void nb_list_threads_of_cgroup(int folder, nb_thread_visitor *visit, void *context);
