/* A library whose function WORK spends that many ms in a frame of SIZE bytes. */
#include "burn.h"

#ifndef WORK
#define WORK work
#define SIZE 512
#endif

KEEP void WORK(long ms)
{
    char room[SIZE];
    __asm__ volatile("" : : "r"(room) : "memory");
    burn(ms);
}
