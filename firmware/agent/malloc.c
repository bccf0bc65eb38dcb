#include "malloc.h"

#include "base/heap.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef __GLIBC__
#define OTHER_HEAP_SIZE (128 * NB_KIB) /* its resolver loads plug-ins and takes 64 KiB replies */
#else
#define OTHER_HEAP_SIZE (8 * NB_KIB)
#endif

static _Alignas(16) uint8_t main_memory[96 * NB_KIB];
static _Alignas(16) uint8_t other_memory[OTHER_HEAP_SIZE];
static struct nb_heap main_heap, other_heap;
static pthread_t main_thread;

/* The first call comes before there is a second thread. */
static struct nb_heap *own_heap(void)
{
    if (!main_heap.start) {
        main_thread = pthread_self();
        nb_heap_init(&main_heap, main_memory, sizeof(main_memory));
        nb_heap_init(&other_heap, other_memory, sizeof(other_memory));
    }
    return pthread_equal(pthread_self(), main_thread) ? &main_heap : &other_heap;
}

static struct nb_heap *heap_of(const void *memory)
{
    return nb_heap_owns(&main_heap, memory) ? &main_heap : &other_heap;
}

const struct nb_gauge *nb_malloc_gauge(void)
{
    return &own_heap()->gauge;
}

static void *resize(void *memory, size_t size)
{
    void *result = nb_heap_resize(memory ? heap_of(memory) : own_heap(), memory, size);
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
    if (memory)
        nb_heap_free(heap_of(memory), memory);
}
