/* loader LIBRARY FUNCTION...: loads each in turn, calls it from a function of its own, unloads it,
 * and prints where it was. */
#include "burn.h"

#include <dlfcn.h>
#include <stdio.h>

static inline __attribute__((always_inline)) void use(char **pair)
{
    void *library = dlopen(pair[0], RTLD_NOW);
    void *function = dlsym(library, pair[1]);
    printf("%p\n", function);
    ((void (*)(long))function)(300);
    dlclose(library);
}

KEEP static void first(char **argv)
{
    use(argv + 1);
}

KEEP static void second(char **argv)
{
    use(argv + 3);
}

int main(int argc, char *argv[])
{
    first(argv);
    if (argc > 3)
        second(argv);
    return 0;
}
