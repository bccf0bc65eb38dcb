/* inlined MS: spends that long on one line of a function that is inlined into another. */
#include "burn.h"

static volatile unsigned sink;

static inline __attribute__((always_inline)) void innermost(void)
{
    /* clang-format off */
    for (unsigned i = 0; i < 400000; i++) sink = sink * 3 + i; /* the hot line */
    /* clang-format on */
}

KEEP static void outer(long ms)
{
    FOR_MS(ms)
    {
        innermost(); /* the inlined call */
    }
}

int main(int argc, char *argv[])
{
    outer(number(argv[argc - 1])); /* the real call */
    return 0;
}
