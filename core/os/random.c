#include "os/random.h"

#include "os/clock.h"

#include <sys/random.h>

#ifndef GRND_INSECURE
#define GRND_INSECURE 4
#endif

void nb_random_fill(void *bytes, size_t size)
{
    if (getrandom(bytes, size, GRND_INSECURE) == (ssize_t)size ||
        getrandom(bytes, size, GRND_NONBLOCK) == (ssize_t)size) /* before Linux 5.6 */
        return;
    uint64_t state = nb_clock_now_ns(); /* there is no entropy yet, or a sandbox forbids the call */
    for (uint8_t *at = bytes; size > 0; size--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        *at++ = (uint8_t)(state >> 56);
    }
}

uint64_t nb_random_below(uint64_t limit)
{
    uint64_t number;
    nb_random_fill(&number, sizeof(number));
    return limit ? number % limit : 0;
}
