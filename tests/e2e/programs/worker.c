/* worker MS [PATH...]: spends that long in the function WORK, then becomes the next program.
 * Also built as a library. */
#include "burn.h"

#include <unistd.h>

#ifndef WORK
#define WORK work
#endif

KEEP void WORK(long ms)
{
    burn(ms);
}

void nothing(void)
{
}

int main(int argc, char *argv[])
{
    WORK(number(argv[1]));
    if (argc > 2) {
        argv[0] = argv[2];
        argv[2] = argv[1];
        argv[1] = argv[0];
        execv(argv[1], argv + 1);
    }
    return argc > 2;
}
