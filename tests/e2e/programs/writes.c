/* writes N: N times over, writes 10 bytes from `small` and 1,000 from `large`, and fails once. */
#include "burn.h"

#include <fcntl.h>
#include <unistd.h>

static char bytes[1000];

KEEP static long small(int fd)
{
    return write(fd, bytes, 10);
}

KEEP static long large(int fd)
{
    return write(fd, bytes, 1000);
}

KEEP static long fails(void)
{
    return write(-1, bytes, 7);
}

int main(int argc, char *argv[])
{
    const int fd = open("/dev/null", O_WRONLY);
    for (long i = number(argv[argc - 1]); i > 0; i--) {
        if (small(fd) + large(fd) + fails() != 1009)
            return 1;
    }
    return 0;
}
