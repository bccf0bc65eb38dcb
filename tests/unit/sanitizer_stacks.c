/* A sanitizer needs far more stack than the agent gives its threads, so they get the default one.
 */
#include <pthread.h>

#if defined(__has_feature)
#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
int pthread_attr_setstack(pthread_attr_t *attributes, void *stack, size_t size)
{
    (void)attributes, (void)stack, (void)size;
    return 0;
}
#endif
#endif
