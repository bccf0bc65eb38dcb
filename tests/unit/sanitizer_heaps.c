/* In place of the agent's own malloc, which a sanitizer replaces. These heaps stay unused. */
#include "allocator.h"

struct nb_heaps nb_malloc_heaps(void)
{
    static struct nb_fixed_heap collector;
    static struct nb_fixed_heap reporter;
    return (struct nb_heaps){&collector, &reporter};
}
