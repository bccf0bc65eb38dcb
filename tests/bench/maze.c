/* maze SECONDS PATHS
 * Spins at the end of one of that many call paths after another, each through 16 of 256 functions.
 * Each of those is followed by FILLER functions that never run, which set the binary's size. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#ifndef FILLER
#define FILLER 1
#endif
#define DEPTH 16

#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)

__asm__(".macro filler\n"
        ".type filler\\@, %function\n"
        "filler\\@: .cfi_startproc; .skip 256; .cfi_endproc; .size filler\\@, 256\n"
        ".endm");

typedef void room(uint64_t path, int depth);
static room *const rooms[256];
static volatile int sink;

static uint64_t next(uint64_t number)
{
    return number * 6364136223846793005U + 1442695040888963407U;
}

static __attribute__((noinline)) void spin(void)
{
    for (int i = 0; i < 100000; i++)
        __asm__ volatile("");
}

#define ROOM(n)                                                                                    \
    static void room_##n(uint64_t path, int depth)                                                 \
    {                                                                                              \
        if (depth > 0)                                                                             \
            rooms[path >> 56](next(path), depth - 1);                                              \
        else                                                                                       \
            spin();                                                                                \
        sink = 0##n;                                                                               \
    }                                                                                              \
    __asm__(".text; .rept " TEXT(FILLER) "; filler; .endr");
#define ENTRY(n) room_##n,
#define FOUR(what, n) what(n##0) what(n##1) what(n##2) what(n##3)
#define SIXTEEN(what, n) FOUR(what, n##0) FOUR(what, n##1) FOUR(what, n##2) FOUR(what, n##3)
#define QUARTER(what, n)                                                                           \
    SIXTEEN(what, n##0) SIXTEEN(what, n##1) SIXTEEN(what, n##2) SIXTEEN(what, n##3)
#define ALL(what) QUARTER(what, 0) QUARTER(what, 1) QUARTER(what, 2) QUARTER(what, 3)

ALL(ROOM)
static room *const rooms[256] = {ALL(ENTRY)};

int main(int argc, char *argv[])
{
    if (argc != 3)
        return 2;
    const clock_t end = strtol(argv[1], NULL, 10) * CLOCKS_PER_SEC;
    const uint64_t paths = strtoul(argv[2], NULL, 10);
    for (uint64_t chance = 1; clock() < end;) {
        for (int i = 0; i < 100; i++, chance = next(chance))
            rooms[0](next(next((chance >> 33) % paths)), DEPTH);
    }
    return 0;
}
