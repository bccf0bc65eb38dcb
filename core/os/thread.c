#include "os/thread.h"

#include "os/fault_guard.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>

bool nb_thread_init(struct nb_thread *worker, size_t stack_size)
{
    worker->is_running = false;
    return nb_region_init(&worker->stack, nb_round_up(stack_size, nb_page_size()),
                          NB_FAULT_GUARD_GAP);
}

/* glibc for aarch64 refuses a stack under 128 KiB. It touches only the top, so it is told that the
 * stack starts further down. */
int nb_thread_set_stack(pthread_attr_t *attributes, void *start, size_t size)
{
    const size_t declared = NB_MAX(size, (size_t)PTHREAD_STACK_MIN);
    return pthread_attr_setstack(attributes, (void *)((uintptr_t)start + size - declared),
                                 declared);
}

bool nb_thread_start(struct nb_thread *worker, void *(*run)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    errno = nb_thread_set_stack(&attributes, worker->stack.start, worker->stack.size);
    if (errno == 0)
        errno = pthread_create(&worker->thread, &attributes, run, context);
    return worker->is_running = errno == 0;
}

void nb_thread_join(struct nb_thread *worker)
{
    if (worker->is_running)
        pthread_join(worker->thread, NULL);
    worker->is_running = false;
}

void nb_thread_deinit(struct nb_thread *worker)
{
    nb_region_deinit(&worker->stack);
}

int nb_flag_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void nb_flag_raise(int fd)
{
    eventfd_write(fd, 1);
}

bool nb_flag_take(int fd)
{
    eventfd_t count;
    return eventfd_read(fd, &count) == 0;
}
