/* Holds a mebibyte for a while, and then allocates nothing more. */
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    void *volatile block = malloc(1 << 20);
    usleep(300000);
    free(block);
    usleep(300000);
    return 0;
}
