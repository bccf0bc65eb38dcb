/* twins MS: two threads of one name spend that long in `left`, and twice that long in `right`. */
#include "burn.h"

#include <pthread.h>

static long ms;

KEEP static void *left(void *unused)
{
    pthread_setname_np(pthread_self(), "twin");
    burn(ms);
    return unused;
}

KEEP static void *right(void *unused)
{
    pthread_setname_np(pthread_self(), "twin");
    burn(2 * ms);
    return unused;
}

int main(int argc, char *argv[])
{
    pthread_t threads[2];
    ms = number(argv[argc - 1]);
    return pthread_create(&threads[0], NULL, left, NULL) ||
           pthread_create(&threads[1], NULL, right, NULL) || pthread_join(threads[0], NULL) ||
           pthread_join(threads[1], NULL);
}
