/* Touches MEBIBYTES of new memory: 5/8 in `grows`, 2/8 in `grows_less`, and 1/8 through the kernel
 * in `reads`. `revisits` works on old memory only. The functions take turns. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define PART ((size_t)512 << 10)

static char *take(size_t size)
{
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        _exit(1);
    madvise(bytes, size, MADV_NOHUGEPAGE);
    return bytes;
}

APART void grows(char *bytes)
{
    memset(bytes, 1, 5 * PART);
}

APART void grows_less(char *bytes)
{
    memset(bytes, 2, 2 * PART);
}

APART void reads(int fd, char *bytes)
{
    if (read(fd, bytes, PART) != PART)
        _exit(1);
}

APART void revisits(char *bytes)
{
    memset(bytes, 3, 8 * PART);
}

int main(int argc, char *argv[])
{
    const int fd = open("/dev/zero", O_RDONLY);
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) / 4 : 0; left > 0; left--) {
        char *bytes = take(8 * PART);
        grows(bytes);
        grows_less(bytes + 5 * PART);
        reads(fd, bytes + 7 * PART);
        revisits(bytes);
        munmap(bytes, 8 * PART);
        usleep(10000);
    }
    return 0;
}
