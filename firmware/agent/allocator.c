#include "allocator.h"

#include "base/fixed_heap.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(4 * NB_KIB) uint8_t main_memory[NB_START_HEAP_SIZE];
static struct nb_fixed_heap main_heap, other_heap;
static pthread_t main_thread;

/* The reporter and the name lookup thread share `other_heap`. The main thread's needs no lock. */
static pthread_mutex_t other_lock = PTHREAD_MUTEX_INITIALIZER;

/* The first call always comes before there is a second thread. */
static struct nb_fixed_heap *own_heap(void)
{
    if (!main_heap.start) {
        main_thread = pthread_self();
        nb_fixed_heap_init(&main_heap, main_memory, sizeof(main_memory));
    }
    return pthread_equal(pthread_self(), main_thread) ? &main_heap : &other_heap;
}

static struct nb_fixed_heap *heap_of(const void *memory)
{
    return nb_fixed_heap_owns(&main_heap, memory) ? &main_heap : &other_heap;
}

struct nb_heaps nb_malloc_heaps(void)
{
    return (struct nb_heaps){own_heap(), &other_heap};
}

static struct nb_fixed_heap *lock(struct nb_fixed_heap *heap)
{
    if (heap == &other_heap)
        pthread_mutex_lock(&other_lock);
    return heap;
}

static void unlock(const struct nb_fixed_heap *heap)
{
    if (heap == &other_heap)
        pthread_mutex_unlock(&other_lock);
}

static void *resize(void *memory, size_t size)
{
    struct nb_fixed_heap *heap = lock(memory ? heap_of(memory) : own_heap());
    void *result = nb_fixed_heap_resize(heap, memory, size);
    unlock(heap);
    if (!result)
        errno = ENOMEM;
    return result;
}

void *malloc(size_t size)
{
    return resize(NULL, size);
}

void *realloc(void *memory, size_t size)
{
    return resize(memory, size);
}

void *calloc(size_t count, size_t size)
{
    size_t total;
    void *memory = resize(NULL, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
    return memory ? memset(memory, 0, total) : NULL;
}

void free(void *memory)
{
    if (!memory)
        return;
    struct nb_fixed_heap *heap = lock(heap_of(memory));
    nb_fixed_heap_free(heap, memory);
    unlock(heap);
}
