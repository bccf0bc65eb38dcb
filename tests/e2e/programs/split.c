/* split ROUNDS: divides its time 60/30/10, in rounds of 100 ms. */
#include "burn.h"

KEEP static void sixty(void)
{
    burn(60);
}

KEEP static void thirty(void)
{
    burn(30);
}

KEEP static void ten(void)
{
    burn(10);
}

int main(int argc, char *argv[])
{
    for (long round = argc > 1 ? number(argv[1]) : 0; round > 0; round--) {
        sixty();
        thirty();
        ten();
    }
    return 0;
}
