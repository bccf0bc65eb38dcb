/* Spends some milliseconds in the C library, formatting numbers and copying. */
#include "burn.h"

#include <stdio.h>
#include <string.h>

KEEP static void work(int round)
{
    static char texts[2][32768];
    snprintf(texts[0], sizeof(texts[0]), "%x %g %9s", round, round / 7.0, "text");
    memcpy(texts[1], texts[0], sizeof(texts[0]));
}

int main(int argc, char *argv[])
{
    FOR_MS(argc > 1 ? number(argv[1]) : 0)
    {
        for (int round = 0; round < 100; round++)
            work(round);
    }
    return 0;
}
