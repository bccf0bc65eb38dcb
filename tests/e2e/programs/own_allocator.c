/* Does what `allocs burst 100` does, with an allocator of its own and no C library. Built
 * with -marm, it can be probed on 32-bit ARM, where the C library's allocator is Thumb code. */
#include <stddef.h>
#include <stdint.h>

#define APART __attribute__((noinline))
#define MIB ((size_t)1 << 20)

static void *volatile seen;

/* No block is ever touched, so a block needs an address and no memory. */
APART void *malloc(size_t size)
{
    static uintptr_t end;
    end += size;
    return (void *)end; /* NOLINT(performance-no-int-to-ptr) */
}

APART void free(void *block)
{
    seen = block;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): leaking is the point */

APART void bursts(void)
{
    for (int i = 0; i < 100; i++)
        seen = malloc(MIB);
}

APART void leaks(void)
{
    seen = malloc(3 * MIB);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* The entry point. */
void start(void)
{
    bursts();
    leaks();
    __asm__ volatile("mov r0, #0; mov r7, #1; svc 0"); /* exit(0) */
}
