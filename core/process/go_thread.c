#include "process/go_thread.h"

#include "process/process_memory.h"

/* The places of fields, in words. They have been the same since Go 1.16. */
enum {
    G_STACK_LOW,
    G_STACK_HIGH,
    G_THREAD = 6,
    M_OWN_G = 0,          /* g0, whose stack is the thread's own */
    M_FIRST_SIGNAL_G = 7, /* gsignal lies in this range, by the version */
    M_LAST_SIGNAL_G = 13,
    M_SIGNAL_TO_CURRENT = 13, /* and a signal mask of 8 bytes */
};

static uint64_t field(struct nb_go_thread thread, uint64_t address, size_t place)
{
    uint64_t value = 0;
    if (address != 0)
        nb_process_memory_read(thread.pid, address + place * thread.word_size, &value,
                               thread.word_size);
    return value;
}

/* A goroutine may have moved to another thread by now. So the struct m must have the thread's
 * stack, or its id, which comes just before gsignal. In a container, that id is not the one that we
 * know. */
uint64_t nb_go_thread_find_slot(struct nb_go_thread thread, uint64_t g)
{
    const uint64_t m = field(thread, g, G_THREAD);
    const uint64_t own = field(thread, m, M_OWN_G);
    if (own == 0 || field(thread, own, G_THREAD) != m)
        return 0;
    const bool has_stack = thread.sp > field(thread, own, G_STACK_LOW) &&
                           thread.sp <= field(thread, own, G_STACK_HIGH);
    for (size_t place = M_FIRST_SIGNAL_G; place <= M_LAST_SIGNAL_G; place++) {
        if (field(thread, field(thread, m, place), G_THREAD) != m)
            continue;
        const bool has_id = field(thread, m, place - 8 / thread.word_size) == thread.tid;
        return has_stack || has_id ? m + (place + M_SIGNAL_TO_CURRENT) * thread.word_size + 8 : 0;
    }
    return 0;
}
