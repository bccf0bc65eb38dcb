/* Linked with -Wl,--wrap=main, this runs a program's main function further down its stack. */
#include <string.h>

#ifndef DEPTH_KIB
#define DEPTH_KIB 10
#endif

int program_main(int argc, char *argv[]) __asm__("__real_main");
int deep(int argc, char *argv[]) __asm__("__wrap_main");

int deep(int argc, char *argv[])
{
    char room[DEPTH_KIB << 10];
    memset(room, 0, sizeof(room)); /* the kernel cannot copy past a page that was never used */
    int status = program_main(argc, argv);
    __asm__ volatile("" : : "r"(room) : "memory");
    return status;
}
