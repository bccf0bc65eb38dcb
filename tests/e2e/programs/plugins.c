/* plugins SECONDS LIBRARY...: loads all the libraries, and calls `work` in each in turn. */
#include "burn.h"

#include <dlfcn.h>

#define LIBRARY_LIMIT 2000

int main(int argc, char *argv[])
{
    static void (*functions[LIBRARY_LIMIT])(long);
    const int count = argc - 2;
    if (count < 1 || count > LIBRARY_LIMIT)
        return 2;
    for (int i = 0; i < count; i++) {
        void *library = dlopen(argv[2 + i], RTLD_NOW);
        if (!library)
            return 1;
        functions[i] = (void (*)(long))dlsym(library, "work");
    }
    int next = 0;
    FOR_MS(1000 * number(argv[1]))
    {
        functions[next](1);
        next = (next + 1) % count;
    }
    return 0;
}
