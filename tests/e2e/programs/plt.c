/* Spends much of its time in the PLT stub of a library's empty function. */
#include "burn.h"

void nothing(void);

KEEP static void caller(void)
{
    FOR_MS(700)
    {
        for (int i = 0; i < 100000; i++)
            nothing();
    }
}

int main(void)
{
    caller();
    return 0;
}
