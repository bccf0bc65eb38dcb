/* jit MS [link]: runs code of its own making, under two names in turn, as its perf map tells. */
#include "burn.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef PREFIX
#define PREFIX "" /* of both names */
#endif

/* It refers to nothing, so a copy runs anywhere. */
KEEP __attribute__((section("spinner"))) static void spin(void)
{
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("");
}

extern const char spin_start[] __asm__("__start_spinner"), spin_end[] __asm__("__stop_spinner");

int main(int argc, char *argv[])
{
    char path[32];
    size_t size = (size_t)(spin_end - spin_start);
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = argc < 3 || symlink("/tmp/elsewhere", path) == 0 ? fopen(path, "w") : NULL;
    if (!map || code == MAP_FAILED)
        return 1;

    const char *const names[] = {PREFIX "JS:*first a.js:1", PREFIX "second\033[2J", NULL};
    for (size_t i = 0; i < 3; i++) {
        char *copy = memcpy(code + 1024 * i, spin_start, size);
        __builtin___clear_cache(copy, copy + size);
        if (names[i])
            fprintf(map, "%lx %zx %s\n", (unsigned long)copy, size, names[i]);
        fflush(map);
        FOR_MS(number(argv[1]))
        {
            ((void (*)(void))copy)();
        }
    }
    return fclose(map);
}
